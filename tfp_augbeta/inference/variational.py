"""Fit the surrogate and the sites. ADVI reports this fit, and NUTS is started and shaped by it."""

from dataclasses import dataclass

import numpy as np

from tfp_augbeta.inference.ascent import TRUST, SiteFitter, ascend
from tfp_augbeta.inference.bound import Bound
from tfp_augbeta.inference.problem import on_all_cores
from tfp_augbeta.inference.quadrature import balanced_draws, log_normal_density
from tfp_augbeta.inference.sites import recentred
from tfp_augbeta.inference.surrogate import Surrogate, normal_surrogate
from tfp_augbeta.inference.tilt import Tilted
from tfp_augbeta.inference.transport import Sites

_MOST_STEPS = 12


@dataclass(frozen=True, eq=False)
class VariationalFit:
    """The surrogate and the sites, with the ELBO of each step and the last steps' size in sds."""

    surrogate: Surrogate
    sites: Sites
    bound: Bound
    tilted: Tilted
    elbo: list[float]
    drift: float


def fit_variational(fitter: SiteFitter, random: np.random.Generator) -> VariationalFit:
    """Find the mode, then maximise the ELBO from there."""
    bound, problem = fitter.bound, fitter.bound.problem
    peak = ascend(fitter, problem.start())
    surrogate = normal_surrogate(peak.theta, peak.scale)
    pairs = problem.structure.size + int(np.clip(400_000 // problem.work, 4, 40))

    def evaluate(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        value = bound.at(theta)
        return value.height, value.gradient, bound.mean_noise(value).astype("float32")

    elbo, shifts, trend = [], [np.full(2 * len(peak.theta), np.inf)], None
    for number in range(_MOST_STEPS):
        if number == 0 or (number == 2 and np.abs(surrogate.pull(peak.theta)).max() > 1):
            fitter.refit(surrogate.mean, TRUST)
            tilted, trend = Tilted(bound, surrogate.mean, int(random.integers(2**63))), None
        x = balanced_draws(pairs, problem.structure.size, random)
        thetas, log_dets = surrogate.push(x)
        heights, gradients, centres = map(
            np.array, zip(*on_all_cores(evaluate, thetas), strict=True)
        )
        if not (np.isfinite(heights).all() and np.isfinite(gradients).all()):
            surrogate = surrogate._replace(scale=0.6 * surrogate.scale)
            continue
        elbo.append(float(np.mean(heights + log_dets - log_normal_density(x))))
        rate = 0.9 if number < 2 else 2 / (number + 1.5)
        surrogate, shift = surrogate.improved(x, gradients + tilted.term(thetas)[1], rate)
        shifts.append(shift)
        trend = thetas, centres
        if number >= 2 and np.abs(shifts[-1]).max() < 0.12 + 0.02 * number:
            break
    sites = (
        recentred(problem, fitter.sites, *trend) if trend and problem.noise_shapes else fitter.sites
    )
    # Averaging the last steps tells a drift from their noise.
    drift = min(np.abs(shifts[-1]).max(), np.abs(np.mean(shifts[-3:], axis=0)).max())
    return VariationalFit(surrogate, sites, bound, tilted, elbo, float(drift))
