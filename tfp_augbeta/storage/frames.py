"""Frames as arrays and plain values, with their types and their index."""

from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.storage.values import STORABLE


def take_apart(frame: pd.DataFrame) -> dict[str, Any]:
    """What `assemble` needs."""
    return {
        "index": index_parts(frame.index),
        "columns": [_parts(column) for _, column in frame.items()],
    }


def assemble(parts: dict[str, Any]) -> pd.DataFrame:
    """The frame again."""
    columns = {column["name"]: _column(column) for column in parts["columns"]}
    index = index_from(parts["index"])
    return pd.DataFrame(columns, pd.RangeIndex(len(index))).set_axis(index)


def index_parts(index: pd.Index) -> list[dict[str, Any]]:
    """A column for each level of the index."""
    return [_parts(pd.Series(index.get_level_values(level))) for level in range(index.nlevels)]


def index_from(parts: list[dict[str, Any]]) -> pd.Index:
    """The index again."""
    levels = [pd.Index(column, column.dtype) for column in map(_column, parts)]
    return pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]


def _parts(column: pd.Series) -> dict[str, Any]:
    """Numbers as they are; anything else as distinct values and codes, with -1 for a gap."""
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
    """pandas cannot read back the name of every type, such as Arrow's decimals."""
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
