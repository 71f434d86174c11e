"""The flags that commands share, and the reading of those that hold several values."""

import json
from enum import StrEnum
from typing import Annotated, Any

from typer import Option

from tfp_augbeta.errors import InputError


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


Method = Annotated[str, Option(help="nuts, or advi for a quick approximation.")]
Seed = Annotated[int | None, Option(help="Repeats the result.")]
Output = Annotated[Format, Option("--format", help="How to print the summary.")]
Progress = Annotated[
    bool | None, Option("--progress/--no-progress", help="By default, shown in a terminal.")
]


def formula_flag(meaning: str) -> Any:
    """The flag of one parameter's formula."""
    return Option(metavar="FORMULA", help=f"Formula for {meaning}.")


def read_pairs(texts: list[str] | None, flag: str, example: str) -> dict[str, str] | None:
    """A mapping from repeated `KEY=VALUE` flags, or from a JSON object."""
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
