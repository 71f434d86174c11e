"""`tfp-augbeta fit`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import tfp_augbeta as ab
from tfp_augbeta.cli.model import takes_model
from tfp_augbeta.cli.options import Format, Level, Method, Output, Progress, Seed, Table
from tfp_augbeta.cli.output import check_outputs, fit_and_print
from tfp_augbeta.errors import InputError


@takes_model
def fit(
    model: ab.Model,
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
    device: Annotated[str | None, Option(help="cpu, gpu or tpu; found by default.")] = None,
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
) -> None:
    """Fit a model to a table and print its summary."""
    from tfp_augbeta.posterior.summary import check_level
    from tfp_augbeta.storage.sharing import check_shareable

    check_outputs(file, {"--checkpoint": checkpoint, "--save": save, "--report": report})
    if no_data and not save:
        raise InputError("--no-data says how to save the fit. Add --save PATH.")
    if no_data:
        check_shareable(model.specification, (model.data, model.dataset))
    fitted = fit_and_print(
        model,
        output,
        check_level(level),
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
    if save:
        fitted.save(save, data=not no_data)
    if report:
        fitted.report(report)
