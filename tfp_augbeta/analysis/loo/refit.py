"""Find the exact CPO of a unit (a row or a group) by fitting the model again without it."""

import warnings
from copy import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

from tfp_augbeta.analysis.loo.criteria import Criteria
from tfp_augbeta.analysis.loo.plan import Plan
from tfp_augbeta.analysis.parameters import Parameters
from tfp_augbeta.analysis.predict.subjects import new_effects
from tfp_augbeta.errors import FitWarning, InputError, counted, some
from tfp_augbeta.posterior import psis
from tfp_augbeta.posterior.fitted import Fittable, Fitted

type Weighted = tuple[np.ndarray, np.ndarray]
_MOST_UNASKED = 100  # Each refit costs a whole fit, so a longer list must be asked for by name.
_LOG_OF_ZERO = -1e6  # The root finder needs a finite bracket, and this still exponentiates to 0.


def refitted(
    model: Fittable, plan: Plan, found: Criteria, which: Any, nodes: int | None
) -> Criteria:
    """Correct the criteria by refitting without each unreliable or named unit in turn."""
    if found.estimator != "psis":
        raise InputError("refit corrects the default estimator. Leave estimator out.")
    units = _chosen(found, which)
    results = [_left_out(model, plan, unit, nodes) for unit in units]
    log_cpo, error, sound = np.array(results).reshape(-1, 3).T
    if not sound.all():
        labels = some(plan.labels[units[sound == 0]])
        note = f"The refit had problems of its own without {labels}. Fit with more draws."
        found = replace(found, notes=(*found.notes, note))
    return found.replacing(units, log_cpo, error)


def _chosen(found: Criteria, which: Any) -> np.ndarray:
    labels = found.pointwise.index
    if which is True:
        units = np.flatnonzero(~found.pointwise["reliable"])
        if len(units) > _MOST_UNASKED:
            raise InputError(
                f"refit=True would take {counted(len(units), 'fit')}, and its limit is "
                f"{_MOST_UNASKED}. Name those that you want, as in refit=criteria.unreliable.index."
            )
        return units
    wanted = list(which) if pd.api.types.is_list_like(which) else [which]
    if absent := [label for label in wanted if label not in labels]:
        raise InputError(
            f"refit names {some(map(repr, absent))}, which criteria().pointwise does not have. "
            "Give labels from its index."
        )
    return np.flatnonzero(labels.isin(wanted))


def _left_out(
    model: Fittable, plan: Plan, unit: int, nodes: int | None
) -> tuple[float, float, bool]:
    """Give the unit's log CPO, its Monte Carlo error, and whether the refit had no problems."""
    fit = plan.fit
    groups = np.arange(len(plan.labels)) if plan.groups is None else plan.groups
    rest = fit.data.iloc[np.flatnonzero(fit.dataset.used)[groups != unit]]
    chains, draws = next(iter(fit.posterior.values.values())).shape
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)
        other = _on_rest(model, rest).fit(
            fit.method, chains=chains, draws=draws, seed=fit.seed + 1 + int(unit), progress=False
        )
    sides = []
    for source in (fit, other):
        parameters, log_weights = replace(plan, fit=source).draws(None)
        if plan.needs_effects and source is other:
            parameters = _on_all_levels(parameters, fit, other)
        terms = plan.terms(plan.evaluator(parameters, nodes), np.array([unit]))
        (values,) = np.concatenate([part.log_likelihood for part in terms], dtype=float)
        sides.append((values, psis.smoothed(log_weights[None])[0][0]))
    return *_bridge(*sides), other.diagnostics.ok


def _on_rest(full: Fittable, rest: pd.DataFrame) -> Fittable:
    """Move the model to the other rows. Losing a last row does not make a subject a dropout."""
    model, hazard = full.with_data(rest), full.specification.hazard
    if not (hazard and full.dataset.stays):
        return model
    whole, left = (source.dataset.groupings[hazard.factor].levels for source in (full, model))
    dataset = replace(model.dataset, stays=full.dataset.stays[whole.get_indexer(left)])
    return model._with_rows((model.data, dataset))


def _bridge(full: Weighted, without: Weighted) -> tuple[float, float]:
    """Estimate log CPO and its error by Bennett's bridge between the draws of the two fits.

    The plain mean over the refit's draws has a long tail just where a refit is needed.
    """

    def sides(log_cpo: float) -> tuple[Weighted, Weighted]:
        return (expit(log_cpo - full[0]), full[1]), (expit(without[0] - log_cpo), without[1])

    def imbalance(log_cpo: float) -> float:
        left, right = sides(log_cpo)
        return left[0] @ left[1] - right[0] @ right[1]

    both = np.nan_to_num(np.r_[full[0], without[0]], neginf=_LOG_OF_ZERO)
    log_cpo = brentq(imbalance, both.min() - 1, both.max() + 1)
    variance = sum(np.sum((w * (terms / (terms @ w) - 1)) ** 2) for terms, w in sides(log_cpo))
    return log_cpo, float(np.sqrt(variance))


def _on_all_levels(parameters: Parameters, fit: Fitted, other: Fitted) -> Parameters:
    """Draw new effects for any level that was left out along with the unit."""
    effects = {}
    for factor, whole, left in zip(
        fit.specification.factors, fit.dataset.groupings, other.dataset.groupings, strict=True
    ):
        places = left.levels.get_indexer(whole.levels)
        effects[factor.name] = parameters.effects[factor.name][:, places]
        if len(gone := np.flatnonzero(places < 0)):
            effects[factor.name][:, gone] = new_effects(factor, parameters, [other.seed], -1 - gone)
    return replace(parameters, effects=effects)
