"""Fit the surrogate and the sites. ADVI reports this fit, and NUTS is started and shaped by it."""

from dataclasses import dataclass

import numpy as np

from tfp_augbeta.inference.marginal.objective import Objective
from tfp_augbeta.inference.marginal.quadrature import balanced_draws, log_normal_density
from tfp_augbeta.inference.reparam.sites import recentred
from tfp_augbeta.inference.reparam.surrogate import Surrogate, normal_surrogate
from tfp_augbeta.inference.reparam.transport import Sites
from tfp_augbeta.inference.vi.bias_correction import BiasCorrected

_MOST_STEPS = 12
_SETTLED = 0.4  # For a cohort, the longest last step in sds.


@dataclass(frozen=True, eq=False)
class VariationalFit:
    """The surrogate and the sites, with the ELBO of each step and the last steps' size in sds."""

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
        correct_from, least, spare = 1, 2 - problem.brisk, problem.affordable(400_000, 4, 40)
        objective.refit(mode.theta)
    surrogate = normal_surrogate(mode.theta, mode.scale)
    elbo, shifts, trend = [], [np.full(2 * len(mode.theta), np.inf)], None
    corrected: BiasCorrected | None = None
    for number in range(_MOST_STEPS):
        if number == 3 and np.abs(surrogate.pull(mode.theta)).max() > 1:
            objective.refit(surrogate.mean)
            corrected, trend = None, None
        if corrected is None and number >= correct_from:
            corrected = BiasCorrected(objective, surrogate.mean, int(random.integers(2**62)))
        x = balanced_draws(problem.structure.size + spare, problem.structure.size, random)
        thetas, log_dets = surrogate.push(x)
        log_probs, gradients, centres = map(np.array, zip(*objective.at_each(thetas), strict=True))
        if not (np.isfinite(log_probs).all() and np.isfinite(gradients).all()):
            surrogate = surrogate._replace(scale=0.6 * surrogate.scale)
            continue
        elbo.append(float(np.mean(log_probs + log_dets - log_normal_density(x))))
        rate = 0.9 if number < 2 else 2 / (number + 1.5)
        correction = corrected.term(thetas)[1] if corrected else 0
        surrogate, shift = surrogate.improved(x, gradients + correction, rate)
        if number == 1 and np.abs(shift).max() > _SETTLED and objective.use_more_nodes():
            # Steps that go on leaving an accurate mode follow the few nodes' error, which the tilt
            # corrects only to first order.
            corrected, elbo = None, []
            surrogate = normal_surrogate(mode.theta, mode.scale)
            continue
        shifts.append(shift)
        trend = thetas, centres
        if number >= least and np.abs(shift).max() < (0.12 + 0.02 * number if least else _SETTLED):
            break
    sites = (
        recentred(problem, objective.sites, *trend)
        if trend and problem.noise_shapes
        else objective.sites
    )
    # Averaging the last steps tells a drift from their noise.
    drift = min(np.abs(shifts[-1]).max(), np.abs(np.mean(shifts[-3:], axis=0)).max())
    assert corrected
    return VariationalFit(surrogate, sites, objective, corrected, elbo, float(drift))
