"""Tail probabilities from draws, and false discovery rates across outcomes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from tfp_augbeta.analysis.intervals import sign_probability

_COUNTED = 0.025  # A smaller tail holds too few draws to count, so it is extrapolated.


def wrong_sign(draws: np.ndarray, df: float | None = None) -> np.ndarray:
    """Return the probability of the less likely sign, from `[draws, quantities]`.

    Counting would give 0 to one null outcome in every few thousand, and make it a discovery. So
    past the 95% interval the tail is Student's, through the median and the interval's end. A normal
    tail would be several times too thin with few subjects or few counts. If the degrees of freedom
    are not given, they are read from the draws.
    """
    low, median, high = np.quantile(draws, [_COUNTED, 0.5, 1 - _COUNTED], axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        degrees = _degrees_of_freedom((median - draws) * np.sign(median)) if df is None else df
        reach = median / (median - np.where(median > 0, low, high))
        beyond = stdtr(degrees, stdtrit(degrees, _COUNTED) * reach)
    return np.where((low > 0) | (high < 0), beyond, 1 - sign_probability(draws, 0))


def _degrees_of_freedom(towards_zero: np.ndarray) -> np.ndarray:
    """Estimate df by matching Student's kurtosis, 3 + 6 / (df - 4), on the side that faces zero."""
    squares = np.square(towards_zero.clip(0))
    kurtosis = np.square(squares).mean(axis=0) / (2 * squares.mean(axis=0) ** 2)
    return 4 + 6 / np.fmax(kurtosis - 3, 1e-3)


def tail_df(details: Mapping[str, Any]) -> float | None:
    """Return the degrees of freedom of an ADVI fit's tails, which its own draws do not show.

    An uncertain sd adds a share 2 / df to a coefficient's variance, as in Satterthwaite's rule.
    """
    if details.get("sampled") or "coefficient_excess" not in details:
        return None
    return 2 / max(details["coefficient_excess"], 1e-4)


def false_discovery_rates(p_values: pd.Series) -> pd.Series:
    """Adjust the p-values that are not missing by Benjamini and Hochberg's method."""
    ordered = p_values.dropna().sort_values(ascending=False)
    adjusted = (ordered * len(ordered) / np.arange(len(ordered), 0, -1)).cummin()
    return adjusted.reindex(p_values.index)
