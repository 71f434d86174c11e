"""Find the parts of a model that describe one person, whichever column the person is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError, choices
from tfp_augbeta.posterior.fitted import Rows
from tfp_augbeta.spec import columns
from tfp_augbeta.spec.columns import FEW_ROWS, names_a_person
from tfp_augbeta.spec.dataset import covariates
from tfp_augbeta.spec.design import FEW_LEVELS, Design
from tfp_augbeta.spec.formula.parse import variables
from tfp_augbeta.spec.planned import could_leave
from tfp_augbeta.spec.records import Specification
from tfp_augbeta.spec.selection import Selection, select_for
from tfp_augbeta.spec.subjects import subject_factors
from tfp_augbeta.storage.kept_values import Kept, kept_values

EACH_ROW = "row"
_EXACT = 1 - 1e-8  # A leverage of 1, short of rounding.
_BAND = re.compile(r"[\[(].+,.+[\])]")  # A level of `cut`, which spells out its breaks.


@dataclass(frozen=True, eq=False)
class Individuals:
    """This finds what in a model could single out a person.

    It tries each way in which the rows could belong to people. A way is an array with a person's
    code for every row used, and -1 where the row is known to belong to a group of many people.

    Attributes
    ----------
    subject
        The column or factor whose levels are the people, if the user has named it.
    """

    specification: Specification
    rows: Rows
    subject: str | None = None

    @cached_property
    def labels(self) -> dict[str, str]:
        """Map each parameter label that describes one person to its column of the design."""
        specification, dataset = self.specification, self.rows[1]
        ways = self._ways
        found: dict[str, str] = {}
        for predictor in specification.all_predictors:
            if not (design := predictor.design):
                continue
            if predictor.name in dataset.matrices:
                own = _own_columns(dataset.matrices[predictor.name][:, : design.fixed], ways)
            else:
                assert dataset.stays
                planned, matrix = dataset.stays.planned, dataset.stays.matrix
                own = _own_columns(matrix[planned][:, : design.fixed], [planned.nonzero()[0]])
            places = (*own, *self._revealing(design))
            found |= {predictor.labels[k]: design.columns[k] for k in places}
            terms = {kept.term for kept in self.values[design]}
            for label, spline in zip(predictor.sds_labels, design.splines, strict=True):
                line = np.abs(spline.line)
                if (line[:, own] > (1 - _EXACT) * line.max()).any() or spline.name in terms:
                    found[label] = spline.name
        for factor, grouping in zip(specification.factors, dataset.groupings, strict=True):
            first = 0
            for _, design in factor.designs:
                own = _own_columns(grouping.loadings[:, first:][:, : design.fixed], ways)
                for k in (*own, *self._revealing(design)):
                    effect = factor.effects[first + k]
                    ends = f"[{effect}]", f"[{effect}, ", f", {effect}]"
                    named = (at for at in specification.labels if any(end in at for end in ends))
                    found |= dict.fromkeys(named, design.columns[k])
                first += len(design.columns)
        return found

    @cached_property
    def values(self) -> dict[Design, list[Kept]]:
        """Map each design to the values it keeps that could be one person's, such as a top age."""
        found: dict[Design, list[Kept]] = {}
        for design in self.designs:
            rows, subjects = self.rows_of(design)
            found[design] = [
                kept for kept in kept_values(design, rows) if self._is_own(kept.holders, subjects)
            ]
        return found

    @property
    def designs(self) -> list[Design]:
        """List all of the model's designs, including that of dropout."""
        specification = self.specification
        found = [*specification.designs, *(p.design for p in specification.all_predictors)]
        return [design for design in dict.fromkeys(found) if design]

    def rows_of(self, design: Design | None = None) -> tuple[pd.DataFrame, np.ndarray | None]:
        """Return the rows used or, for dropout's design, the planned visits and their subjects."""
        hazard = self.specification.hazard
        if not hazard or design is not hazard.predictor.design:
            return self._selection.rows, None
        factor = self.specification.factors[hazard.factor]
        _, planned, rows = could_leave(hazard.dropout, factor, self._selection)
        return rows, planned.nonzero()[0]

    def _is_own(self, holders: np.ndarray, subjects: np.ndarray | None) -> bool:
        """Say whether a kept value could be one person's, as one that no row has always could."""
        held = holders >= 0
        ways = [*self._ways, *self._unvouched([], holders + 1)] if subjects is None else [subjects]
        return not held.any() or bool(_alone(holders[held], [way[held] for way in ways]).any())

    def _revealing(self, design: Design) -> list[int]:
        """Find the columns whose labels spell out breaks that came from one person."""
        terms = {kept.term for kept in self.values[design]} & design.levels.keys()
        terms = {t for t in terms if "cut(" in t and _BAND.fullmatch(str(design.levels[t][0]))}
        return [k for k, name in enumerate(design.columns) if any(f"{t}[" in name for t in terms)]

    def alone(self, names: list[str], split: bool = False) -> np.ndarray:
        """Say for each row used whether its values of these columns could be one person's alone.

        A `split` of the data that the user asks for may be by a site, so only subjects count.
        """
        cells = self._codes(names, blank_is_a_value=True)
        ways = [*self._subjects, *self._unvouched(names, cells)] if split else self._ways
        return _alone(cells, ways)

    @cached_property
    def _selection(self) -> Selection:
        return select_for(self.specification, self.rows[0])

    @cached_property
    def _data(self) -> pd.DataFrame:
        return self.rows[0][self.rows[1].used]

    @cached_property
    def _places(self) -> tuple[int, ...]:
        return subject_factors(self.specification, self._data)

    def _codes(self, names: list[str], blank_is_a_value: bool = False) -> np.ndarray:
        keys = columns.select(self._data, names).reset_index(drop=True)
        groups = keys.groupby(names, observed=True, sort=False, dropna=not blank_is_a_value)
        codes = groups.ngroup().to_numpy(float)
        # A row with no id is a person of its own.
        return pd.factorize(np.where(np.isnan(codes), -1 - np.arange(len(codes)), codes))[0]

    @cached_property
    def _subjects(self) -> list[np.ndarray]:
        """List the ways to tell people apart, likeliest first: subjects, id columns, then rows."""
        factors, groupings = self.specification.factors, self.rows[1].groupings
        data, each_row = self._data, np.arange(len(self._data))
        if self.subject is None:
            ids = [self._codes([name]) for name in data.columns if names_a_person(name)]
            ids = [codes for codes in ids if codes.any()]
            return [*(groupings[place].codes for place in self._places), *ids, each_row]
        known = {f.name: grouping.codes for f, grouping in zip(factors, groupings, strict=True)}
        names = dict.fromkeys([*known, *data.columns, EACH_ROW])
        if not isinstance(self.subject, str) or self.subject not in names:
            raise InputError(
                f"subject must name a column or a grouping factor, or be '{EACH_ROW}', and "
                f"{self.subject!r} does not. {choices(self.subject, names)}"
            )
        if self.subject in known:
            return [known[self.subject]]
        return [self._codes([self.subject]) if self.subject in data else each_row]

    @cached_property
    def _ways(self) -> list[np.ndarray]:
        """List every way. Unless the user has named the people, each factor gives one more."""
        if self.subject is not None:
            return self._subjects
        specification, rows = self.specification, self._selection.rows
        found = [*self._subjects, *(grouping.codes for grouping in self.rows[1].groupings)]
        for design in specification.designs:
            for factor in design.levels:
                names = [factor] if factor in rows else variables(factor, rows.columns)
                codes = pd.factorize(np.asarray(design.values(factor, rows)))[0]
                found += self._unvouched(names, codes)
        for name in covariates(specification, rows.columns):
            if (codes := pd.factorize(rows[name])[0]).max() == 1:
                found += self._unvouched([], codes)
        return found

    def _unvouched(self, names: list[str], codes: np.ndarray) -> Iterator[np.ndarray]:
        """Yield a factor's levels as people, unless the subjects are plainly something else."""
        if self.subject is not None:
            return
        likeliest, sizes = self._subjects[0], np.bincount(codes)
        grouped = self.specification.factors[self._places[0]].columns if self._places else ()
        repeated = likeliest.max() + 1 < len(likeliest)
        outnumbered = likeliest.max() >= len(sizes) and set(grouped).isdisjoint(names)
        if any(names_a_person(word) for name in names for word in name.split("_")):
            yield codes
        elif not (repeated and (outnumbered or any(map(names_a_person, grouped)))):
            yield np.where((sizes[codes] < FEW_ROWS) | (len(sizes) > FEW_LEVELS), codes, -1)


def _alone(cells: np.ndarray, ways: list[np.ndarray]) -> np.ndarray:
    """Say for each row whether its cell holds only one person, in any of the ways."""
    found = np.full(len(cells), False)
    for codes in ways:
        grouped = pd.Series(codes).groupby(cells)
        found |= (codes >= 0) & (grouped.transform("min") == grouped.transform("max")).to_numpy()
    return found


def _own_columns(matrix: np.ndarray, ways: list[np.ndarray]) -> np.ndarray:
    """Find the columns whose coefficients cannot be estimated without some one person.

    Some combination of them is zero for everyone else, so it measures that person's own level.
    That covers a rare level, a rare reference level and a rare cell of an interaction alike.
    """
    lengths = np.linalg.norm(matrix, axis=0)
    if not lengths.any():
        return np.zeros(0, int)
    basis, sizes, axes = np.linalg.svd(matrix / lengths.clip(1e-300), full_matrices=False)
    kept = sizes > 1e-12 * sizes[0]
    basis, to_columns = basis[:, kept], axes[kept] / sizes[kept, None]
    leverage, found = np.square(basis).sum(axis=1), np.full(len(lengths), False)
    for codes in ways:
        # The leverages sum to the number of columns, so no more people than that reach 1.
        for person in np.flatnonzero(np.bincount(codes + 1, leverage)[1:] > _EXACT):
            _, shares, own = np.linalg.svd(basis[codes == person], full_matrices=False)
            weights = np.abs(own[shares > _EXACT] @ to_columns)
            found |= (weights > 1e-6 * weights.max(axis=1, keepdims=True)).any(axis=0)
    # After `with_data`, a person of the first data may have a column and no rows.
    return np.flatnonzero(found | (found.any() & (lengths == 0)))
