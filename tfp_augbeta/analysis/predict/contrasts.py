"""Population averages at chosen covariates, and the differences and ratios between them."""

from collections.abc import Mapping, Sequence
from copy import replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.effects import check_names
from tfp_augbeta.analysis.predict.cells import KINDS, Cells, averaged
from tfp_augbeta.analysis.predict.request import Request
from tfp_augbeta.analysis.predict.settings import as_levels, check_settings, factor_levels, listed
from tfp_augbeta.errors import InputError, choices
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.posterior.summary import check_level


def means(
    fit: Fitted,
    at: Mapping[str, Any] | None = None,
    by: str | Sequence[str] | None = None,
    *,
    baseline: Mapping[str, Any] | None = None,
    slope: str | None = None,
    what: str | None = None,
    effects: str = "population",
    data: pd.DataFrame | None = None,
    subject: str | None = None,
    level: float = 0.95,
    draws: bool = False,
) -> pd.DataFrame:
    """Estimate the overall mean, averaged over group effects and the observed covariates.

    Parameters
    ----------
    at
        Values that are set for everyone, such as `{"trt": [0, 1], "time": [0, 3, 6]}`. Each
        combination gives a row. A covariate that was computed from these, such as a column of
        squares, is computed again.
    by
        Columns that split the rows into subgroups, each averaged over its own covariates. Rows
        with a missing value form a subgroup of their own.
    baseline
        Such as `{"time": 0}`: give the change from that value.
    slope
        A covariate: give the rate of change for each unit of it. A jump, as of `I(time >= 3)`,
        is no part of a slope.
    what, effects
        As for `predict`, without "response" and "subject".
    data
        The rows to average over; if left out, those that the model used, and with dropout the
        planned visits after each subject left.
    subject
        The column whose values weigh equally, however many rows they have. If left out, the
        grouping factor whose levels are the subjects.
    draws
        Return a column for each draw instead, indexed by the variables.

    Returns
    -------
    DataFrame
        The variables of `at` and `by`; `estimate`, `sd`, `lower` and `upper` as in `predict`;
        `p_sign`, the probability of the likelier sign; and a `note` on any extrapolation, on a
        median given for an infinite mean, or on coefficients whose error the interval leaves out.
    """
    level, request = check_level(level), Request.checked(fit, at, by, baseline, slope)
    found = averaged(fit, request, what, effects, data, subject)
    return found.draws() if draws else found.table(level)


def contrast(
    fit: Fitted,
    variable: str,
    levels: Sequence[Any] | None = None,
    reference: Any = None,
    at: Mapping[str, Any] | None = None,
    by: str | Sequence[str] | None = None,
    kind: str = "difference",
    *,
    baseline: Mapping[str, Any] | None = None,
    slope: str | None = None,
    what: str | None = None,
    effects: str = "population",
    data: pd.DataFrame | None = None,
    subject: str | None = None,
    level: float = 0.95,
    draws: bool = False,
) -> pd.DataFrame:
    """Compare the `means` with `variable` set, for everyone, to each level and to a reference.

    The other arguments are those of `means`. With `baseline` the arms' changes are compared, and
    with `slope` their slopes.

    Parameters
    ----------
    levels
        If left out, all those of a factor or of a column with two values.
    reference
        If left out, the first of the levels, which for a factor is the formula's reference.
    kind
        "difference" or "ratio". A ratio takes changes as ratios too: each arm's ratio to its
        baseline, or with `slope` the factor by which its mean grows in one unit.

    Returns
    -------
    DataFrame
        As for `means`, with the level under the variable's name, and a column `reference`.
        A ratio's `p_sign` is the probability of the likelier side of 1.
    """
    level = check_level(level)
    options: dict[str, Any] = {"what": what, "effects": effects, "data": data, "subject": subject}
    found = comparisons(fit, variable, levels, reference, at, by, kind, baseline, slope, **options)
    return found.draws() if draws else found.table(level)


def comparisons(
    fit: Fitted,
    variable: str,
    levels: Sequence[Any] | None = None,
    reference: Any = None,
    at: Mapping[str, Any] | None = None,
    by: str | Sequence[str] | None = None,
    kind: str = "difference",
    baseline: Mapping[str, Any] | None = None,
    slope: str | None = None,
    **options: Any,
) -> Cells:
    """Compute a `contrast` once, for a caller that needs both its table and its draws."""
    if kind not in list(KINDS):
        raise InputError(f"Unknown kind {kind!r}. {choices(kind, KINDS)}")
    if not isinstance(variable, str):
        raise InputError(f"A contrast needs one column's name, such as 'trt', not {variable!r}.")
    fixed = check_settings(fit, at, "at")
    if variable in fixed:
        raise InputError(f"'{variable}' is the contrast's variable. Give its values as levels=.")
    check_names([variable, *fixed, *listed(by)], ["reference"])
    given = factor_levels(fit, variable, options.get("data")) if levels is None else listed(levels)
    compared = list(dict.fromkeys(as_levels(fit, variable, [*listed(reference), *given])))
    if len(compared) < 2 or len(listed(reference)) > 1:
        raise InputError(
            f"A contrast needs one reference and another value of '{variable}'. Give levels."
        )
    request = Request.checked(fit, fixed | {variable: compared}, by, baseline, slope)
    request = replace(request, variable=variable, kind=kind)
    found = averaged(fit, request, **options)
    places = np.arange(len(found.cells)).reshape(prod(map(len, fixed.values())), len(compared), -1)
    others = places[:, 1:].ravel()
    against = np.broadcast_to(places[:, :1], places[:, 1:].shape).ravel()
    references = found.cells[variable].iloc[against].reset_index(drop=True)
    return replace(found.compared(others, against, kind), references=references)
