"""Read a delimited text file into a frame."""

import csv
import io
import os
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

from tfp_augbeta.data.cells import typed_columns
from tfp_augbeta.errors import InputError, some

_DELIMITERS = (",", "\t", ";", "|")


def read_table(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a UTF-8 text table whose fields are split by commas, tabs, semicolons or bars.

    Empty rows and titles above the header are skipped. Numbers may have a decimal comma and
    grouped digits; a column that could be read both ways stays text. `NA`, `.` and the like are
    missing in a column of numbers; in a column of text only an empty cell and an unquoted `NA`
    are, as R writes them. The index is the line number in the file, so that messages point at it.
    """
    try:
        text = unicodedata.normalize("NFC", Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read '{path}': {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"'{path}' is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    try:
        delimiter = max(_DELIMITERS, key=lambda candidate: _regularity(text, candidate))
        rows = dict(_rows(text, delimiter))
    except csv.Error as error:
        raise InputError(
            f"'{path}' is not a text table, or has a quote that is never closed ({error}). "
            "Save it again as CSV."
        ) from None
    return typed_columns(_cells(rows, delimiter, path), delimiter, '"NA"' in text)


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the line that it starts on."""
    reader = csv.reader(io.StringIO(text + "\n\n"), delimiter=delimiter, skipinitialspace=True)
    start = 1
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield start, cells
        previous, start = start, reader.line_num + 1
    if row:  # Only an open quote takes in the empty line that was added.
        raise csv.Error(f"line {previous}")


def _regularity(text: str, delimiter: str) -> tuple[bool, int]:
    """Whether the delimiter splits the first rows, and how many of them it splits alike."""
    reader = csv.reader(islice(io.StringIO(text), 200), delimiter=delimiter, skipinitialspace=True)
    widths = Counter(len(row) for row in reader if any(row))
    width, agreeing = widths.most_common(1)[0] if widths else (0, 0)
    return width > 1, agreeing


def _cells(rows: dict[int, list[str]], delimiter: str, path: object) -> pd.DataFrame:
    """The text under the header."""
    if not rows:
        raise InputError(f"'{path}' is empty. Check the path.")
    # A spreadsheet pads its title with delimiters, but leaves those cells empty.
    filled = {line: sum(map(bool, row)) for line, row in islice(rows.items(), 200)}
    fullest = max(filled.values())
    first = next(
        line for line, count in filled.items() if count >= max(fullest / 2, min(fullest, 2))
    )
    header = [name or f"Unnamed: {place}" for place, name in enumerate(rows[first])]
    if pd.to_numeric(pd.Series(rows[first]), errors="coerce").notna().all():
        raise InputError(f"Line {first} of '{path}' has only numbers. Add a row of column names.")
    if repeated := [name for name, count in Counter(header).items() if count > 1]:
        raise InputError(f"'{path}' has several columns named {some(repeated)}. Rename them.")
    body = {line: row for line, row in rows.items() if line > first}
    if not body:
        raise InputError(f"'{path}' has a header but no rows. Check the export.")
    for line, row in body.items():
        if any(row[len(header) :]):
            raise InputError(
                f"Line {line} of '{path}' has {len(row)} cells, and the header on line {first} has "
                f"{len(header)}. Name every column, and quote any value that holds a {delimiter!r}."
            )
        row[:] = (row + [""] * len(header))[: len(header)]
    return pd.DataFrame(list(body.values()), pd.Index(list(body), name="line"), header, object)
