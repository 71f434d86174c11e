"""The effects of each subject, or of another factor's levels."""

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.expectation import blocks
from tfp_augbeta.analysis.intervals import COLUMNS, summarise
from tfp_augbeta.errors import InputError, choices
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.posterior.summary import check_level
from tfp_augbeta.spec.factors import subjects_place


def subject_factor(fit: Fitted) -> int:
    """The place of the factor whose levels are the subjects."""
    sizes = [len(grouping.levels) for grouping in fit.dataset.groupings]
    return subjects_place(sizes, len(fit.dataset))


def check_names(variables: list[str], results: list[str]) -> None:
    """Refuse a variable that would share its column of a table with a result."""
    for name in variables:
        if name in results:
            raise InputError(
                f"The table has a column '{name}' of its own. Rename that column in the data."
            )


def group_effects(fit: Fitted, factor: str | None = None, level: float = 0.95) -> pd.DataFrame:
    """A row for each level and effect, on the link scale and in the covariates' units.

    Parameters
    ----------
    factor
        Such as "site" or "site:id". If left out, the subjects: the factor with the most levels.

    Returns
    -------
    DataFrame
        The factor's columns, `effect` (such as "mean:Intercept"), `estimate`, `sd`, `lower` and
        `upper`.
    """
    level, names = check_level(level), [record.name for record in fit.specification.factors]
    if not names:
        raise InputError("The model has no group effects. Add a term such as (1 | id).")
    if factor is not None and factor not in names:
        raise InputError(f"The model has no factor {factor!r}. {choices(factor, names)}")
    place = subject_factor(fit) if factor is None else names.index(factor)
    record, levels = fit.specification.factors[place], fit.dataset.groupings[place].levels
    check_names(list(record.columns), ["effect", *COLUMNS])
    kept = fit.posterior.effects()[record.name]
    draws = kept.reshape(-1, len(levels) * len(record.effects))
    parts = [summarise(draws[:, some], level) for some in blocks(draws.shape[1], len(draws))]
    table = levels.repeat(len(record.effects)).to_frame(index=False)
    table["effect"] = list(record.effects) * len(levels)
    table[COLUMNS] = np.vstack(parts)
    return table
