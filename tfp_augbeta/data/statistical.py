"""Read the files of SAS, SPSS and Stata.

pandas' own readers take an XPORT zero for 5.4e-79, and mix SPSS's labels into scores.
"""

import unicodedata
from pathlib import Path

import pandas as pd

from tfp_augbeta.data.grid import numbered, plain_spaces
from tfp_augbeta.data.sizes import check_cells

READERS = {
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".dta": "read_dta",
}


def read_statistical(path: Path, encoding: str | None) -> pd.DataFrame:
    """Read a SAS, SPSS or Stata file, honouring missing-value codes and not applying labels."""
    import pyreadstat

    ending = path.suffix.lower()
    # XPORT has no count of rows, so only its 80-byte records show that it was cut short.
    if ending == ".xpt" and path.stat().st_size % 80:
        raise ValueError("it is incomplete")
    read = getattr(pyreadstat, READERS[ending])
    about = read(str(path), metadataonly=True, encoding=encoding)[1]
    check_cells(path, (about.number_rows or 0) * about.number_columns)
    frame, about = read(str(path), encoding=encoding)
    for name, kind in about.readstat_variable_types.items():
        frame[name] = _plain(frame[name], kind)
    frame = numbered(frame, path)
    frame.attrs["value_labels"] = about.variable_value_labels
    return frame


def _plain(column: pd.Series, kind: str) -> pd.Series:
    if kind == "string":
        texts = {
            text: plain_spaces(unicodedata.normalize("NFC", text)).strip()
            for text in column.dropna().unique()
        }
        return column.map({text: clean for text, clean in texts.items() if clean})
    column = column.infer_objects()
    if column.dtype.kind != "f":
        return column
    if kind == "float":  # Widened, Stata's 0.7 would be 0.699999988, and off a bound of 0.7.
        return column.astype("float32")
    return column.astype("int64") if ((column % 1 == 0) & (column.abs() < 1e15)).all() else column
