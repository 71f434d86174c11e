"""Take the columns that a model uses from the caller's frame, and evaluate code on them."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_eval

from tfp_augbeta.errors import InputError, choices, counted, some

FUNCTIONS: dict[str, Any] = {
    "factor": TRANSFORMS["C"],
    "sqrt": np.sqrt,
    "abs": np.abs,
    "log1p": np.log1p,
    "TRUE": True,
    "FALSE": False,
}


def as_frame(data: object) -> pd.DataFrame:
    """The caller's data as a frame of our own, which later changes to theirs cannot reach."""
    if isinstance(data, dict):
        try:
            data = pd.DataFrame(data)
        except ValueError as error:
            raise InputError(f"The data do not form a table: {error}.") from None
    if not isinstance(data, pd.DataFrame):
        raise InputError(
            f"The data must be a pandas DataFrame, not {type(data).__name__}. "
            "To read a file, pass ab.read_table(path)."
        )
    return data.copy()


def select(data: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The named columns in plain types, with every missing value as NaN."""
    for name in names:
        if name not in data.columns:
            raise InputError(f"The data have no column '{name}'. {choices(name, data.columns)}")
        if (data.columns == name).sum() > 1:
            raise InputError(f"The data have several columns named '{name}'. Rename them.")
    plain = pd.DataFrame(
        {name: _plain(data[name].reset_index(drop=True)) for name in names},
        index=pd.RangeIndex(len(data)),
    )
    return plain.set_axis(data.index)


def _plain(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    if pd.api.types.is_string_dtype(column.dtype):
        column = column.astype(object)
        return column.where(column.notna() & (column.fillna("") != ""), np.nan)
    return column


def complete(columns: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """Which rows have no missing value, and those rows."""
    used = columns.notna().all(axis=1).to_numpy()
    if not used.any():
        missing = [f"'{name}' ({count:,})" for name, count in columns.isna().sum().items() if count]
        cause = f"Values are missing in {some(missing)}." if missing else "The data have no rows."
        raise InputError(f"No complete row is left to fit. {cause}")
    rows = columns[used].copy()
    for name in rows:
        rows[name] = _settled(rows[name])
    return used, rows


def _settled(column: pd.Series) -> pd.Series:
    """A complete column in the NumPy type that it would have had with nothing missing."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories()
    if column.dtype == object:
        kind = pd.api.types.infer_dtype(column)
        if kind in ("floating", "mixed-integer-float", "decimal"):
            column = column.astype(float)
        elif kind in ("integer", "boolean"):
            column = column.infer_objects()
        else:
            return column.astype(str).astype(object)
    column = column.astype(getattr(column.dtype, "numpy_dtype", column.dtype))
    if column.dtype.kind == "f" and ((column % 1 == 0) & (column.abs() < 2**53)).all():
        return column.astype("int64")
    return column


def rows_phrase(values: pd.Series, wrong: np.ndarray) -> str:
    """Such as "2 rows (row 4: -1, row 9: -3)"."""
    place = "line" if values.index.name == "line" else "row"
    first = [f"{place} {label}: {value!r}" for label, value in values[wrong].head(3).items()]
    return f"{counted(int(wrong.sum()), 'row')} ({', '.join(first)}{', ...' * (wrong.sum() > 3)})"


@contextmanager
def evaluating(expression: str) -> Iterator[None]:
    """Whatever the user's expression raises is bad input."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error).split("\n")[0]
        shown = expression.removeprefix("1 + ")
        raise InputError(f"Cannot evaluate '{shown}': {cause} Correct the formula.") from None


def evaluate(expression: str, rows: pd.DataFrame, state: dict[str, Any] | None = None) -> Any:
    """The value of a column's name, or of code on the columns."""
    if expression.strip("`") in rows:
        return rows[expression.strip("`")]
    names = {**TRANSFORMS, **FUNCTIONS, **dict(widened(rows).items())}
    with evaluating(expression):
        value = stateful_eval(expression, names, None, state, None)
    return getattr(value, "__wrapped__", value)


def widened(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with numbers in 64 bits, since a product of narrow integers wraps silently."""
    wide = {"i": "int64", "u": "int64", "f": "float64"}
    narrow = {
        name: wide[kind.kind]
        for name, kind in rows.dtypes.items()
        if kind.kind in wide and kind.itemsize < 8
    }
    return rows.astype(narrow) if narrow else rows


def numbers(expression: str, rows: pd.DataFrame, role: str) -> pd.Series:
    """An expression that must give one finite number for each row."""
    value = evaluate(expression, rows)
    with evaluating(expression):
        values = pd.Series(np.broadcast_to(np.asarray(value), len(rows)), index=rows.index)
    parsed = pd.to_numeric(values.astype(object) if values.dtype.kind in "Mm" else values, "coerce")
    finite = np.isfinite(parsed.to_numpy(float))
    if not finite.all():
        raise InputError(
            f"The {role} '{expression}' is not a finite number in {rows_phrase(values, ~finite)}. "
            "Correct those values, or make them missing to drop the rows."
        )
    return parsed.astype(float)
