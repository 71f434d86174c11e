"""What a screen reports of each fit: its parameters, or a contrast."""

from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.intervals import COLUMNS
from tfp_augbeta.analysis.predict.cells import KINDS
from tfp_augbeta.analysis.predict.contrasts import comparisons, contrast
from tfp_augbeta.analysis.predict.settings import check_settings, factor_levels, listed
from tfp_augbeta.errors import InputError, choices
from tfp_augbeta.fit import Fit
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.spec.dataset import covariates
from tfp_augbeta.spec.formula.parse import parse
from tfp_augbeta.spec.labelled import constants, label_ranges
from tfp_augbeta.spec.recipe import PLACEHOLDER, STAND_IN, Recipe, outcomes_in
from tfp_augbeta.workflows.discovery import tail_df, wrong_sign

FIELDS = ["label", *COLUMNS, "tail", "note"]
_NAMING = ("variable", "at", "by", "baseline", "slope", "subject")
_KEYWORDS = [
    n for n in signature(contrast).parameters if n not in ("fit", "data", "level", "draws")
]


def checked_contrast(given: Any, design: Fitted, recipe: Recipe) -> dict[str, Any]:
    """Check the keywords of `fit.contrast` for the stand-in, with the whole design's levels."""
    keywords = {"variable": given} if isinstance(given, str) else given
    if not isinstance(keywords, Mapping) or not isinstance(keywords.get("variable"), str):
        raise InputError(
            "contrast is a column's name, or the keywords of fit.contrast, such as "
            f"{{'variable': 'trt', 'at': {{'time': 6}}}}, not {given!r}."
        )
    for name in keywords:
        if name not in _KEYWORDS:
            raise InputError(f"A screen's contrast takes no {name!r}. {choices(name, _KEYWORDS)}")
    keywords = {"kind": "difference", **keywords}
    if keywords["kind"] not in list(KINDS):
        raise InputError(f"Unknown kind {keywords['kind']!r}. {choices(keywords['kind'], KINDS)}")
    patterns = _patterns(design, recipe)
    columns = {pattern: column for column, pattern in patterns.items()}

    def shown(name: str) -> str:
        if name in patterns:
            raise InputError(f"'{name}' is one outcome's. In a contrast, write '{patterns[name]}'.")
        return columns.get(name, name)

    keywords = _renamed(keywords, shown)
    check_settings(
        design, dict.fromkeys([keywords["variable"], *listed(keywords.get("slope"))], 0), "contrast"
    )
    for role in ("at", "baseline"):
        keywords[role] = check_settings(design, keywords.get(role), role)
    levels = keywords.get("levels")
    keywords["levels"] = listed(
        factor_levels(design, keywords["variable"], design.data) if levels is None else levels
    )
    keywords = _renamed(keywords, lambda n: patterns.get(n, n).replace(PLACEHOLDER, STAND_IN))
    return dict(sorted(keywords.items()))


def _patterns(design: Fitted, recipe: Recipe) -> dict[str, str]:
    """Map the model's outcome-specific covariates to patterns: "a_base" to "{outcome}_base"."""
    known = design.data.columns
    formulas = [parse(text, name, known) for name, text in recipe.texts.items()]
    general = [name for formula in formulas for name in formula.variables(known)]
    own = [name.replace(STAND_IN, PLACEHOLDER) for name in general if STAND_IN in name]
    shown = [name for name in covariates(design.specification, known) if name not in general]
    found = outcomes_in(pd.DataFrame(columns=shown), own)[:1] if own else []
    return {pattern.replace(PLACEHOLDER, outcome): pattern for outcome in found for pattern in own}


def _renamed(keywords: dict[str, Any], rename: Callable[[str], str]) -> dict[str, Any]:
    """Return the keywords with `rename` applied to each column's name."""

    def changed(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {changed(name): entry for name, entry in value.items()}
        if isinstance(value, list | tuple):
            return [changed(name) for name in value]
        return rename(value) if isinstance(value, str) else value

    return {key: changed(value) if key in _NAMING else value for key, value in keywords.items()}


def parameter_rows(fit: Fit, level: float) -> list[list[Any]]:
    """List the `FIELDS` of each label. One that cannot be negative, or is fixed, has no tail."""
    table, specification = fit.summary(level)[COLUMNS], fit.specification
    draws = np.column_stack([fit.posterior.values[at].ravel() for at in table.index])
    tails = wrong_sign(draws, tail_df(fit.posterior.details))
    ranges, fixed = label_ranges(specification), constants(specification)
    return [
        [label, *values, tail if ranges[label][0] < 0 and label not in fixed else np.nan, ""]
        for label, values, tail in zip(
            table.index, table.to_numpy().tolist(), tails.tolist(), strict=True
        )
    ]


def contrast_rows(fit: Fit, keywords: dict[str, Any], level: float) -> list[list[Any]]:
    """List the `FIELDS` of each comparison in the contrast."""
    found = comparisons(fit, **keywords)
    table, draws = found.table(level), found.draws().to_numpy().T
    ratio = keywords["kind"] == "ratio"
    if ratio:
        draws = np.log(draws.clip(1e-300, 1e300)) if (draws >= 0).all() else draws - 1
    cells = table.drop(columns=[*COLUMNS, "p_sign", "note"]).to_dict("records")
    labels = [_label(cell, keywords) for cell in cells]
    tails = wrong_sign(draws, tail_df(fit.posterior.details))
    parts = table[COLUMNS].to_numpy().tolist(), tails.tolist(), table["note"]
    return [
        [at, *values, tail, note] for at, values, tail, note in zip(labels, *parts, strict=True)
    ]


def _label(cell: dict[str, Any], keywords: dict[str, Any]) -> str:
    """Label a comparison, as in "trt: 1 - 0, time = 6" or "trt: 1 - 0, slope in time"."""
    variable, sign = keywords["variable"], "/" if keywords["kind"] == "ratio" else "-"
    texts = {name: _text(value) for name, value in cell.items()}
    parts = [f"{variable}: {texts.pop(variable)} {sign} {texts.pop('reference')}"]
    parts += [f"{name} = {text}" for name, text in texts.items()]
    parts += [f"slope in {name}" for name in listed(keywords.get("slope"))]
    parts += [f"change from {n} = {_text(at[0])}" for n, at in keywords["baseline"].items()]
    return ", ".join(parts)


def _text(value: Any) -> str:
    """Format a subgroup's value alike whether an outcome holds it as a float or an integer."""
    if pd.isna(value):
        return "missing"
    return str(value).removesuffix(".0") if pd.api.types.is_float(value) else str(value)
