"""The probability of one subject's counts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.counts.subject import (
    Source,
    needing_moments,
    point_and_draws,
    read_subject,
    require_counts,
    subject_at,
)
from tfp_augbeta.analysis.intervals import COLUMNS, summarise
from tfp_augbeta.analysis.parameters import Parameters
from tfp_augbeta.errors import InputError, choices, some
from tfp_augbeta.posterior.summary import check_level
from tfp_augbeta.spec import columns
from tfp_augbeta.spec.formula.parse import variables
from tfp_augbeta.spec.records import Specification

_DRAWS = 400  # Each draw needs an integral of its own, so only this many are used.


def probability(
    fit: Source,
    new: pd.DataFrame,
    *,
    effects: str | Mapping[str, Any] = "population",
    joint: bool = True,
    method: str = "quadrature",
    parameters: Any = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Compute the probability that a new subject has the counts in `new`.

    The columns are `estimate`, `sd`, `lower` and `upper`; `log_estimate`, which does not underflow;
    and `error`, the relative numerical error. The estimate is the posterior mean, or for maximum
    likelihood the value at the estimates.

    Parameters
    ----------
    new
        The subject's rows and counts. They share each factor's level, unless its column says
        otherwise.
    effects
        "population" integrates the group effects out, and "typical" sets them to zero. A mapping
        such as `{"id": [0.3, -0.1]}` holds a factor's effects at those values, on the link scale,
        and integrates out any other's. A row's own gamma effect is always integrated out.
    joint
        One probability for all the rows together; if False, one for each row, indexed like `new`.
    method
        "quadrature", or "series" for the expansion in powers of the rates. That diverges, so it
        is cut at its smallest term, and refused where that is over 1e-4 of the sum.
    parameters
        A value for every label, to use in place of the fit's. There is then no interval.
    """
    from scipy.special import logsumexp

    from tfp_augbeta.analysis.counts.integrals import log_probability
    from tfp_augbeta.analysis.counts.series import log_series

    specification, level = fit.specification, check_level(level)
    require_counts(specification, "probability")
    methods = {"quadrature": log_probability, "series": log_series}
    if not isinstance(method, str) or method not in methods:
        raise InputError(f"Unknown method {method!r}. {choices(method, methods)}")
    frame, dataset, codes = read_subject(fit, new)
    y, given = _counts(specification, frame), _given_effects(specification, effects)
    point, draws = point_and_draws(fit, parameters, _DRAWS)
    every = np.arange(len(frame))
    sets = every[None] if joint else every[:, None]

    def logs_at(values: Parameters) -> tuple[np.ndarray, np.ndarray]:
        subject = subject_at(specification, dataset, codes, values, given)
        with needing_moments(fit):
            found = [methods[method](subject.take(rows), y[rows]) for rows in sets]
        return np.column_stack([logs for logs, _ in found]), np.array([error for _, error in found])

    table = pd.DataFrame(np.nan, pd.Index(["joint"]) if joint else frame.index, COLUMNS)
    if draws:
        logs, error = logs_at(draws)
        table[COLUMNS] = summarise(np.exp(logs), level)
    if point:
        logs, error = logs_at(point)
    estimate = logsumexp(logs, axis=0) - np.log(len(logs))
    return table.assign(estimate=np.exp(estimate), log_estimate=estimate, error=error)


def _counts(specification: Specification, frame: pd.DataFrame) -> np.ndarray:
    response = specification.response
    named = response.name in frame
    sources = [response.name] if named else variables(response.expression, frame.columns)
    if not all(name in frame and frame[name].notna().all(axis=None) for name in sources):
        raise InputError(
            f"new needs a count in '{response.name}' on every row. Add the counts whose "
            "probability you want."
        )
    names = list(dict.fromkeys(sources + variables(response.trials or "", frame.columns)))
    return response.read(columns.complete(columns.select(frame, names))[1])


def _given_effects(specification: Specification, effects: object) -> dict[str, np.ndarray]:
    factors = {factor.name: factor for factor in specification.factors}
    if isinstance(effects, str) and effects in ("population", "typical"):
        zeros = {name: np.zeros(len(factor.effects)) for name, factor in factors.items()}
        return zeros if effects == "typical" else {}
    if not isinstance(effects, Mapping):
        raise InputError(
            "effects must be 'population', 'typical' or a mapping like {'id': [0.3]}, "
            f"not {effects!r}."
        )
    given = {}
    for name, values in effects.items():
        if name not in factors:
            advice = choices(name, factors) if factors else "Remove effects."
            raise InputError(f"The model has no grouping factor '{name}'. {advice}")
        try:
            given[name] = np.asarray(values, float).reshape(len(factors[name].effects))
            valid = bool(np.isfinite(given[name]).all())
        except TypeError, ValueError:
            valid = False
        if not valid:
            raise InputError(
                f"The effects of '{name}' must be a number for each of "
                f"{some(factors[name].effects, 16)}, in that order, not {values!r}."
            )
    return given
