"""Find the mode of the marginal log posterior, refitting the sites on the way."""

from typing import Any

import numpy as np

from tfp_augbeta.errors import FitError
from tfp_augbeta.inference.marginal.optimize import Mode, bfgs_update
from tfp_augbeta.inference.marginal.posterior import MarginalPosterior, Value
from tfp_augbeta.inference.marginal.site_fitter import TRUST, SiteFitter

_MOST_ROUNDS = 60  # A round refits the sites, then takes a few BFGS steps with the sites fixed.
_MOST_REFITS = 4  # Refits of the sites in one round.
_SITES_CLOSE = 0.5  # Those refits stop once the effects are within this many sds of their sites.
_FORGIVING_ROUNDS = 8  # In these first rounds, refitting the sites may yet cure an overflow.
_CURVATURE_EVERY = 4  # Rounds between measurements of the curvature, at a gradient a parameter.
_MODE_TOLERANCE = 0.7  # The search ends when Newton's step is under this many posterior sds,
_SITES_TOLERANCE = 0.25  # and the effects are within this many sds of their sites.
_ROUGH_TOLERANCE = 0.2  # A rough search also ends when Newton's step moves no predictor this far.
_STALL_AFTER = 8  # After this many rounds, the search ends if it has stalled:
_STALL_ROUNDS = 5  # that is, if these last rounds
_STALL_GAIN = 0.5  # have raised the best log density by less than this.
_DIFFERENCE = 0.5  # The longest finite difference, as a share of the present scale.
_OVERFLOW_CURVATURE = 100  # An axis along which the density overflows is made 10 times narrower.
_LEAST_CURVATURE = 0.02  # An axis that looks flat is made no more than about 7 times wider.
_STEPS_PER_ROUND = 4  # More steps save refits, but leave the sites further behind.
# The line search accepts a step that lowers the log density by less than this.
_ALLOWED_FALL = 0.02
_MOST_CUTS = 6  # The line search gives up after cutting a step to a third this many times.
_SHORT_STEP = 0.2  # A round ends after a step of fewer posterior sds than this,
_ROUND_REACH = 0.7  # or once it has moved a predictor or a log sd this far.
_FIRST_DAMPING = 1e-2  # The Levenberg-Marquardt damping doubles from this value
_STEP_REACH = 0.8  # until the step moves no predictor or log sd further than this.


def find_mode(fitter: SiteFitter, theta: np.ndarray) -> Mode:
    """Find the mode by quasi-Newton steps that move no predictor by much more than 1.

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
    """Search for the mode within the span of the columns of the starting scale."""
    marginal, theta, scale = fitter.marginal, start.theta, start.scale
    stale, log_probs = True, []
    for number in range(_MOST_ROUNDS):
        # Sites that lag behind θ would place the nodes far from their subjects' modes.
        for _ in range(_MOST_REFITS):
            if (distance := fitter.refit(theta, TRUST)) < _SITES_CLOSE:
                break
        value = marginal.at(theta)
        if not value.finite:
            if number < _FORGIVING_ROUNDS and fitter.sites.factors:
                continue
            raise FitError(
                "The log density is not finite near the starting values. "
                "Check the offsets and priors for extreme numbers."
            )
        if stale or number % _CURVATURE_EVERY == 0:
            scale = rescaled(marginal, theta, value, scale, to_units)
        slope = scale.T @ value.gradient
        log_probs.append(value.log_prob)
        arrived = np.linalg.norm(slope) < _MODE_TOLERANCE and distance < _SITES_TOLERANCE
        near = roughly and np.abs(to_units @ scale @ slope).max() < _ROUGH_TOLERANCE
        stalled = (
            len(log_probs) > _STALL_AFTER
            and max(log_probs[-_STALL_ROUNDS:]) < max(log_probs[:-_STALL_ROUNDS]) + _STALL_GAIN
        )
        if (number and (arrived or near)) or stalled:
            break
        theta, scale, stale = _steps(marginal, theta, value, scale, to_units)
    return Mode(theta, scale)


def rescaled(
    marginal: Any, theta: np.ndarray, value: Value, scale: np.ndarray, to_units: np.ndarray
) -> np.ndarray:
    """Return a new root of the inverse curvature, from forward differences of the gradient.

    The differences span a fraction of the present scale, so they suit a posterior of any spread.
    """
    lengths = _DIFFERENCE / np.maximum(2 * np.abs(to_units @ scale).max(axis=0), 1)
    nearby = marginal.at_each(theta + (scale * lengths).T)
    slopes = [
        (value.gradient - v.gradient) @ scale / h if v.finite else _OVERFLOW_CURVATURE * e
        for v, h, e in zip(nearby, lengths, np.eye(len(lengths)), strict=True)
    ]
    spectrum, axes = np.linalg.eigh((np.array(slopes) + np.transpose(slopes)) / 2)
    return scale @ axes / np.sqrt(np.maximum(np.abs(spectrum), _LEAST_CURVATURE))


def _steps(
    marginal: MarginalPosterior,
    theta: np.ndarray,
    value: Value,
    scale: np.ndarray,
    to_units: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Take a few BFGS steps with the sites fixed, and say if the curvature needs remeasuring."""
    origin = theta
    for _ in range(_STEPS_PER_ROUND):
        slope = scale.T @ value.gradient
        step = _limited(slope, to_units @ scale)
        cuts = 0
        while not (
            (trial := marginal.at(theta + scale @ step)).finite
            and trial.log_prob > value.log_prob - _ALLOWED_FALL
        ):
            step, cuts = step / 3, cuts + 1
            if cuts == _MOST_CUTS:
                return theta, scale, True
        change = slope - scale.T @ trial.gradient
        theta, value = theta + scale @ step, trial
        scale = bfgs_update(scale, step, change)
        if (
            cuts > 1
            or np.linalg.norm(step) < _SHORT_STEP
            or np.abs(to_units @ (theta - origin)).max() > _ROUND_REACH
        ):
            break
    return theta, scale, cuts > 1


def _limited(slope: np.ndarray, to_units: np.ndarray) -> np.ndarray:
    """Return Newton's step, damped as in Levenberg-Marquardt until it is short enough."""
    step, damping = slope, _FIRST_DAMPING
    while np.abs(to_units @ step).max() > _STEP_REACH:
        step = np.linalg.solve(np.eye(len(slope)) + damping * to_units.T @ to_units, slope)
        damping *= 2
    return step
