"""`tfp-augbeta fit`."""

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from tfp_augbeta.cli.model import takes_model
from tfp_augbeta.cli.options import Format, Level, Method, Output, Progress, Seed, Table
from tfp_augbeta.cli.output import (
    INTERRUPTED,
    check_outputs,
    fit_quietly,
    print_fit,
    was_interrupted,
)
from tfp_augbeta.cli.streams import note
from tfp_augbeta.errors import InputError

if TYPE_CHECKING:
    from tfp_augbeta.model import Model


@takes_model
def fit(
    model: Model,
    file: Table,
    method: Method = "nuts",
    chains: Annotated[int | None, Option(help="4 by default.")] = None,
    draws: Annotated[int | None, Option(help="For each chain; 1000 by default.")] = None,
    warmup: Annotated[
        int | None, Option(help="By default, as long as the posterior needs.")
    ] = None,
    thin: Annotated[int | None, Option(help="Keep 1 in this many; by default as needed.")] = None,
    nodes: Annotated[
        int | None, Option(help="For ml, the quadrature's nodes; by default as needed.")
    ] = None,
    seed: Seed = None,
    device: Annotated[str | None, Option(help="cpu, gpu or tpu; chosen by size.")] = None,
    dtype: Annotated[
        str | None, Option(help="float32 or float64; checked and chosen by default.")
    ] = None,
    batched: Annotated[
        bool, Option("--batched", help="Run the chains as one batch, as on an accelerator.")
    ] = False,
    checkpoint: Annotated[
        Path | None, Option(help="Save NUTS's progress in this file, and resume from it.")
    ] = None,
    progress: Progress = None,
    level: Level = 0.95,
    output: Output = Format.table,
    save: Annotated[Path | None, Option(help="Write the fit to this file.")] = None,
    no_data: Annotated[
        bool, Option("--no-data", help="Save for sharing, without rows, ids or effects.")
    ] = False,
    report: Annotated[Path | None, Option(help="Write an HTML report to this file.")] = None,
    subject: Annotated[
        str | None, Option(help="For --no-data and --report, the column of people, or row.")
    ] = None,
) -> None:
    """Fit a model to a table and print its summary."""
    from tfp_augbeta.posterior.summary import check_level
    from tfp_augbeta.storage.individuals import Individuals
    from tfp_augbeta.storage.sharing import check_shareable

    check_outputs(file, {"--checkpoint": checkpoint, "--save": save, "--report": report})
    if no_data and not save:
        raise InputError("--no-data says how to save the fit. Add --save PATH.")
    if no_data:
        check_shareable(model.specification, (model.data, model.dataset), subject)
    elif subject and not report:
        raise InputError("--subject says whom a shared file hides. Add --no-data or --report PATH.")
    elif subject:  # An unknown name is refused now, and not after the fit.
        _ = Individuals(model.specification, (model.data, model.dataset), subject).labels
    level = check_level(level)
    fitted = fit_quietly(
        model,
        method=method,
        chains=chains,
        draws=draws,
        warmup=warmup,
        thin=thin,
        nodes=nodes,
        seed=seed,
        device=device,
        dtype=dtype,
        batched=batched,
        checkpoint=checkpoint,
        progress=progress,
    )
    interrupted = was_interrupted(fitted)
    # The files come first, and the summary is printed even if one cannot be written.
    try:
        if save and interrupted:
            fitted.save(aside := _unused_name(save), data=not no_data, subject=subject)
            note(f"Nothing was written to '{save}'. The draws so far are in '{aside}'.\n")
        elif save:
            fitted.save(save, data=not no_data, subject=subject)
        if report and not interrupted:
            fitted.report(report, subject=subject)
    finally:
        print_fit(fitted, output, level)
    if interrupted:
        raise Exit(INTERRUPTED)


def _unused_name(path: Path) -> Path:
    """Such as trial.interrupted-1.fit, for trial.fit."""
    names = (path.with_stem(f"{path.stem}.interrupted-{number}") for number in count(1))
    return next(name for name in names if not name.expanduser().exists())
