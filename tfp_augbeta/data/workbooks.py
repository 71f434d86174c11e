"""Read one sheet of a workbook, by the same rules as text."""

import unicodedata
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import pandas as pd

from tfp_augbeta.data.cells import typed_columns
from tfp_augbeta.data.grid import under_header
from tfp_augbeta.data.sizes import check_bytes
from tfp_augbeta.errors import InputError, choices, some

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_workbook(path: Path, sheet: str | int | None, decimal: str | None) -> pd.DataFrame:
    """Read a sheet, indexed by its row numbers. A cell merged down several rows fills them all."""
    from python_calamine import CalamineWorkbook

    if is_zipfile(path):
        with ZipFile(path) as archive:
            check_bytes(path, sum(entry.file_size for entry in archive.infolist()))
    merges = path.suffix.lower() != ".ods"  # The reader has none for that format.
    with path.open("rb") as stream:
        book = CalamineWorkbook.from_filelike(stream)
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=merges)
            for name in _candidates(book.sheet_names, sheet, path)
        ]
    # A sheet of notes has one column.
    tables = [each for each in sheets if each.width > 1 and each.height > 1]
    found, *others = tables or [each for each in sheets if each.height] or sheets[:1]
    if others:
        names = some((repr(each.name) for each in (found, *others)), 20)
        raise InputError(
            f"'{path}' has several sheets: {names}. "
            "Name one with sheet= (--sheet on the command line)."
        )
    cells: list[list[Any]] = found.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, _) in found.merged_cell_ranges if merges else ():
        for row in cells[top + 1 : bottom + 1]:
            row[left : left + 1] = cells[top][left : left + 1]
    margin = found.start[1] if found.start else 0
    rows = {
        number: [_text(cell, decimal) for cell in row[margin:]]
        for number, row in enumerate(cells, 1)
    }
    filled = {number: row for number, row in rows.items() if any(row)}
    return typed_columns(under_header(filled, path, "row"), None, quotes_na=False, decimal=decimal)


def _candidates(names: list[str], sheet: str | int | None, path: Path) -> list[str]:
    if sheet is None:
        return names
    if type(sheet) is int and 0 <= sheet < len(names):
        return [names[sheet]]
    if sheet not in names:
        raise InputError(f"'{path}' has no sheet {sheet!r}. {choices(sheet, names)}")
    return [str(sheet)]


def _text(cell: object, decimal: str | None) -> str:
    """Write a cell as text. A huge integer stays a float, which a model refuses as an id."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    if isinstance(cell, float):
        return str(cell).replace(".", decimal or ".")
    text = getattr(cell, "value", cell)  # An error, such as #DIV/0!, is read as it is shown.
    return unicodedata.normalize("NFC", str(text)).strip()
