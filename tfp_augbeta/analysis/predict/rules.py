"""The rules by which one column can follow from others, and how each is fitted to the data.

A fitted rule comes with its `chance`: the logarithm of the probability that an unrelated column
would have had so simple a shape over the distinct values of the rule's parents.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log

import numpy as np
import pandas as pd

from tfp_augbeta.spec.subjects import determines

# A formula may miss by this share of the column's spread, which allows for rounding in a file.
_ROUNDING = 0.02
_FLOAT_ERROR = 1e-10  # Relative differences below this come from floating-point arithmetic.
# Columns that are merely correlated, even at 0.99, keep neighbours in order about this often.
_IN_ORDER = 2 / 3
_TRIAL_ROWS = 200  # Nearly every false rule fails on this many rows, so the rest are not read.

type Form = Callable[..., list[np.ndarray]]
# Each form takes a parent's values and their deviations from the mean. The simplest come first.
_FORMS_OF_ONE: tuple[Form, ...] = (
    lambda _, u: [u],
    lambda x, _: [x * x],
    lambda x, _: [np.log(x)],
    lambda x, _: [np.log1p(x)],
    lambda x, _: [np.sqrt(x)],
    lambda x, _: [1 / x],
    lambda _, u: [u, u * u],
    lambda _, u: [u, u * u, u * u * u],
)
_FORMS_OF_TWO: tuple[Form, ...] = (lambda _x, u, _z, v: [u, v, u * v],)


@dataclass(frozen=True, eq=False)
class Column:
    """A covariate with no missing value. It is a `factor` if the model gives it levels."""

    name: str
    values: pd.Series
    factor: bool

    def __getitem__(self, rows: np.ndarray) -> Column:
        return Column(self.name, self.values[rows], self.factor)

    @property
    def numeric(self) -> bool:
        return self.values.dtype.kind in "iufb"

    @cached_property
    def numbers(self) -> np.ndarray:
        return self.values.to_numpy(float)

    @cached_property
    def _coded(self) -> tuple[np.ndarray, pd.Index]:
        return pd.factorize(self.values, sort=self.numeric)

    @property
    def codes(self) -> np.ndarray:
        """Return each row's index in `distinct`."""
        return self._coded[0]

    @property
    def distinct(self) -> pd.Index:
        """Return the distinct values, in increasing order if they are numbers."""
        return self._coded[1]

    @cached_property
    def spread(self) -> float:
        """Return the distinct values' interquartile range, which resists outliers and ties."""
        return float(np.ptp(np.quantile(self.distinct.to_numpy(float), [0.25, 0.75])))

    @cached_property
    def trial(self) -> np.ndarray:
        """Pick a few rows on which to try a rule, before it is checked on all the rows."""
        size = len(self.values)
        return np.random.default_rng(0).choice(size, min(size, _TRIAL_ROWS), replace=False)


@dataclass(frozen=True, eq=False)
class Formula:
    """A polynomial, logarithm, root or reciprocal of one column, or a product of two."""

    parents: tuple[str, ...]
    form: Form
    centres: tuple[float, ...]
    coefficients: np.ndarray
    column: Column
    chance: float

    def __call__(self, rows: pd.DataFrame, _anchor: pd.DataFrame) -> pd.Series:
        numbers = [_numbers(rows[name]) for name in self.parents]
        with np.errstate(invalid="ignore"):
            values = _basis(self.form, numbers, self.centres) @ self.coefficients
        # A term such as I(time >= 0.3) needs the data's own 0.3, to the last bit.
        seen = self.column.distinct.to_numpy(float)
        nearest = seen[_nearest(seen, values)]
        values = np.where(abs(nearest - values) <= _FLOAT_ERROR * np.ptp(seen), nearest, values)
        return pd.Series(np.where(np.isfinite(values), values, np.nan), rows.index)


@dataclass(frozen=True, eq=False)
class Table:
    """A column's `values` at each distinct value of its parent, and NaN where the data are silent.

    A `curve` runs straight between the parent's values. Any other table is a set of steps, which
    is known only where the two nearest entries agree.
    """

    parent: Column
    values: pd.Index
    curve: bool = False
    chance: float = 0.0

    @property
    def parents(self) -> tuple[str, ...]:
        return (self.parent.name,)

    def __call__(self, rows: pd.DataFrame, anchor: pd.DataFrame) -> pd.Series:
        """Look up the values. When a slope moves `rows` from `anchor`, a step keeps its value."""
        name, values = self.parent.name, pd.Series(self.values)
        if not self.parent.numeric:
            places = self.parent.distinct.astype(object).get_indexer(rows[name].astype(object))
            return values.reindex(places).set_axis(rows.index)
        seen = self.parent.distinct.to_numpy(float)
        if self.curve:
            x = _numbers(rows[name])
            return pd.Series(np.interp(x, seen, values.astype(float), np.nan, np.nan), rows.index)
        flat = np.diff(pd.factorize(values)[0]) == 0
        x = _numbers((anchor if flat.any() else rows)[name])
        places = _nearest(seen, x)
        known = abs(seen[places] - x) <= _FLOAT_ERROR * np.ptp(seen)
        known |= flat[(np.searchsorted(seen, x) - 1).clip(0, len(flat) - 1)]
        return values.reindex(np.where(known, places, -1)).set_axis(rows.index)


@dataclass(frozen=True, eq=False)
class Switched:
    """A column that follows `rule` at some levels of a switch, such as an arm, and is else zero."""

    switch: Table
    rule: Formula | Table

    @property
    def parents(self) -> tuple[str, ...]:
        return self.switch.parents + self.rule.parents

    @property
    def chance(self) -> float:
        return self.rule.chance

    def __call__(self, rows: pd.DataFrame, anchor: pd.DataFrame) -> pd.Series:
        on = self.switch(rows, anchor).astype(float)
        return (on * self.rule(rows, anchor).astype(float)).mask(on == 0, 0.0)


type Rule = Formula | Table | Switched


def _numbers(values: pd.Series) -> np.ndarray:
    """Convert values to floats. Text that is no number becomes NaN, at which no rule is known."""
    return pd.to_numeric(values, errors="coerce").to_numpy(float)


def _nearest(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.searchsorted((ordered[1:] + ordered[:-1]) / 2, values)


def _basis(form: Form, numbers: Sequence[np.ndarray], centres: Sequence[float]) -> np.ndarray:
    pairs = zip(numbers, centres, strict=True)
    with np.errstate(all="ignore"):
        parts = form(*(part for x, centre in pairs for part in (x, x - centre)))
    return np.column_stack([np.ones(len(numbers[0])), *parts])


def _least_squares(basis: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, int, np.ndarray]:
    """Return the coefficients, rank and residuals; a non-finite basis gives infinite residuals."""
    if not np.isfinite(basis).all():
        return np.zeros(0), 0, np.full(len(y), np.inf)
    sizes = np.abs(basis).max(axis=0).clip(np.finfo(float).tiny)
    scaled, _, rank, _ = np.linalg.lstsq(basis / sizes, y)
    return scaled / sizes, int(rank), y - basis @ (scaled / sizes)


def joint_codes(parents: Sequence[Column]) -> np.ndarray:
    """Number each row by its combination of the parents' values."""
    shape = [len(parent.distinct) for parent in parents]
    return pd.factorize(np.ravel_multi_index([parent.codes for parent in parents], shape))[0]


def fit_formula(column: Column, parents: Sequence[Column]) -> Formula | None:
    """Return the simplest form that fits about as well as any, if it is exact up to rounding."""
    if column.factor or not all(c.numeric for c in (column, *parents)) or len(column.distinct) < 3:
        return None
    y, trial, allowed = column.numbers, column.trial, _ROUNDING * column.spread
    numbers = [parent.numbers for parent in parents]
    few = [x[trial] for x in numbers]
    names, centres = tuple(parent.name for parent in parents), tuple(x.mean() for x in few)
    fitted = []
    for form in _FORMS_OF_ONE if len(parents) == 1 else _FORMS_OF_TWO:
        if np.mean(_least_squares(_basis(form, few, centres), y[trial])[2] ** 2) > allowed**2:
            continue
        coefficients, rank, residuals = _least_squares(_basis(form, numbers, centres), y)
        spare, error = joint_codes(parents).max() + 1 - rank, np.abs(residuals).max()
        if error <= allowed and spare > 0 and rank == len(coefficients):
            chance = spare * log(_ROUNDING)
            fitted.append((error, Formula(names, form, centres, coefficients, column, chance)))
    good = 2 * min((error for error, _ in fitted), default=0) + _FLOAT_ERROR * column.spread
    return next((formula for error, formula in fitted if error <= good), None)


def fit_table(column: Column, parent: Column) -> Table | None:
    """Tabulate the column against its parent, if the parent determines it and the shape is simple.

    Age determines every column of a subject whose age is unique. So along a number, a column of
    numbers may turn once at most, and each level of another column must be one unbroken band.
    """
    from scipy.special import gammaln

    if not 1 < len(column.distinct) <= len(parent.distinct):
        return None
    if not determines(parent.codes, column.codes):
        return None
    codes = np.zeros(len(parent.distinct), int)
    codes[parent.codes] = column.codes
    if parent.factor or not parent.numeric:
        return Table(parent, column.distinct[codes])
    changes, sizes = np.sign(np.diff(codes)), np.bincount(codes)
    changes = changes[changes != 0]
    turns = np.count_nonzero(np.diff(changes))
    if turns > 1 if column.numeric else len(changes) >= len(sizes):
        return None
    # Of all the orders of these values, count those that have such a shape.
    shapes = log(2) + turns * np.log1p(sizes).sum() if column.numeric else gammaln(len(sizes) + 1)
    shuffled = shapes + gammaln(sizes + 1).sum() - gammaln(len(codes) + 1)
    chance = max(shuffled, len(codes) * log(_IN_ORDER))
    curve = column.numeric and not column.factor and len(sizes) > 2 and np.median(sizes) <= 2
    return Table(parent, column.distinct[codes], bool(curve), min(float(chance), 0.0))


def fit_one(column: Column, parent: Column) -> Formula | Table | None:
    """Fit a formula, or else a table, that gives the column from one parent."""
    return fit_formula(column, [parent]) or fit_table(column, parent)


def fit_switch(column: Column, switch: Column) -> Table | None:
    """Tabulate the switch's levels at which the column is ever nonzero, unless all or none are."""
    if not column.numeric:
        return None
    for rows in (column.trial, slice(None)):
        on = np.bincount(switch.codes[rows], column.numbers[rows] != 0, len(switch.distinct)) > 0
        if on.all():
            return None
    return Table(switch, pd.Index(on)) if on.any() else None
