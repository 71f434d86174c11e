"""Quantile residuals, and each row's probability of coming from a mixture's uniform part."""

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.checks.replicates import (
    inside_bounds,
    joint_draws,
    needing,
    observed,
    row_law,
    row_laws,
)
from tfp_augbeta.errors import InputError
from tfp_augbeta.inference.settings import check_seed
from tfp_augbeta.posterior.fitted import Fitted

_FURTHEST = 8.0  # A cdf in float64 cannot tell larger residuals apart.


def residuals(fit: Fitted, seed: int | None = None) -> pd.Series:
    """Return randomised quantile residuals, which are standard normal if the model is right.

    They are taken at one joint posterior draw of the parameters and the group effects, because
    residuals at fitted effects are too small. Maximum likelihood uses one conditional draw of the
    effects, with the coefficients of their formulas, and its estimates for the rest. A count, or a
    score on a bound, gets a uniform draw from its step of the cdf.

    Parameters
    ----------
    seed
        Chooses the posterior draw and the uniform draws.

    Returns
    -------
    pandas.Series
        From -8 to 8, indexed like the rows used.
    """
    from scipy.special import ndtri

    random, y = np.random.default_rng(check_seed(seed)), observed(fit)
    parameters = joint_draws(fit)
    law = row_law(fit, parameters[random.integers(len(parameters), size=1)])
    with needing(fit, "cdf"):
        at_most = law.cdf(y).numpy()[0]
    response = fit.specification.response
    continuous = response.interior(y) if response.bounds else False
    step = np.exp(np.where(continuous, -np.inf, law.log_prob(y).numpy()[0]))
    normal = ndtri((at_most - random.random(len(y)) * step).clip(0, 1))
    return pd.Series(normal.clip(-_FURTHEST, _FURTHEST), fit.index, name="residual")


def uniform_probability(fit: Fitted, *, draws: int | None = None) -> pd.Series:
    """Return each row's posterior probability of coming from the Beta rectangular's uniform part.

    Parameters
    ----------
    draws
        How many draws to average: by default 1,000, falling to 50 on large data.

    Returns
    -------
    pandas.Series
        Indexed like the rows used. A score on a bound belongs to its mass, and gets 0.
    """
    y = observed(fit)
    total, count = np.zeros(len(y)), 0
    for law in row_laws(fit, draws):
        inside = inside_bounds(fit, law)
        if not hasattr(inside, "uniform_probability"):
            raise InputError(
                f"The {fit.specification.family.name} family has no uniform part. "
                "Fit scores with family='beta_rectangular'."
            )
        shares = inside.uniform_probability(y).numpy()
        total, count = total + shares.sum(axis=0), count + len(shares)
    return pd.Series(total / count, fit.index, name="uniform_probability")
