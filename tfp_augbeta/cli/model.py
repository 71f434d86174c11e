"""The arguments and flags that describe a model, for every command that builds one."""

from annotationlib import Format
from collections.abc import Callable, Mapping
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import tfp_augbeta as ab
from tfp_augbeta.cli.options import Decimal, Encoding, Sheet, Table, formula_flag, read_pairs
from tfp_augbeta.errors import InputError
from tfp_augbeta.families.builtin import FAMILIES

if TYPE_CHECKING:
    from tfp_augbeta.model import Model


def _model(
    file: Table,
    formula: Annotated[str, Argument(help="Such as 'y ~ trt * time + (1 | id)'.")],
    family: Annotated[str, Option(help=f"One of {', '.join(FAMILIES)}.")],
    zero: Annotated[str | None, formula_flag("the mass at the lower bound or at zero")] = None,
    one: Annotated[str | None, formula_flag("the mass at the upper bound")] = None,
    bounds: Annotated[
        tuple[float, float] | None,
        Option(metavar="LOW HIGH", help="A score's scale; 0 1 by default."),
    ] = None,
    resolution: Annotated[
        float | None, Option(help="The step that scores were rounded to.")
    ] = None,
    hurdle: Annotated[bool, Option("--hurdle", help="For counts, zero is P(y = 0).")] = False,
    trials: Annotated[str | None, Option(help="For a binomial, a column or a number.")] = None,
    group_distribution: Annotated[
        list[str] | None, Option(help="Such as id=student or id=gamma; normal by default.")
    ] = None,
    dropout: Annotated[str | None, formula_flag("the log odds of leaving after a visit")] = None,
    dropout_time: Annotated[str | None, Option(help="The column of visits.")] = None,
    dropout_visits: Annotated[str | None, Option(help="The planned times, such as 0,3,6.")] = None,
    dropout_end: Annotated[
        str | None, Option(help="A column with the end of each subject's planned follow-up.")
    ] = None,
    dropout_subject: Annotated[str | None, Option(help="The factor whose levels leave.")] = None,
    links: Annotated[
        list[str] | None, Option("--links", "--link", help="Such as mean=probit; repeatable.")
    ] = None,
    priors: Annotated[
        list[str] | None,
        Option("--priors", "--prior", help="paper, or such as 'b=normal(0, 10)'; repeatable."),
    ] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    **formulas: str | None,
) -> Model:
    leaving = None
    if dropout and dropout_time and dropout_visits:
        visits = dropout_visits.replace(",", " ").split()
        leaving = ab.Dropout(dropout, dropout_time, visits, dropout_end, dropout_subject)
    elif dropout or dropout_time or dropout_visits or dropout_end or dropout_subject:
        raise InputError("Dropout needs all of --dropout, --dropout-time and --dropout-visits.")
    return ab.Model(
        formula,
        ab.read_table(file, sheet, encoding=encoding, decimal=decimal),
        family,
        bounds=bounds,
        resolution=resolution,
        hurdle=hurdle,
        trials=trials,
        dropout=leaving,
        group_distribution=read_pairs(group_distribution, "--group-distribution", "id=gamma"),
        links=read_pairs(links, "--links", "mean=probit"),
        priors="paper"
        if priors == ["paper"]
        else read_pairs(priors, "--priors", "b=normal(0, 10)"),
        zero=zero,
        one=one,
        **formulas,
    )


def _parameters(function: Callable[..., Any]) -> Mapping[str, Parameter]:
    """Return a function's parameters, leaving `Model` unresolved so `--help` skips pandas."""
    return signature(function, annotation_format=Format.FORWARDREF).parameters


def _flags() -> dict[str, Parameter]:
    """Return the flags of `_model`, with a formula flag for each further parameter of a family."""
    families: dict[str, list[str]] = {}
    for family in FAMILIES.values():
        for parameter in family.parameters[1:]:
            families.setdefault(parameter.name, []).append(family.name)
    formulas = [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[str | None, formula_flag(f"the {name} of {', '.join(owners)}")],
        )
        for name, owners in families.items()
    ]
    *named, _ = _parameters(_model).values()
    return {flag.name: flag for flag in [*named[:3], *formulas, *named[3:]]}


def takes_model(command: Callable[..., None]) -> Callable[..., None]:
    """Put the model's arguments and flags in the place of a command's first parameter.

    The command is given the `Model`, and also any of those arguments that it names itself.
    """
    shared = _flags()
    own = dict(list(_parameters(command).items())[1:])

    @wraps(command)
    def run(**given: Any) -> None:
        model = _model(**{name: given[name] for name in shared})
        command(model, **{name: given[name] for name in own})

    merged = [flag.replace(kind=Parameter.KEYWORD_ONLY) for flag in (shared | own).values()]
    vars(run)["__signature__"] = Signature(merged)
    run.__annotations__ = {flag.name: flag.annotation for flag in merged}
    return run
