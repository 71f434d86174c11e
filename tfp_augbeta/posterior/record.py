"""The plain record of a fit."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws in the user's units.

    Attributes
    ----------
    values
        `[chains, draws]` for each label. ADVI has one chain of independent draws, and so has
        maximum likelihood, from its estimate's normal approximation.
    effects, effect_step
        A function giving each factor's `[chains, kept, levels, K]` at every `effect_step`th draw.
        Few callers want them, so they are computed on first use.
    statistics
        The sampler's statistics, each `[chains, draws]`, under ArviZ's names.
    details
        The seed, the dtype and the method's own figures, in types that JSON has.
    problems
        What went wrong that the draws alone would not show.
    point
        For maximum likelihood, each label's estimate.
    log_weights
        For ADVI, a function giving the log importance weights of the first few draws.
    """

    method: str
    values: dict[str, np.ndarray]
    effects: Callable[[], dict[str, np.ndarray]]
    effect_step: int
    statistics: dict[str, np.ndarray]
    details: dict[str, Any]
    problems: tuple[str, ...]
    point: dict[str, float] = field(default_factory=dict)
    log_weights: Callable[[], np.ndarray] = field(default_factory=lambda: partial(np.zeros, 0))

    def __getstate__(self) -> dict[str, Any]:
        """Evaluate the lazy fields for pickling, since compiled programs cannot go with them."""
        return vars(self) | {
            "effects": partial(dict, self.effects()),
            "log_weights": partial(np.asarray, self.log_weights()),
        }
