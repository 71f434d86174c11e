"""A study's planned visits, and which of them each subject stayed for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError, some
from tfp_augbeta.spec import columns

# The dropout model holds a design row for every subject at every visit, so these bound its memory.
MOST_VISITS = 1000
_MOST_PLANNED = 20_000_000
_SAME_VISIT = 1e-9  # Times within this share of the span, like 0.1 * 3 and 0.3, are one visit.
_TWO_DECIMALS = 0.00501  # A time that was rounded to two decimals still matches its visit.


@dataclass(frozen=True)
class Dropout:
    """A model of leaving the study, which shares the subjects' effects.

    Parameters
    ----------
    formula
        The formula for the log odds that a visit is a subject's last, such as "~ trt + time".
    time
        The column that has each row's visit, as a number.
    visits
        All the planned values of that column.
    end
        A column with the time at which each subject's planned follow-up ends, if not at the last
        visit.
    subject
        The grouping factor whose levels leave; needed only where the data leave it unclear.
    """

    formula: str
    time: str
    visits: Any
    end: str | None = None
    subject: str | None = None

    def __post_init__(self) -> None:
        for name in ("formula", "time", "end", "subject"):
            given = getattr(self, name)
            if not isinstance(given, str) and (given is not None or name in ("formula", "time")):
                raise InputError(
                    f"Dropout's {name} must be text, as in Dropout('~ trt + time', time='time', "
                    f"visits=[0, 1, 2]), not {given!r}."
                )
        try:
            visits = np.unique(np.array(list(self.visits), float))
        except TypeError, ValueError:
            visits = np.zeros(0)
        valid = np.isfinite(visits).all() and not isinstance(self.visits, str)
        if not (valid and 2 <= len(visits) <= MOST_VISITS):
            raise InputError(
                f"visits must list the planned times, from 2 to {MOST_VISITS:,} different numbers "
                "such as [0, 3, 6]."
            )
        apart = np.diff(visits, prepend=-np.inf) > _SAME_VISIT * np.ptp(visits)
        object.__setattr__(self, "visits", tuple(visits[apart].tolist()))


@dataclass(frozen=True, eq=False)
class Attendance:
    """Indices into the planned visits: `visit` for each row used, and the rest for each subject.

    A subject has left if its `last` visit is before its `end`. It is at risk only from its `first`
    row that is used, since one who left sooner would not be among the subjects.
    """

    visit: np.ndarray
    first: np.ndarray
    last: np.ndarray
    end: np.ndarray


def attendance(
    dropout: Dropout,
    data: pd.DataFrame,
    subjects: np.ndarray,
    present: np.ndarray,
    used: np.ndarray,
) -> Attendance:
    """Match the rows to the planned visits, and find each subject's first, last and end visits.

    A visit is attended if it has a response, even if its row is dropped for a covariate.

    Parameters
    ----------
    subjects, present, used
        For each row of the data: its subject or -1, whether it has a response, and whether the
        model uses it.
    """
    count, visits = subjects.max() + 1, np.array(dropout.visits)
    if count * len(visits) > _MOST_PLANNED:
        raise InputError(
            f"{count:,} subjects with {len(visits):,} visits are past the limit of "
            f"{_MOST_PLANNED:,} planned visits. Use fewer visits."
        )
    gap = np.diff(visits).min()
    rounding = max(min(_TWO_DECIMALS, gap / 10), gap / 1000)
    seen = present & (subjects >= 0)
    times = times_in(data[seen], dropout.time)
    nearest = nearest_visit(dropout, times)
    if (wrong := ~(np.abs(times.to_numpy() - visits[nearest]) <= rounding)).any():
        raise InputError(
            f"'{dropout.time}' matches none of the visits ({some(map('{:g}'.format, visits), 8)}) "
            f"in {columns.rows_phrase(times, wrong)}. Add those visits, or give Dropout a column "
            "with each row's planned time."
        )
    first = pd.Series(nearest[used[seen]]).groupby(subjects[used]).min().to_numpy()
    last = pd.Series(nearest).groupby(subjects[seen]).max().to_numpy()
    end = np.full(count, len(visits) - 1)
    if dropout.end:
        ends = _ends(dropout.end, data[subjects >= 0], subjects[subjects >= 0])
        end = np.searchsorted(visits, ends + rounding, side="right") - 1
        if (late := nearest > end[subjects[seen]]).any():
            raise InputError(
                f"'{dropout.time}' is after the subject's '{dropout.end}' in "
                f"{columns.rows_phrase(times, late)}. Correct the end, or drop those rows."
            )
    return Attendance(nearest[used[seen]], first, last, end)


def nearest_visit(dropout: Dropout, times: pd.Series) -> np.ndarray:
    """Return the index of the planned visit nearest to each time."""
    visits = np.array(dropout.visits)
    return np.searchsorted((visits[1:] + visits[:-1]) / 2, times.to_numpy())


def times_in(data: pd.DataFrame, name: str) -> pd.Series:
    column = columns.select(data, [name])[name]
    readable = column if column.dtype.kind in "iuf" else column.astype(object)
    values = pd.to_numeric(readable, "coerce").astype(float)
    if (wrong := (values.isna() & column.notna()).to_numpy()).any():
        raise InputError(
            f"'{name}' is not a number in {columns.rows_phrase(column, wrong)}. "
            "Give times as numbers, in the units of the visits."
        )
    return values


def _ends(name: str, data: pd.DataFrame, subjects: np.ndarray) -> np.ndarray:
    values = times_in(data, name)
    least, most = values.groupby(subjects).agg(["min", "max"]).to_numpy().T
    if (wrong := (least != most)[subjects]).any():
        raise InputError(
            f"'{name}' must have one value for each subject, and has none or several for those of "
            f"{columns.rows_phrase(values, wrong)}. Give each the end of its planned follow-up."
        )
    return least
