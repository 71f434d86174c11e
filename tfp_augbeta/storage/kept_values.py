"""Find the values of single rows that a design keeps, such as a spline's outer knots."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.spec.column_types import conform
from tfp_augbeta.spec.design import Design
from tfp_augbeta.spec.formula.code import arguments, called
from tfp_augbeta.spec.formula.expressions import learning_calls
from tfp_augbeta.spec.formula.functions import cut_range
from tfp_augbeta.spec.formula.parse import variables
from tfp_augbeta.spec.formula.terms import factors_of, read_terms
from tfp_augbeta.spec.levels import is_factor

_ORDER_STATISTICS = ("min", "max", "median", "nanmedian", "quantile", "percentile")
_GIVEN_KNOTS = ("knots", "lower_bound", "upper_bound", "Boundary_knots")
_ROUNDING = 1e-9  # Of a covariate's range. An end that is worked back from `cut` is this near.


@dataclass(frozen=True, eq=False)
class Kept:
    """A `term` keeps these values, and `remedy` says what to do if one is a person's alone.

    `holders` numbers each row's value among them, with -1 for any other. If it is -1 throughout,
    the value came from a row that was dropped, or from the model's first data.
    """

    term: str
    remedy: str
    holders: np.ndarray


def kept_values(design: Design, rows: pd.DataFrame) -> Iterator[Kept]:
    """Yield the covariates' extremes that a design keeps, and levels that no label shows."""
    rows = conform(rows, design.types).reset_index(drop=True)
    for spline in design.splines:
        reached = design.multiplier(spline.by, spline.level, rows) != 0
        x = np.asarray(design.values(spline.variable, rows), float)
        for end in spline.knots[[0, -1]]:
            if (holders := reached & (x == end)).any():
                yield Kept(spline.name, "Round or clip its column", holders - 1)
    for code in factors_of(read_terms(design.terms), "python"):
        for name in variables(code, rows.columns):
            if "order" in design.types.get(name, {}) and name not in design.levels:
                yield _levels(code, rows[name])
        for node, learned, values in learning_calls(code, rows, design.state):
            given = dict(zip(arguments(node), values, strict=True))
            yield from _kept_by(code, node, learned, given, len(rows))


def _levels(code: str, values: pd.Series) -> Kept:
    return Kept(code, "Merge rare levels", pd.factorize(values)[0])


def _kept_by(
    code: str, node: ast.Call, learned: dict[str, Any], given: dict[ast.expr, Any], count: int
) -> Iterator[Kept]:
    """Yield the values that one call keeps. `given` has the values of its arguments."""
    x, name = next(iter(given.values())), called(node).rpartition(".")[2]
    if not isinstance(x, pd.Series):
        return
    if "levels" in learned:
        yield _levels(code, x.reindex(range(count)))
        return
    if "knots" in learned:
        chosen = [given[word.value] for word in node.keywords if word.arg in _GIVEN_KNOTS]
        numbers = np.setdiff1d(learned["knots"], [n for part in chosen for n in np.ravel(part)])
        bounds = "Boundary.knots=" if name == "ns" else "lower_bound= and upper_bound="
        remedy = f"Give it round outer knots with {bounds}"
    elif "breaks" in learned:
        numbers, remedy = cut_range(learned["breaks"]), "Give it round breaks, as in c(0, 50, Inf)"
    elif name in (*_ORDER_STATISTICS, "ptp"):
        numbers, remedy = learned["value"], f"Write round values in place of {ast.unparse(node)}"
        if name == "ptp":  # Either end gives the other away.
            numbers = np.array([x.max() - numbers, x.min() + numbers])
    else:
        return
    for holders in _holders_of_ends(x, np.ravel(numbers)):
        yield Kept(code, remedy, holders.reindex(range(count), fill_value=False).to_numpy(int) - 1)


def _holders_of_ends(x: pd.Series, kept: np.ndarray) -> Iterator[pd.Series]:
    """For each kept value that is not strictly inside the range, mark the rows that have it."""
    x = x[np.isfinite(x)] if x.dtype.kind == "f" else x
    for value in set(kept):
        if is_factor(x) or x.dtype.kind == "b":
            yield x == value
            continue
        slack = _ROUNDING * (x.max() - x.min())
        if not x.min() + slack < value < x.max() - slack:
            yield (x - value).abs() <= slack
