"""The families that come with the package."""

from functools import partial

import numpy as np

from tfp_augbeta.errors import InputError, choices
from tfp_augbeta.families.links import LINKS
from tfp_augbeta.families.record import Family, Parameter

_HOME = "tfp_augbeta.distributions"


def _moment_precision(y: np.ndarray) -> float:
    mean = y.mean()
    return float(np.clip(mean * (1 - mean) / max(y.var(), 1e-300) - 1, 0.5, 1e8))


def _mean_count(y: np.ndarray) -> float:
    return float(max(y.mean(), 0.5 / len(y)))


def _moment_dispersion(y: np.ndarray) -> float:
    return float(max(y.var() / max(y.mean(), 1e-9) / 2, 0.5))


def _mean_share(y: np.ndarray) -> float:
    return float(np.clip(y.mean(), 0.5 / len(y), 1 - 0.5 / len(y)))


def _cutpoint(bound: int, y: np.ndarray) -> float:
    logit = LINKS["logit"].apply
    return logit(_mean_share(y)) + (1 - 2 * bound) * logit(_mean_share(y == bound))


def _always(value: float, y: np.ndarray) -> float:
    return value


# No start is a lambda, so that a model can be pickled for another process.
_SCORE = Parameter("mean", "logit", "mean of the values inside the bounds", np.mean, None, True)
_PRECISION = Parameter(
    "precision", "log", "precision of the Beta part", _moment_precision, "lognormal(3, 3)"
)
_ALPHA = Parameter("alpha", "logit", "weight of the tails", partial(_always, 0.1), "uniform(0, 1)")
_COUNT = Parameter("mean", "log", "mean count", _mean_count)
# This is half-Cauchy(1) on shape^-1/2, the sd of the gamma multiplier. Its density is level near
# the Poisson limit, and its long tail reaches the shapes of 0.01 that sparse counts have.
_SHAPE = Parameter(
    "shape", "log", "variance is m + m^2 / shape", partial(_always, 2.0), "beta_prime(0.5, 0.5)"
)
# This too is level near the Poisson limit, and sparse counts have dispersions in the thousands.
_DISPERSION = Parameter(
    "dispersion", "log", "variance is m (1 + dispersion)", _moment_dispersion, "beta_prime(1, 0.5)"
)
_CHANCE = Parameter("mean", "logit", "probability of a success", _mean_share, None, True)
_CUTPOINTS = tuple(
    Parameter(
        f"cut_{mass}",
        "identity",
        f"logit of the mean at which half the scores are on the {side} bound",
        partial(_cutpoint, bound),
        f"normal({4 * bound - 2}, 5)",
    )
    for bound, (mass, side) in enumerate([("zero", "lower"), ("one", "upper")])
)

FAMILIES = {
    family.name: family
    for family in (
        Family("beta", "proportion", (_SCORE, _PRECISION), f"{_HOME}:Beta", "precision"),
        Family(
            "beta_rectangular",
            "proportion",
            (_SCORE, _PRECISION, _ALPHA),
            f"{_HOME}:BetaRectangular",
            "precision",
        ),
        Family(
            "ordered_beta",
            "closed",
            (_SCORE, _PRECISION, *_CUTPOINTS),
            f"{_HOME}:OrderedBeta",
            "precision",
        ),
        Family("binomial", "trials", (_CHANCE,), f"{_HOME}:Binomial"),
        Family("beta_binomial", "trials", (_CHANCE, _PRECISION), f"{_HOME}:BetaBinomial"),
        Family("poisson", "count", (_COUNT,), f"{_HOME}:Poisson"),
        Family("nb1", "count", (_COUNT, _DISPERSION), f"{_HOME}:NegativeBinomial1"),
        Family("nb2", "count", (_COUNT, _SHAPE), f"{_HOME}:NegativeBinomial2"),
    )
}


def find_family(family: object) -> Family:
    """Return the `Family` that a `family=` argument names, or refuse an unknown one."""
    if isinstance(family, Family):
        return family
    if isinstance(family, str) and family in FAMILIES:
        return FAMILIES[family]
    opening = "The model needs a family." if family is None else f"Unknown family {family!r}."
    raise InputError(f"{opening} {choices(family, FAMILIES)}")
