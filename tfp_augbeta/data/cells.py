"""Turn the text of a table's cells into numbers or bools, where it can be read only one way."""

import re
import warnings

import pandas as pd

from tfp_augbeta.data.grid import plain_spaces
from tfp_augbeta.errors import InputError

_MISSING = ("", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
_BOOLS = {"TRUE": True, "True": True, "true": True, "FALSE": False, "False": False, "false": False}
_GROUPING = {".": ",", ",": "."}
_SPACES = " '\u00a0\u2009\u202f\u2019"
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|pid|mrn|(u?subj(ect)?|pat(ient)?|person|participant)[\W_]?(id|no|number)?))"
    r"|.*[a-z]I[Dd]"
)
# A site and a serial number. Measurements tend to include whole numbers, or such as 2.05.
_SITE_AND_SERIAL = re.compile(r"[0-9]+\.(0|[1-9][0-9]*)")
_FLOAT_DIGITS = 15  # A float would merge ids that differ only past this digit.
_INT64_DIGITS = 19  # Every integer with fewer digits fits in int64.


def _number(mark: str) -> re.Pattern[str]:
    """Compile the pattern of a number with this decimal mark and optional thousands separators."""
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{_GROUPING[mark]}{_SPACES}][0-9]{{3}})+)"
    digits = rf"({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][+-]?[0-9]+)?"
    return re.compile(rf"[-+\u2212]?({digits}|[iI]nf(inity)?)")


_NUMBERS = {mark: _number(mark) for mark in _GROUPING}


def typed_columns(
    cells: pd.DataFrame, delimiter: str | None, quotes_na: bool, decimal: str | None
) -> pd.DataFrame:
    """Convert each column to numbers or bools if all its non-missing cells allow, else to text.

    Without `decimal`, a column such as 1,234 takes its decimal mark from the columns that show
    theirs, unless the cells are a sheet's, with no `delimiter`: its numbers do not show how its
    text is written.
    """
    values = {name: set(column.unique()).difference(_MISSING) for name, column in cells.items()}
    marks = {name: _possible_marks(name, texts, decimal) for name, texts in values.items()}
    shown = {m[0] for name, m in marks.items() if len(m) == 1 and m[0] in "".join(values[name])}
    # Between commas, "1,2" is too likely a list to speak for the other columns.
    usual = shown.pop() if delimiter and len(shown) == 1 and shown != {delimiter} else None
    columns = {}
    for name, column in cells.items():
        texts = values[name]
        if mark := _decimal_mark(column, texts, marks[name], usual, delimiter):
            columns[name] = column.map(_parsed(texts, mark))
        elif texts <= _BOOLS.keys():
            bools = column.map(_BOOLS).astype("boolean")
            columns[name] = bools if bools.hasnans else bools.astype(bool)
        else:
            numeric = any(all(map(number.fullmatch, texts)) for number in _NUMBERS.values())
            missing = _MISSING if numeric else ["", ".", "#N/A"] + ["NA"] * (not quotes_na)
            plain = {text: plain_spaces(text) for text in column.unique() if text not in missing}
            columns[name] = column.map(plain).astype(object)
    return pd.DataFrame(columns)


def _possible_marks(name: str, texts: set[str], decimal: str | None) -> list[str]:
    """List the decimal marks under which every cell is a number; none if ids would then merge."""
    tried = [decimal] if decimal else _NUMBERS
    marks = [mark for mark in tried if all(map(_NUMBERS[mark].fullmatch, texts))]
    if not marks or any(
        len(text) > _FLOAT_DIGITS and text.lstrip("+-").isdigit() for text in texts
    ):
        return []
    if "." in marks and _may_be_ids(name, texts) and (twins := _equal_as_numbers(texts)):
        warnings.warn(
            f"'{name}' has both {twins[0]} and {twins[1]}, so it is read as text, in which they "
            "differ. If they are the same, give them one spelling.",
            stacklevel=1,
        )
        return []
    return marks


def _may_be_ids(name: str, texts: set[str]) -> bool:
    if _ID_NAME.fullmatch(name):
        return True
    return all(map(_SITE_AND_SERIAL.fullmatch, texts)) and any(text[0] != "0" for text in texts)


def _equal_as_numbers(texts: set[str]) -> tuple[str, str] | None:
    """Find two cells that differ as text but are equal as numbers, such as 1.1 and 1.10.

    7.0 counts as 7, since that is how a column with gaps is exported.
    """
    spellings = {text.removesuffix(".0") or "0" for text in texts}
    numbers = _parsed(spellings, ".")
    if len(set(numbers.values())) == len(numbers):
        return None
    first: dict[float, str] = {}
    return next(
        (first[number], text)
        for text, number in sorted(numbers.items())
        if first.setdefault(number, text) != text
    )


def _decimal_mark(
    column: pd.Series,
    texts: set[str],
    possible: list[str],
    usual: str | None,
    delimiter: str | None,
) -> str | None:
    """Choose a column's decimal mark, or return None if it is not to be read as numbers."""
    if len(possible) < 2:
        return possible[0] if possible else None
    if usual:
        return usual
    if any("," in text for text in texts):
        return None
    _check_points(column, texts, delimiter)
    return "."


def _check_points(column: pd.Series, texts: set[str], delimiter: str | None) -> None:
    """Refuse a column whose points all have three digits after them, if they may be thousands.

    Locales that group digits with points delimit with semicolons. Elsewhere the clue is 1.250
    beside 850, as a program that pads its decimals would have written 850.000.
    """
    pointed = {text for text in texts if "." in text}
    padded = pointed != texts and any(text.endswith("0") for text in pointed)
    if pointed and (delimiter == ";" or (padded and delimiter != ",")):
        place = column.isin(pointed).idxmax()
        cell = column[place]
        raise InputError(
            f"'{cell}' under '{column.name}' on {column.index.name} {place} is ambiguous: it may "
            f"be {cell.replace('.', '')} or {_parsed({cell}, '.')[cell]:g}. Name the decimal mark "
            "with decimal=',' or decimal='.' (--decimal on the command line)."
        )


def _parsed(texts: set[str], mark: str) -> dict[str, float]:
    table = str.maketrans(f"{mark}\u2212", ".-", _GROUPING[mark] + _SPACES)
    plain = {text: text.translate(table) for text in texts}
    whole = all(
        len(text) < _INT64_DIGITS and text.lstrip("+-").isdigit() for text in plain.values()
    )
    return {text: int(number) if whole else float(number) for text, number in plain.items()}
