"""Arithmetic, logic and comparisons on columns, with the meaning that they have in R."""

import ast
import operator
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError, some
from tfp_augbeta.spec.formula.functions import logical
from tfp_augbeta.spec.levels import is_factor, levels_of, places

_LOGIC = {ast.BitAnd: operator.and_, ast.BitOr: operator.or_}
_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_COMPARISONS = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def unary(sign: ast.unaryop, value: Any) -> Any:
    if isinstance(sign, ast.Not | ast.Invert):
        return logical(value) ^ True
    return -_counted(value) if isinstance(sign, ast.USub) else _counted(value)


def binary(sign: ast.operator, left: Any, right: Any) -> Any:
    if type(sign) in _LOGIC:
        return _LOGIC[type(sign)](logical(left), logical(right))
    if (is_factor(left) or is_factor(right)) and not isinstance(sign, ast.Add):
        raise TypeError  # Python would repeat or format the text.
    if isinstance(sign, ast.Pow) and isinstance(left, pd.Series):
        left = left.astype(float)  # Powers of integers overflow silently.
    return _ARITHMETIC[type(sign)](_counted(left), _counted(right))


def _counted(value: Any) -> Any:
    """Convert booleans to 0 and 1, since NumPy would read their sum as a logical 'or'."""
    return value * 1 if getattr(value, "dtype", np.dtype(float)).kind == "b" else value


def compare(sign: ast.cmpop, left: Any, right: Any) -> Any:
    """Compare two columns, or a column with a value or with a list of values."""
    if isinstance(sign, ast.In | ast.NotIn):
        found = pd.Series(places(left, right if np.ndim(right) else [right]) >= 0, left.index)
        return found if isinstance(sign, ast.In) else ~found
    relation, sides = _COMPARISONS[type(sign)], (left, right)
    columns = [side for side in sides if isinstance(side, pd.Series)]
    if isinstance(sign, ast.Eq | ast.NotEq):
        textual = any(is_factor(side) or isinstance(side, str) for side in sides)
        if textual and len(columns) == 1 and columns[0].dtype.kind not in "Mm":
            value = right if columns[0] is left else left
            return relation(pd.Series(places(columns[0], [value]), columns[0].index), 0)
        return relation(*(side.astype(object) if is_factor(side) else side for side in sides))
    if categories := [side for side in columns if isinstance(side.dtype, pd.CategoricalDtype)]:
        return relation(*(_rank(side, categories[0]) for side in sides))
    return relation(left, right)


def _rank(value: Any, category: pd.Series) -> Any:
    """Return the rank of a value, or of each value of a column, in an ordered factor's levels."""
    if not category.cat.ordered:
        raise InputError(
            "the factor's levels have no order. Give them one, as in "
            "ordered(dose, c('low', 'mid', 'high'))."
        )
    levels, column = levels_of(category), isinstance(value, pd.Series)
    found = places(value if column else [value], levels)
    if ((found < 0) & pd.notna(value)).any():
        raise InputError(
            f"compare the factor with one of its levels, {some(map(repr, levels), 10)}."
        )
    return pd.Series(found, value.index) if column else found[0]
