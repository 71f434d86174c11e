"""The marginal moments of one subject's counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.counts.subject import (
    Source,
    Subject,
    needing_moments,
    point_and_draws,
    read_subject,
    require_counts,
    subject_at,
)
from tfp_augbeta.analysis.intervals import summarise
from tfp_augbeta.analysis.parameters import Parameters
from tfp_augbeta.errors import InputError
from tfp_augbeta.posterior.summary import check_level

_MOST_CELLS = 10_000_000  # Draws times pairs of rows are limited to this, to bound memory.
_WORST_ERROR = 1e-4  # A grid is refused if its last refinement made a larger relative change.


@dataclass(frozen=True, eq=False)
class Moments:
    """Marginal moments, indexed like the rows. `lower` and `upper` hold the intervals' ends."""

    mean: pd.Series
    variance: pd.Series
    covariance: pd.DataFrame
    correlation: pd.DataFrame
    lower: Moments | None = None
    upper: Moments | None = None

    def __repr__(self) -> str:
        table = pd.DataFrame({"mean": self.mean, "variance": self.variance})
        return f"{table}\n\nCorrelation\n{self.correlation.round(3)}"


def moments(
    fit: Source,
    new: pd.DataFrame,
    *,
    parameters: Any = None,
    gamma_covariance: Any = None,
    level: float = 0.95,
) -> Moments:
    """Compute the `mean`, `variance`, `covariance` and `correlation` of a new subject's counts.

    All effects are integrated out. Each entry is a posterior median, or for maximum likelihood the
    value at the estimates; `.lower` and `.upper` have the intervals' ends under the same names.

    Parameters
    ----------
    new
        The subject's rows. They share each factor's level, unless its column says otherwise.
    parameters
        A value for every label, to use in place of the fit's. There is then no interval.
    gamma_covariance
        `[rows, rows]`: the covariance of gamma effects with mean 1, which take the place of the
        model's own overdispersion and gamma effects. Given them, the counts are Poisson.
    """
    specification, level = fit.specification, check_level(level)
    require_counts(specification, "moments")
    frame, dataset, codes = read_subject(fit, new)
    gammas = None if gamma_covariance is None else _checked(gamma_covariance, len(frame))
    point, draws = point_and_draws(fit, parameters, min(_MOST_CELLS // len(frame) ** 2, 4000))

    def entries(values: Parameters) -> np.ndarray:
        subject = subject_at(specification, dataset, codes, values, {})
        with needing_moments(fit), np.errstate(over="ignore", invalid="ignore"):
            table = _table(subject, gammas)
            return np.concatenate([table, _correlation(table)], axis=1).reshape(len(values), -1)

    estimate, ends = None, []
    if draws:
        estimate, _, *ends = summarise(entries(draws), level, median=True).T
    if point:
        estimate = entries(point)[0]
    return _labelled(estimate, frame.index, *(_labelled(end, frame.index) for end in ends))


def _labelled(entries: Any, index: pd.Index, *ends: Moments) -> Moments:
    mean, covariance, correlation = np.split(entries.reshape(-1, len(index)), [1, 1 + len(index)])
    return Moments(
        pd.Series(mean[0], index, name="mean"),
        pd.Series(covariance.diagonal(), index, name="variance"),
        pd.DataFrame(covariance, index, index),
        pd.DataFrame(correlation, index, index),
        *ends,
    )


def _checked(given: Any, rows: int) -> np.ndarray:
    try:
        matrix = np.asarray(given, float)
    except TypeError, ValueError:
        matrix = np.zeros(0)
    if matrix.shape != (rows, rows) or not np.isfinite(matrix).all():
        raise InputError(
            f"gamma_covariance must be a {rows} by {rows} matrix of numbers, in the order of new."
        )
    spectrum = np.linalg.eigvalsh(matrix)
    if (
        not np.allclose(matrix, matrix.T)
        or spectrum[0] < -1e-10 * spectrum[-1]
        or matrix.min() < -1
    ):
        raise InputError(
            "No positive effects with mean 1 have this gamma_covariance. Make it symmetric and "
            "positive semi-definite, with no entry under -1."
        )
    return (matrix + matrix.T) / 2


def _correlation(table: np.ndarray) -> np.ndarray:
    sd = np.sqrt(table[:, 1:].diagonal(axis1=1, axis2=2))
    return np.where(np.eye(sd.shape[1]), 1, table[:, 1:] / (sd[:, None] * sd[..., None]))


def _table(subject: Subject, gammas: np.ndarray | None) -> np.ndarray:
    """Return `[S, 1 + rows, rows]`, with the means stacked above the covariance matrix."""
    log_linear = subject.is_log_linear()
    if gammas is not None and (subject.specification.response.masses or not log_linear):
        raise InputError(
            "gamma_covariance is for Poisson mixtures with no mass at zero, and group effects on "
            "the mean alone. Remove it."
        )
    if log_linear or not subject.terms:
        return _closed_form(subject, gammas)
    table = np.zeros((len(subject), 1 + subject.rows, subject.rows))
    for rows in subject.independent_rows():
        table[:, np.r_[0, 1 + rows][:, None], rows] = _integrated(subject.take(rows))
    return table


def _closed_form(subject: Subject, gammas: np.ndarray | None) -> np.ndarray:
    """Compute the moments in closed form, where the effects only multiply the mean.

    With r and r' the multipliers of two rows' means, `products` is log(E[r r'] / (E[r] E[r'])).
    """
    products = subject.log_products()
    average = subject.fixed["mean"] + products.diagonal(axis1=1, axis2=2) / 2
    within = mean = subject.law_with_mean(average).mean().numpy()
    if gammas is None:
        for term in subject.gamma_terms:
            products += term.shared * np.log1p(term.root**2)
        # A quadratic through zero has E v(r) = v(t) E[r] / t, where t = E[r^2] / E[r].
        tilt = products.diagonal(axis1=1, axis2=2)
        within = subject.law_with_mean(average + tilt).variance().numpy() * np.exp(-tilt)
    else:
        with np.errstate(divide="ignore"):
            products += np.log1p(gammas)
    return _stacked(mean, mean[:, None] * mean[..., None] * np.expm1(products), within)


def _stacked(mean: np.ndarray, between: np.ndarray, within: np.ndarray) -> np.ndarray:
    covariance = between + np.where(np.eye(mean.shape[1]), within[:, None], 0)
    return np.concatenate([mean[:, None], covariance], axis=1)


def _integrated(subject: Subject) -> np.ndarray:
    """Compute the moments by quadrature, as for a hurdle or effects on another parameter."""
    from tfp_augbeta.analysis.counts.integrals import MOST_ON_A_GRID, Rule, settled_rule

    def integral(draws: slice, rule: Rule) -> np.ndarray:
        part = subject[draws]
        law, log_density = part.at(np.broadcast_to(rule.nodes, (len(part), *rule.nodes.shape)))
        weights = np.exp(log_density + rule.log_weights)[..., None]
        given, variance = (np.where(weights > 0, x, 0) for x in (law.mean(), law.variance()))
        mean = (weights * given).sum(axis=1)
        moves = np.sqrt(weights) * (given - mean[:, None])
        return _stacked(mean, moves.swapaxes(1, 2) @ moves, (weights * variance).sum(axis=1))

    def gap(table: np.ndarray, other: np.ndarray) -> np.ndarray:
        variance = table[:, 1:].diagonal(axis1=1, axis2=2)[:, None]
        scale = np.concatenate([table[:, :1], np.sqrt(variance * variance.swapaxes(1, 2))], axis=1)
        return np.abs(table - other) / scale.clip(1e-300)

    remedy = "Take the moments of rows from model.simulate."
    if subject.dimension > MOST_ON_A_GRID:
        raise InputError(
            f"This model's moments have no closed form, and the rows have {subject.dimension} "
            f"effects where quadrature is limited to {MOST_ON_A_GRID}. {remedy}"
        )
    rule, error = settled_rule(subject, integral, gap)
    if not error < _WORST_ERROR:
        raise InputError(
            "This model's moments have no closed form, and its effects vary too much for "
            f"quadrature to settle. {remedy}"
        )
    return np.concatenate([integral(draws, rule) for draws in subject.blocks(len(rule.nodes))])
