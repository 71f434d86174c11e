"""Find the top of a log-likelihood, and its curvature there."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

type Likelihood = Callable[[np.ndarray], tuple[float, np.ndarray]]
_MOST_STEPS = 100
FLAT = 10.0  # A standard error, in steps that move a predictor or a log sd by 1.


@dataclass(frozen=True)
class Mode:
    """The mode, and a root of the inverse curvature there."""

    theta: np.ndarray
    scale: np.ndarray


class Optimum(NamedTuple):
    """Where the search ended. `distance` is Newton's next step, in standard errors."""

    theta: np.ndarray
    scale: np.ndarray
    log_prob: float
    distance: float


def bfgs(
    likelihood: Likelihood, start: Mode | Optimum, to_units: np.ndarray, close: float = 1e-3
) -> Optimum:
    """BFGS steps, until within `close` standard errors of the top.

    None moves a predictor or a log sd by more than 1. SciPy's would leap along the plateau that
    lies towards a zero variance, and overflow.
    """
    theta, scale = start.theta, start.scale
    log_prob, gradient = likelihood(theta)
    for _ in range(_MOST_STEPS):
        slope = scale.T @ gradient
        if not np.linalg.norm(slope) > close:
            break
        step = slope / max(np.abs(to_units @ scale @ slope).max(), 1)
        for _ in range(6):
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
    """The BFGS update of a root of the inverse curvature, unless the step showed too little."""
    if not (bend := step @ change) > 0.05 * step @ step:
        return scale
    left = np.eye(len(step)) - np.outer(step, change) / bend
    return scale @ np.linalg.cholesky(left @ left.T + np.outer(step, step) / bend)


def information(
    likelihood: Likelihood, optimum: Optimum, to_units: np.ndarray, rough: bool = False
) -> np.ndarray:
    """The observed information, by central differences. A `rough` sum of kinks needs long ones."""
    reach = np.abs(to_units @ optimum.scale).max(axis=0)
    steps = optimum.scale / np.maximum(reach / (0.1 if rough else 0.01), 5)
    slopes = [
        likelihood(optimum.theta - step)[1] - likelihood(optimum.theta + step)[1]
        for step in steps.T
    ]
    within = np.array(slopes) @ steps / 2
    inverse = np.linalg.inv(steps)
    return inverse.T @ (within + within.T) @ inverse / 2


def covariance_root(matrix: np.ndarray, units: np.ndarray) -> np.ndarray:
    """A root of the inverse information, in which a direction with no curvature is very wide."""
    spectrum, axes = np.linalg.eigh(units.T @ np.nan_to_num(matrix) @ units)
    return units @ axes / np.sqrt(np.maximum(spectrum, (100 * FLAT) ** -2))
