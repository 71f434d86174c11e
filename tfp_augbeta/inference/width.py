"""Check float32 against float64 on the user's own data."""

from collections.abc import Callable
from itertools import repeat
from typing import Any

import numpy as np

from tfp_augbeta.inference.ascent import SiteFitter
from tfp_augbeta.inference.cohort import Cohort
from tfp_augbeta.inference.probe import Nodes, probe
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.programs import bound_program
from tfp_augbeta.inference.surrogate import Surrogate
from tfp_augbeta.inference.target import Geometry, locate, log_density
from tfp_augbeta.inference.transport import Sites
from tfp_augbeta.joint.arrays import Arrays, as_tensors
from tfp_augbeta.joint.coroutine import distributions_at
from tfp_augbeta.joint.structure import Structure
from tfp_augbeta.runtime import HOST, Tensor, tf

_DENSITY_ERROR = 0.05  # The sd between draws of the log density's error.
_GRADIENT_ERROR = 0.05  # In posterior sds: how far the error could move the mode.
_WORTH_COMPILING = 10**6  # Past this `Problem.work`, a check without XLA takes too much memory.


class Float32Error(ArithmeticError):
    """Float32 is not accurate enough for this posterior."""


def _run(problem: Problem, function: Callable[..., Any], *arguments: Any) -> Any:
    if problem.work > _WORTH_COMPILING:
        return problem.bind(function, *arguments)(*arguments)
    return function(problem.structure, *arguments)


def _typical_terms(
    structure: Structure, arrays: Arrays, geometry: Geometry, position: Tensor
) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    """The rows' total, then each factor's mean log density and mean log determinant."""
    point = locate(structure, arrays, geometry, position)[0]
    *nodes, response = distributions_at(structure, arrays, point.population + point.effects)
    laws = zip(nodes[len(point.population) :], point.effects, strict=True)
    return (
        tf.reduce_sum(response.observed_log_prob()),
        [tf.reduce_mean(law.level_log_prob(effects)) for law, effects in laws],
        [tf.reduce_mean(part) for part in point.level_log_dets],
    )


def levelled(problem: Problem, surrogate: Surrogate, sites: Sites) -> tuple[Arrays, Geometry]:
    """Arrays and a geometry whose long sums are each near zero over the posterior."""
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
    """Whether these float32 log densities differ from float64's by no more than a constant."""
    given = problem.tensors((arrays, geometry), "float64")
    batches = (problem.tensors(batch, "float64") for batch in problem.batches(positions))
    wide = np.concatenate([_run(problem, log_density, *given, batch) for batch in batches])
    with np.errstate(invalid="ignore"):
        return bool(np.std(narrow - wide) <= _DENSITY_ERROR)


def _errors(fitter: SiteFitter, thetas: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Of the terms of the bound and of its gradient, at each theta with one draw of the noise."""
    bound, problem, random = fitter.bound, fitter.bound.problem, np.random.default_rng(seed)
    count, subjects = len(bound.inner), bound.inner.shape[-1]
    given = as_tensors((problem.arrays, fitter.sites), "float64")
    exact, terms, gradients = None, [], []
    for theta in thetas:
        noise = [random.standard_normal(shape) for shape in problem.noise_shapes]
        one = Nodes((*noise[:-1], *(z[None] for z in noise[-1:])), np.zeros((1, subjects)))
        # The fit's own program takes a fixed number of nodes, so it gets copies of that one.
        copies = Nodes(
            (*noise[:-1], *(np.broadcast_to(z, bound.inner.shape) for z in noise[-1:])),
            np.full((count, subjects), -np.log(count)),
        )
        narrow = bound.read(theta, problem.tensors(copies, "float32"))
        arguments = *given, *as_tensors((one, theta, np.ones(subjects)), "float64")
        xla = problem.work > _WORTH_COMPILING
        exact = exact or bound_program(probe, problem.structure, HOST, *arguments, xla=xla)
        wide = exact(*arguments)
        terms.append(np.r_[narrow.subjects, narrow.rest] - np.r_[wide.subjects, wide.rest])
        gradients.append(narrow.gradient.numpy() - wide.gradient.numpy())
    return np.array(terms), np.array(gradients)


def holds_at_surrogate(
    fitter: SiteFitter | Cohort, surrogate: Surrogate, random: np.random.Generator
) -> bool:
    """Whether the bound and its gradient agree at draws from the variational fit."""
    chunks = fitter.fitters if isinstance(fitter, Cohort) else [fitter]
    count = chunks[0].bound.problem.affordable(400_000, 2, 4)
    thetas = surrogate.at(random.standard_normal((count, len(surrogate.mean))))
    with np.errstate(invalid="ignore", over="ignore"):
        seeds = random.integers(2**62, size=len(chunks))
        terms, gradients = zip(*map(_errors, chunks, repeat(thetas), seeds), strict=True)
        errors = np.hstack(terms)
        # A few totals can agree by chance, which the many terms cannot.
        variance = max(errors.sum(axis=1).var(ddof=1), errors.var(axis=0, ddof=1).sum())
        shift = np.abs(np.sum(gradients, axis=0).mean(axis=0) @ surrogate.scale).max()
        return bool(variance <= _DENSITY_ERROR**2 and shift <= _GRADIENT_ERROR)
