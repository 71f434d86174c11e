"""The median of a target over the group effects, for where its mean is infinite."""

from functools import cache

import numpy as np

from tfp_augbeta.analysis.parameters import Parameters, add_effects, fixed_predictors
from tfp_augbeta.analysis.predict.marginal import varying
from tfp_augbeta.analysis.predict.targets import Target
from tfp_augbeta.spec.dataset import Dataset

ERROR = 0.005  # The median's approximate relative error, which interpolation need not beat.
_PEOPLE = 1024  # Simulated subjects; Sobol points are balanced only at a power of two.
_BAND = 0.03  # The sd, in probability, of the order statistics that are averaged.
_CELLS_AT_ONCE = 2_000_000  # This many subjects times draws times rows are held, to bound memory.


def is_typical(target: Target) -> bool:
    """Say whether the median is at zero effects, as they are symmetric and enter one predictor."""
    symmetric = all(factor.effect_law.symmetric for factor in target.specification.factors)
    return varying(target) == [target.predictor.name] and symmetric


@cache
def _scores(dimension: int) -> np.ndarray:
    """Return `[people, dimension]` quasi-random normal scores."""
    from scipy.special import ndtri
    from scipy.stats.qmc import Sobol

    return ndtri(Sobol(dimension, seed=0).random(_PEOPLE))


def _people(target: Target, parameters: Parameters) -> list[np.ndarray]:
    """Return each factor's `[people, S, 1, K]` effects for the simulated subjects."""
    factors, found = target.specification.factors, []
    ends = np.cumsum([len(factor.effects) + 1 for factor in factors])
    for factor, own in zip(factors, np.split(_scores(int(ends[-1])), ends[:-1], 1), strict=True):
        given = parameters.roots[factor.name], parameters.dfs.get(factor.name)
        effects = factor.effect_law.at_scores(*given, own)
        found.append(effects[:, :, None].clip(-200, 200))
    return found


def median(
    target: Target, dataset: Dataset, parameters: Parameters, rows: np.ndarray
) -> np.ndarray:
    """Return `[S, rows]` medians. Every draw simulates the same subjects, so they vary smoothly."""
    specification, found = target.specification, np.empty((len(parameters), len(rows)))
    weights = np.exp(-0.5 * (np.linspace(-0.5, 0.5, _PEOPLE) / _BAND) ** 2)
    width = min(len(rows), _CELLS_AT_ONCE // _PEOPLE)
    height = max(_CELLS_AT_ONCE // (_PEOPLE * width), 1)
    for draws in (slice(first, first + height) for first in range(0, len(parameters), height)):
        people = _people(target, parameters[draws])
        for some in (slice(first, first + width) for first in range(0, len(rows), width)):
            predictors = fixed_predictors(specification, dataset, parameters[draws], rows[some])
            for factor, grouping, effects in zip(
                specification.factors, dataset.groupings, people, strict=True
            ):
                predictors = add_effects(predictors, factor, grouping.loadings[rows[some]], effects)
            logs = np.log(np.sort(np.nan_to_num(target(predictors)), axis=0).clip(1e-300))
            found[draws, some] = np.exp(np.tensordot(weights / weights.sum(), logs, 1))
    return found
