"""The values that a caller sets covariates to, and those that the fit saw."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError, choices
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.spec import columns
from tfp_augbeta.spec.dataset import coded_factors, covariates
from tfp_augbeta.spec.design import freeze
from tfp_augbeta.spec.formula import variables


def listed(values: Any) -> list[Any]:
    """One value, several or None, as a list."""
    if values is None:
        return []
    return list(values) if pd.api.types.is_list_like(values) else [values]


def check_settings(fit: Fitted, settings: object, role: str) -> dict[str, list[Any]]:
    """Each covariate's values; `role` names the argument in messages."""
    if settings is None:
        return {}
    if not isinstance(settings, Mapping):
        raise InputError(f"{role} must be a mapping like {{'time': 0}}, not {settings!r}.")
    known = covariates(fit.specification, list(settings))
    found = {name: listed(values) for name, values in settings.items()}
    for name, values in found.items():
        if name not in known:
            raise InputError(f"{name!r} is not a covariate of the model. {choices(name, known)}")
        if not values or columns.select(pd.DataFrame({name: values}), [name])[name].isna().any():
            raise InputError(f"A value of '{name}' is missing. Give one or more, such as [0, 1].")
    return {name: as_levels(fit, name, values) for name, values in found.items()}


def fitted_covariates(fit: Fitted, names: list[str]) -> pd.DataFrame:
    """Those of the names that are covariates, on the rows used; none if the fit has no rows."""
    if fit.rows is None:
        return pd.DataFrame()
    known = covariates(fit.specification, fit.data.columns)
    chosen = columns.select(fit.data, [name for name in names if name in known])
    return columns.complete(chosen[fit.dataset.used])[1]


def _coding(fit: Fitted, name: str) -> tuple[str, list[Any]]:
    """The code and the levels with which a design takes this column as a factor, if one does."""
    for code, levels in coded_factors(fit.specification).items():
        bare = code.replace(f"Q('{name}')", name)
        inner = bare.partition("(")[2].split(",")[0].removesuffix(")")
        if code == name or (inner.strip("`") == name and variables(code, [name]) == [name]):
            return code, levels
    return name, []


def coded_levels(fit: Fitted, name: str) -> list[Any]:
    """The levels of a column that a design takes as a factor just as it is, or else none."""
    return _coding(fit, name)[1]


def _reference_first(name: str, code: str, levels: list[Any]) -> list[Any]:
    """The reference is the level that the code gives only zeros, as `Treatment('placebo')` does."""
    if "," not in code:
        return levels
    rows = pd.DataFrame({name: pd.Categorical(levels, levels)})
    coded = freeze(f"1 + {code}", rows, code).matrix(rows)[:, 1:].any(axis=1)
    return [levels[place] for place in coded.argsort(kind="stable")]


def as_levels(fit: Fitted, name: str, values: list[Any]) -> list[Any]:
    """The values, where a level such as a band of `pd.cut` may have been given as its text."""
    spelled = {str(level): level for level in _unusual_levels(fit, name)}
    return [spelled.get(str(value), value) for value in values]


def _unusual_levels(fit: Fitted, name: str) -> list[Any]:
    """The levels that are neither text nor numbers, which only a categorical column preserves."""
    levels = coded_levels(fit, name)
    return [level for level in levels if not isinstance(level, str | Real | np.bool_)]


def settings_table(fit: Fitted, names: list[str], rows: list[list[Any]]) -> pd.DataFrame:
    """The settings, in the types that a design reads."""
    asked = pd.DataFrame(rows, columns=names)
    for name in names:
        if levels := _unusual_levels(fit, name):
            asked[name] = pd.Categorical(asked[name], list(dict.fromkeys([*levels, *asked[name]])))
    return columns.complete(columns.select(asked, names))[1]


def factor_levels(
    fit: Fitted, name: str, data: pd.DataFrame | None, example: str = "levels=[0, 1]"
) -> list[Any]:
    """The values that a contrast compares unless told otherwise, as `example` tells it."""
    check_settings(fit, {name: 0}, "variable")
    code, levels = _coding(fit, name)
    if levels:
        return _reference_first(name, code, levels)
    seen = fitted_covariates(fit, [name])
    if name not in seen and data is not None:
        seen = columns.complete(columns.select(columns.as_frame(data), [name]))[1]
    if name in seen and (seen[name].nunique() == 2 or seen[name].dtype.kind == "O"):
        return seen[name].drop_duplicates().sort_values().tolist()
    raise InputError(
        f"The model takes '{name}' as a number. Say which values to compare, as in {example}."
    )
