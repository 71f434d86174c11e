"""Measure what the data say of each smooth, which sets the coordinates of its weights and sd."""

import numpy as np

from tfp_augbeta.inference.marginal.cohort import objective_for
from tfp_augbeta.inference.marginal.mode import rescaled
from tfp_augbeta.inference.population import coefficient_mask
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.joint.arrays import Smoothing
from tfp_augbeta.spec.records import Node

# Smooths of one variable can be collinear, which rounding must not turn into a negative curvature.
_RIDGE = 1e-4
_LEAST_RATIO = 1e-3  # The measured curvature is kept positive: at least this share of the guess.


def _site(node: Node, curvature: np.ndarray, pull: np.ndarray) -> Smoothing:
    assert node.sds
    strongest = (node.owners[:, -len(pull) :] * np.diag(curvature)).max(axis=1)
    return Smoothing(curvature, pull, -0.5 * np.log(strongest.clip(1))[node.sds.free])


def roughly_smoothed(problem: Problem) -> Problem:
    """Give the smooths first sites, as if each row's log-likelihood had a curvature of 1."""
    columns, sites = {node.name: matrix for node, matrix in problem.regressions()}, []
    for node in problem.structure.smoothed:
        own = columns[node.name][-sum(node.sizes) :]
        sites.append(_site(node, own @ own.T * (1 + _RIDGE * np.eye(len(own))), np.zeros(len(own))))
    return problem.with_smoothing(tuple(sites))


def with_measured_smooths(problem: Problem, dtype: str) -> Problem:
    """Fit the weights' sites to the slope and curvature at the mode of a trial fit.

    In the coordinates that follow, the mode over the weights is near the integral over them, so
    the mode of their sd is not drawn to zero or to infinity.
    """
    structure = problem.structure
    if not structure.smoothed:
        return problem
    trial = roughly_smoothed(problem)
    objective = objective_for(trial, dtype, np.random.default_rng(0))
    mode = objective.find_mode()
    value, to_units = objective.at(mode.theta), np.linalg.inv(trial.unit_steps())
    scale = rescaled(objective, mode.theta, value, mode.scale, to_units)
    # This is the coefficients' normal approximation, given the other parameters.
    linear, covariance = np.ix_(*[coefficient_mask(structure)] * 2), np.zeros_like(scale)
    covariance[linear] = np.linalg.inv(np.linalg.inv(scale @ scale.T)[linear])
    whole, sites = trial.whole_nodes(mode.theta + covariance @ value.gradient), []
    for node, guess in zip(structure.smoothed, trial.arrays.smoothing, strict=True):
        assert node.sds
        own, owners = structure.weights(node), node.owners[:, -len(guess.pull) :]
        sds, identity = whole(node.sds) @ owners, np.eye(len(guess.pull))
        expected = np.outer(sds, sds) * guess.curvature
        root = np.linalg.cholesky(expected + identity)
        found = root @ np.linalg.solve(covariance[own, own], root.T) - identity
        # One ratio serves a smooth, since the prior hides the curvature in most directions.
        trust = np.diag(expected) / np.diag(expected + identity) ** 2
        ratios = owners @ (trust * np.diag(found)) / (owners @ (trust * np.diag(expected)) + 1e-12)
        growth = np.sqrt(ratios.clip(_LEAST_RATIO)) @ owners
        curvature = np.outer(growth, growth) * guess.curvature
        weights = sds * whole(node)[-len(sds) :]
        sites.append(_site(node, curvature, curvature @ weights + weights / sds**2))
    return problem.with_smoothing(tuple(sites))
