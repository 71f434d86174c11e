"""`tfp-augbeta screen`, which fits one model to many outcomes."""

import json
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import tfp_augbeta as ab
from tfp_augbeta.cli.model import takes_model
from tfp_augbeta.cli.options import Format, Level, Output, Progress, Seed, Table
from tfp_augbeta.cli.output import check_outputs, print_frame
from tfp_augbeta.cli.streams import note
from tfp_augbeta.errors import InputError, choices, counted

if TYPE_CHECKING:
    from tfp_augbeta.model import Model


@takes_model
def screen(
    model: Model,
    file: Table,
    outcomes: Annotated[
        list[str],
        Option("--outcomes", "--outcome", help="Such as a,b,c or 'protein_*'; repeatable."),
    ],
    contrast: Annotated[
        str | None, Option(help="A column, or the keywords of fit.contrast as a JSON object.")
    ] = None,
    seed: Seed = None,
    workers: Annotated[int | None, Option(help="Processes; one for each core by default.")] = None,
    resume: Annotated[
        Path | None, Option(help="Keep finished outcomes in this file, and carry on from it.")
    ] = None,
    progress: Progress = None,
    level: Level = 0.95,
    output: Output = Format.table,
) -> None:
    """Fit one model to many outcomes by ADVI, and print a row for each outcome and label."""
    check_outputs(file, {"--resume": resume})
    try:
        table = ab.screen(
            model,
            _named(model, outcomes),
            _read_contrast(contrast),
            seed,
            level=level,
            workers=workers,
            resume=resume,
            progress=progress,
        )
    except KeyboardInterrupt as stop:
        note(stop)  # It says how to resume.
        raise
    print_frame(table, output, _as_text)
    first = table.drop_duplicates("outcome")
    failed = int(first["label"].isna().sum())
    note(
        f"{counted(len(first), 'outcome')} by ADVI (seed {table.attrs['seed']}): "
        f"{int((~first['ok']).sum()) - failed:,} flagged, {failed:,} failed."
    )


def _as_text(table: Any) -> str:
    """Format the table as text, followed once by each outcome's notes."""
    numbers = table.drop(columns="note").to_string(
        index=False, na_rep="", float_format="{:.4g}".format
    )
    notes = table.loc[table["note"] != "", ["outcome", "note"]].drop_duplicates()
    return "\n".join([numbers, *(f"{name}: {text}" for name, text in notes.to_numpy())])


def _named(model: Model, texts: list[str]) -> list[str]:
    """Expand lists and patterns into outcomes' names. An exact name is never read as either."""
    from tfp_augbeta.spec.recipe import PLACEHOLDER, STAND_IN, outcomes_in
    from tfp_augbeta.workflows.outcomes import SharedDesign, general_recipe

    responses = SharedDesign(general_recipe(model), model.data, []).responses
    known = outcomes_in(model.data, [name.replace(STAND_IN, PLACEHOLDER) for name in responses])
    exact, names = set(known), []
    for text in texts:
        for part in [text] if text in exact else map(str.strip, text.split(",")):
            found = [part] if part in exact else [n for n in known if fnmatchcase(n, part)]
            if not found:
                raise InputError(f"No outcome matches '{part}'. {choices(part, known)}")
            names += found
    return list(dict.fromkeys(names))


def _read_contrast(text: str | None) -> Any:
    try:
        return json.loads(text) if text and text.lstrip().startswith("{") else text
    except json.JSONDecodeError:
        example = '{"variable": "trt", "at": {"time": 6}}'
        raise InputError(f"Cannot read --contrast {text!r}. Write it like '{example}'.") from None
