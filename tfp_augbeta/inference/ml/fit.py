"""Maximise the marginal likelihood, and report the estimates with their standard errors."""

from typing import Any

import numpy as np

from tfp_augbeta.errors import FitError, some
from tfp_augbeta.inference.marginal.draws import surrogate_draws
from tfp_augbeta.inference.marginal.mode import find_mode
from tfp_augbeta.inference.marginal.optimize import FLAT, Mode, bfgs, covariance_root, information
from tfp_augbeta.inference.marginal.site_fitter import TRUST, SiteFitter
from tfp_augbeta.inference.ml import adaptive
from tfp_augbeta.inference.ml.adaptive import Maximum
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.progress import Report
from tfp_augbeta.inference.reparam.surrogate import Surrogate
from tfp_augbeta.inference.reparam.target import Geometry
from tfp_augbeta.inference.settings import Settings
from tfp_augbeta.posterior.record import Posterior
from tfp_augbeta.posterior.wald import unbounded_slope
from tfp_augbeta.spec.labelled import label_ranges

_MOST_DISTANCE = 0.1  # A search that stops this many standard errors from the maximum is reported.
_MOST_ERROR = 0.5  # An integration error this large in the log-likelihood would move AIC by 1.
# An integration error is reported if it moves an estimate this many standard errors.
_MOST_SHIFT = 0.4
_REFITS = 3  # These damped refits move the sites from the first mode to the final estimate.
_DIFFERENCE = 1e-4  # The delta method's finite differences are at most this many standard errors.


def maximum_likelihood(problem: Problem, settings: Settings, report: Report) -> Posterior:
    """Fit a problem whose priors are flat. The seed changes the draws, but not the estimates."""
    report("Compiling", 0, None)
    fitter = SiteFitter.starting(problem, "float64", np.random.default_rng(0))
    report("Maximising the likelihood", 0, None)
    mode, units = find_mode(fitter, problem.start()), problem.unit_steps()
    to_units, factors = np.linalg.inv(units), len(problem.noise_shapes)
    if not factors or (settings.nodes or 1) > 1:
        found = adaptive.on_given_nodes(fitter, mode, settings.nodes or 1, to_units)
    elif settings.nodes == 1:
        found = _by_laplace(fitter, mode, to_units)
    else:
        found = adaptive.until_settled(fitter, mode, to_units, report)
    if not np.isfinite(found.optimum.log_prob):
        raise FitError(
            "The likelihood is not finite near its maximum. Leave nodes out, simplify the model, "
            "or use method='nuts'."
        )
    for _ in range(_REFITS):
        fitter.refit(found.optimum.theta, TRUST)
    return _reported(fitter, found, settings)


def _by_laplace(fitter: SiteFitter, mode: Mode, to_units: np.ndarray) -> Maximum:
    """Maximise the Laplace approximation, and compare it with quadrature at its estimate."""
    from tfp_augbeta.inference.ml.laplace import Laplace

    likelihood = Laplace(fitter.marginal.problem, _centres(fitter, mode.theta))
    optimum = bfgs(likelihood, mode, to_units)
    matrix = information(likelihood, optimum, to_units)
    for _ in range(_REFITS):
        fitter.refit(optimum.theta, TRUST)
    log_prob, gradient = adaptive.reference_rule(fitter, optimum.theta)(optimum.theta)
    error = abs(log_prob - optimum.log_prob)
    details = {"integration": "Laplace", "nodes": 1, "integration_error": error}
    return Maximum(optimum, matrix, details, gradient)


def _centres(fitter: SiteFitter, theta: np.ndarray) -> list[np.ndarray]:
    evaluations = [fitter.marginal.read(theta, nodes) for nodes in fitter.marginal.draws]
    *outer, inner = (
        np.mean(part, axis=0) for part in zip(*(r.effects for r in evaluations), strict=True)
    )
    return [*outer, inner.mean(axis=0)]


def _reported(fitter: SiteFitter, found: Maximum, settings: Settings) -> Posterior:
    optimum, matrix, details, slope_error = found
    problem, theta = fitter.marginal.problem, optimum.theta
    units = problem.unit_steps()
    # Directions with no curvature, as at a zero variance, are held fixed. The other standard errors
    # are conditional on them.
    root = covariance_root(matrix, units)
    flat = np.linalg.norm(np.linalg.solve(units, root), axis=0) > FLAT
    point = {label: float(value) for label, value in problem.labelled(theta).items()}
    errors, loose = _errors(problem, theta, root * ~flat), _errors(problem, theta, root * flat)
    ranges = label_ranges(problem.specification)
    undetermined = [
        label
        for label, span in ranges.items()
        if loose[label] > 0
        and (
            not loose[label] * unbounded_slope(point[label], span) < FLAT / 2
            if np.isfinite(span).any()
            else loose[label] > FLAT * errors[label]
        )
    ]
    geometry = Geometry(
        Surrogate(theta, root * ~flat, np.zeros(len(theta))),
        fitter.sites,
        np.zeros(len(problem.noise_shapes)),
    )
    random = np.random.default_rng(settings.seed)
    _, values, effects, step = surrogate_draws(problem, geometry, settings, random)
    details |= {
        "seed": settings.seed,
        "dtype": "float64",
        "log_likelihood": optimum.log_prob,
        "parameters": len(theta),
        "rows": len(problem.dataset),
        "distance": optimum.distance,
        "integration_shift": _shift(root * ~flat, slope_error),
        "standard_errors": errors | dict.fromkeys(undetermined),
    }
    return Posterior("ml", values, effects, step, {}, details, _problems(details, point), point)


def _shift(root: np.ndarray, slope_error: np.ndarray) -> float:
    """Return the most that this error in the gradient moves an estimate, in standard errors."""
    errors = np.linalg.norm(root, axis=1)
    moves = np.abs(root @ (root.T @ slope_error)) / np.where(errors > 0, errors, 1)
    return float(np.nan_to_num(moves, nan=np.inf).max())


def _errors(problem: Problem, theta: np.ndarray, root: np.ndarray) -> dict[str, float]:
    """Compute each label's standard error by the delta method."""
    lengths = _DIFFERENCE / np.maximum(
        np.linalg.norm(np.linalg.solve(problem.unit_steps(), root), axis=0), 1
    )
    up, down = (problem.labelled(theta + side * (root * lengths).T) for side in (1, -1))
    return {label: float(np.linalg.norm((up[label] - down[label]) / (2 * lengths))) for label in up}


def _problems(details: dict[str, Any], point: dict[str, float]) -> tuple[str, ...]:
    found = []
    if edge := [label for label, error in details["standard_errors"].items() if error is None]:
        where = some(f"{label} (at {point[label]:.3g})" for label in edge)
        found.append(
            f"The likelihood is flat in {where}, as it is on the edge of a parameter's range. So "
            "there is no standard error there, and the others take that value as known. Drop the "
            "term, or use method='nuts'."
        )
    if not details["distance"] < _MOST_DISTANCE:
        found.append(
            f"The search stopped about {details['distance']:.2g} standard errors from the maximum. "
            "Leave nodes out, simplify the model, or use method='nuts'."
        )
    how = details["integration"]
    remedy = "Use method='nuts'." if how == "lattice" else "Leave nodes out."
    rule = (
        "Under the Laplace approximation"
        if how == "Laplace"
        else f"With {details['nodes']:,} nodes"
    )
    if not details["integration_shift"] < _MOST_SHIFT:
        found.append(
            f"{rule} the estimates are uncertain by about {details['integration_shift']:.2g} "
            f"standard errors, as a finer rule shows. {remedy}"
        )
    elif how != "Laplace" and not details["integration_error"] < _MOST_ERROR:
        # Laplace's own error grows with the data even where it moves no estimate.
        found.append(
            f"{rule} the log-likelihood is uncertain by about "
            f"{details['integration_error']:.2g}. {remedy}"
        )
    return tuple(found)
