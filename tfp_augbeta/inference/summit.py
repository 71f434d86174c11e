"""Find the top of a log-likelihood, and its curvature there."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tfp_augbeta.inference.ascent import Peak, bent

type Likelihood = Callable[[np.ndarray], tuple[float, np.ndarray]]
_MOST_STEPS = 100
FLAT = 10.0  # A standard error, in steps that move a predictor or a log sd by 1.


class Summit(NamedTuple):
    """Where the search ended. `distance` is Newton's next step, in standard errors."""

    theta: np.ndarray
    scale: np.ndarray
    height: float
    distance: float


def climb(
    likelihood: Likelihood, start: Peak | Summit, to_units: np.ndarray, close: float = 1e-3
) -> Summit:
    """BFGS steps, until within `close` standard errors of the top.

    None moves a predictor or a log sd by more than 1. SciPy's would leap along the plateau that
    lies towards a zero variance, and overflow.
    """
    theta, scale = start.theta, start.scale
    height, gradient = likelihood(theta)
    for _ in range(_MOST_STEPS):
        slope = scale.T @ gradient
        if not np.linalg.norm(slope) > close:
            break
        step = slope / max(np.abs(to_units @ scale @ slope).max(), 1)
        for _ in range(6):
            trial, trial_gradient = likelihood(theta + scale @ step)
            if trial > height and np.isfinite(trial_gradient).all():
                break
            step = step / 3
        else:
            break
        change = slope - scale.T @ trial_gradient
        theta, height, gradient = theta + scale @ step, trial, trial_gradient
        scale = bent(scale, step, change)
    return Summit(theta, scale, height, float(np.linalg.norm(scale.T @ gradient)))


def information(
    likelihood: Likelihood, summit: Summit, to_units: np.ndarray, rough: bool = False
) -> np.ndarray:
    """The observed information, by central differences. A `rough` sum of kinks needs long ones."""
    reach = np.abs(to_units @ summit.scale).max(axis=0)
    steps = summit.scale / np.maximum(reach / (0.1 if rough else 0.01), 5)
    slopes = [
        likelihood(summit.theta - step)[1] - likelihood(summit.theta + step)[1] for step in steps.T
    ]
    within = np.array(slopes) @ steps / 2
    inverse = np.linalg.inv(steps)
    return inverse.T @ (within + within.T) @ inverse / 2


def covariance_root(matrix: np.ndarray, units: np.ndarray) -> np.ndarray:
    """A root of the inverse information, in which a direction with no curvature is very wide."""
    spectrum, axes = np.linalg.eigh(units.T @ np.nan_to_num(matrix) @ units)
    return units @ axes / np.sqrt(np.maximum(spectrum, (100 * FLAT) ** -2))
