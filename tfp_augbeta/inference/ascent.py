"""Climb to the bound's mode, refitting the sites on the way."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tfp_augbeta.errors import FitError
from tfp_augbeta.inference.bound import Bound, Value
from tfp_augbeta.inference.linearise import linearise
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.sites import first_sites, fit_sites, narrowed
from tfp_augbeta.inference.transport import Sites

_MOST_ROUNDS = 60
_LOST = 3.0  # In sds: the outermost nodes lie a little beyond this.
_MOST_RECOVERIES = 12  # Each moves a predictor by up to 1.
TRUST = 0.85  # The importance weights' share in a refit of the sites, once these are fair.


class SiteFitter:
    """Keeps a bound's sites up to date with the population parameters."""

    def __init__(self, bound: Bound, sites: Sites):
        self.bound, self.sites = bound, sites
        self._weights: np.ndarray | None = None
        pairs, crossed = 2 + len(bound.problem.structure.varying), len(bound.draws) > 1
        self._draws = bound.outer_draws(pairs) if crossed else bound.draws

    @classmethod
    def starting(cls, problem: Problem, dtype: str, random: np.random.Generator) -> SiteFitter:
        """On sites that keep every effect near zero."""
        sites = first_sites(problem, problem.start())
        return cls(Bound(problem, dtype, sites, random), sites)

    def use(self, sites: Sites) -> None:
        self.sites = sites
        self.bound.use(sites)

    def settle(self, theta: np.ndarray) -> None:
        """Bring the first sites near their subjects' modes."""
        for _ in range(12):
            if self.refit(theta, trust=0) < 0.5:
                break

    def recover(self, theta: np.ndarray) -> bool:
        """Bring back any subject whose mode lies beyond its nodes, and say whether there was one.

        A subject with very large counts can be thousands of its own sds away, which the usual
        short steps would never cover, while the other subjects look settled.
        """
        for number in range(_MOST_RECOVERIES):
            if not (np.linalg.norm(self.bound.at(theta).noise, axis=0) > _LOST).any():
                return number > 0
            self.refit(theta, TRUST, lost=_LOST)
        return True

    def refit(
        self, theta: np.ndarray, trust: float, rate: float = 0.7, lost: float = np.inf
    ) -> float:
        """Take one damped step, and return how far the effects were from their means, in sds."""
        if not self.sites.factors:
            return 0.0
        rows = linearise(self.bound, theta, self._draws, trust)
        if rows is None:
            # Wide nodes overflowed the density: narrow them about the same centres.
            self.use(narrowed(self.bound.problem, self.sites, theta))
            return np.inf
        if self._weights is not None:
            rows = rows._replace(weights=rate * rows.weights + (1 - rate) * self._weights)
        self._weights = rows.weights.astype(self.bound.dtype)
        longest = 1.5 if trust else np.inf
        sites, distance = fit_sites(
            self.bound.problem, theta, self.sites, rows, rate, longest, lost
        )
        self.use(sites)
        return distance


@dataclass(frozen=True)
class Peak:
    """The mode, and a root of the inverse curvature there."""

    theta: np.ndarray
    scale: np.ndarray


def ascend(fitter: SiteFitter, theta: np.ndarray) -> Peak:
    """Quasi-Newton steps, each short enough that no predictor moves by much more than 1.

    The effects' covariance waits until the rest is roughly right. Otherwise it swells to make up
    for a precision that is still too low, and subjects with outliers settle in the wrong modes.
    """
    problem = fitter.bound.problem
    units = problem.unit_steps()
    to_units, scale = np.linalg.inv(units), units / np.sqrt(len(problem.dataset))
    fitter.settle(theta)
    nodes = problem.structure.nodes
    rest = np.array([node.kind in ("b", "natural") for node in nodes for _ in node.free])
    if rest.any() and not rest.all():
        rough = _climb(fitter, Peak(theta, scale[:, rest]), to_units, roughly=True)
        theta, scale[:, rest] = rough.theta, rough.scale
    peak = _climb(fitter, Peak(theta, scale), to_units, roughly=False)
    if fitter.recover(peak.theta):
        peak = _climb(fitter, peak, to_units, roughly=False)
        fitter.recover(peak.theta)
    return peak


def _climb(fitter: SiteFitter, start: Peak, to_units: np.ndarray, roughly: bool) -> Peak:
    """Move within the span of the starting scale."""
    bound, theta, scale = fitter.bound, start.theta, start.scale
    stale, heights = True, []
    for number in range(_MOST_ROUNDS):
        # Sites that lag behind the population lose sight of their subjects' modes.
        for _ in range(4):
            if (distance := fitter.refit(theta, TRUST)) < 0.5:
                break
        value = bound.at(theta)
        if not value.finite:
            if number < 8 and fitter.sites.factors:
                continue
            raise FitError(
                "The log density is not finite near the starting values. "
                "Check the offsets and priors for extreme numbers."
            )
        if stale or number % 4 == 0:
            scale = rescaled(bound, theta, value, scale, to_units)
        slope = scale.T @ value.gradient
        heights.append(value.height)
        arrived = np.linalg.norm(slope) < 0.7 and distance < 0.25
        near = roughly and np.abs(to_units @ scale @ slope).max() < 0.2
        stalled = len(heights) > 8 and max(heights[-5:]) < max(heights[:-5]) + 0.5
        if (number and (arrived or near)) or stalled:
            break
        theta, scale, stale = _steps(bound, theta, value, scale, to_units)
    return Peak(theta, scale)


def rescaled(
    bound: Any, theta: np.ndarray, value: Value, scale: np.ndarray, to_units: np.ndarray
) -> np.ndarray:
    """Difference the gradient over a fraction of the present scale, which suits any sharpness."""
    lengths = 0.5 / np.maximum(2 * np.abs(to_units @ scale).max(axis=0), 1)
    nearby = bound.at_each(theta + (scale * lengths).T)
    slopes = [
        (value.gradient - v.gradient) @ scale / h if v.finite else 100 * e
        for v, h, e in zip(nearby, lengths, np.eye(len(lengths)), strict=True)
    ]
    spectrum, axes = np.linalg.eigh((np.array(slopes) + np.transpose(slopes)) / 2)
    return scale @ axes / np.sqrt(np.maximum(np.abs(spectrum), 0.02))


def _steps(
    bound: Bound, theta: np.ndarray, value: Value, scale: np.ndarray, to_units: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """A few BFGS steps under fixed sites; also whether the curvature needs measuring again."""
    origin = theta
    for _ in range(4):
        slope = scale.T @ value.gradient
        step = _limited(slope, to_units @ scale)
        cuts = 0
        while not (
            (trial := bound.at(theta + scale @ step)).finite and trial.height > value.height - 0.02
        ):
            step, cuts = step / 3, cuts + 1
            if cuts == 6:
                return theta, scale, True
        change = slope - scale.T @ trial.gradient
        theta, value = theta + scale @ step, trial
        scale = bent(scale, step, change)
        if (
            cuts > 1
            or np.linalg.norm(step) < 0.2
            or np.abs(to_units @ (theta - origin)).max() > 0.7
        ):
            break
    return theta, scale, cuts > 1


def bent(scale: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The BFGS update of a root of the inverse curvature, unless the step showed too little."""
    if not (bend := step @ change) > 0.05 * step @ step:
        return scale
    left = np.eye(len(step)) - np.outer(step, change) / bend
    return scale @ np.linalg.cholesky(left @ left.T + np.outer(step, step) / bend)


def _limited(slope: np.ndarray, to_units: np.ndarray) -> np.ndarray:
    """Newton's step, damped as in Levenberg-Marquardt until it is short."""
    step, damping = slope, 1e-2
    while np.abs(to_units @ step).max() > 0.8:
        step = np.linalg.solve(np.eye(len(slope)) + damping * to_units.T @ to_units, slope)
        damping *= 2
    return step
