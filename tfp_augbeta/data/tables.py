"""Read a file into a frame, with the reader that its ending names."""

import os
from pathlib import Path

import pandas as pd

from tfp_augbeta.data.arrow import read_parquet
from tfp_augbeta.data.compressed import inner_name
from tfp_augbeta.data.sizes import check_bytes
from tfp_augbeta.data.statistical import READERS, read_statistical
from tfp_augbeta.data.text import read_text
from tfp_augbeta.data.workbooks import WORKBOOKS, read_workbook
from tfp_augbeta.errors import InputError

_PARQUET = (".parquet", ".pq")
_FROM_R = "In R, save the table with write.csv() or arrow::write_parquet()."
_AS_CSV = "Export the table as CSV."
# Formats that are not read: what each is, and the remedy.
_UNREAD = {
    ".rds": ("an R object (RDS)", _FROM_R),
    **dict.fromkeys((".rda", ".rdata"), ("an R workspace", _FROM_R)),
    **dict.fromkeys((".feather", ".arrow"), ("an Arrow file", "Pass pandas.read_feather(path).")),
    **dict.fromkeys((".json", ".jsonl"), ("JSON", _AS_CSV)),
    **dict.fromkeys((".pkl", ".pickle"), ("a Python pickle", _AS_CSV)),
    **dict.fromkeys((".db", ".sqlite", ".mdb", ".accdb"), ("a database", _AS_CSV)),
    **dict.fromkeys((".tar", ".tgz", ".7z", ".rar"), ("an archive", "Unpack it first.")),
    ".por": ("an SPSS portable file", "Save it as .sav."),
    ".sas7bcat": ("a SAS catalog of formats", "Name the .sas7bdat file."),
    ".mat": ("a MATLAB file", _AS_CSV),
    ".numbers": ("a Numbers document", _AS_CSV),
    ".fit": ("a saved fit", "Name a table here."),
}


def read_table(
    path: str | os.PathLike[str],
    sheet: str | int | None = None,
    *,
    encoding: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read a table from CSV or TSV, Excel, Parquet, SAS, SPSS or Stata.

    In text and in a sheet, empty rows and titles above the header are skipped. Numbers may have a
    decimal comma and grouped digits, and `TRUE` and `FALSE` are bools. `NA`, `.` and the like are
    missing in a column of numbers; in a column of text only an empty cell, `.`, `#N/A` and an
    unquoted `NA` are. Labelled values keep their codes, and the labels are in
    `.attrs["value_labels"]`. The index is the line or row number, so that messages point at it.

    Parameters
    ----------
    path
        Its ending gives the format: .xlsx, .xlsm, .xlsb, .xls, .ods, .parquet, .sas7bdat, .xpt,
        .sav, .zsav or .dta. Any other is text, split by commas, tabs, semicolons, bars or spaces.
        Text may be compressed as .gz, .bz2, .xz, .zst or .zip.
    sheet
        The name of a workbook's sheet, or its place from 0. Needed if several hold tables.
    encoding
        Of text, or of a SAS, SPSS or Stata file, such as "windows-1252". If left out, it is the
        one that the file declares, or else UTF-8.
    decimal
        The decimal mark, "." or ",", of text or of a sheet's text cells. Needed if a number such
        as 1.250 could be read both ways.
    """
    file = Path(path).expanduser()
    ending = file.suffix.lower()
    _check_options(file, sheet, encoding, decimal)
    try:
        check_bytes(file, file.stat().st_size)
        if ending in WORKBOOKS:
            return read_workbook(file, sheet, decimal)
        if ending in READERS:
            return read_statistical(file, encoding)
        if ending in _PARQUET:
            return read_parquet(file)
        _check_text(file)
        return read_text(file, encoding, decimal)
    except InputError:
        raise
    except UnicodeError:
        raise InputError(
            f"'{path}' is not {encoding or 'UTF-8'} text. Name its encoding, as in "
            "encoding='windows-1252' (--encoding on the command line). Or save it as 'CSV UTF-8', "
            "or give it its format's ending, such as .xlsx."
        ) from None
    except Exception as error:  # Each reader has exceptions of its own for a damaged file.
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot read '{path}': {error.strerror}. Check the path.") from None
        cause = str(error).partition("\n")[0].rstrip(".")
        named = " and encoding= (--encoding) its encoding" * (ending in READERS or bool(encoding))
        raise InputError(
            f"Cannot read '{path}' as a {ending or 'text'} file: {cause}. Check that its ending "
            f"names its format{named}, or export it again as 'CSV UTF-8'."
        ) from None


def _check_options(file: Path, sheet: object, encoding: object, decimal: object) -> None:
    ending = file.suffix.lower()
    if sheet is not None and ending not in WORKBOOKS:
        raise InputError(f"'{file}' is not a workbook, so it has no sheets. Leave sheet out.")
    if encoding is not None and ending in (*WORKBOOKS, *_PARQUET):
        raise InputError(f"The format of '{file}' sets its encoding. Leave encoding out.")
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    if decimal is not None and ending in (*READERS, *_PARQUET):
        raise InputError(f"'{file}' stores numbers with no decimal mark. Leave decimal out.")


def _check_text(file: Path) -> None:
    """Refuse a known format that would otherwise be read as text, and name the remedy."""
    ending = inner_name(file).suffix.lower()
    if ending in (*WORKBOOKS, *READERS, *_PARQUET):
        raise InputError(f"'{file}' is a compressed {ending} file. Unpack it first.")
    if ending in _UNREAD:
        kind, remedy = _UNREAD[ending]
        raise InputError(f"'{file}' is {kind}, which is not read as a table. {remedy}")
