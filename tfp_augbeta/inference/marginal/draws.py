"""Draw the parameters and the effects from an approximation to their joint posterior."""

from collections.abc import Callable
from functools import cache

import numpy as np

from tfp_augbeta.inference.marginal.quadrature import balanced_draws
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.reparam.target import Geometry, effects_at
from tfp_augbeta.inference.settings import Settings


def surrogate_draws(
    problem: Problem, geometry: Geometry, settings: Settings, random: np.random.Generator
) -> tuple[np.ndarray, dict[str, np.ndarray], Callable[[], dict[str, np.ndarray]], int]:
    """Draw from the surrogate and the transport.

    Returns the standard normal draws, each label's values at them, a function that gives the
    effects at every `step`th draw, and `step`.
    """
    size = problem.structure.size
    step, noise_seed = settings.effect_step(problem.dimension), random.integers(2**63)
    # The draws that keep their effects come in opposite pairs, which makes their means exact.
    pairs = max(-(-settings.draws // 2), size)
    order = np.argsort(np.arange(settings.draws) % step, kind="stable")
    x = _paired(balanced_draws(pairs, size, random)[:pairs], settings.draws)[np.argsort(order)]

    @cache
    def effects() -> dict[str, np.ndarray]:
        shape = -(-len(x[::step]) // 2), problem.dimension - size
        half = np.random.default_rng(noise_seed).standard_normal(shape, np.float32)
        noise = _paired(half, len(x[::step]))
        return effects_at(problem, geometry, np.hstack([x[::step], noise], dtype="float32")[None])

    return x, problem.labelled(geometry.surrogate.at(x)[None]), effects, step


def _paired(half: np.ndarray, count: int) -> np.ndarray:
    return np.stack([half, -half], axis=1).reshape(2 * len(half), -1)[:count]
