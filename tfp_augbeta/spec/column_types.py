"""Record the types that columns had in the fit, and give those types to any other rows."""

from collections.abc import Iterable
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError
from tfp_augbeta.spec.columns import rows_phrase, select, whole_if_possible
from tfp_augbeta.spec.levels import levels_of, spelling, with_levels

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}
_KINDS = {
    "b": "true or false",
    "i": "a whole number",
    "u": "a whole number",
    "f": "a number",
    "M": "a date",
    "m": "a duration",
}


class ColumnType(TypedDict, total=False):
    """A column's type. It holds none of the column's values but an ordered category's levels.

    Attributes
    ----------
    kind
        What `kind_of` calls its values.
    category, order
        Whether it is a category, and the levels of one that is ordered.
    zone
        The time zone of dates, if they have one.
    numerals
        Whether text spells its numbers plainly, so that 1 can only stand for "1", and not "01".
    """

    kind: str
    category: bool
    order: list[Any]
    zone: str
    numerals: bool


type ColumnTypes = dict[str, ColumnType]


def kind_of(values: Any) -> str:
    """Name the type of a column or of a single value as a message would, such as "a number"."""
    column = values if isinstance(values, pd.Series) else pd.Series(np.ravel(values).tolist())
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "a factor"
    text = column.dtype.kind == "O" and pd.api.types.infer_dtype(column) == "string"
    return "text" if text else _KINDS.get(column.dtype.kind, "a factor")


def column_types(rows: pd.DataFrame, names: Iterable[str]) -> ColumnTypes:
    """Record the type of each named column, skipping names that are not columns."""
    return {name: _type_of(rows[name]) for name in dict.fromkeys(names) if name in rows}


def _type_of(column: pd.Series) -> ColumnType:
    category = isinstance(column.dtype, pd.CategoricalDtype)
    if category and column.cat.ordered:
        return {"order": levels_of(column)}
    values = pd.Series(levels_of(column)) if category else column
    found: ColumnType = {"kind": kind_of(values), "category": category}
    if found["kind"] == "a date" and values.dt.tz:
        offset = values.iloc[0].strftime("%:z")
        found["zone"] = getattr(values.dt.tz, "key", offset)
    if found["kind"] == "text":
        distinct = pd.Series(values.unique(), dtype=object)
        numbers = pd.to_numeric(distinct, errors="coerce").dropna()
        found["numerals"] = list(map(spelling, numbers)) == distinct[numbers.index].tolist()
    return found


def conform(rows: pd.DataFrame, types: ColumnTypes) -> pd.DataFrame:
    """Convert the columns of complete rows to their fitted types, or refuse a value that fails."""
    rows = rows.copy(deep=False)
    for name in types.keys() & rows.columns:
        column, wanted = rows[name], types[name]
        if "order" in wanted:
            rows[name] = with_levels(name, column, wanted["order"], ordered=True)
            continue
        rows[name] = _converted(column, wanted)
        if (wrong := rows[name].isna().to_numpy()).any():
            raise InputError(
                f"The model takes '{name}' as {wanted['kind'].replace('whole ', '')}, and cannot "
                f"read it so in {rows_phrase(column, wrong)}. Write it as the fitted data did."
            )
    return rows


def readable_rows(data: pd.DataFrame, types: ColumnTypes, names: list[str]) -> pd.DataFrame:
    """Convert the named columns to their fitted types, dropping rows where that is impossible."""
    rows = select(data, names).dropna()
    for name in names:
        if "order" not in types[name]:
            rows[name] = _converted(rows[name], types[name])
    return conform(rows.dropna(), {name: types[name] for name in names})


def _converted(column: pd.Series, wanted: ColumnType) -> pd.Series:
    """Convert a column to an unordered fitted type. A value that fails becomes missing."""
    kind, category = wanted["kind"], wanted["category"]
    own = isinstance(column.dtype, pd.CategoricalDtype)
    if category and own and kind_of(pd.Series(levels_of(column))) == kind != "a date":
        return column.cat.as_unordered()
    if column.dtype.kind == "M" and kind == "a date":
        column = _in_zone(column, wanted.get("zone"))
    elif kind_of(column) != kind or not isinstance(column.dtype, np.dtype):
        codes, distinct = pd.factorize(column)
        column = _values(pd.Series(distinct.tolist()), wanted).take(codes).set_axis(column.index)
    return column.astype("category") if category else column


def _values(distinct: pd.Series, wanted: ColumnType) -> pd.Series:
    match wanted["kind"]:
        case "a number" | "a whole number":
            readable = distinct.astype(object) if distinct.dtype.kind in "Mm" else distinct
            numbers = pd.to_numeric(readable, errors="coerce")
            if wanted["kind"] == "a number" or numbers.dtype.kind == "b":
                numbers = numbers.astype(float)
            return numbers if wanted["kind"] == "a number" else whole_if_possible(numbers)
        case "true or false":
            return distinct.map(spelling).str.lower().map(_TRUTHS)
        case "text":
            return pd.Series([_text(value, wanted["numerals"]) for value in distinct], dtype=object)
        case "a date":
            return _in_zone(_dates(distinct), wanted.get("zone"))
        case "a duration":
            # A bare number has no unit.
            texts = distinct.map(spelling)
            return pd.to_timedelta(texts.mask(texts.str.fullmatch(r"[-\d.]+")), errors="coerce")
    return distinct.astype(object)


def _text(value: Any, numerals: bool) -> str | None:
    if isinstance(value, bool) or (pd.api.types.is_number(value) and not numerals):
        return None
    return str(value) if isinstance(value, str | pd.Interval) else spelling(value)


def _dates(distinct: pd.Series) -> pd.Series:
    """Parse dates. Text must have the year first, since 01/02/2024 could be either of two days."""
    if distinct.dtype.kind == "M":
        return distinct
    texts = distinct.astype(str)
    zoned = texts.str.contains(r":\d\d(?:\.\d+)?(?:Z|[-+]\d\d:?\d\d)$").any()
    return pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=zoned)


def _in_zone(dates: pd.Series, zone: str | None) -> pd.Series:
    """Convert dates to the fitted data's time zone, which is assumed for those that have none."""
    if zone and dates.dt.tz:
        return dates.dt.tz_convert(zone)
    return dates.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
