"""Take the columns that a model uses from the caller's frame, in plain types."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from tfp_augbeta.data.arrow import from_arrow
from tfp_augbeta.errors import InputError, choices, counted, some

FEW_ROWS = 10  # Where the subjects are unknown, fewer rows than this could be one person's visits.
_PERSON = re.compile(r"(p?id|u?subj(ect)?|pat(ient)?|person|participant)([\W_]?(id|no))?")


def names_a_person(column: object) -> bool:
    """Tell whether a column is called "id", "subject", "patient_id" or the like."""
    return bool(_PERSON.fullmatch(str(column).lower()))


def as_frame(data: object) -> pd.DataFrame:
    """Copy the caller's data into a pandas frame, so that later changes to them have no effect."""
    if isinstance(data, dict):
        try:
            data = pd.DataFrame(data)
        except ValueError as error:
            raise InputError(f"The data do not form a table: {error}.") from None
    if type(data).__module__.startswith("polars.") and hasattr(data, "lazy"):
        data = from_arrow(data.lazy().collect().to_arrow())
    if not isinstance(data, pd.DataFrame):
        raise InputError(
            f"The data must be a pandas or polars DataFrame, not {type(data).__name__}. "
            "To read a file, pass ab.read_table(path)."
        )
    if data.columns.nlevels > 1:
        raise InputError("The data have several rows of column names. Flatten them into one.")
    return data.copy()


def select(data: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Select the named columns in plain types, treating blank text as missing."""
    for name in names:
        if name not in data.columns and name in data.index.names:
            raise InputError(
                f"'{name}' is in the data's index, and a model reads only columns. "
                "Pass data.reset_index()."
            )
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
        return column.cat.remove_categories(_blanks(column.cat.categories))
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if column.dtype.kind == "f":
        return _decimal(column)
    if column.dtype.kind in "iubMm":
        return column
    column = column.astype(object)
    try:
        blanks = _blanks(column.unique())
    except TypeError:
        raise InputError(
            f"The column '{column.name}' holds lists or the like. Give each row one value."
        ) from None
    return column.where(column.notna() & ~column.isin(blanks), np.nan)


def _blanks(values: Iterable[object]) -> list[str]:
    return [value for value in values if isinstance(value, str) and not value.strip()]


def _decimal(column: pd.Series) -> pd.Series:
    """Widen floats to float64 through their decimal text, so that 0.7 stays on a bound of 0.7."""
    values = column.to_numpy(getattr(column.dtype, "numpy_dtype", column.dtype), na_value=np.nan)
    if values.itemsize < 8:
        distinct, codes = np.unique(values, return_inverse=True)
        values = distinct.astype(str).astype(float)[codes]
    return pd.Series(values, column.index, dtype=float)


def complete(columns: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """Return a mask of the rows with no missing value, and those rows."""
    used = columns.notna().all(axis=1).to_numpy()
    if not used.any():
        missing = [f"'{name}' ({count:,})" for name, count in columns.isna().sum().items() if count]
        cause = f"Values are missing in {some(missing)}." if missing else "The data have no rows."
        raise InputError(
            f"No complete row is left to fit. {cause} Check the data, or leave out a column."
        )
    rows = columns[used].copy()
    for name in rows:
        rows[name] = _settled(rows[name])
    return used, rows


def _settled(column: pd.Series) -> pd.Series:
    """Give a complete column the NumPy type that it would have had with nothing missing."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        # An order holds for its unused levels too, as 'mid' may be in dose >= 'mid'.
        return column if column.cat.ordered else column.cat.remove_unused_categories()
    if column.dtype == object:
        kind = pd.api.types.infer_dtype(column)
        if kind in ("floating", "mixed-integer-float", "decimal"):
            column = column.astype(float)
        elif kind in ("integer", "boolean"):
            column = column.infer_objects()
        elif kind in ("date", "datetime"):
            zoned = any(getattr(date, "tzinfo", None) for date in column.unique())
            return pd.to_datetime(column, utc=zoned)
        else:
            return column.astype(str).astype(object)
    return whole_if_possible(column.astype(getattr(column.dtype, "numpy_dtype", column.dtype)))


def whole_if_possible(column: pd.Series) -> pd.Series:
    """Convert a column to 64-bit integers, if they can hold every value."""
    whole = column.dtype.kind == "f" and ((column % 1 == 0) & (column.abs() < 2**53)).all()
    if whole or (column.dtype.kind in "iu" and column.max() < 2**63):
        return column.astype("int64")
    return column


def numbered(rows: pd.DataFrame, sort: bool = True) -> np.ndarray:
    """Return each row's index among the distinct rows, or -1 where a value is missing."""
    if rows.columns.empty:
        return np.zeros(len(rows), int)
    groups = rows.reset_index(drop=True).groupby(list(rows), observed=True, sort=sort)
    return groups.ngroup().fillna(-1).to_numpy(int)


def check_ids(column: pd.Series) -> None:
    """Refuse ids so large and so close that storing them as floats has merged some."""
    if column.dtype.kind != "f":
        return
    ids = np.unique(column.dropna().to_numpy(getattr(column.dtype, "numpy_dtype", column.dtype)))
    ids = ids[np.isfinite(ids)]
    spacing = np.spacing(np.abs(ids))
    if (spacing > 1).any() and (len(ids) == 1 or (np.diff(ids) < 8 * spacing[1:]).any()):
        raise InputError(
            f"The ids in '{column.name}' have more digits than {column.dtype} holds, so different "
            "ids may have become equal. Read that column again as text or as integers."
        )


def rows_phrase(values: pd.Series, wrong: np.ndarray) -> str:
    """Describe the `wrong` rows for a message, such as "2 rows (row 4: -1, row 9: -3)"."""
    place, count = "line" if values.index.name == "line" else "row", int(wrong.sum())
    first = [
        f"{place} {label}: {repr(value).removesuffix('.0')}"
        for label, value in values[wrong].head(3).items()
    ]
    return f"{counted(count, 'row')} ({', '.join(first)}{', ...' * (count > 3)})"
