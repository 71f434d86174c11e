"""The values that a caller sets covariates to, and those that the fit saw."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError, choices
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.spec import columns
from tfp_augbeta.spec.coding import bare
from tfp_augbeta.spec.column_types import conform
from tfp_augbeta.spec.dataset import coded_factors, covariates
from tfp_augbeta.spec.design import freeze
from tfp_augbeta.spec.formula.parse import variables
from tfp_augbeta.spec.levels import places


def listed(values: Any) -> list[Any]:
    """Convert one value, several values or None to a list."""
    if values is None:
        return []
    return list(values) if pd.api.types.is_list_like(values) else [values]


def check_settings(fit: Fitted, settings: object, role: str) -> dict[str, list[Any]]:
    """Check and return each covariate's list of values; `role` names the argument in messages."""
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
    """Return the named covariates on the rows used, or an empty frame if the fit has no rows."""
    if fit.rows is None:
        return pd.DataFrame()
    known = covariates(fit.specification, fit.data.columns)
    chosen = columns.select(fit.data, [name for name in names if name in known])
    return columns.complete(chosen[fit.dataset.used])[1]


def coded_levels(fit: Fitted, name: str) -> list[Any]:
    """Return the levels of a column that a design takes directly as a factor, or an empty list."""
    for code, levels in coded_factors(fit.specification).items():
        plain = code.replace(f"Q('{name}')", name)
        inner = plain.partition("(")[2].split(",")[0].removesuffix(")")
        if code == name or (inner.strip("`") == name and variables(code, [name]) == [name]):
            return levels
    return []


def _in_formula_order(fit: Fitted, name: str, values: list[Any]) -> list[Any]:
    """Order the values with the reference first, or return [] unless a formula makes each a level.

    The reference is the level that the code gives only zeros, as `Treatment('placebo')` does.
    """
    for design in fit.specification.designs:
        for code, levels in design.levels.items():
            if code == name:
                return levels
            own = set(variables(code, [name])) == {name} and len(levels) == len(values)
            if not own or pd.api.types.is_bool(levels[0]):
                continue
            rows = conform(settings_table([name], [[value] for value in values]), design.types)
            order = places(bare(design.values(code, rows)), levels)
            coded = freeze(f"1 + {code}", rows, code).matrix(rows)[:, 1:].any(axis=1)
            return [values[place] for place in np.lexsort([order, coded])]
    return []


def _category_levels(fit: Fitted, name: str) -> list[Any]:
    """Return the levels of a factor, or of an ordered category that only code like `I()` reads."""
    orders = (design.types.get(name, {}).get("order") for design in fit.specification.designs)
    return coded_levels(fit, name) or next(filter(None, orders), [])


def as_levels(fit: Fitted, name: str, values: list[Any]) -> list[Any]:
    """Match the values to a factor's levels, so that a band of `pd.cut` may be given as text."""
    if not (values and (levels := _category_levels(fit, name))):
        return values
    found = places(pd.Series(values, dtype=object), levels)
    return [levels[at] if at >= 0 else value for at, value in zip(found, values, strict=True)]


def settings_table(names: list[str], rows: list[list[Any]]) -> pd.DataFrame:
    """Tabulate the settings in plain types, but keep intervals, which would become text."""
    asked = pd.DataFrame(rows, columns=names)
    bands = dict.fromkeys(asked.select_dtypes("interval"), "category")
    return columns.complete(columns.select(asked.astype(bands), names))[1]


def factor_levels(
    fit: Fitted, name: str, data: pd.DataFrame | None, example: str = "levels=[0, 1]"
) -> list[Any]:
    """Return the levels that a contrast compares by default. An error quotes `example`."""
    check_settings(fit, {name: 0}, "variable")
    seen, order = fitted_covariates(fit, [name]), _category_levels(fit, name)
    if name in seen and order and not coded_levels(fit, name):
        order = [order[place] for place in np.unique(places(seen[name], order))]
    if name not in seen and data is not None and not order:
        seen = columns.complete(columns.select(columns.as_frame(data), [name]))[1]
    values = order or (seen[name].drop_duplicates().sort_values().tolist() if name in seen else [])
    if levels := _in_formula_order(fit, name, values):
        return levels
    if order or len(values) == 2 or (values and seen[name].dtype.kind == "O"):
        return values
    raise InputError(
        f"The model takes '{name}' as a number. Say which values to compare, as in {example}."
    )
