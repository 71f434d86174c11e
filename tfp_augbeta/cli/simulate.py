"""`tfp-augbeta simulate`, which draws new responses from a model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import tfp_augbeta as ab
from tfp_augbeta.cli.model import takes_model
from tfp_augbeta.cli.options import Format, Output, Seed, read_pairs
from tfp_augbeta.cli.output import print_frame
from tfp_augbeta.errors import InputError

if TYPE_CHECKING:
    from tfp_augbeta.model import Model


@takes_model
def simulate(
    model: Model,
    parameters: Annotated[
        list[str] | None,
        Option("--parameters", "--parameter", help="Such as 'b_mean[trt]=0.3'; repeatable."),
    ] = None,
    estimates: Annotated[
        Path | None, Option(help="A table of label and estimate, as fit --format csv prints.")
    ] = None,
    seed: Seed = None,
    output: Output = Format.csv,
) -> None:
    """Print a table with a new response, drawn at the parameters or else from the prior."""
    values = _read_estimates(estimates) if estimates else {}
    values |= read_pairs(parameters, "--parameters", "b_mean[trt]=0.3") or {}
    print_frame(model.simulate(values or None, seed=seed).reset_index(drop=True), output)


def _read_estimates(path: Path) -> dict[str, Any]:
    table = ab.read_table(path)
    if not {"label", "estimate"} <= set(table.columns) or table["label"].duplicated().any():
        raise InputError(
            f"'{path}' must have the columns 'label' and 'estimate', and one row for each label. "
            "fit --format csv prints such a table."
        )
    return dict(zip(table["label"], table["estimate"], strict=True))
