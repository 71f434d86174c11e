"""Turn a `Model`'s arguments into a specification."""

from collections.abc import Callable, Mapping
from copy import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError, choices
from tfp_augbeta.families.links import LINKS
from tfp_augbeta.families.record import Family, Parameter
from tfp_augbeta.spec.factors import gather_factors, with_laws
from tfp_augbeta.spec.first_data import typed_formula, typed_response
from tfp_augbeta.spec.formula.parse import Formula, as_code, parse
from tfp_augbeta.spec.hazard import build_hazard, hazard_formula
from tfp_augbeta.spec.notes import column_notes, offset_notes
from tfp_augbeta.spec.predictors import (
    Designs,
    natural_predictor,
    regression_predictor,
    total_offset,
)
from tfp_augbeta.spec.priors import PriorChoices
from tfp_augbeta.spec.recipe import Recipe, WithRecipe, as_one_model
from tfp_augbeta.spec.records import Factor, Specification
from tfp_augbeta.spec.response import (
    MASSES,
    Response,
    check_bounds,
    check_resolution,
    rounding_step,
)
from tfp_augbeta.spec.selection import Selection, select_rows


class AbsentMassError(InputError):
    """The model describes a mass that these responses never reach."""

    mass: str


def _absent(mass: str, message: str) -> AbsentMassError:
    error = AbsentMassError(message)
    error.mass = mass
    return error


def specify(
    texts: Mapping[str, object], data: pd.DataFrame, family: Family, **keywords: object
) -> tuple[Specification, Selection]:
    """Freeze a model on its first data. The arguments are a `Recipe`'s."""
    kept = {name: dict(v) if isinstance(v, Mapping) else v for name, v in keywords.items()}
    recipe = Recipe(dict(texts), family, **kept)
    single, notes = as_one_model(recipe, data)
    specification, selection = build(single, data)
    labels = specification.labels
    PriorChoices(single.priors, family).check_keys(
        labels[: len(labels) - len(specification.weights)]
    )
    parts: dict[str, Any] = vars(specification) | {"notes": (*specification.notes, *notes)}
    return WithRecipe(**parts, recipe=recipe), selection


def build(
    recipe: Recipe,
    data: pd.DataFrame,
    designs_for: Callable[[Mapping[str, Formula]], Designs] | None = None,
) -> tuple[Specification, Selection]:
    """Build a specification, with designs frozen on the rows used or given by `designs_for`."""
    family, dropout, resolution = recipe.family, recipe.dropout, recipe.resolution
    _check_keywords(recipe)
    names = [name for name in _parameter_names(family) if name in recipe.texts]
    formulas = {name: parse(recipe.texts[name], name, data.columns) for name in names}
    if dropout is not None:
        hazard_formula(dropout, data.columns)
    choices_of_prior = PriorChoices(recipe.priors, family)
    bounds = (0, 1) if recipe.bounds is None else recipe.bounds
    limits = None if family.counts else check_bounds(bounds)
    response = Response(
        formulas["mean"].response or "",
        limits,
        hurdle=bool(recipe.hurdle),
        closed=family.support == "closed",
        trials=None if recipe.trials is None else as_code(str(recipe.trials), data.columns),
    )
    selection = select_rows(data, response, formulas.values(), dropout)
    rows = selection.rows
    formulas = {name: typed_formula(formula, rows) for name, formula in formulas.items()}
    response = typed_response(response, selection)
    y = response.read(rows) / response.read_trials(rows) if selection.has_response else None
    if y is not None:
        response.check_spread(y)
    if family.support == "proportion":
        response = replace(response, masses=_masses(response, y, formulas))
        parameters = [*family.parameters, *_mass_parameters(response)]
    elif response.hurdle or "zero" in formulas:
        response = replace(response, masses=("zero",))
        parameters = _with_zeros(family, response, y)
    else:
        parameters = list(family.parameters)
    parameters = _linked(parameters, recipe.links, response)

    designs = designs_for(formulas) if designs_for else Designs(rows, data)
    groups = tuple(term.factor for formula in formulas.values() for term in formula.groups)
    predictors = []
    for parameter in parameters:
        start = _start(parameter, response, y)
        if parameter.prior and parameter.name not in formulas:
            predictors.append(natural_predictor(parameter, start, choices_of_prior))
            continue
        formula = formulas.get(parameter.name) or parse("~ 1", parameter.name)
        level = LINKS[parameter.link].apply(start) - total_offset(formula, rows).mean()
        predictors.append(
            regression_predictor(parameter, level, formula, designs, choices_of_prior, groups)
        )
    factors = with_laws(
        gather_factors(formulas, designs, choices_of_prior),
        recipe.group_distribution,
        {parameter.name: parameter.link for parameter in parameters},
        choices_of_prior,
    )
    hazard = dropout and build_hazard(dropout, factors, selection, choices_of_prior)
    if hazard and hazard.predictor.formula:
        leaving = replace(hazard.predictor, formula=typed_formula(hazard.predictor.formula, rows))
        hazard = replace(hazard, predictor=leaving)

    notes = (
        () if designs_for else (*column_notes(predictors, rows), *offset_notes(predictors, rows))
    )
    if limits and resolution is not None:
        response = replace(response, resolution=check_resolution(resolution, limits))
    elif limits and y is not None and _can_collapse(family, factors):
        step = rounding_step(y[response.interior(y)]) * (limits[1] - limits[0])
        response = replace(response, resolution=float(f"{step:.4g}"))
    specification = Specification(
        family, response, tuple(predictors), factors, tuple(notes), hazard
    )
    if not any(node.free for node in specification.nodes):
        raise InputError("Every parameter is a constant, so nothing is left to estimate.")
    return specification, selection


def _parameter_names(family: Family) -> list[str]:
    masses = {"proportion": list(MASSES), "closed": []}.get(family.support, ["zero"])
    return [parameter.name for parameter in family.parameters] + masses


def _check_keywords(recipe: Recipe) -> None:
    """Refuse the formulas and keywords that do not suit the family."""
    family, hurdle, trials = recipe.family, recipe.hurdle, recipe.trials
    names = _parameter_names(family)
    for name in recipe.texts:
        if name not in names:
            raise InputError(
                f"The {family.name} family has no parameter '{name}'. {choices(name, names[1:])}"
            )
    if not isinstance(hurdle, bool | np.bool_):
        raise InputError(
            f"hurdle is True or False, not {hurdle!r}. Its formula goes in zero=, as in "
            "zero='~ trt', hurdle=True."
        )
    if hurdle and not family.counts:
        raise InputError("hurdle is for counts; a score's bounds get masses anyway. Remove it.")
    if family.counts and recipe.bounds is not None:
        raise InputError(f"bounds is for scores, and {family.name} is a count family. Remove it.")
    if recipe.resolution and not family.rounding:
        raise InputError(f"The {family.name} family has no resolution to set. Remove it.")
    if family.support != "trials" and trials is not None:
        raise InputError(
            f"The {family.name} family has no trials. Remove them, or use 'binomial' or "
            "'beta_binomial'."
        )
    if family.support == "trials" and not (isinstance(trials, str | Integral) and str(trials)):
        raise InputError(
            f"The {family.name} family needs the number of trials: a column's name, as in "
            "trials='n', or one whole number, as in trials=1."
        )


def _can_collapse(family: Family, factors: tuple[Factor, ...]) -> bool:
    return any(family.rounding in factor.parameters for factor in factors)


def _masses(
    response: Response, y: np.ndarray | None, formulas: Mapping[str, Formula]
) -> tuple[str, ...]:
    if y is None:
        return tuple(mass for mass in MASSES if mass in formulas)
    seen = tuple(mass for mass, bound in MASSES.items() if (y == bound).any())
    for mass, bound in MASSES.items():
        if mass in formulas and mass not in seen:
            raise _absent(
                mass,
                f"'{response.name}' never equals {response.write(np.array(bound)):g} in the rows "
                f"used, so the formula for {mass} has nothing to fit. Remove it, or check bounds.",
            )
    return seen


def _mass_parameters(response: Response) -> list[Parameter]:
    """Build the point masses' parameters: a probability, or with two, odds against the inside."""
    both = len(response.masses) == 2
    parameters = []
    for mass in response.masses:
        event = f"P(y = {response.write(np.array(MASSES[mass])):g})"

        def start(y: np.ndarray, bound: float = MASSES[mass]) -> float:
            others = response.interior(y).sum() if both else len(y)
            return float((y == bound).sum() / others)

        meaning = f"{event} / P(inside the bounds)" if both else event
        parameters.append(Parameter(mass, "log" if both else "logit", meaning, start))
    return parameters


def _with_zeros(family: Family, response: Response, y: np.ndarray | None) -> list[Parameter]:
    """List a count family's parameters, with that of the hurdle or zero inflation added."""
    if y is not None and y.all():
        raise _absent(
            "zero",
            f"'{response.name}' is never 0 in the rows used, so the mass at zero has nothing to "
            "fit. Remove zero= and hurdle=.",
        )
    if response.hurdle:
        meaning, part, share = "P(y = 0)", "before its zeros are cut off", 1.0
    else:
        meaning, part, share = "P(an extra zero)", "without the extra zeros", 0.5
    mean, *others = family.parameters
    zero = Parameter("zero", "logit", meaning, lambda y: share * float(np.mean(y == 0)))
    return [replace(mean, meaning=f"{mean.meaning}, {part}"), *others, zero]


def _start(parameter: Parameter, response: Response, y: np.ndarray | None) -> float:
    if y is None and parameter.link != "identity":
        return 1.0 if parameter.link == "log" else 0.5
    if y is None:  # No one number suits them all: two cutpoints must start apart.
        y = np.linspace(0, 1, 11) if response.bounds or response.trials else np.arange(11.0)
    whole = response.closed or parameter.name in response.masses
    start = float(parameter.start(y if whole else y[response.interior(y)]))
    low, high = LINKS[parameter.link].range
    if not low < start < high:
        raise InputError(
            f"The start of '{parameter.name}' is {start:g}. Make the family's start function "
            f"give a value between {low:g} and {high:g}."
        )
    return start


def _linked(parameters: list[Parameter], links: Any, response: Response) -> list[Parameter]:
    if links is not None and not isinstance(links, Mapping):
        raise InputError(f"links must be a mapping like {{'mean': 'probit'}}, not {links!r}.")
    by_name = {parameter.name: parameter for parameter in parameters}
    for name, link in (links or {}).items():
        if name not in by_name:
            message = f"The model has no '{name}' to link. {choices(name, by_name)}"
            raise _absent(name, message) if name in MASSES else InputError(message)
        if name in response.masses and len(response.masses) == 2:
            if link == "logit":
                continue
            raise InputError(
                "With masses at both bounds, zero and one are log odds against the inside, "
                f"and their links are fixed. Remove the link for '{name}'."
            )
        span = LINKS[by_name[name].link].range
        allowed = [known for known, record in LINKS.items() if record.range == span]
        if not isinstance(link, str) or link not in allowed:
            raise InputError(f"'{name}' cannot have the link {link!r}. {choices(link, allowed)}")
        by_name[name] = replace(by_name[name], link=link)
    return list(by_name.values())
