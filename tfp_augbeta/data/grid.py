"""Find the table among the rows of a text file or a sheet."""

import re
from collections import Counter
from itertools import islice

import pandas as pd

from tfp_augbeta.errors import InputError, counted, some

_TOTAL = re.compile(r"\s*(grand |sub)?(totals?|sum|average|mean)\s*:?\s*", re.IGNORECASE)
_FIRST_ROWS = 200  # The header is sought among this many, enough to reach past any titles.


def plain_spaces(text: str) -> str:
    """Replace no-break spaces, which look ordinary but make a second level or an unknown name."""
    return text.replace("\u00a0", " ").replace("\u202f", " ")


def under_header(
    rows: dict[int, list[str]], path: object, unit: str, advice: str = "", full: bool = False
) -> pd.DataFrame:
    """Find the header and return the cells below it. `unit`, "line" or "row", names the index.

    A short row is filled with empty cells, unless every row must be `full`.
    """
    if not rows:
        raise InputError(f"'{path}' is empty. Check the path.")
    # A spreadsheet pads its title with delimiters, but leaves those cells empty.
    filled = {line: sum(map(bool, row)) for line, row in islice(rows.items(), _FIRST_ROWS)}
    fullest = max(filled.values())
    first = next(
        line for line, count in filled.items() if count >= max(fullest / 2, min(fullest, 2))
    )
    header = [plain_spaces(name) or f"Unnamed: {place}" for place, name in enumerate(rows[first])]
    if pd.to_numeric(pd.Series(rows[first]), errors="coerce").notna().all():
        raise InputError(
            f"{unit.title()} {first} of '{path}' has only numbers. Add a row of column names."
        )
    if repeated := [name for name, count in Counter(header).items() if count > 1]:
        raise InputError(f"'{path}' has several columns named {some(repeated)}. Rename them.")
    body = {line: row for line, row in rows.items() if line > first}
    if not body:
        raise InputError(f"'{path}' has a header but no rows. Check the export.")
    for line, row in body.items():
        if any(row[len(header) :]):
            raise InputError(
                f"{unit.title()} {line} of '{path}' has {len(row)} cells, and the header on {unit} "
                f"{first} has {len(header)}. Name every column{advice}."
            )
        if full and len(row) < len(header):
            raise InputError(
                f"{unit.title()} {line} of '{path}' has {counted(len(row), 'cell')} between "
                f"spaces, and the header on {unit} {first} has {len(header)}. Write NA for a "
                "missing value and quote a name that holds a space, or save the table as CSV."
            )
        row[:] = (row + [""] * len(header))[: len(header)]
    table = pd.DataFrame(list(body.values()), pd.Index(list(body), name=unit), header, object)
    _check_last_row(table, path)
    return table


def _check_last_row(table: pd.DataFrame, path: object) -> None:
    """Refuse a last row that looks like totals, since it would pass for one more subject."""
    for name, cell in table.iloc[-1].items():
        if _TOTAL.fullmatch(cell) and len(table) > 2 and (table[name] == cell).sum() == 1:
            raise InputError(
                f"{table.index.name.title()} {table.index[-1]} of '{path}' looks like a row of "
                f"totals, since it alone has '{cell}' under '{name}'. Delete it, or if it is an "
                "observation, move it up."
            )


def numbered(frame: pd.DataFrame, path: object) -> pd.DataFrame:
    """Number a table's rows from 1, as the program that wrote it does, and refuse an empty one."""
    if frame.empty:
        raise InputError(f"'{path}' has no rows. Check the export.")
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row"))
