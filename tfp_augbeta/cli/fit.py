"""`tfp-augbeta fit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import tfp_augbeta as ab
from tfp_augbeta.cli.options import Format, Method, Output, Progress, Seed, formula_flag, read_pairs
from tfp_augbeta.cli.output import fit_and_print


def fit(
    file: Annotated[Path, Argument(help="A CSV or TSV file with a row for each observation.")],
    formula: Annotated[str, Argument(help="Such as 'y ~ trt * time + (1 | id)'.")],
    family: Annotated[str, Option(help="beta, beta_rectangular, poisson, nb1 or nb2.")],
    precision: Annotated[str | None, formula_flag("a score's precision")] = None,
    alpha: Annotated[str | None, formula_flag("the Beta rectangular tail weight")] = None,
    zero: Annotated[str | None, formula_flag("the mass at the lower bound")] = None,
    one: Annotated[str | None, formula_flag("the mass at the upper bound")] = None,
    shape: Annotated[str | None, formula_flag("the shape of nb2")] = None,
    dispersion: Annotated[str | None, formula_flag("the dispersion of nb1")] = None,
    bounds: Annotated[
        tuple[float, float] | None,
        Option(metavar="LOW HIGH", help="A score's scale; 0 1 by default."),
    ] = None,
    resolution: Annotated[
        float | None, Option(help="The step that scores were rounded to.")
    ] = None,
    links: Annotated[
        list[str] | None, Option("--links", "--link", help="Such as mean=probit; repeatable.")
    ] = None,
    priors: Annotated[
        list[str] | None,
        Option("--priors", "--prior", help="paper, or such as 'b=normal(0, 10)'; repeatable."),
    ] = None,
    method: Method = "nuts",
    chains: Annotated[int | None, Option(help="4 by default.")] = None,
    draws: Annotated[int | None, Option(help="For each chain; 1000 by default.")] = None,
    warmup: Annotated[
        int | None, Option(help="By default, as long as the posterior needs.")
    ] = None,
    thin: Annotated[int | None, Option(help="Keep 1 in this many; by default as needed.")] = None,
    seed: Seed = None,
    device: Annotated[str | None, Option(help="cpu or gpu.")] = None,
    dtype: Annotated[
        str | None, Option(help="float32 or float64; checked and chosen by default.")
    ] = None,
    progress: Progress = None,
    level: Annotated[float, Option(help="The intervals' probability.")] = 0.95,
    output: Output = Format.table,
) -> None:
    """Fit a model to a table and print its summary."""
    from tfp_augbeta.posterior.summary import check_level

    model = ab.Model(
        formula,
        ab.read_table(file),
        family,
        bounds=bounds,
        resolution=resolution,
        links=read_pairs(links, "--links", "mean=probit"),
        priors="paper"
        if priors == ["paper"]
        else read_pairs(priors, "--priors", "b=normal(0, 10)"),
        precision=precision,
        alpha=alpha,
        zero=zero,
        one=one,
        shape=shape,
        dispersion=dispersion,
    )
    fit_and_print(
        model,
        output,
        check_level(level),
        method=method,
        chains=chains,
        draws=draws,
        warmup=warmup,
        thin=thin,
        seed=seed,
        device=device,
        dtype=dtype,
        progress=progress,
    )
