"""Say where an average is taken past the data of its arm."""

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.predict.averages import People
from tfp_augbeta.spec.design import FEW_LEVELS

EXTRAPOLATED = "Extrapolated"
_MOST_OUTSIDE = 0.1  # By chance alone, a few people lie outside the range of any arm.


def extrapolation_notes(cells: pd.DataFrame, people: People, seen: pd.DataFrame) -> np.ndarray:
    """Return a note on extrapolation, or "", for each cell, given the fitted covariates `seen`.

    An arm is a combination of the cell's covariates that are factors or have few values.
    """
    counts = {name: seen[name].nunique() for name in seen}
    numeric = sorted((n for n in seen if seen[n].dtype.kind in "iuf"), key=counts.__getitem__)
    arms = [n for n in cells if n in seen and (n not in numeric or counts[n] <= FEW_LEVELS)]
    notes = np.full(len(cells), "", object)
    if factors := [name for name in arms if name not in numeric]:
        asked, known = (pd.MultiIndex.from_frame(frame[factors]) for frame in (cells, seen))
        for row in np.flatnonzero(~asked.isin(known)):
            notes[row] = f"{EXTRAPOLATED}: the data have no row{_phrase(cells, row, factors)}."
    # The last sentence stands: time has more values than treatment, and makes the better one.
    for name in numeric:
        for arm in ([], [other for other in arms if other != name]):
            low, high = _ranges(cells, seen, name, arm)
            for row in np.flatnonzero(_outside(cells, people, name, low, high) > _MOST_OUTSIDE):
                notes[row] = (
                    f"{EXTRAPOLATED}: the data{_phrase(cells, row, arm)} have {name} from "
                    f"{low[row]:g} to {high[row]:g}."
                )
    return notes


def _ranges(cells: pd.DataFrame, seen: pd.DataFrame, name: str, arm: list[str]) -> np.ndarray:
    """Return the `[2, cells]` least and greatest value in each cell's arm, or NaN if empty."""
    if not arm:
        return np.tile([[seen[name].min()], [seen[name].max()]], len(cells))
    ranges = seen.groupby(arm, observed=True)[name].agg(["min", "max"])
    wanted = cells[arm].astype(object).set_index(arm).index
    return ranges.reindex(wanted).to_numpy(float).T


def _outside(
    cells: pd.DataFrame, people: People, name: str, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Return the share of each cell's people whose value, set or their own, is out of its range."""
    if name in cells:
        return ((cells[name] < low) | (cells[name] > high)).to_numpy(float)
    values, groups = people.rows[name].to_numpy(float), len(people.subgroups)
    shares = []
    for least, most in zip(low.reshape(-1, groups), high.reshape(-1, groups), strict=True):
        beyond = (values < least[people.group]) | (values > most[people.group])
        shares.append(np.bincount(people.group, people.weight * beyond))
    return np.concatenate(shares)


def _phrase(cells: pd.DataFrame, row: np.integer, names: list[str]) -> str:
    values = " and ".join(f"{name} = {cells.at[row, name]}" for name in names)
    return values and f" with {values}"
