"""Read a delimited text file into a frame."""

import csv
import io
import os
import warnings
from collections import Counter
from pathlib import Path

import pandas as pd

from tfp_augbeta.errors import InputError, some

_DELIMITERS = (",", "\t", ";", "|")
_MISSING = ("", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
_NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[iI]nf)"
_DECIMAL_COMMA = r"[+-]?\d+(,\d+)?([eE][+-]?\d+)?"
_GROUPED_DIGITS = r"[+-]?[1-9]\d{0,2}(,\d{3})?"


def read_table(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a UTF-8 text table whose fields are split by commas, tabs, semicolons or bars.

    Empty rows and titles above the header are skipped. `NA`, `.` and the like are missing in a
    column of numbers; in a column of text only an empty cell and an unquoted `NA` are, as R
    writes them. The index is the line number in the file, so that messages point at it.
    """
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read '{path}': {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"'{path}' is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    delimiter, skipped, header = _find_header(text, path)
    repeated = [name for name, count in Counter(header).items() if name and count > 1]
    if repeated:
        raise InputError(f"'{path}' has several columns named {some(repeated)}. Rename them.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            cells = pd.read_csv(
                io.StringIO(text),
                sep=delimiter,
                skiprows=skipped,
                dtype=str,
                na_filter=False,
                index_col=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise InputError(
            f"The rows of '{path}' do not match its header ({str(error).strip()}). "
            f"Quote any value that holds a {delimiter!r}."
        ) from None
    cells = cells.fillna("").apply(lambda column: column.str.strip()).rename(columns=str.strip)
    cells.index = pd.RangeIndex(skipped + 2, skipped + 2 + len(cells), name="line")
    cells = cells[(cells != "").any(axis=1)]
    if cells.empty:
        raise InputError(f"'{path}' has a header but no rows.")
    missing_text = [""] if '"NA"' in text else ["", "NA"]
    return pd.DataFrame({name: _typed(cells[name], missing_text) for name in cells})


def _find_header(text: str, path: object) -> tuple[str, int, list[str]]:
    """The delimiter that splits most lines alike, the lines above the header, and the header."""
    lines = text.split("\n", 200)[:200]
    found = []
    for delimiter in _DELIMITERS:
        try:
            rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"'{path}' is not a text table ({error}). Save it as CSV.") from None
        rows = [[cell.strip() for cell in row] for row in rows]
        widths = Counter(len(row) for row in rows if any(row))
        if not widths:
            continue
        width, agreeing = widths.most_common(1)[0]
        # A spreadsheet pads its title with delimiters, but leaves those cells empty.
        fullest = max(sum(map(bool, row)) for row in rows)
        above = next(
            i
            for i, row in enumerate(rows)
            if 2 * sum(map(bool, row)) > fullest - 1 + (fullest == 2)
        )
        found.append(((width > 1, agreeing, -above), delimiter, above, rows[above]))
    if not found:
        raise InputError(f"'{path}' is empty.")
    return max(found, key=lambda candidate: candidate[0])[1:]


def _typed(cells: pd.Series, missing_text: list[str]) -> pd.Series:
    """Numbers where every cell is one or is missing; otherwise text."""
    present = cells[~cells.isin(_MISSING)]
    distinct = pd.Series(present.unique(), dtype=str)
    if distinct.str.fullmatch(_NUMBER).all():
        # A float would merge ids that differ only past its 15th digit.
        if distinct.str.fullmatch(r"\d{16,}").any():
            return present.reindex(cells.index)
    elif distinct.str.fullmatch(_DECIMAL_COMMA).all():
        if distinct.str.fullmatch(_GROUPED_DIGITS).all():
            return present.reindex(cells.index)  # 1,234 is ambiguous; a model that uses it says so.
        present = present.str.replace(",", ".")
    else:
        return cells.mask(cells.isin(missing_text))
    whole = distinct.str.fullmatch(r"[+-]?\d+").all()
    return present.astype("int64" if whole else float).reindex(cells.index)
