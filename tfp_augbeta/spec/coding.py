"""Turn the values of a formula's factors into the columns of a matrix."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.materializers.types import FactorValues
from formulaic.parser.types import Factor, Term

from tfp_augbeta.errors import InputError, some
from tfp_augbeta.spec.columns import rows_phrase
from tfp_augbeta.spec.formula.terms import factors_of
from tfp_augbeta.spec.formula.vocabulary import usage
from tfp_augbeta.spec.levels import is_factor, levels_of, with_levels
from tfp_augbeta.spec.term_checks import check_width


def bare(value: Any) -> Any:
    """Strip a factor's values of the coding metadata that `C` or a basis attached to them."""
    return value.__wrapped__ if isinstance(value, FactorValues) else value


def _is_truth(value: Any) -> bool:
    """Tell whether this is a boolean column that has not been wrapped in `C`."""
    return type(value) is pd.Series and value.dtype.kind == "b"


def factor_levels(encoding: Any, values: dict[str, Any], owner: str) -> dict[str, list[Any]]:
    """Find the observed levels of each categorical factor, refusing a factor with only one."""
    levels = {}
    for factor, value in values.items():
        if is_factor(value) or (isinstance(value, FactorValues) and isinstance(value, pd.Series)):
            levels[factor] = levels_of(bare(value), used=True)
            if len(levels[factor]) == 1:
                raise InputError(
                    f"'{factor}' has the one level {levels[factor][0]!r} in the rows used, so it "
                    f"has no effect to estimate. Remove it from {owner}."
                )
    truths = {factor: [False, True] for factor, value in values.items() if _is_truth(value)}
    check_width(encoding.formula, values, levels | truths, owner)
    # True and false are a factor, as in R. Mostly that gives the very columns that 1 and 0 do.
    if truths and _outline(encoding, levels | truths, truths) != _outline(encoding, levels, truths):
        return levels | truths
    return levels


def _outline(encoding: Any, levels: dict[str, list[Any]], truths: Collection[str]) -> set[str]:
    """Find the column names that these levels would give the terms, by coding one dummy row."""
    row = {factor: pd.Series([1.0]) for factor in factors_of(encoding, "lookup", "python")}
    row |= {factor: pd.Series(found[:1], dtype=object) for factor, found in levels.items()}
    row |= {factor: pd.Series([True]) for factor in truths}
    return set(coded_matrix(encoding, row, levels, pd.RangeIndex(1))[1])


def coded_matrix(
    encoding: Any, values: dict[str, Any], levels: dict[str, list[Any]], index: pd.Index
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Build the design matrix and its labels. formulaic codes the values, but runs no user code."""
    ready = {name: _ready(name, value, levels.get(name)) for name, value in values.items()}
    terms = [
        Term(Factor(f.expr, eval_method="lookup") if f.expr in ready else f for f in term.factors)
        for term in encoding.formula
    ]
    try:
        made = ModelSpec(terms, na_action="ignore", output="numpy").get_model_matrix(
            pd.DataFrame(index=range(len(index))), context=ready
        )
        names = made.model_spec.column_names
        matrix = np.asarray(made, dtype=float).reshape(len(index), len(names))
    except ValueError, TypeError, IndexError, AttributeError:
        coded = [name for name in levels if isinstance(values[name], FactorValues)]
        raise InputError(
            f"Cannot code {some(map(repr, coded or values))} as columns. {usage('C')}"
        ) from None
    for factor in filter(lambda factor: _is_truth(values[factor]), levels):
        names = [name.replace(f"{factor}[T.True]", factor) for name in names]
    for name, column in zip(names, matrix.T, strict=True):
        if not np.isfinite(column).all():
            where = rows_phrase(pd.Series(column, index), ~np.isfinite(column))
            raise InputError(
                f"The term '{name}' is not a finite number in {where}. "
                "Correct those values, or make them missing to drop the rows."
            )
    return matrix, tuple(names)


def _ready(name: str, value: Any, levels: list[Any] | None) -> Any:
    """Convert a factor to a categorical with these levels, and a numeric column to an array."""
    if not isinstance(value, pd.Series):
        return value
    if levels is None:
        return (
            value.reset_index(drop=True)
            if is_factor(value)
            else value.to_numpy(float, na_value=np.nan)
        )
    category = with_levels(name, bare(value), levels).reset_index(drop=True)
    if isinstance(value, FactorValues):
        return FactorValues(category, metadata=value.__formulaic_metadata__)
    return category
