"""Arrow tables, from Parquet or polars, as pandas frames."""

from pathlib import Path
from typing import Any

import pandas as pd

from tfp_augbeta.data.grid import numbered
from tfp_augbeta.data.sizes import check_cells


def read_parquet(path: Path) -> pd.DataFrame:
    """Read a Parquet file. A named index that pandas stored, such as the ids, becomes columns."""
    from pyarrow.parquet import ParquetFile

    with path.open("rb") as stream:
        file = ParquetFile(stream)
        check_cells(path, file.metadata.num_rows * file.metadata.num_columns)
        frame = from_arrow(file.read())
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return numbered(frame.reset_index(named) if named else frame, path)


def from_arrow(table: Any) -> pd.DataFrame:
    """Convert an Arrow table to pandas, keeping integers exact and sorting unordered levels.

    Order of appearance would let the first row pick the reference level. A category that is
    declared as ordered, or that pandas wrote, keeps its order.
    """
    # As floats, long ids in a column with gaps would merge.
    frame = table.to_pandas(integer_object_nulls=True)
    for place, kind in enumerate(frame.dtypes):
        column = frame.iloc[:, place]
        if isinstance(kind, pd.CategoricalDtype):
            if not kind.ordered and not table.schema.pandas_metadata:
                frame.isetitem(place, column.cat.reorder_categories(kind.categories.sort_values()))
        elif kind == "O" and pd.api.types.infer_dtype(column) == "integer":
            frame.isetitem(
                place, column.astype("UInt64" if column.dropna().max() >= 2**63 else "Int64")
            )
    return frame
