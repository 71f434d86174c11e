"""Maximise a log-likelihood by BFGS, and measure its curvature at the maximum."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

type Likelihood = Callable[[np.ndarray], tuple[float, np.ndarray]]
_MOST_STEPS = 100  # Past this many BFGS steps, the search ends and reports how far it has left.
FLAT = 10.0  # A direction is flat if its standard error moves a predictor or a log sd this far.
_TOLERANCE = 1e-3  # By default, the search stops this many standard errors from the maximum.
_MOST_TRIALS = 6  # The line search tries this many steps, each a third of the last.
_LEAST_CURVATURE = 0.05  # An update is skipped if the step shows under this share of the curvature.
_DIFFERENCE = 0.01  # A finite difference moves no predictor or log sd further than this,
_KINKED_DIFFERENCE = 0.1  # or than this if the likelihood has kinks,
_PER_SE = 5  # and at least this many of them fit in a standard error.


@dataclass(frozen=True)
class Mode:
    """This holds a mode, and a square root of the inverse negative Hessian there."""

    theta: np.ndarray
    scale: np.ndarray


class Optimum(NamedTuple):
    """This is where a search ended. `distance` is Newton's next step, in standard errors."""

    theta: np.ndarray
    scale: np.ndarray
    log_prob: float
    distance: float


def bfgs(
    likelihood: Likelihood, start: Mode | Optimum, to_units: np.ndarray, close: float = _TOLERANCE
) -> Optimum:
    """Take BFGS steps until θ is within `close` standard errors of the maximum.

    No step moves a predictor or a log sd by more than 1. SciPy's steps would leap along the plateau
    that lies towards a zero variance, and overflow.
    """
    theta, scale = start.theta, start.scale
    log_prob, gradient = likelihood(theta)
    for _ in range(_MOST_STEPS):
        slope = scale.T @ gradient
        if not np.linalg.norm(slope) > close:
            break
        step = slope / max(np.abs(to_units @ scale @ slope).max(), 1)
        for _ in range(_MOST_TRIALS):
            trial, trial_gradient = likelihood(theta + scale @ step)
            if trial > log_prob and np.isfinite(trial_gradient).all():
                break
            step = step / 3
        else:
            break
        change = slope - scale.T @ trial_gradient
        theta, log_prob, gradient = theta + scale @ step, trial, trial_gradient
        scale = bfgs_update(scale, step, change)
    return Optimum(theta, scale, log_prob, float(np.linalg.norm(scale.T @ gradient)))


def bfgs_update(scale: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Apply the BFGS update to a root of the inverse curvature, if the step shows enough."""
    if not (bend := step @ change) > _LEAST_CURVATURE * step @ step:
        return scale
    left = np.eye(len(step)) - np.outer(step, change) / bend
    return scale @ np.linalg.cholesky(left @ left.T + np.outer(step, step) / bend)


def information(
    likelihood: Likelihood, optimum: Optimum, to_units: np.ndarray, rough: bool = False
) -> np.ndarray:
    """Compute the observed information by central differences of the gradient.

    A `rough` likelihood has kinks, which need longer differences to average over them.
    """
    reach = np.abs(to_units @ optimum.scale).max(axis=0)
    steps = optimum.scale / np.maximum(
        reach / (_KINKED_DIFFERENCE if rough else _DIFFERENCE), _PER_SE
    )
    slopes = [
        likelihood(optimum.theta - step)[1] - likelihood(optimum.theta + step)[1]
        for step in steps.T
    ]
    within = np.array(slopes) @ steps / 2
    inverse = np.linalg.inv(steps)
    return inverse.T @ (within + within.T) @ inverse / 2


def covariance_root(matrix: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Return a root of the inverse information, making directions with no curvature very wide."""
    spectrum, axes = np.linalg.eigh(units.T @ np.nan_to_num(matrix) @ units)
    return units @ axes / np.sqrt(np.maximum(spectrum, (100 * FLAT) ** -2))
