"""Some of a fit's draws as matrices in the user's units, and the predictors that they give."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfp_augbeta.posterior.fitted import Fitted, require_rows
from tfp_augbeta.spec.dataset import Dataset
from tfp_augbeta.spec.labelled import covariance_root
from tfp_augbeta.spec.records import Factor, Specification
from tfp_augbeta.spec.response import TRIALS


@dataclass(frozen=True, eq=False)
class Parameters:
    """S joint draws of the model's parameters and, optionally, of its group effects.

    Attributes
    ----------
    coefficients
        `[S, columns]` for each of the family's parameters; `[S, 1]` on its natural scale for one
        that has no formula. Any dropout has its own under "dropout" and "loading".
    roots
        For each factor, a `[S, K, K]` root of its effects' covariance, not triangular.
    effects
        For each factor, `[S, levels, K]`; empty unless they were asked for.
    dfs
        For each factor with Student effects, `[S]`.
    """

    coefficients: dict[str, np.ndarray]
    roots: dict[str, np.ndarray]
    effects: dict[str, np.ndarray]
    dfs: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.coefficients["mean"])

    def __getitem__(self, draws: slice | np.ndarray) -> Parameters:
        parts = vars(self).values()
        return Parameters(*({name: part[name][draws] for name in part} for part in parts))


def parameters_from(specification: Specification, values: Mapping[str, Any]) -> Parameters:
    """Build `Parameters` from a mapping that gives each label `[S]` draws or one number."""
    draws = {label: np.atleast_1d(np.asarray(value, float)) for label, value in values.items()}
    count = len(next(iter(draws.values())))
    labels = {p.name: p.labels for p in specification.all_predictors}
    labels |= {"loading": specification.hazard.labels} if specification.hazard else {}
    return Parameters(
        {name: np.reshape([draws[at] for at in labels[name]], (-1, count)).T for name in labels},
        {factor.name: covariance_root(factor, draws) for factor in specification.factors},
        {},
        {factor.name: draws[factor.df_label] for factor in specification.factors if factor.df},
    )


def take_draws(fitted: Fitted, most: int | None = None, effects: bool = False) -> Parameters:
    """Take up to `most` draws across the chains; with `effects`, only those that kept them."""
    posterior = fitted.posterior
    step = posterior.effect_step if effects and fitted.specification.factors else 1
    values = {label: draws[:, ::step].ravel() for label, draws in posterior.values.items()}
    found = parameters_from(fitted.specification, values)
    if effects and fitted.specification.factors:
        require_rows(fitted.rows)
        for name, kept in posterior.effects().items():
            found.effects[name] = kept.reshape(-1, *kept.shape[2:])
    if most is None or most >= len(found):
        return found
    # Successive draws are anticorrelated, so neighbours are worth more than a thinned chain.
    starts = np.linspace(0, len(found) - 2, -(-most // 2)).astype(int)
    return found[np.unique(np.r_[starts, starts + 1])[:most]]


def fixed_predictors(
    specification: Specification,
    dataset: Dataset,
    parameters: Parameters,
    rows: slice | np.ndarray = slice(None),
) -> dict[str, np.ndarray]:
    """Return each parameter's `[S, rows]` linear predictor, without group effects.

    A parameter with no formula is `[S, 1]`, on its natural scale. Any trials are `[1, rows]`.
    """
    found = {TRIALS: dataset.offsets[TRIALS][None, rows]} if TRIALS in dataset.offsets else {}
    for predictor in specification.predictors:
        value = parameters.coefficients[name := predictor.name]
        if predictor.design:
            value = value @ dataset.matrices[name][rows].T
        found[name] = value + dataset.offsets[name][rows] if name in dataset.offsets else value
    return found


def add_effects(
    predictors: Mapping[str, np.ndarray], factor: Factor, loadings: np.ndarray, effects: np.ndarray
) -> dict[str, np.ndarray]:
    """Add one factor's terms, given `[rows, K]` loadings and `[..., rows, K]` effects."""
    found = dict(predictors)
    for k, name in enumerate(factor.parameters):
        found[name] = found[name] + loadings[:, k] * effects[..., k]
    return found


def row_predictors(
    specification: Specification,
    dataset: Dataset,
    parameters: Parameters,
    rows: slice | np.ndarray = slice(None),
    without: Collection[str] = (),
) -> dict[str, np.ndarray]:
    """Return `fixed_predictors` plus the drawn effects of every factor not named in `without`."""
    found = fixed_predictors(specification, dataset, parameters, rows)
    for factor, grouping in zip(specification.factors, dataset.groupings, strict=True):
        if factor.name not in without:
            effects = parameters.effects[factor.name][:, grouping.codes[rows]]
            found = add_effects(found, factor, grouping.loadings[rows], effects)
    return found


def law_at(specification: Specification, predictors: Mapping[str, np.ndarray]) -> Any:
    """Build the responses' float64 TFP distribution, masses included. Scores run from 0 to 1."""
    from tfp_augbeta.joint.arrays import as_tensors
    from tfp_augbeta.joint.response import row_distribution
    from tfp_augbeta.joint.structure import structure_of

    structure = structure_of(specification, ())
    return row_distribution(structure, as_tensors(dict(predictors), "float64"))
