"""The plain record of a fit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws in the user's units.

    Attributes
    ----------
    values
        `[chains, draws]` for each label. ADVI has one chain of independent draws.
    effects, effect_step
        Gives each factor's `[chains, kept, levels, K]`, for every `effect_step`th draw. Few
        callers want them, so they are computed on first use.
    statistics
        The sampler's `[chains, draws]`, under ArviZ's names.
    details
        The seed, the float width and the method's own figures.
    problems
        What went wrong that the draws alone would not show.
    """

    method: str
    values: dict[str, np.ndarray]
    effects: Callable[[], dict[str, np.ndarray]]
    effect_step: int
    statistics: dict[str, np.ndarray]
    details: dict[str, Any]
    problems: tuple[str, ...]

    def __getstate__(self) -> dict[str, Any]:
        """A fit that crosses to another process takes its effects, and leaves the programs."""
        return vars(self) | {"effects": partial(dict, self.effects())}
