"""Likelihood-ratio tests of one maximum likelihood fit within another."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from tfp_augbeta.errors import InputError, some
from tfp_augbeta.fit import Fit
from tfp_augbeta.spec.labelled import constants, label_ranges
from tfp_augbeta.workflows.matching import matched_rows

_SLACK = 0.02  # The larger model's log-likelihood may be this much lower, beyond integration error.
_ROUNDING = 1e-7  # A column with a smaller relative residual is in the span, up to rounding.


def likelihood_ratio(smaller: Fit, larger: Fit) -> pd.Series:
    """Test a model against one that contains it. The fits may come in either order.

    If the smaller model has a variance, a dispersion or a mixture's weight at the edge of its
    range, the statistic is referred to an equal mixture of chi-squared distributions on `df - 1`
    and `df` degrees of freedom. That is exact for one such parameter, and conservative for several.

    Returns
    -------
    Series
        `statistic`, `df`, the number of parameters on a `boundary`, and the `p_value`.

    Raises
    ------
    InputError
        If the fits are not by `method="ml"`, not of the same rows, or not nested.
    """
    if not all(isinstance(fit, Fit) and fit.posterior.point for fit in (smaller, larger)):
        raise InputError("likelihood_ratio takes two fits by method='ml'. For others, use compare.")
    smaller, larger = sorted((smaller, larger), key=lambda fit: fit.diagnostics.parameters)
    rows = matched_rows({"the smaller model": smaller, "the larger": larger})["the larger"]
    hazards = (fit.specification.hazard for fit in (smaller, larger))
    if len({hazard and hazard.dropout for hazard in hazards}) > 1:
        raise InputError(
            "A likelihood includes its dropout, so give both models the same dropout=. To test "
            "whether it is informative, give one priors={'loading': 'constant(0)'}."
        )
    df = larger.diagnostics.parameters - smaller.diagnostics.parameters
    if lacking := _not_nested(smaller, larger, rows) or ["more parameters"] * (df == 0):
        raise InputError(
            f"The models are not nested: the larger lacks {some(lacking)}. Compare them by fit.aic."
        )
    ways = {fit.diagnostics.integration for fit in (smaller, larger)} - {"none"}
    if "Laplace" in ways and len(ways) > 1:
        raise InputError(
            "Only one of the fits uses the Laplace approximation, whose error would pass for "
            "evidence. Fit both with nodes=1."
        )
    gain = larger.log_likelihood - smaller.log_likelihood
    # Two Laplace fits maximise the same approximation, so its error excuses no loss between them.
    rules = [] if "Laplace" in ways else [smaller, larger]
    errors = sum(fit.diagnostics.integration_error for fit in rules)
    if gain < -_SLACK - 3 * errors:
        raise InputError(
            f"The larger model's log-likelihood is lower by {-gain:.3g}, so its fit has not found "
            "the maximum. See its diagnostics."
        )
    statistic, boundary = max(2 * gain, 0.0), _on_boundary(smaller, larger)
    tail = chdtrc(df, statistic)
    if boundary:
        tail = (tail + (chdtrc(df - 1, statistic) if df > 1 else statistic == 0)) / 2
    figures = {"statistic": statistic, "df": df, "boundary": boundary, "p_value": float(tail)}
    return pd.Series(figures, dtype=object)


def _spanned(columns: np.ndarray, by: np.ndarray) -> bool:
    sizes = np.linalg.norm(columns, axis=0)
    basis = np.linalg.qr(by)[0]
    return bool(
        (np.linalg.norm(columns - basis @ (basis.T @ columns), axis=0) <= _ROUNDING * sizes).all()
    )


def _design(fit: Fit, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a parameter's columns with free coefficients, and the fixed rest of its predictor."""
    predictor = next(p for p in fit.specification.predictors if p.name == name)
    matrix = fit.dataset.matrices.get(name, np.ones((len(fit.dataset), 1)))
    held = np.array([constants(fit.specification).get(label, 0.0) for label in predictor.labels])
    return matrix[:, predictor.node.free], fit.dataset.offsets.get(name, 0) + matrix @ held


def _not_nested(smaller: Fit, larger: Fit, rows: np.ndarray) -> list[str]:
    """List, as phrases, what the smaller model has and the larger lacks."""
    ours, theirs = smaller.specification, larger.specification
    lacking = []
    if (ours.response.hurdle, ours.response.resolution) != (
        theirs.response.hurdle,
        theirs.response.resolution,
    ):
        lacking.append("the same hurdle= and resolution=")
    links = {p.name: p.link for p in theirs.predictors}
    for predictor in ours.predictors:
        if (name := predictor.name) not in links:
            lacking.append(f"the parameter '{name}'")
            continue
        (columns, rest), (wider, other_rest) = _design(smaller, name), _design(larger, name)
        if not _spanned(np.c_[columns, rest - other_rest[rows]], wider[rows]):
            lacking.append(f"a term of the {name} formula")
        elif predictor.design and predictor.link != links[name]:
            lacking.append(f"the {predictor.link} link of '{name}'")
    laws = {factor.name: factor.law for factor in theirs.factors}
    for factor in ours.factors:
        lacking += [label for label in factor.labels if label not in theirs.labels]
        lacking += [f"{factor.law} effects"] * (laws.get(factor.name, factor.law) != factor.law)
    return lacking


def _on_boundary(smaller: Fit, larger: Fit) -> int:
    """Count the sds and whole parameters that the smaller model lacks or holds at a boundary."""
    ours, theirs = smaller.specification, larger.specification
    free = set(theirs.labels) - set(constants(theirs))
    sds = {label for factor in theirs.factors for label in factor.labels[: len(factor.effects)]}
    names = {predictor.name for predictor in ours.predictors}
    added = [p for p in theirs.predictors if p.name not in names and p.node.free]
    ranges = label_ranges(ours)
    held = [at for at, value in constants(ours).items() if at in free and value in ranges[at]]
    return len((sds & free) - set(ours.labels)) + len(added) + len(held)
