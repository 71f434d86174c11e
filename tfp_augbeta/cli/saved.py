"""`tfp-augbeta predict` and `compare`, which work from saved fits."""

import warnings
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import tfp_augbeta as ab
from tfp_augbeta.cli.options import (
    Decimal,
    Encoding,
    Format,
    Level,
    Output,
    Seed,
    Sheet,
    Table,
    Trust,
)
from tfp_augbeta.cli.output import print_frame
from tfp_augbeta.cli.streams import note
from tfp_augbeta.errors import InputError


def predict(
    fit: Annotated[Path, Argument(help="A file that fit --save wrote.")],
    file: Table,
    effects: Annotated[str, Option(help="population, subject or typical.")] = "population",
    what: Annotated[
        str | None, Option(help="A parameter, or response; the overall mean by default.")
    ] = None,
    level: Level = 0.95,
    draws: Annotated[bool, Option("--draws", help="Print a column for each draw.")] = False,
    size: Annotated[int | None, Option(help="The most draws to use.")] = None,
    seed: Seed = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    trust: Trust = False,
    output: Output = Format.table,
) -> None:
    """Print a table's rows with a saved fit's predictions beside them."""
    new = ab.read_table(file, sheet, encoding=encoding, decimal=decimal)
    found = ab.load(fit, trust=trust).predict(
        new, effects=effects, what=what, level=level, draws=draws, size=size, seed=seed
    )
    found = found.add_prefix("draw_") if draws else found
    print_frame(new.join(found, lsuffix="_given").reset_index(drop=True), output)


def compare(
    fits: Annotated[list[Path], Argument(help="Two or more files that fit --save wrote.")],
    leave_out: Annotated[
        str | None, Option(help="A grouping factor, such as id; single rows by default.")
    ] = None,
    estimator: Annotated[str, Option(help="psis, or harmonic as in the paper.")] = "psis",
    refit: Annotated[
        bool, Option("--refit", help="Refit where an estimate is unreliable.")
    ] = False,
    trust: Trust = False,
    output: Output = Format.table,
) -> None:
    """Rank saved fits of the same data by how well they predict what is left out."""
    stems = [path.stem for path in fits]
    names = stems if len(set(stems)) == len(fits) else [str(path) for path in fits]
    if len(set(names)) < max(len(fits), 2):
        raise InputError("compare needs two or more saved fits. Name each file once.")
    loaded = {name: ab.load(path, trust=trust) for name, path in zip(names, fits, strict=True)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ab.FitWarning)  # The problems follow the table.
        table = ab.compare(loaded, leave_out, estimator, refit=refit)
    print_frame(table.rename_axis("model"), output)
    for problem in table.attrs["problems"]:
        note(problem)
