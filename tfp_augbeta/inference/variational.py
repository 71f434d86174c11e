"""Fit the surrogate and the sites. ADVI reports this fit, and NUTS is started and shaped by it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tfp_augbeta.inference.ascent import DEBUG, TRUST, SiteFitter, ascend
from tfp_augbeta.inference.bound import Bound
from tfp_augbeta.inference.problem import Problem, on_all_cores
from tfp_augbeta.inference.quadrature import balanced_draws, log_normal_density
from tfp_augbeta.inference.sites import first_sites
from tfp_augbeta.inference.surrogate import Surrogate, normal_surrogate
from tfp_augbeta.inference.transport import Sites
import os

_MOST_STEPS = 12


@dataclass(frozen=True, eq=False)
class VariationalFit:
    """The surrogate, the sites, and how the search ended."""

    surrogate: Surrogate
    sites: Sites
    bound: Bound
    elbo: list[float]
    last_step: float
    tilt: np.ndarray


def fit_variational(
    problem: Problem, dtype: str, random: np.random.Generator, traced: Callable[[], None]
) -> VariationalFit:
    """Find the mode, then maximise the ELBO from there. `traced` is called before compiling."""
    theta = problem.start()
    sites = first_sites(problem, theta)
    fitter = SiteFitter(Bound(problem, dtype, sites, random), sites)
    traced()
    bound = fitter.bound
    peak = ascend(fitter, theta)
    surrogate = normal_surrogate(peak.theta, peak.scale)
    pairs = len(theta) + int(np.clip(400_000 // problem.work, 4, 40))
    elbo, size, tilt = [], np.inf, np.zeros(len(theta))
    for number in range(_MOST_STEPS):
        if number in (0, 2, 5):
            fitter.refit(surrogate.mean, TRUST)
            if fitter.sites.factors and number < 5:
                tilt = bound.refined_gradient(surrogate.mean, 8) - bound.at(surrogate.mean).gradient
        x = balanced_draws(pairs, len(theta), random)
        thetas, log_dets = surrogate.push(x)
        heights, gradients, centres = zip(*on_all_cores(lambda t: _evaluate(bound, t), thetas), strict=True)
        if not (np.isfinite(heights).all() and np.isfinite(gradients).all()):
            surrogate = surrogate._replace(scale=0.6 * surrogate.scale)
            continue
        elbo.append(float(np.mean(heights + log_dets - log_normal_density(x))))
        rate = 0.9 if number < 2 else 2 / (number + 1.5)
        surrogate, size = surrogate.improved(x, np.array(gradients) + tilt, rate)
        if DEBUG: print("vi", number, elbo[-1], size, surrogate.skew.round(2))
        if number >= 2 and size < 0.1:
            break
    if fitter.sites.factors and not os.environ.get("NODRIFT"):
        fitter.use(_drifted(problem, fitter.sites, surrogate.mean, thetas, np.array(centres)))
    return VariationalFit(surrogate, fitter.sites, bound, elbo, size, tilt)


def _evaluate(bound: Bound, theta: np.ndarray):
    value = bound.at(theta)
    weights = np.mean([reading.weights.numpy() for reading in value.readings], axis=0)
    return value.height, value.gradient, np.einsum("mi,mki->ki", weights, bound.inner)


def _drifted(problem, sites, theta, thetas, centres):
    features = problem.features(thetas)
    design = np.c_[np.ones(len(thetas)), features - sites.anchor]
    slopes = np.linalg.pinv(design) @ centres.reshape(len(thetas), -1)
    site = sites.factors[-1]
    root = np.linalg.cholesky(np.moveaxis(site.curvature, -1, 0) + problem.effect_precisions(theta)[-1])
    terms = np.einsum("ikl,gli->gki", root, slopes.reshape(-1, *site.pull.shape))
    site = site._replace(pull=site.pull + terms[0], response=site.response - terms[1:].reshape(len(theta), -1))
    return sites._replace(factors=(*sites.factors[:-1], site))
