"""Extrapolate a covariate to the visits at which a subject has no row."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tfp_augbeta.spec import columns
from tfp_augbeta.spec.subjects import determines

_CLOCKLIKE = 0.9  # A column follows time if that explains this share of variance within subjects.
_ROUNDING = 0.005  # A product may be off by this share of its largest change.
_FEWEST = 5  # Fewer subjects than this, in an arm or overall, can share a course by chance.


@dataclass(frozen=True, eq=False)
class Courses:
    """The subjects' observed covariates, and the visits to which they must be extrapolated.

    Attributes
    ----------
    covariates
        The model's own columns. A saved fit has no others, so no others may guide the choice.
    subjects, visit
        For each row, as places among the subjects and the visits.
    times
        The time of each visit.
    who, when, latest
        For each wanted row: its subject, its visit, and the subject's latest row by then.
    """

    covariates: pd.DataFrame
    subjects: np.ndarray
    visit: np.ndarray
    times: np.ndarray
    who: np.ndarray
    when: np.ndarray
    latest: np.ndarray

    def continued(self, column: pd.Series) -> tuple[pd.Series, bool]:
        """Extrapolate a column to the wanted rows, and say whether the data determine it there."""
        codes, carried = _codes(column), column.iloc[self.latest].reset_index(drop=True)
        if determines(self.subjects, codes):
            return carried, True
        example = self._peers(codes)
        if example is not None:
            carried = column.iloc[np.where(example < 0, self.latest, example)]
            carried = carried.reset_index(drop=True)
        open_rows = np.full(len(carried), True) if example is None else example < 0
        if column.dtype.kind not in "iufb" or not open_rows.any():
            return carried, True
        values = column.to_numpy(float, na_value=np.nan)
        if not np.isfinite(values).all() or (moved := self._followed(values)) is None:
            return carried, True
        unknown = open_rows & np.isnan(moved)
        found = pd.Series(np.where(open_rows & ~unknown, moved, carried.to_numpy(float)))
        found = found.round() if (values % 1 == 0).all() else found
        found = found.astype(bool) if column.dtype.kind == "b" else found
        # A column of the visit alone is no product, even if nobody came to one of the visits.
        return found, not unknown.any() or determines(self.visit, codes)

    @cached_property
    def _first(self) -> np.ndarray:
        return np.unique(self.subjects, return_index=True)[1]

    @cached_property
    def _baseline(self) -> pd.DataFrame:
        """Tabulate the covariates that are constant within subjects, with a row for each."""
        own = self.covariates
        steady = [name for name in own if determines(self.subjects, _codes(own[name]))]
        return own[steady].iloc[self._first]

    @cached_property
    def _arms(self) -> list[np.ndarray]:
        """List groupings of the subjects: all as one, by each baseline factor, and by all those."""
        baseline, most = self._baseline, len(self._first) / _FEWEST
        factors = [name for name in baseline if baseline[name].nunique() <= most]
        choices = [[], *([name] for name in factors), *[factors] * (len(factors) > 1)]
        found = [columns.numbered(baseline[names], sort=False) for names in choices]
        return [arm for arm in found if arm.max() < max(most, 1)]

    def _peers(self, codes: np.ndarray) -> np.ndarray | None:
        """Find a row to copy for each wanted row (or -1), if arm and visit determine the column."""
        for arm in self._arms:
            cells = arm[self.subjects] * len(self.times) + self.visit
            if determines(cells, codes):
                example = np.full((arm.max() + 1) * len(self.times), -1)
                example[cells] = np.arange(len(cells))
                return example[arm[self.who] * len(self.times) + self.when]
        return None

    def _followed(self, values: np.ndarray) -> np.ndarray | None:
        """Extrapolate a number that varies with time, with NaN where it cannot be known."""
        product = self._product(values)
        if product is not None and not np.isnan(product).any():
            return product
        for rates in self._clock_rates(values):
            passed = self.times[self.when] - self.times[self.visit[self.latest]]
            moved = values[self.latest] + rates[self.who] * passed
            return moved.clip(values.min(), values.max())
        return product

    def _product(self, values: np.ndarray) -> np.ndarray | None:
        """Extrapolate a column that is a subject's value times a visit's, or else return None."""
        counts = np.bincount(self.subjects, values != 0)
        if np.count_nonzero(counts) < _FEWEST:
            return None
        # The fullest subject gives the visits' numbers, and the others fill in those it missed.
        by_subject = np.where(np.arange(len(counts)) == counts.argmax(), 1, np.nan)
        for _ in range(2):
            by_visit = _slopes(self.visit, by_subject[self.subjects], values, len(self.times))
            by_subject = _slopes(self.subjects, by_visit[self.visit], values, len(counts))
        fitted = np.nan_to_num(by_subject[self.subjects] * by_visit[self.visit])
        change = np.abs(values - values[self._first][self.subjects]).max()
        if np.abs(fitted - values).max() > _ROUNDING * change:
            return None
        # A subject who was seen only at time 0 shows no number, unless a covariate holds it.
        known = ~np.isnan(by_subject)
        for _, column in self._baseline.select_dtypes(["number", "bool"]).items():
            number = column.to_numpy(float)
            scaled = number * _slopes(
                np.zeros(known.sum(), int), number[known], by_subject[known], 1
            )
            if np.abs(scaled - by_subject)[known].max() <= _ROUNDING * np.nanmax(abs(by_subject)):
                by_subject = np.where(known, by_subject, scaled)
        own, shared = by_subject[self.who], by_visit[self.when]
        return np.where((own == 0) | (shared == 0), 0, own * shared)

    def _clock_rates(self, values: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the subjects' slopes in time, for each grouping whose lines nearly fit."""
        subjects, sizes = self.subjects, np.bincount(self.subjects)
        x, y = (part - part[self._first][subjects] for part in (self.times[self.visit], values))
        x, y = (part - (np.bincount(subjects, part) / sizes)[subjects] for part in (x, y))
        for arm in self._arms:
            rates = np.nan_to_num(_slopes(arm[subjects], x, y, arm.max() + 1))[arm]
            if (rates[subjects] * x) @ y > _CLOCKLIKE * (y @ y):
                yield rates


def _codes(column: pd.Series) -> np.ndarray:
    """Number a column's distinct values, comparing objects as text: an unused one may be a list."""
    return pd.factorize(column.astype(str) if column.dtype == object else column)[0]


def _slopes(groups: np.ndarray, x: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
    """Regress y on x through the origin in each group; NaN if all its x are zero or unknown."""
    x = np.nan_to_num(x)
    with np.errstate(invalid="ignore"):
        return np.bincount(groups, x * y, count) / np.bincount(groups, x * x, count)
