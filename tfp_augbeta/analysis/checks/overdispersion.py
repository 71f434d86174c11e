"""Statistics that show whether counts vary more than the model allows."""

from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.checks.replicates import observed, row_law
from tfp_augbeta.analysis.counts.subject import needing_moments, require_counts
from tfp_augbeta.analysis.parameters import (
    Parameters,
    law_at,
    parameters_from,
    row_predictors,
    take_draws,
)
from tfp_augbeta.errors import InputError
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.spec.records import Specification
from tfp_augbeta.spec.response import TRIALS

_CELLS_AT_ONCE = 250_000  # This many draws times rows are held at once, to bound memory.
_USUAL_CELLS = 2_000_000  # Large data get fewer draws, aiming at this many draws times rows.


def overdispersion(fit: Fitted) -> pd.DataFrame:
    """Return each `statistic`, its degrees of freedom `df`, and their `ratio`, ideally near 1.

    "deviance" and "pearson" use the fitted distribution, and show what it leaves unexplained.
    "quasi_poisson" is Pearson's statistic with the Poisson variance; its ratio is the quasi-Poisson
    scale, and with trials it is "quasi_binomial". With a mass at zero the deviance has no `df`: it
    exceeds the rows under a right model.

    Without group effects or smooths, `df` is the rows less the coefficients of the mean and of any
    mass at zero, and `df_kind` is "exact". With them the statistics are given the estimated
    effects, `df` is the rows less the effective number of parameters, and `df_kind` is "effective".
    The ratio is then a rough guide, too low for sparse counts; `predictive_check` is the test.
    """
    specification = fit.specification
    require_counts(specification, "overdispersion")
    y, shrunk = observed(fit), bool(specification.factors or specification.weights)
    draws = take_draws(fit, min(max(_USUAL_CELLS // len(y), 100), 1000), effects=True)
    predictors = row_predictors(specification, fit.dataset, _estimates(fit, draws))
    law = law_at(specification, predictors)
    with needing_moments(fit):
        mean, variance = law.mean().numpy(), law.variance().numpy()
        df = len(y) - (_leverage(fit, draws) if shrunk else _rank(specification))
    if not df > 0:
        raise InputError(
            "The model has as many parameters as rows, so no degrees of freedom are left to "
            "measure overdispersion. Use fewer terms."
        )
    squares = (y - mean) ** 2
    reference = mean * (1 - mean / predictors[TRIALS]) if TRIALS in predictors else mean
    quasi = "quasi_binomial" if TRIALS in predictors else "quasi_poisson"
    statistics = {
        "deviance": 2 * (_saturated(specification, predictors, y) - law.log_prob(y).numpy()).sum(),
        "pearson": (squares / variance.clip(1e-300)).sum(),
        quasi: (squares / reference.clip(1e-300)).sum(),
    }
    table = pd.DataFrame({"statistic": statistics, "df": float(df)})
    if specification.response.masses:
        table.loc["deviance", "df"] = np.nan
    kind = "effective" if shrunk else "exact"
    return table.assign(ratio=table["statistic"] / table["df"], df_kind=kind)


def _estimates(fit: Fitted, draws: Parameters) -> Parameters:
    """Return point estimates: means, but the median for a shape, which may have no mean."""
    natural = {p.name for p in fit.specification.predictors if not p.design}
    point = fit.posterior.point or {
        label: np.median(values) if label in natural else values.mean()
        for label, values in fit.posterior.values.items()
    }
    found = parameters_from(fit.specification, point)
    found.effects.update({name: kept.mean(axis=0)[None] for name, kept in draws.effects.items()})
    if draws.effects:
        # An intercept and its effects trade off, so their averages must be of the same draws.
        regressions = draws.coefficients.keys() - natural
        found.coefficients.update({k: draws.coefficients[k].mean(0)[None] for k in regressions})
    return found


def _rank(specification: Specification) -> int:
    """Count the free coefficients of the mean and masses. As in a GLM, dispersion is left out."""
    names = ("mean", *specification.response.masses)
    return sum(len(p.node.free) for p in specification.predictors if p.name in names)


def _leverage(fit: Fitted, draws: Parameters) -> float:
    """Estimate the trace of the hat matrix, by summing Var(fitted mean) / Var(count)."""
    step, sums = max(_CELLS_AT_ONCE // len(fit.dataset), 1), np.zeros((3, len(fit.dataset)))
    for first in range(0, len(draws), step):
        law = row_law(fit, draws[first : first + step])
        mean = law.mean().numpy()
        sums += np.sum([mean, mean * mean, law.variance()], axis=1)
    mean, square, variance = sums / len(draws)
    return float(((square - mean * mean) / variance).sum() * len(draws) / max(len(draws) - 1, 1))


def _saturated(
    specification: Specification, predictors: dict[str, np.ndarray], y: np.ndarray
) -> np.ndarray:
    """Return each count's saturated log-likelihood, maximised over its mean and any mass at zero.

    For NB1 or a hurdle the best mean is not the count itself, so it is searched for.
    """
    masses = {name: np.where(y == 0, 40.0, -40.0) for name in specification.response.masses}

    def height(mean: np.ndarray) -> Any:
        values = law_at(specification, predictors | masses | {"mean": mean}).log_prob(y).numpy()
        return np.where(np.isnan(values), -np.inf, values)

    best = np.log(np.maximum(y, 1e-6))[None]
    for step in 12 * 0.5 ** np.arange(24):
        trials = best + step * np.array([[0], [-1], [1]])
        best = np.take_along_axis(trials, height(trials).argmax(axis=0)[None], axis=0)
    return height(best)
