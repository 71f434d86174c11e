"""Refuse terms that the data cannot give a meaning to, or that would make a vast matrix."""

from math import prod
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError
from tfp_augbeta.spec.columns import rows_phrase
from tfp_augbeta.spec.formula.evaluation import MOST_COLUMNS
from tfp_augbeta.spec.formula.expressions import as_table

FEW_LEVELS = 6  # As many as arms or visits usually have.
NUMERIC = r"\s*[-+\u2212$\u20ac\u00a3(<>]*[\d.,'\u2019\s]*\d\.?([eE][-+]?\d+)?\s*[%$\u20ac)]?"
_DATE = r"\d{1,4}([-/.]\d\d?[-/.]|[- ]?[A-Za-z]{3}[- ]?)\d{2,4}([ T]\d.*)?"


def check_column(name: str, column: pd.Series) -> None:
    """Refuse a column that would silently become a factor, or a meaningless number."""
    if column.dtype.kind in "Mm" or mostly(column, _DATE) > FEW_LEVELS:
        raise InputError(
            f"The column '{name}' holds dates or durations. Convert it to a number, "
            f"such as days since baseline, or write C({name}) if it is a factor."
        )
    # A few plain numbers as text, such as arms "1" and "2", are a factor on purpose.
    numeric = mostly(column, NUMERIC)
    if numeric > FEW_LEVELS or (numeric and _strays(column).any()):
        raise InputError(
            f"The column '{name}' looks numeric but {_not_numbers(column)}. "
            f"Make it plain numbers, or write C({name}) if it is a factor."
        )


def check_code(code: str, value: Any) -> None:
    """Refuse an expression whose value is a scalar, a list or dates, and so cannot be a term."""
    if not isinstance(value, dict) and not np.ndim(value):
        raise InputError(
            f"The term '{code}' has one value for all the rows. Remove it, or use it in code on a "
            "column, as in I(age - mean(age))."
        )
    if isinstance(value, list | tuple):
        raise InputError(f"The term '{code}' is a list. Add each column as a term of its own.")
    if type(value) is pd.Series and value.dtype.kind in "Mm":
        raise InputError(
            f"The term '{code}' holds dates or durations. For days, put it in as.numeric()."
        )


def mostly(column: pd.Series, pattern: str) -> int:
    """Count a text column's distinct values that match the pattern, or return 0 unless most do."""
    if column.dtype != object:
        return 0
    matches = pd.Series(column.unique()).astype(str).astype(object).str.fullmatch(pattern)
    return int(matches.sum()) if matches.mean() > 0.5 else 0


def _strays(column: pd.Series) -> np.ndarray:
    return pd.to_numeric(column, errors="coerce").isna().to_numpy()


def _not_numbers(column: pd.Series) -> str:
    stray = _strays(column)
    if not stray.any():
        return "is stored as text, as happens under a row of units or totals"
    return f"is not a plain number in {rows_phrase(column, stray)}"


def check_width(
    formula: Any, values: dict[str, Any], levels: dict[str, list[Any]], owner: str
) -> None:
    """Refuse a vast matrix before it is built, given each factor's values and any levels."""
    cells = {factor: len(found) for factor, found in levels.items()}
    sizes = {
        factor: max(cells[factor] - 1, 1) if factor in cells else prod(as_table(value).shape[1:])
        for factor, value in values.items()
    }
    terms = [[factor.expr for factor in term.factors] for term in formula]
    # Crossed factors get a column for each cell, whether or not their margins are terms.
    widths = [sum(prod(sizes.get(factor, 1) for factor in term) for term in terms)]
    widths += [prod(cells.get(factor, 1) for factor in term) for term in terms]
    check_size(max(widths), owner)


def check_size(width: int, owner: str) -> None:
    """Refuse a design matrix with more than `MOST_COLUMNS` columns."""
    if width > MOST_COLUMNS:
        raise InputError(
            f"There are at least {width:,} columns in {owner}, and the limit is {MOST_COLUMNS}. "
            "A factor with many levels belongs in a group term, such as (1 | id)."
        )
