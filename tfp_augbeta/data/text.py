"""Read a delimited text file into a frame."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

from tfp_augbeta.data.cells import typed_columns
from tfp_augbeta.data.compressed import unpacked
from tfp_augbeta.data.grid import under_header
from tfp_augbeta.errors import InputError

_DELIMITERS = (",", "\t", ";", "|")
_FIRST_LINES = 200  # Enough for a table's rows to outnumber its titles.


def read_text(path: Path, encoding: str | None, decimal: str | None) -> pd.DataFrame:
    """Read a delimited text file into a frame whose index is the line number in the file."""
    with io.TextIOWrapper(io.BytesIO(unpacked(path)), encoding or "utf-8") as stream:
        text = unicodedata.normalize("NFC", stream.read().removeprefix("\ufeff"))
    try:
        delimiter = _delimiter(text)
        rows = dict(_rows(text, delimiter))
    except csv.Error as error:
        raise InputError(
            f"'{path}' is not a text table, or has a quote that is never closed ({error}). "
            "Save it again as CSV."
        ) from None
    if _has_row_names(text, rows):
        rows[1].insert(0, "")
    advice = f", and quote any value that holds a {delimiter!r}"
    # Between spaces an empty cell leaves no trace, so a short row could lack any column.
    cells = under_header(rows, path, "line", advice, full=delimiter == " ")
    return typed_columns(cells, delimiter, '"NA"' in text, decimal)


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the starting line number and the cells of each row that is not empty."""
    reader = csv.reader(io.StringIO(text + "\n\n"), delimiter=delimiter, skipinitialspace=True)
    start = 1
    for row in reader:
        cells = [cell.rstrip("\0").strip() for cell in row]
        if delimiter == " " and row[-1:] == [""]:  # The line ends in spaces.
            cells.pop()
        if any(cells):
            yield start, cells
        previous, start = start, reader.line_num + 1
    if row:  # Only an open quote takes in the empty line that was added.
        raise csv.Error(f"line {previous}")


def _delimiter(text: str) -> str:
    """Guess the delimiter. A space is the last resort, since names and labels hold spaces too."""
    lines = list(islice(io.StringIO(text), _FIRST_LINES))
    widths = {each: _widths(lines, each) for each in _DELIMITERS}
    best = max(_DELIMITERS, key=lambda candidate: _regularity(widths[candidate]))
    spaced = _widths([line.rstrip() for line in lines], " ")
    if not _regularity(widths[best])[0]:
        # A single column may have a name of several words, or cells of several words.
        return " " if _regularity(spaced)[0] and spaced[0] > 1 else best
    # Decimal commas split the rows, but not the header.
    decimals = best == "," and not re.search(r"\D,|,\D", "".join(lines))
    return " " if decimals and widths[best][0] == 1 and min(spaced) == max(spaced) > 1 else best


def _widths(lines: list[str], delimiter: str) -> list[int]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    widths = []
    try:
        for row in filter(any, reader):
            widths.append(len(row))
    except csv.Error:  # Under the wrong delimiter, a wide table's line is too long for a cell.
        widths.append(1)
    return widths


def _regularity(widths: list[int]) -> tuple[bool, int]:
    """Return whether the commonest row width is above one cell, and how many rows have it."""
    width, agreeing = Counter(widths).most_common(1)[0] if widths else (0, 0)
    return width > 1, agreeing


def _has_row_names(text: str, rows: dict[int, list[str]]) -> bool:
    """Detect the quoted row names of R's write.table, for which the header has no cell."""
    if 1 not in rows or not re.match(r'".*"\n"', text):
        return False
    body = [row for line, row in rows.items() if line > 1]
    names = {row[0] for row in body if len(row) == len(rows[1]) + 1}
    return len(names) == len(body) and any(row[-1] for row in body)
