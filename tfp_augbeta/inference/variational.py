"""Fit the surrogate and the sites. ADVI reports this fit, and NUTS is started and shaped by it."""

from dataclasses import dataclass

import numpy as np

from tfp_augbeta.inference.ascent import TRUST, SiteFitter, ascend
from tfp_augbeta.inference.bound import Bound
from tfp_augbeta.inference.cohort import Cohort, ascend_cohort, is_cohort
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.quadrature import balanced_draws, log_normal_density
from tfp_augbeta.inference.sites import recentred
from tfp_augbeta.inference.surrogate import Surrogate, normal_surrogate
from tfp_augbeta.inference.tilt import Tilted
from tfp_augbeta.inference.transport import Sites

_MOST_STEPS = 12
_SETTLED = 0.4  # For a cohort, the longest last step in sds.


@dataclass(frozen=True, eq=False)
class VariationalFit:
    """The surrogate and the sites, with the ELBO of each step and the last steps' size in sds."""

    surrogate: Surrogate
    sites: Sites
    bound: Bound | Cohort
    tilted: Tilted
    elbo: list[float]
    drift: float


def first_fitter(problem: Problem, dtype: str, random: np.random.Generator) -> SiteFitter | Cohort:
    """Trace the variational fit's program."""
    if is_cohort(problem):
        return Cohort(problem, dtype, random)
    return SiteFitter.starting(problem, dtype, random)


def fit_variational(fitter: SiteFitter | Cohort, random: np.random.Generator) -> VariationalFit:
    """Find the mode, then maximise the ELBO from there."""
    if isinstance(fitter, Cohort):
        # So large a sample is nearly normal, and its mode was found with accurate gradients.
        bound: Bound | Cohort = fitter
        peak, tilt_at, least, spare = ascend_cohort(fitter), 0, 0, 0
    else:
        bound, peak = fitter.bound, ascend(fitter, fitter.bound.problem.start())
        tilt_at, least, spare = 1, 2 - bound.problem.brisk, bound.problem.affordable(400_000, 4, 40)
        fitter.refit(peak.theta, TRUST)
    problem, surrogate = bound.problem, normal_surrogate(peak.theta, peak.scale)
    elbo, shifts, trend = [], [np.full(2 * len(peak.theta), np.inf)], None
    tilted: Tilted | None = None
    for number in range(_MOST_STEPS):
        if number == 3 and np.abs(surrogate.pull(peak.theta)).max() > 1:
            fitter.refit(surrogate.mean, TRUST)
            tilted, trend = None, None
        if tilted is None and number >= tilt_at:
            tilted = Tilted(bound, surrogate.mean, int(random.integers(2**62)))
        x = balanced_draws(problem.structure.size + spare, problem.structure.size, random)
        thetas, log_dets = surrogate.push(x)
        heights, gradients, centres = map(np.array, zip(*bound.at_each(thetas), strict=True))
        if not (np.isfinite(heights).all() and np.isfinite(gradients).all()):
            surrogate = surrogate._replace(scale=0.6 * surrogate.scale)
            continue
        elbo.append(float(np.mean(heights + log_dets - log_normal_density(x))))
        rate = 0.9 if number < 2 else 2 / (number + 1.5)
        correction = tilted.term(thetas)[1] if tilted else 0
        surrogate, shift = surrogate.improved(x, gradients + correction, rate)
        if isinstance(bound, Cohort) and number == 1 and np.abs(shift).max() > _SETTLED:
            # Steps that go on leaving an accurate mode follow the few nodes' error, which the tilt
            # corrects only to first order.
            bound.exacting, tilted, elbo = True, None, []
            surrogate = normal_surrogate(peak.theta, peak.scale)
            continue
        shifts.append(shift)
        trend = thetas, centres
        if number >= least and np.abs(shift).max() < (0.12 + 0.02 * number if least else _SETTLED):
            break
    sites = (
        recentred(problem, fitter.sites, *trend) if trend and problem.noise_shapes else fitter.sites
    )
    # Averaging the last steps tells a drift from their noise.
    drift = min(np.abs(shifts[-1]).max(), np.abs(np.mean(shifts[-3:], axis=0)).max())
    assert tilted
    return VariationalFit(surrogate, sites, bound, tilted, elbo, float(drift))
