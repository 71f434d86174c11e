"""Write a frame as CSV in which a spreadsheet will run no cell as a formula."""

import re

import pandas as pd

_FORMULA = re.compile(r"(?![-+]?\d+(\.\d+)?\Z)(\s*[-+=@]|[\t\r])")


def csv_text(frame: pd.DataFrame) -> str:
    """Write CSV without the index, putting an apostrophe before text that looks like a formula."""
    safe = frame.rename(columns=_as_text)
    for place, kind in enumerate(safe.dtypes):
        if kind.kind in "OU":
            safe.isetitem(place, safe.iloc[:, place].astype(object).map(_as_text))
    return safe.to_csv(index=False, lineterminator="\n")


def _as_text(cell: object) -> object:
    """Escape a formula, and replace carriage returns, which go unquoted and would start a row."""
    if not isinstance(cell, str):
        return cell
    return "'" * bool(_FORMULA.match(cell)) + re.sub(r"\r\n?", "\n", cell)
