"""Climb to the bound's mode, refitting the sites on the way."""

from typing import Any

import numpy as np

from tfp_augbeta.errors import FitError
from tfp_augbeta.inference.marginal.optimize import Mode, bfgs_update
from tfp_augbeta.inference.marginal.posterior import MarginalPosterior, Value
from tfp_augbeta.inference.marginal.site_fitter import TRUST, SiteFitter

_MOST_ROUNDS = 60


def find_mode(fitter: SiteFitter, theta: np.ndarray) -> Mode:
    """Quasi-Newton steps, each short enough that no predictor moves by much more than 1.

    The effects' covariance waits until the rest is roughly right. Otherwise it swells to make up
    for a precision that is still too low, and subjects with outliers settle in the wrong modes.
    """
    problem = fitter.marginal.problem
    units = problem.unit_steps()
    to_units, scale = np.linalg.inv(units), units / np.sqrt(len(problem.dataset))
    fitter.settle(theta)
    nodes = problem.structure.nodes
    rest = np.array([node.kind in ("b", "natural") for node in nodes for _ in node.free])
    if rest.any() and not rest.all():
        rough = _search(fitter, Mode(theta, scale[:, rest]), to_units, roughly=True)
        theta, scale[:, rest] = rough.theta, rough.scale
    mode = _search(fitter, Mode(theta, scale), to_units, roughly=False)
    if fitter.recover(mode.theta):
        mode = _search(fitter, mode, to_units, roughly=False)
        fitter.recover(mode.theta)
    return mode


def _search(fitter: SiteFitter, start: Mode, to_units: np.ndarray, roughly: bool) -> Mode:
    """Move within the span of the starting scale."""
    marginal, theta, scale = fitter.marginal, start.theta, start.scale
    stale, log_probs = True, []
    for number in range(_MOST_ROUNDS):
        # Sites that lag behind the population lose sight of their subjects' modes.
        for _ in range(4):
            if (distance := fitter.refit(theta, TRUST)) < 0.5:
                break
        value = marginal.at(theta)
        if not value.finite:
            if number < 8 and fitter.sites.factors:
                continue
            raise FitError(
                "The log density is not finite near the starting values. "
                "Check the offsets and priors for extreme numbers."
            )
        if stale or number % 4 == 0:
            scale = rescaled(marginal, theta, value, scale, to_units)
        slope = scale.T @ value.gradient
        log_probs.append(value.log_prob)
        arrived = np.linalg.norm(slope) < 0.7 and distance < 0.25
        near = roughly and np.abs(to_units @ scale @ slope).max() < 0.2
        stalled = len(log_probs) > 8 and max(log_probs[-5:]) < max(log_probs[:-5]) + 0.5
        if (number and (arrived or near)) or stalled:
            break
        theta, scale, stale = _steps(marginal, theta, value, scale, to_units)
    return Mode(theta, scale)


def rescaled(
    marginal: Any, theta: np.ndarray, value: Value, scale: np.ndarray, to_units: np.ndarray
) -> np.ndarray:
    """Difference the gradient over a fraction of the present scale, which suits any sharpness."""
    lengths = 0.5 / np.maximum(2 * np.abs(to_units @ scale).max(axis=0), 1)
    nearby = marginal.at_each(theta + (scale * lengths).T)
    slopes = [
        (value.gradient - v.gradient) @ scale / h if v.finite else 100 * e
        for v, h, e in zip(nearby, lengths, np.eye(len(lengths)), strict=True)
    ]
    spectrum, axes = np.linalg.eigh((np.array(slopes) + np.transpose(slopes)) / 2)
    return scale @ axes / np.sqrt(np.maximum(np.abs(spectrum), 0.02))


def _steps(
    marginal: MarginalPosterior,
    theta: np.ndarray,
    value: Value,
    scale: np.ndarray,
    to_units: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, bool]:
    """A few BFGS steps under fixed sites; also whether the curvature needs measuring again."""
    origin = theta
    for _ in range(4):
        slope = scale.T @ value.gradient
        step = _limited(slope, to_units @ scale)
        cuts = 0
        while not (
            (trial := marginal.at(theta + scale @ step)).finite
            and trial.log_prob > value.log_prob - 0.02
        ):
            step, cuts = step / 3, cuts + 1
            if cuts == 6:
                return theta, scale, True
        change = slope - scale.T @ trial.gradient
        theta, value = theta + scale @ step, trial
        scale = bfgs_update(scale, step, change)
        if (
            cuts > 1
            or np.linalg.norm(step) < 0.2
            or np.abs(to_units @ (theta - origin)).max() > 0.7
        ):
            break
    return theta, scale, cuts > 1


def _limited(slope: np.ndarray, to_units: np.ndarray) -> np.ndarray:
    """Newton's step, damped as in Levenberg-Marquardt until it is short."""
    step, damping = slope, 1e-2
    while np.abs(to_units @ step).max() > 0.8:
        step = np.linalg.solve(np.eye(len(slope)) + damping * to_units.T @ to_units, slope)
        damping *= 2
    return step
