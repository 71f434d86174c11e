"""Store a data frame as arrays and plain values, keeping its column types and its index."""

from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.storage.values import STORABLE


def take_apart(frame: pd.DataFrame) -> dict[str, Any]:
    """Split a frame into the arrays and plain values that are written to the file."""
    return {
        "index": index_parts(frame.index),
        "columns": [_parts(column) for _, column in frame.items()],
    }


def assemble(parts: dict[str, Any]) -> pd.DataFrame:
    """Rebuild the frame that `take_apart` was given."""
    columns = {column["name"]: _column(column) for column in parts["columns"]}
    index = index_from(parts["index"])
    return pd.DataFrame(columns, pd.RangeIndex(len(index))).set_axis(index)


def index_parts(index: pd.Index) -> list[dict[str, Any]]:
    """Split an index into one stored column for each of its levels."""
    return [_parts(pd.Series(index.get_level_values(level))) for level in range(index.nlevels)]


def index_from(parts: list[dict[str, Any]]) -> pd.Index:
    """Rebuild the index that `index_parts` was given."""
    levels = [pd.Index(column, column.dtype) for column in map(_column, parts)]
    return pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]


def _parts(column: pd.Series) -> dict[str, Any]:
    """Store numbers as they are, and anything else as distinct values and codes (-1 if missing)."""
    kind = column.dtype
    parts = {"name": column.name, "type": _type_name(kind)}
    if isinstance(kind, np.dtype) and not kind.hasobject:
        return parts | {"values": column.to_numpy()}
    if isinstance(kind, pd.CategoricalDtype):
        return parts | {
            "codes": column.cat.codes.to_numpy(),
            "categories": _parts(pd.Series(kind.categories, dtype=kind.categories.dtype)),
            "ordered": kind.ordered,
        }
    present = column.notna().to_numpy()
    # A model reads any other object as its text. Keys keep 1, 1.0 and True apart.
    cells = [cell if isinstance(cell, STORABLE) else str(cell) for cell in column[present]]
    keys = [(type(cell), str(cell)) for cell in cells]
    distinct = dict(zip(keys, cells, strict=True))
    numbers = {key: number for number, key in enumerate(distinct)}
    codes = np.full(len(column), -1, np.int32)
    codes[present] = [numbers[key] for key in keys]
    return parts | {"codes": codes, "distinct": list(distinct.values())}


def _type_name(kind: Any) -> str:
    """Name a column's type, or say "object" if pandas could not read that name back."""
    try:
        pd.api.types.pandas_dtype(str(kind))
    except TypeError, NotImplementedError:
        return "object"
    return str(kind)


def _column(parts: dict[str, Any]) -> pd.Series:
    if "values" in parts:
        return pd.Series(parts["values"], name=parts["name"])
    if "categories" in parts:
        categories = index_from([parts["categories"]])
        values = pd.Categorical.from_codes(parts["codes"], categories, parts["ordered"])
        return pd.Series(values, name=parts["name"])
    distinct = pd.Series([*parts["distinct"], np.nan], dtype=object).to_numpy()
    return pd.Series(distinct[parts["codes"]], dtype=parts["type"], name=parts["name"])
