"""Check float32 against float64 on the user's own data."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tfp_augbeta.backend.cores import on_all_cores
from tfp_augbeta.backend.runtime import HOST, Tensor, tf
from tfp_augbeta.inference.marginal.log_prob import Nodes, marginal_log_prob
from tfp_augbeta.inference.marginal.site_fitter import SiteFitter
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.reparam.surrogate import Surrogate
from tfp_augbeta.inference.reparam.target import Geometry, locate, log_density
from tfp_augbeta.inference.reparam.transport import Sites
from tfp_augbeta.inference.tuning import FLOAT_CHECK_BUDGET, UNCOMPILED_WORK
from tfp_augbeta.inference.vi.fit import VariationalFit
from tfp_augbeta.joint.arrays import Arrays
from tfp_augbeta.joint.structure import Structure
from tfp_augbeta.joint.terms import terms

_DENSITY_ERROR = 0.05  # The log density's error may have this sd between draws.
_GRADIENT_ERROR = 0.05  # The gradient's error may move the mode by this many posterior sds.
_FEWEST_DRAWS = 2  # The error's variance needs at least two draws.
_MOST_DRAWS = 4  # Each draw costs an evaluation in float64.


class Float32Error(ArithmeticError):
    """Float32 is not accurate enough for this posterior."""


def _run(problem: Problem, function: Callable[..., Any], *arguments: Any) -> Any:
    if problem.work > UNCOMPILED_WORK:
        return problem.bind(function, *arguments)(*arguments)
    return function(problem.structure, *arguments)


def _typical_terms(
    structure: Structure, arrays: Arrays, geometry: Geometry, position: Tensor
) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    """Return the rows' log-likelihood, and each factor's mean log density and log Jacobian."""
    point = locate(structure, arrays, geometry, position)[0]
    model = terms(structure, arrays, point.population, point.effects)
    return (
        tf.reduce_sum(model.response.row_terms()),
        [tf.reduce_mean(model.level_terms(*pair)) for pair in enumerate(point.effects)],
        [tf.reduce_mean(part) for part in point.level_log_dets],
    )


def levelled(problem: Problem, surrogate: Surrogate, sites: Sites) -> tuple[Arrays, Geometry]:
    """Set the origins so that each long sum is near zero, where float32 is most accurate."""
    geometry = Geometry(surrogate, sites, np.zeros(len(sites.factors)))
    position = np.random.default_rng(0).standard_normal(problem.dimension)
    position[: problem.structure.size] = 0
    arguments = problem.tensors((problem.arrays, geometry, position), "float64")
    rows, levels, log_dets = _run(problem, _typical_terms, *arguments)
    groups = tuple(
        group._replace(origin=group.origin + float(mean))
        for group, mean in zip(problem.arrays.groups, levels, strict=True)
    )
    arrays = problem.arrays._replace(groups=groups, origin=np.array(rows) / len(problem.dataset))
    return arrays, geometry._replace(origin=np.array(log_dets, float))


def holds_at_draws(
    problem: Problem, arrays: Arrays, geometry: Geometry, positions: np.ndarray, narrow: np.ndarray
) -> bool:
    """Say whether the float32 log densities `narrow` match float64's up to a constant."""
    given = problem.tensors((arrays, geometry), "float64")
    batches = (problem.tensors(batch, "float64") for batch in problem.batches(positions))
    wide = np.concatenate([_run(problem, log_density, *given, batch) for batch in batches])
    with np.errstate(invalid="ignore"):
        return bool(np.std(narrow - wide) <= _DENSITY_ERROR)


def _errors(thetas: np.ndarray, fitter: SiteFitter, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return float32's errors in the marginal log posterior's terms and gradient at each θ."""
    marginal, problem, random = (
        fitter.marginal,
        fitter.marginal.problem,
        np.random.default_rng(seed),
    )
    count, _, subjects = marginal.inner.shape
    host = problem.on(HOST)
    given = host.tensors((problem.arrays, fitter.sites), "float64")
    exact, errors, gradients = None, [], []
    for theta in thetas:
        noise = [random.standard_normal(shape) for shape in problem.noise_shapes]
        # The fit's own program takes a fixed number of nodes, so it gets copies of the one.
        narrow = marginal.read(theta, problem.tensors(_copies(noise, count, subjects), "float32"))
        own = host.tensors((_copies(noise, 1, subjects), theta, np.ones(subjects)), "float64")
        exact = exact or host.bind(
            marginal_log_prob, *given, *own, xla=problem.work > UNCOMPILED_WORK
        )
        wide = exact(*given, *own)
        with np.errstate(invalid="ignore"):
            errors.append(np.r_[narrow.subjects, narrow.rest] - np.r_[wide.subjects, wide.rest])
            gradients.append(narrow.gradient.numpy() - wide.gradient.numpy())
    return np.array(errors), np.array(gradients)


def _copies(noise: list[np.ndarray], count: int, subjects: int) -> Nodes:
    inner = (np.broadcast_to(part, (count, *part.shape)) for part in noise[-1:])
    return Nodes((*noise[:-1], *inner), np.full((count, subjects), -np.log(count)))


def holds_at_surrogate(fit: VariationalFit, random: np.random.Generator) -> bool:
    """Say whether the marginal density and its gradient agree at draws from the variational fit."""
    chunks = fit.objective.fitters
    count, surrogate = (
        fit.objective.problem.affordable(FLOAT_CHECK_BUDGET, _FEWEST_DRAWS, _MOST_DRAWS),
        fit.surrogate,
    )
    thetas = surrogate.at(random.standard_normal((count, len(surrogate.mean))))
    pairs = zip(chunks, random.integers(2**62, size=len(chunks)).tolist(), strict=True)
    parts, gradients = zip(*on_all_cores(lambda pair: _errors(thetas, *pair), pairs), strict=True)
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.hstack(parts)
        # A few totals can agree by chance, which their many terms cannot.
        variance = np.maximum(errors.sum(axis=1).var(ddof=1), errors.var(axis=0, ddof=1).sum())
        shift = np.abs(np.sum(gradients, axis=0).mean(axis=0) @ surrogate.scale).max()
        return bool(variance <= _DENSITY_ERROR**2 and shift <= _GRADIENT_ERROR)
