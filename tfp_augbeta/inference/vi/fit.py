"""Fit the surrogate and the sites. ADVI reports this fit, and NUTS is started and shaped by it."""

from dataclasses import dataclass

import numpy as np

from tfp_augbeta.inference.marginal.objective import Objective
from tfp_augbeta.inference.marginal.quadrature import balanced_draws, log_normal_density
from tfp_augbeta.inference.reparam.sites import recentred
from tfp_augbeta.inference.reparam.surrogate import Surrogate, normal_surrogate
from tfp_augbeta.inference.reparam.transport import Sites
from tfp_augbeta.inference.tuning import ELBO_BUDGET
from tfp_augbeta.inference.vi.bias_correction import BiasCorrected

_MOST_STEPS = 12  # A fit that has not converged after this many steps reports its drift.
_SETTLED = 0.4  # A cohort has converged when its last step is under this many sds.
_FEWEST_SPARE = 4  # Each step has a pair of draws for each parameter, and at least this many more,
_MOST_SPARE = 40  # or up to this many more if they are cheap.
_REFIT_STEP = 3  # At this step the sites are refitted if the mean has left the mode by an sd.
_SHRINK = 0.6  # The scale is multiplied by this when a draw's density is not finite.
_FIRST_RATE = 0.9  # The first two steps are nearly full. Later ones shrink to average out noise.
_RATE_DELAY = 1.5  # Their rate is 2 / (step + this), so a larger value averages more heavily.
_TOLERANCE = 0.12  # Other fits have converged when a step is under this many sds,
_TOLERANCE_GROWTH = 0.02  # plus this for each step taken, so that noise cannot prolong them.
_DRIFT_STEPS = 3  # The drift is averaged over this many of the last steps.


@dataclass(frozen=True, eq=False)
class VariationalFit:
    """This holds the surrogate, the sites, each step's ELBO, and the last steps' size in sds."""

    surrogate: Surrogate
    sites: Sites
    objective: Objective
    corrected: BiasCorrected
    elbo: list[float]
    drift: float


def fit_variational(objective: Objective, random: np.random.Generator) -> VariationalFit:
    """Find the mode, then maximise the ELBO from there."""
    problem, mode = objective.problem, objective.find_mode()
    if objective.nearly_normal:
        correct_from, least, spare = 0, 0, 0
    else:
        correct_from, least, spare = (
            1,
            2 - problem.brisk,
            problem.affordable(ELBO_BUDGET, _FEWEST_SPARE, _MOST_SPARE),
        )
        objective.refit(mode.theta)
    surrogate = normal_surrogate(mode.theta, mode.scale)
    elbo, shifts, trend = [], [np.full(2 * len(mode.theta), np.inf)], None
    corrected: BiasCorrected | None = None
    for number in range(_MOST_STEPS):
        if number == _REFIT_STEP and np.abs(surrogate.inverse(mode.theta)).max() > 1:
            objective.refit(surrogate.mean)
            corrected, trend = None, None
        if corrected is None and number >= correct_from:
            corrected = BiasCorrected(objective, surrogate.mean, int(random.integers(2**62)))
        x = balanced_draws(problem.structure.size + spare, problem.structure.size, random)
        thetas, log_dets = surrogate.forward(x)
        log_probs, gradients, centres = map(np.array, zip(*objective.at_each(thetas), strict=True))
        if not (np.isfinite(log_probs).all() and np.isfinite(gradients).all()):
            surrogate = surrogate._replace(scale=_SHRINK * surrogate.scale)
            continue
        elbo.append(float(np.mean(log_probs + log_dets - log_normal_density(x))))
        rate = _FIRST_RATE if number < 2 else 2 / (number + _RATE_DELAY)
        correction = corrected.term(thetas)[1] if corrected else 0
        surrogate, shift = surrogate.improved(x, gradients + correction, rate)
        if number == 1 and np.abs(shift).max() > _SETTLED and objective.use_more_nodes():
            # Steps that keep moving away from an accurate mode are following the quadrature's
            # error, which the bias correction removes only to first order.
            corrected, elbo = None, []
            surrogate = normal_surrogate(mode.theta, mode.scale)
            continue
        shifts.append(shift)
        trend = thetas, centres
        if number >= least and np.abs(shift).max() < (
            _TOLERANCE + _TOLERANCE_GROWTH * number if least else _SETTLED
        ):
            break
    sites = (
        recentred(problem, objective.sites, *trend)
        if trend and problem.noise_shapes
        else objective.sites
    )
    # Averaging the last steps tells a drift from their noise.
    drift = min(np.abs(shifts[-1]).max(), np.abs(np.mean(shifts[-_DRIFT_STEPS:], axis=0)).max())
    assert corrected
    return VariationalFit(surrogate, sites, objective, corrected, elbo, float(drift))
