"""The checked response, designs and groups of some rows, in the caller's order and units."""

import re
from collections.abc import Collection
from copy import replace
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError
from tfp_augbeta.spec import columns
from tfp_augbeta.spec.column_types import conform
from tfp_augbeta.spec.formula.parse import renames_levels, variables
from tfp_augbeta.spec.hazard import FollowUp, read_stays
from tfp_augbeta.spec.predictors import total_offset
from tfp_augbeta.spec.records import Factor, Specification
from tfp_augbeta.spec.response import MASSES, TRIALS
from tfp_augbeta.spec.selection import Selection


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each row's level of a factor, as an index into `levels`, and its `[rows, K]` loadings."""

    codes: np.ndarray
    levels: pd.Index
    loadings: np.ndarray

    def take(self, rows: np.ndarray) -> Grouping:
        """Keep these rows, and only the levels that they have."""
        kept, codes = np.unique(self.codes[rows], return_inverse=True)
        return Grouping(codes, self.levels[kept], self.loadings[rows])


@dataclass(frozen=True, eq=False)
class Dataset:
    """The complete rows of a frame.

    `used` marks them in the caller's frame and `missing` counts the gaps in each column. `y` is
    None for a design that has no response. `offsets` also has any trials, which like an offset
    are known and go wherever their rows do.
    """

    used: np.ndarray
    missing: dict[str, int]
    y: np.ndarray | None
    matrices: dict[str, np.ndarray]
    offsets: dict[str, np.ndarray]
    groupings: tuple[Grouping, ...]
    stays: FollowUp | None = None

    def __len__(self) -> int:
        return int(self.used.sum())

    def arrays(self) -> list[np.ndarray]:
        """List every array that the likelihood reads."""
        found = [] if self.y is None else [self.y]
        found += [*self.matrices.values(), *self.offsets.values()]
        found += [part for group in self.groupings for part in (group.codes, group.loadings)]
        return [*found, *(vars(self.stays).values() if self.stays else ())]

    def take(self, rows: np.ndarray) -> Dataset:
        """Keep these rows of every array. With follow-up, the subjects must be the only factor."""
        return Dataset(
            np.full(len(rows), True),
            {},
            None if self.y is None else self.y[rows],
            {name: matrix[rows] for name, matrix in self.matrices.items()},
            {name: offset[rows] for name, offset in self.offsets.items()},
            tuple(grouping.take(rows) for grouping in self.groupings),
            self.stays and self.stays[np.unique(self.groupings[0].codes[rows])],
        )


def read_dataset(specification: Specification, selection: Selection) -> Dataset:
    """Evaluate the frozen designs on the selected rows."""
    rows, response = selection.rows, specification.response
    y = response.read(rows) if selection.has_response else None
    if y is not None:
        response.check_spread(y / response.read_trials(rows))
    if y is not None and response.bounds:
        for mass, bound in MASSES.items():
            if mass not in response.atoms and (y == bound).any():
                where = columns.rows_phrase(pd.Series(response.write(y), rows.index), y == bound)
                raise InputError(
                    f"The response '{response.name}' is on a bound in {where}, and this model has "
                    f"no mass there. Build a new Model on these data."
                )
    groupings = tuple(_grouping(factor, selection) for factor in specification.factors)
    hazard = specification.hazard
    if hazard and hazard.predictor.formula and hazard.predictor.formula.types:
        selection = replace(selection, rows=conform(rows, hazard.predictor.formula.types))
    stays = read_stays(hazard, specification.factors[hazard.factor], selection) if hazard else None
    dataset = _evaluated(specification, rows, groupings)
    return replace(dataset, used=selection.used, missing=selection.missing, y=y, stays=stays)


def covariates(specification: Specification, known: Collection[str]) -> list[str]:
    """List the columns that the designs, offsets and trials read, leaving out groups' ids."""
    formulas = specification.formulas
    parts = [part for formula in formulas for part in (formula.fixed, *formula.offsets)]
    parts += [term.effects for formula in formulas for term in formula.groups]
    parts += [specification.response.trials or ""]
    return list(dict.fromkeys(name for part in parts for name in variables(part, known)))


def coded_factors(specification: Specification) -> dict[str, list[Any]]:
    """Return the levels of each column, or code such as `C(arm)`, that a design takes as a factor.

    Code that gives its levels other names than the column has, as `cut` does, is left out, and
    `relevel(factor(arm), ...)` is given as `relevel(arm, ...)`.
    """
    designs = specification.designs
    levels = {name: found for design in designs for name, found in design.levels.items()}
    return {
        re.sub(r"^(\w+\()factor\(([^(),]+)\)", r"\1\2", code): found
        for code, found in levels.items()
        if not renames_levels(code)
    }


def read_new(specification: Specification, rows: pd.DataFrame) -> Dataset:
    """Evaluate the designs on complete covariates, with no response and a level for each row."""
    own = pd.RangeIndex(len(rows))
    groupings = tuple(
        Grouping(own.to_numpy(), own, _loadings(factor, rows)) for factor in specification.factors
    )
    return _evaluated(specification, rows, groupings)


def _evaluated(
    specification: Specification, rows: pd.DataFrame, groupings: tuple[Grouping, ...]
) -> Dataset:
    predictors, response = specification.predictors, specification.response
    offsets = {
        p.name: total_offset(p.formula, conform(rows, p.formula.types))
        for p in predictors
        if p.formula and p.formula.offsets
    }
    if response.trials:
        offsets[TRIALS] = response.read_trials(rows)
    matrix_of = cache(lambda design: design.matrix(rows))  # Formulas often share their terms.
    matrices = {p.name: matrix_of(p.design) for p in predictors if p.design}
    return Dataset(np.full(len(rows), True), {}, None, matrices, offsets, groupings)


def _loadings(factor: Factor, rows: pd.DataFrame) -> np.ndarray:
    return np.hstack([design.matrix(rows) for _, design in factor.designs])


def _grouping(factor: Factor, selection: Selection) -> Grouping:
    rows = selection.rows
    keys = rows[list(factor.columns)]
    for name in keys.select_dtypes("datetime"):
        if selection.data[name].dtype == object:  # Saved fits hold such ids in UTC.
            keys[name] = keys[name].dt.tz_localize("UTC")
    codes = selection.levels(factor.columns)
    first = keys.iloc[np.unique(codes, return_index=True)[1]]
    levels = pd.MultiIndex.from_frame(first) if len(factor.columns) > 1 else first.iloc[:, 0]
    if len(levels) < 2:
        raise InputError(
            f"The rows used have one level of '{factor.name}', and a standard deviation between "
            "groups needs several. Remove the group term."
        )
    return Grouping(
        codes,
        levels if isinstance(levels, pd.MultiIndex) else pd.Index(levels, name=factor.name),
        _loadings(factor, rows),
    )
