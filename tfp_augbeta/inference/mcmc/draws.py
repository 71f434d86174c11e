"""Record the chains' transitions, and thin the record as it grows."""

from typing import Any

import numpy as np

from tfp_augbeta.inference.mcmc.chains import Stretch
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.settings import Settings


class Draws:
    """Every `thin`th transition is a draw, and every `effect_step`th draw keeps its effects.

    Each of the `pieces` has a stretch's `population` and `statistics`, and the whole positions
    that were `kept` from it, by the number of their transition.
    """

    def __init__(self, problem: Problem, settings: Settings):
        self.effect_step = settings.effect_step(problem.dimension)
        self.thin, self._size = settings.thin or 1, problem.structure.size
        self.transitions = 0
        self.pieces: list[dict[str, Any]] = []

    def __len__(self) -> int:
        return self.transitions // self.thin

    def extend(self, stretch: Stretch) -> None:
        first, count = self.transitions, stretch.positions.shape[1]
        kept = {
            index: stretch.positions[:, index - first].astype("float32")
            for index in range(first, first + count)
            if index % (self.thin * self.effect_step) == 0
        }
        population = stretch.positions[..., : self._size].astype(float, order="C")
        self.pieces.append(
            {"population": population, "statistics": stretch.statistics, "kept": kept}
        )
        self.transitions += count

    def restore(self, pieces: list[dict[str, Any]], thin: int) -> None:
        """Take up an earlier run's record."""
        self.pieces = pieces
        self.transitions = sum(piece["population"].shape[1] for piece in pieces)
        self._thin_to(thin)

    def halve(self) -> None:
        """Double the thinning, which makes room for as many transitions again."""
        self._thin_to(2 * self.thin)

    def _thin_to(self, thin: int) -> None:
        self.thin, step = thin, thin * self.effect_step
        for piece in self.pieces:
            piece["kept"] = {i: kept for i, kept in piece["kept"].items() if i % step == 0}

    def _blocks(self, parts: list[np.ndarray]) -> np.ndarray:
        """Join the pieces' arrays into one of shape `[chains, draws, thin, ...]`."""
        joined = np.concatenate(parts, axis=1)[:, : len(self) * self.thin]
        return joined.reshape(len(joined), len(self), self.thin, *joined.shape[2:])

    def population(self) -> np.ndarray:
        """Return θ as `[chains, draws, population]`, in the sampler's coordinates."""
        return self._blocks([piece["population"] for piece in self.pieces])[:, :, 0]

    def positions(self) -> np.ndarray:
        """Return the whole positions `[chains, kept, dimension]` of draws that keep effects."""
        end = len(self) * self.thin
        pairs = (pair for piece in self.pieces for pair in piece["kept"].items())
        return np.stack([kept for index, kept in pairs if index < end], axis=1)

    def statistics(self) -> dict[str, np.ndarray]:
        """Return each `[chains, draws]` statistic. Thinning hides no divergence or leapfrog."""
        parts = [piece["statistics"] for piece in self.pieces]
        found = {name: self._blocks([part[name] for part in parts]) for name in parts[0]}
        return {
            "lp": found["lp"][..., 0].astype(float),
            "energy": found["energy"][..., 0].astype(float),
            "acceptance_rate": found["acceptance_rate"].mean(axis=-1, dtype=float),
            "n_steps": found["n_steps"].sum(axis=-1).astype(int),
            "diverging": found["diverging"].any(axis=-1),
            "reached_max_treedepth": found["reached_max_treedepth"].any(axis=-1),
        }
