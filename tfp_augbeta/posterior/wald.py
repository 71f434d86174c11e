"""Confidence intervals of a maximum likelihood fit, each on a scale that keeps it in range."""

from statistics import NormalDist

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from tfp_augbeta.posterior.record import Posterior
from tfp_augbeta.posterior.summary import check_level

type Range = tuple[float, float]


def unbounded_slope(value: float, span: Range) -> float:
    """Differentiate the map from `span` to the real line (identity, log or logit) at `value`."""
    with np.errstate(divide="ignore"):
        return float(np.sum(1 / np.abs(np.subtract(span, value)))) or 1.0


def _interval(value: float, reach: float, span: Range) -> np.ndarray:
    (low, high), sides = span, np.array([-reach, reach]) * unbounded_slope(value, span)
    if np.isinf(low):
        return value + sides
    if np.isinf(high):
        return low + (value - low) * np.exp(sides)
    return low + (high - low) * expit(logit((value - low) / (high - low)) + sides)


def wald_table(posterior: Posterior, ranges: dict[str, Range], level: float) -> pd.DataFrame:
    """Tabulate estimates, standard errors and Wald intervals; on a boundary, only the estimate."""
    quantile, rows = NormalDist().inv_cdf((1 + check_level(level)) / 2), []
    for label, value in posterior.point.items():
        error = posterior.details["standard_errors"][label]
        if error is None:
            rows.append([value, np.nan, np.nan, np.nan])
        else:
            ends = _interval(value, quantile * error, ranges[label]) if error else [value, value]
            rows.append([value, error, *ends])
    index = pd.Index(posterior.point, name="label")
    return pd.DataFrame(rows, index, ["estimate", "sd", "lower", "upper"])
