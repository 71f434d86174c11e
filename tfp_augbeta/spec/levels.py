"""Match values to a factor's levels, whatever type each is stored in."""

import datetime
import re
from collections.abc import Iterable
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError, some


def is_factor(values: Any) -> bool:
    """Tell whether this is a column of text or of categories."""
    return isinstance(values, pd.Series) and values.dtype.kind == "O"


def levels_of(values: pd.Series, used: bool = False) -> list[Any]:
    """List a categorical's levels in order, or only those `used`; sort other distinct values."""
    category = values.astype("category").cat
    kept = (
        np.bincount(category.codes.astype(int) + 1, minlength=len(category.categories) + 1)[1:] > 0
    )
    return list(category.categories[kept] if used else category.categories)


def spelling(value: Any) -> str:
    """Write a value as text that is the same for 2 and 2.0, and for an interval and its label."""
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, Number):
        return str(value).removesuffix(".0")
    if isinstance(value, pd.Period):
        value = value.to_timestamp()
    if isinstance(value, datetime.date):
        return str(pd.Timestamp(value).tz_localize(None)).removesuffix(" 00:00:00")
    if ends := re.fullmatch(r"([\[(])([^,]+),([^,]+)([\])])", str(value)):
        with suppress(ValueError):
            return f"{ends[1]}{spelling(float(ends[2]))},{spelling(float(ends[3]))}{ends[4]}"
    return str(value)


def places(values: Any, levels: Iterable[Any]) -> np.ndarray:
    """Find each value's index among the levels, by equality or else by `spelling`; -1 if absent."""
    exact = {level: place for place, level in enumerate(levels)}
    alike = {spelling(level): place for level, place in exact.items()}
    codes, distinct = pd.factorize(pd.Series(values))
    found = [exact[v] if v in exact else alike.get(spelling(v), -1) for v in distinct.tolist()]
    return np.array([*found, -1])[codes]


def as_category(
    codes: np.ndarray, levels: list[Any], index: pd.Index, ordered: bool = False
) -> pd.Series:
    """Build a categorical column from indices into the levels, where -1 is a missing value."""
    categories = pd.Index(levels, tupleize_cols=False)
    return pd.Series(pd.Categorical.from_codes(codes, categories, ordered), index)


def with_levels(name: str, values: pd.Series, levels: list[Any], ordered: bool = False) -> Any:
    """Convert values to a categorical with these levels, refusing any other value."""
    codes = places(values, levels)
    if (codes < 0).any():
        unknown = values[codes < 0].unique().tolist()
        raise InputError(
            f"'{name}' has the level {some(map(repr, unknown))}, which the model does not "
            f"know. Use one of {some(map(repr, levels), 10)}, or drop those rows."
        )
    return as_category(codes, levels, values.index, ordered)
