"""Rows for the planned visits, whether or not the data have them."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError
from tfp_augbeta.spec.courses import Courses
from tfp_augbeta.spec.records import Factor, Hazard
from tfp_augbeta.spec.schedule import Attendance, Dropout, attendance, times_in
from tfp_augbeta.spec.selection import Selection


def _attended(dropout: Dropout, factor: Factor, selection: Selection) -> Attendance:
    subjects = selection.levels_of_all(factor.columns)
    return attendance(dropout, selection.data, subjects, selection.present, selection.used)


def could_leave(
    dropout: Dropout, factor: Factor, selection: Selection, needed: Collection[str] = ()
) -> tuple[Attendance, np.ndarray, pd.DataFrame]:
    """Return the attendance, a mask of the visits at which one could leave, and their rows.

    The mask is `[subjects, visits - 1]`. A `needed` column that cannot be extrapolated is refused.
    """
    key = dropout, factor.columns
    return selection.once(key, lambda: _could_leave(dropout, factor, selection, needed))


def _could_leave(
    dropout: Dropout, factor: Factor, selection: Selection, needed: Collection[str]
) -> tuple[Attendance, np.ndarray, pd.DataFrame]:
    seen, visits = _attended(dropout, factor, selection), np.arange(len(dropout.visits) - 1)
    planned = (seen.first[:, None] <= visits) & (visits < seen.end[:, None])
    if not planned.any():
        raise InputError(
            "No subject has a planned visit after its first, so none could leave. Check the "
            "visits and the ends, or remove dropout=."
        )
    rows, subjects = selection.rows, selection.levels(factor.columns)
    return seen, planned, _planned_rows(dropout, rows, rows, subjects, seen.visit, planned, needed)


def had_all_stayed(
    hazard: Hazard, factor: Factor, selection: Selection
) -> tuple[pd.DataFrame, np.ndarray]:
    """Add rows for the planned visits after each subject's last, and return each row's visit."""
    seen = _attended(hazard.dropout, factor, selection)
    visits = np.arange(len(hazard.dropout.visits))
    rows, subjects = selection.data[selection.used], selection.levels(factor.columns)
    latest = pd.Series(seen.visit).groupby(subjects).max().to_numpy()
    lost = (latest[:, None] < visits) & (visits <= seen.end[:, None])
    if not lost.any():
        return rows, seen.visit
    own = selection.rows
    added = _planned_rows(hazard.dropout, rows, own, subjects, seen.visit, lost, own.columns)
    who, when = (
        np.r_[old, new] for old, new in zip((subjects, seen.visit), lost.nonzero(), strict=True)
    )
    order = np.lexsort([when, who])
    return pd.concat([rows, added]).iloc[order].reset_index(drop=True), when[order]


def _planned_rows(
    dropout: Dropout,
    rows: pd.DataFrame,
    covariates: pd.DataFrame,
    subjects: np.ndarray,
    visit: np.ndarray,
    wanted: np.ndarray,
    needed: Collection[str],
) -> pd.DataFrame:
    """Build a row for each true cell of `wanted`, `[subjects, visits]`, in row-major order.

    A column among those `needed` is refused if it follows the time at a rate that is unknown.
    """
    latest = np.full((len(wanted), len(dropout.visits)), np.nan)
    latest[subjects, visit] = np.arange(len(rows))
    who, when = np.nonzero(wanted)
    own = pd.DataFrame(latest).ffill(axis=1).to_numpy()[who, when].astype(int)
    # The data's own rounding of each visit, so that the new rows fall in with the old.
    times, spelled = np.array(dropout.visits), times_in(rows, dropout.time).groupby(visit).min()
    times[spelled.index] = spelled
    courses = Courses(covariates, subjects, visit, times, who, when, own)
    found = rows.iloc[own].reset_index(drop=True)
    # A column that the model does not use may share its name.
    for place, (name, column) in enumerate(rows.items()):
        if name != dropout.time:
            values, known = courses.continued(column)
            if not known and name in needed:
                raise InputError(
                    f"'{name}' looks like a product with '{dropout.time}', and the data do not "
                    "show what it would have been at every planned visit. In its place, write the "
                    f"product in the formula, as in trt:{dropout.time}."
                )
            found.isetitem(place, values)
    found[dropout.time] = times[when].astype("int64") if (times % 1 == 0).all() else times[when]
    return found
