"""The value that means "no effect" for each quantity of a study, against which power is counted."""

from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.fit import Fit
from tfp_augbeta.spec.labelled import label_ranges

_ENDS = ["lower", "upper"]


def parameter_nulls(fit: Fit) -> pd.Series:
    """Return each label's null value: 0, or NaN for one like an sd, whose interval excludes 0."""
    ranges = label_ranges(fit.specification)
    return pd.Series({label: 0.0 if low < 0 else np.nan for label, (low, _) in ranges.items()})


class RatioKeeper(Fit):
    """A fit that remembers the intervals of the ratios that it has given.

    A study's `derive` may relabel, stack or copy the rows of several tables, which loses any mark
    on those tables. A ratio's interval still identifies it.
    """

    def __init__(self, fit: Fit, summary: pd.DataFrame):
        super().__init__(fit.model, fit.posterior)
        with np.errstate(over="ignore"):
            self._ratios = [np.exp(summary[_ENDS].to_numpy())]

    def _kept(self, table: pd.DataFrame) -> pd.DataFrame:
        if set(_ENDS) <= set(table):  # A table of draws has no interval.
            self._ratios.append(table[_ENDS].to_numpy(copy=True))
        return table

    def contrast(self, *arguments: Any, **keywords: Any) -> pd.DataFrame:
        table = super().contrast(*arguments, **keywords)
        given = signature(super().contrast).bind(*arguments, **keywords).arguments
        return self._kept(table) if given.get("kind") == "ratio" else table

    def ratios(self, level: float = 0.95) -> pd.DataFrame:
        return self._kept(super().ratios(level))

    def nulls(self, table: pd.DataFrame) -> np.ndarray:
        """Give 1 for a row that is such a ratio, or a parameter's exponential, and otherwise 0."""
        ends, ratios = table[_ENDS].to_numpy(float), np.vstack(self._ratios)
        return np.isclose(ends[:, None], ratios, 1e-9, 0).all(axis=2).any(axis=1).astype(float)
