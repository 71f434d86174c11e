"""Design matrices, whose coding is fixed by the fitted data and reused on any other rows."""

import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError, counted, some
from tfp_augbeta.spec.coding import bare, coded_matrix, factor_levels
from tfp_augbeta.spec.column_types import ColumnTypes, column_types, conform, readable_rows
from tfp_augbeta.spec.columns import select
from tfp_augbeta.spec.formula.expressions import check_names, evaluate, learn
from tfp_augbeta.spec.formula.parse import variables
from tfp_augbeta.spec.formula.terms import factors_of, read_terms
from tfp_augbeta.spec.levels import places
from tfp_augbeta.spec.splines import Spline
from tfp_augbeta.spec.term_checks import FEW_LEVELS as FEW_LEVELS
from tfp_augbeta.spec.term_checks import check_code, check_column, check_size

INTERCEPT = "Intercept"
_ROUNDING = 1e-7  # Among numbers of about 1, anything smaller is an error of arithmetic.
# A column is aliased if its residual is within either share, of its spread or of its norm. The
# first is the tolerance of R's lm, and below the second only rounding error is left.
_ALIASED_SPREAD = 1e-7
_ALIASED_NORM = 1e-12
_LEAST_SHARE = 1e-6  # A column that contributes less to an aliased one is not named in the message.


@dataclass(frozen=True, eq=False)
class Design:
    """Terms in formulaic's language, with the levels and knots that the first data gave them.

    Attributes
    ----------
    triangle
        The R of X = QR, where the columns of Q are orthogonal with a mean square of 1, so
        `triangle @ coefficients` does not depend on the covariates' units or origins.
    levels
        For each categorical factor, such as "arm" or "C(visit)", its levels in order.
    state
        For each call that learns from the data, such as "scale(age)", its centres, knots or levels.
    splines
        The smooths, whose penalised columns follow those of the terms.
    types
        The types that the columns had in the first data. Other rows are given them before any
        code is evaluated.
    baselines
        The columns that add up to a constant in place of an intercept, as those of `0 + arm` do.
    """

    terms: str
    columns: tuple[str, ...]
    triangle: np.ndarray
    levels: dict[str, list[Any]]
    state: dict[str, Any]
    splines: tuple[Spline, ...] = ()
    types: ColumnTypes = field(default_factory=dict)
    baselines: tuple[str, ...] = ()

    @property
    def fixed(self) -> int:
        """Count the unpenalised columns."""
        return len(self.columns) - sum(spline.size for spline in self.splines)

    @cached_property
    def _parsed(self) -> Any:
        return read_terms(self.terms)

    def values(self, factor: str, rows: pd.DataFrame) -> Any:
        """Evaluate one factor of the terms on these rows, before it is coded as columns."""
        return self._value(factor, conform(rows, self.types))

    def _value(self, factor: str, rows: pd.DataFrame) -> Any:
        """Evaluate a factor. A column whose name looks like code is looked up, and never run."""
        if factor in factors_of(self._parsed, "python"):
            return evaluate(factor, rows, copy.deepcopy(self.state))
        return _column(factor, rows)

    def multiplier(self, by: str | None, level: Any, rows: pd.DataFrame) -> np.ndarray:
        """Compute a smooth's multiplier on each row: 1, the `by` variable or a level's dummy."""
        if by is None:
            return np.ones(len(rows))
        values = self.values(by, rows)
        return np.asarray(values if level is None else places(bare(values), [level]) == 0, float)

    def matrix(self, rows: pd.DataFrame) -> np.ndarray:
        """Build the `[rows, columns]` design matrix, in the user's units."""
        factors = factors_of(self._parsed, "lookup", "python")
        if self.columns == (INTERCEPT,) and not factors:
            return np.ones((len(rows), 1))
        rows = conform(rows, self.types)
        values = {factor: self._value(factor, rows) for factor in factors}
        matrix, columns = coded_matrix(self._parsed, values, self.levels, rows.index)
        own = self.columns[: self.fixed]
        if columns != own:
            raise InputError(
                f"These rows do not give '{self.terms}' the columns that the model has "
                f"({some(own)}). Give each variable the type that it had in the fit."
            )
        bends = [
            spline.bends(np.asarray(self.values(spline.variable, rows), float))
            * self.multiplier(spline.by, spline.level, rows)[:, None]
            for spline in self.splines
        ]
        return np.hstack([matrix, *bends]) if bends else matrix


def freeze(terms: str, rows: pd.DataFrame, owner: str, data: pd.DataFrame | None = None) -> Design:
    """Fix the coding of the terms on these rows; `owner` names the formula in messages.

    Centres, knots and the like are learned from `data`, which also has the rows that were dropped.
    """
    encoding = read_terms(terms)
    check_size(len(encoding.formula), owner)
    codes, names = factors_of(encoding, "python"), factors_of(encoding, "lookup")
    check_names(codes, rows)
    read = [name for code in codes for name in variables(code, rows.columns)]
    types, values = column_types(rows, [*names, *read]), {n: _column(n, rows) for n in names}
    for name, column in values.items():
        check_column(name, column)
    state: dict[str, Any] = {}
    rows_with = None if data is None else partial(readable_rows, data, types)
    typed = conform(rows, {name: types[name] for name in read if name in types})
    for code in codes:
        values[code] = learn(code, typed, state, rows_with)
        check_code(code, values[code])
    levels = factor_levels(encoding, values, owner)
    matrix, columns = coded_matrix(encoding, values, levels, rows.index)
    check_size(len(columns), owner)
    if repeated := [name for name in columns if columns.count(name) > 1]:
        raise InputError(
            f"Two columns of {owner} would have the label '{repeated[0]}'. "
            "Rename that column in the data."
        )
    triangle = triangular_factor(matrix)
    aliased = aliased_columns(triangle, columns)
    if aliased:
        raise InputError(
            f"In {owner}, the data ({counted(len(rows), 'row')}) cannot tell these columns apart: "
            f"{some(aliased)}. Remove a term, or merge levels so that no cell is empty."
        )
    learned = {call: found for call, found in state.items() if found}
    baselines = _baselines(matrix, columns)
    return Design(terms, columns, triangle, levels, learned, types=types, baselines=baselines)


def _baselines(matrix: np.ndarray, columns: tuple[str, ...]) -> tuple[str, ...]:
    if INTERCEPT in columns or not columns:
        return ()
    scaled = matrix / np.abs(matrix).max(axis=0)
    weights = np.linalg.lstsq(scaled, np.ones(len(matrix)))[0]
    if np.abs(scaled @ weights - 1).max() > _ROUNDING:
        return ()
    return tuple(compress(columns, np.abs(weights) > _ROUNDING))


def triangular_factor(matrix: np.ndarray) -> np.ndarray:
    """Compute the upper triangular R, with a non-negative diagonal, for which R'R = X'X / rows."""
    rows, width = matrix.shape
    triangle = np.zeros((width, width))
    if rows and width:
        triangle[: min(rows, width)] = np.linalg.qr(matrix, mode="r") / np.sqrt(rows)
    return triangle * np.where(np.diag(triangle) < 0, -1, 1)[:, None]


def aliased_columns(triangle: np.ndarray, columns: tuple[str, ...]) -> list[str]:
    """Describe each column that is zero or a linear combination of earlier columns."""
    sizes = np.linalg.norm(triangle, axis=0)
    spreads = np.linalg.norm(triangle[1:], axis=0) if columns[:1] == (INTERCEPT,) else sizes
    basis, kept, phrases = np.zeros((len(columns), 0)), [], []
    for index, column in enumerate(triangle.T):
        rest = column - basis @ (basis.T @ column)
        rest -= basis @ (basis.T @ rest)
        size = np.linalg.norm(rest)
        if size > max(_ALIASED_SPREAD * spreads[index], _ALIASED_NORM * sizes[index]):
            basis = np.c_[basis, rest / size]
            kept.append(index)
        elif not sizes[index]:
            phrases.append(f"'{columns[index]}' is always zero")
        else:
            shares = np.linalg.lstsq(triangle[:, kept] / sizes[kept], column / sizes[index])[0]
            others = [
                f"'{columns[k]}'"
                for k, s in zip(kept, shares, strict=True)
                if abs(s) > _LEAST_SHARE
            ]
            phrases.append(f"'{columns[index]}' is determined by {some(others)}")
    return phrases


def _column(name: str, rows: pd.DataFrame) -> pd.Series:
    return rows[name] if name in rows else select(rows, [name])[name]
