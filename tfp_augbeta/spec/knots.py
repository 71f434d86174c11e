"""Place the knots of a smooth."""

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError
from tfp_augbeta.spec.columns import FEW_ROWS, names_a_person

_MOST_STEPS = 25  # With more round numbers in the range, the next one would give an end away.
_DIGITS = 6  # A number this near to a round one is taken for it.


def knots_of(name: str, x: np.ndarray, most: int, groups: pd.DataFrame) -> np.ndarray:
    """Place knots at even quantiles of the distinct values to which the smooth applies.

    An end of the range that could be one person's gives way to the next round number beyond it,
    so that a shared fit does not hold it. `groups` has those rows' levels of each grouping factor.
    """
    distinct = np.unique(x)
    if len(distinct) < 3:
        raise InputError(
            f"A curve needs at least 3 values of its variable, and '{name}' has {len(distinct)}. "
            "Use a plain term."
        )
    knots = np.quantile(distinct, np.linspace(0, 1, min(most, len(distinct))))
    step = _round_step(distinct)
    for end, outward in (0, -1), (-1, 1):
        if _could_be_one_person(groups[x == distinct[end]], len(distinct)):
            steps = np.floor(np.round(outward * distinct[end] / step, _DIGITS)) + 1
            knots[end] = float(f"{outward * steps * step:.15g}") + 0
    return knots


def _round_step(distinct: np.ndarray) -> float:
    """Choose a step of 1, 2 or 5 times a power of ten, coarser than the data so as to hide them."""
    least = max(np.ptp(distinct) / _MOST_STEPS, 2 * np.diff(distinct).min())
    power = 10 ** np.floor(np.log10(least))
    return float(next(n for n in (1, 2, 5, 10) if n >= round(least / power, _DIGITS)) * power)


def _could_be_one_person(groups: pd.DataFrame, values: int) -> bool:
    """Tell whether the rows that share one of `values` distinct values could be one person's."""
    if (groups.nunique() == 1).any():
        return True
    return not any(map(names_a_person, groups)) and len(groups) < min(FEW_ROWS, values)
