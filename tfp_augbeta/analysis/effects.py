"""The effects of each subject, or of another factor's levels."""

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.intervals import COLUMNS, summarise
from tfp_augbeta.analysis.predict.expectation import blocks
from tfp_augbeta.errors import InputError, choices, some
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.posterior.summary import check_level
from tfp_augbeta.spec.subjects import subject_factors

# Weightings that differ in less than this share of the weight give much the same average.
_SLIGHT = 0.01


def possible_subjects(fit: Fitted) -> tuple[int, ...]:
    """Return the indices of the factors whose levels could be the subjects, likeliest first."""
    several = len(fit.specification.factors) > 1
    return subject_factors(fit.specification, fit.data[fit.dataset.used] if several else None)


def subject_factor(fit: Fitted) -> int:
    """Return the index of the factor whose levels count equally in an average."""
    places = possible_subjects(fit)
    check_weights(fit, {place: fit.dataset.groupings[place].codes for place in places})
    return places[0]


def check_weights(fit: Fitted, codes: dict[int, np.ndarray]) -> None:
    """Ask for `subject=` in an error if these factors would weight the rows differently."""
    if len(codes) < 2:
        return
    numbered = (pd.factorize(own)[0] for own in codes.values())
    first, *others = (1 / np.bincount(own)[own] / (own.max() + 1) for own in numbered)
    if any(np.abs(other - first).sum() / 2 > _SLIGHT for other in others):
        names = [repr(fit.specification.factors[place].name) for place in codes]
        raise InputError(
            f"Each subject counts equally in an average, and the subjects could be the levels of "
            f"any of {some(names)}. Name the column that tells them apart with subject=."
        )


def check_names(variables: list[str], results: list[str]) -> None:
    """Refuse a variable that would share its column of a table with a result."""
    for name in variables:
        if name in results:
            raise InputError(
                f"The table has a column '{name}' of its own. Rename that column in the data."
            )


def group_effects(fit: Fitted, factor: str | None = None, level: float = 0.95) -> pd.DataFrame:
    """Summarise each level's group effects, on the link scale and in the covariates' units.

    Parameters
    ----------
    factor
        Such as "site" or "site:id". If left out, the factor whose levels are the subjects.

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
    place = possible_subjects(fit)[0] if factor is None else names.index(factor)
    record, levels = fit.specification.factors[place], fit.dataset.groupings[place].levels
    check_names(list(record.columns), ["effect", *COLUMNS])
    kept = fit.posterior.effects()[record.name]
    draws = kept.reshape(-1, len(levels) * len(record.effects))
    parts = [summarise(draws[:, some], level) for some in blocks(draws.shape[1], len(draws))]
    table = levels.repeat(len(record.effects)).to_frame(index=False)
    table["effect"] = list(record.effects) * len(levels)
    table[COLUMNS] = np.vstack(parts)
    return table
