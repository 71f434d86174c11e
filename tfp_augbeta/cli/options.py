"""The flags that commands share, and the reading of those that hold several values."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tfp_augbeta.errors import InputError


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


Table = Annotated[Path, Argument(help="A table: CSV, TSV, Excel, Parquet, SAS, SPSS or Stata.")]
Sheet = Annotated[str | None, Option(help="The name of a workbook's sheet.")]
Encoding = Annotated[str | None, Option(help="The table's encoding, such as windows-1252.")]
Decimal = Annotated[str | None, Option(help="The table's decimal mark: '.' or ','.")]
Trust = Annotated[bool, Option("--trust", help="Run any code in a saved fit's formulas.")]
Level = Annotated[float, Option(help="The intervals' probability.")]
Method = Annotated[
    str, Option(help="nuts, advi for a quick approximation, or ml for maximum likelihood.")
]
Seed = Annotated[int | None, Option(help="Repeats the result.")]
Output = Annotated[Format, Option("--format", help="How to print the result.")]
Progress = Annotated[
    bool | None, Option("--progress/--no-progress", help="By default, shown in a terminal.")
]


def formula_flag(meaning: str) -> Any:
    """Build the option that takes one parameter's formula."""
    return Option(metavar="FORMULA", help=f"Formula for {meaning}.")


def read_pairs(texts: list[str] | None, flag: str, example: str) -> dict[str, str] | None:
    """Read a mapping from repeated `KEY=VALUE` flags, or from a JSON object."""
    pairs: dict[str, str] = {}
    for text in texts or []:
        # A label may hold an equals sign, as in bs(time, df=4), but no value does.
        key, _, value = text.rpartition("=")
        try:
            given = (
                json.loads(text) if text.lstrip().startswith("{") else {key.strip(): value.strip()}
            )
        except json.JSONDecodeError:
            given = {"": ""}
        if "" in given:
            raise InputError(f"Cannot read {flag} {text!r}. Write it like {flag} '{example}'.")
        pairs |= given
    return pairs or None
