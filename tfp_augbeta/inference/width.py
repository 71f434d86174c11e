"""Check float32 against float64 on the user's own data."""

import numpy as np

from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.surrogate import Surrogate
from tfp_augbeta.inference.target import Geometry, locate, log_density
from tfp_augbeta.inference.transport import Sites
from tfp_augbeta.joint.arrays import Arrays
from tfp_augbeta.joint.coroutine import distributions_at
from tfp_augbeta.runtime import tf

_DENSITY_ERROR = 0.05  # The sd between draws of the log density's error.
_GRADIENT_ERROR = 0.05  # In posterior sds: how far the error could move the mode.


class Float32Error(ArithmeticError):
    """Float32 is not accurate enough for this posterior."""


def levelled(problem: Problem, surrogate: Surrogate, sites: Sites) -> tuple[Arrays, Geometry]:
    """Arrays and a geometry whose long sums are each near zero over the posterior."""
    geometry = Geometry(surrogate, sites, np.zeros(len(sites.factors)))
    arrays, tensors = problem.tensors((problem.arrays, geometry), "float64")
    position = np.random.default_rng(0).standard_normal(problem.dimension)
    position[: problem.structure.size] = 0
    point = locate(problem.structure, arrays, tensors, tf.constant(position))[0]
    *nodes, response = distributions_at(problem.structure, arrays, point.population + point.effects)
    laws = nodes[len(point.population) :]
    groups = tuple(
        group._replace(origin=group.origin + np.mean(law.level_log_prob(effects)))
        for group, law, effects in zip(problem.arrays.groups, laws, point.effects, strict=True)
    )
    origin = np.sum(response.observed_log_prob()) / len(problem.dataset)
    geometry = geometry._replace(origin=np.array([np.mean(part) for part in point.level_log_dets]))
    return problem.arrays._replace(groups=groups, origin=origin), geometry


def holds_at_draws(
    problem: Problem, arrays: Arrays, geometry: Geometry, positions: np.ndarray, narrow: np.ndarray
) -> bool:
    """Whether these float32 log densities differ from float64's by no more than a constant."""
    arrays, geometry = problem.tensors((arrays, geometry), "float64")
    wide = [
        log_density(problem.structure, arrays, geometry, tf.constant(batch, tf.float64))
        for batch in problem.batches(positions)
    ]
    with np.errstate(invalid="ignore"):
        return bool(np.std(narrow - np.concatenate(wide)) <= _DENSITY_ERROR)


def holds_at_surrogate(
    problem: Problem, arrays: Arrays, geometry: Geometry, random: np.random.Generator
) -> bool:
    """Whether the log density and its gradient agree at draws from the variational fit."""
    positions = random.standard_normal((4, problem.dimension))
    results = []
    for dtype in ("float32", "float64"):
        parts, (data, shape) = [], problem.tensors((arrays, geometry), dtype)
        for batch in problem.batches(positions):
            position = tf.constant(batch, dtype)
            with tf.GradientTape() as tape:
                tape.watch(position)
                value = log_density(problem.structure, data, shape, position)
            parts.append(np.c_[value, tape.gradient(value, position)[:, : problem.structure.size]])
        results.append(np.concatenate(parts, dtype=float))
    with np.errstate(invalid="ignore"):
        errors = results[0] - results[1]
        shift = np.abs(errors[:, 1:].mean(axis=0)).max()
        return bool(np.std(errors[:, 0]) <= _DENSITY_ERROR and shift <= _GRADIENT_ERROR)
