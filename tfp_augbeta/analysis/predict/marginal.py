"""Integrate the group effects out of a target.

However many factors and slopes a row has, its normal effects reach it through the joint normal
distribution of the few predictors that the target reads. So the integral has one axis for each.
"""

from collections.abc import Callable, Mapping
from copy import replace
from dataclasses import dataclass
from functools import cache
from itertools import product
from math import ceil, pi, prod

import numpy as np

from tfp_augbeta.analysis.parameters import Parameters, fixed_predictors
from tfp_augbeta.analysis.predict.targets import Target
from tfp_augbeta.effect_laws.base import ScaleMixture, SingleEffect
from tfp_augbeta.spec.dataset import Dataset

type Predictors = Mapping[str, np.ndarray]

_NODES_AT_ONCE = 400_000  # This many cells times nodes are evaluated at once, to bound memory.
_SPREADS = 2.0 ** (np.arange(-6, 14) / 3)  # Each has a rule, which serves any smaller spread.
_LOG_ERROR = 13.0  # The trapezoidal rule's step aims at an error of exp(-13), or about 2e-6.
_LOG_WEIGHT = "log weight"  # It travels with the predictors, none of which can have this name.


@dataclass(frozen=True, eq=False)
class _NormalAxis:
    """A column of the predictors' Cholesky factor, and the scale that the rule must resolve."""

    weights: Predictors
    spread: np.ndarray

    def shifts(self, pick: Callable[[np.ndarray], np.ndarray], nodes: np.ndarray) -> Predictors:
        return {name: nodes[:, None] * pick(weight) for name, weight in self.weights.items()}


@dataclass(frozen=True, eq=False)
class _SingleAxis:
    """An intercept that is not normal, as a function of its normal score.

    It is added to each of the predictors that `names` lists.
    """

    names: tuple[str, ...]
    law: SingleEffect
    sd: np.ndarray

    @property
    def spread(self) -> np.ndarray:
        return self.law.steepness(self.sd)

    def shifts(self, pick: Callable[[np.ndarray], np.ndarray], nodes: np.ndarray) -> Predictors:
        sds, places = np.unique(pick(self.sd), return_inverse=True)
        return dict.fromkeys(self.names, self.law.quantile(sds, nodes[:, None])[:, places])


def varying(target: Target) -> list[str]:
    """List the target's inputs that have group effects, masses first since theirs vary the most."""
    entered = {name for factor in target.specification.factors for name in factor.parameters}
    return [name for name in reversed(target.inputs) if name in entered]


def needs_nodes(target: Target) -> list[str]:
    """List the inputs whose group effects need quadrature, as they have no closed form."""
    closed = target.predictor.name if target.exponential and target.proportional else None
    return [name for name in varying(target) if name != closed]


def mixtures(target: Target) -> dict[str, ScaleMixture]:
    """Return the effect law of each factor that is a scale mixture and reaches the target."""
    names = set(varying(target))
    return {
        factor.name: factor.effect_law
        for factor in target.specification.factors
        if isinstance(factor.effect_law, ScaleMixture) and names & set(factor.parameters)
    }


def marginal(
    target: Target, dataset: Dataset, parameters: Parameters, rows: np.ndarray
) -> np.ndarray:
    """Return the target's `[S, rows]` means over all group effects."""
    laws, total = mixtures(target), np.zeros(1)
    for chosen in product(zip(*_rule(1.0), strict=True), repeat=len(laws)):
        wider = {
            name: parameters.roots[name]
            * np.reshape(law.widening(parameters.dfs.get(name), score), (-1, 1, 1))
            for (name, law), (score, _) in zip(laws.items(), chosen, strict=True)
        }
        mixed = replace(parameters, roots=parameters.roots | wider)
        total = total + prod(weight for _, weight in chosen) * _mean(target, dataset, mixed, rows)
    return total


def _mean(target: Target, dataset: Dataset, parameters: Parameters, rows: np.ndarray) -> np.ndarray:
    """Integrate over the normal and the single effects. Each cell has a rule of its own."""
    centres = fixed_predictors(target.specification, dataset, parameters, rows)
    names, own = varying(target), target.predictor.name
    covariance = _covariance(target, dataset, parameters, rows)
    singles = [
        _SingleAxis(factor.parameters, factor.effect_law, parameters.roots[factor.name][:, 0])
        for factor in target.specification.factors
        if isinstance(factor.effect_law, SingleEffect)
    ]
    axes: list[_NormalAxis | _SingleAxis] = [*_normal_axes(target, covariance)]
    axes += [axis for axis in singles if axis.names[0] in needs_nodes(target)]
    if not (target.exponential and own in names):
        return _integrate(target, centres, axes)

    # E[exp(x) h] = E[exp(x)] E'[h], where E' shifts the normal into the tail that nodes would miss.
    with np.errstate(over="ignore"):
        scale = np.exp(centres[own] + covariance[own, own] / 2)
    shifted = centres | {name: centres[name] + covariance[name, own] for name in names}
    if target.proportional:
        scale = scale * np.exp(sum(a.law.log_mean_exp(a.sd) for a in singles if own in a.names))
        return scale * _integrate(target, shifted | {own: np.zeros((1, 1))}, axes)

    def bounded(predictors: Predictors) -> np.ndarray:
        value = predictors[own].clip(-100, 100)
        rest = {name: part for name, part in predictors.items() if name != _LOG_WEIGHT}
        weight = np.exp(predictors.get(_LOG_WEIGHT, 0))
        return target(rest | {own: value}) / (1 + np.exp(value)) * weight

    # Only a normal effect can be shifted, so a single effect u weighs its nodes by exp(u) instead.
    weighted = [
        replace(a, names=(own, _LOG_WEIGHT)) if isinstance(a, _SingleAxis) and own in a.names else a
        for a in axes
    ]
    shifted |= {_LOG_WEIGHT: np.zeros((1, 1))}
    return _integrate(bounded, centres, axes) + scale * _integrate(bounded, shifted, weighted)


def _covariance(
    target: Target, dataset: Dataset, parameters: Parameters, rows: np.ndarray
) -> dict[tuple[str, str], np.ndarray]:
    """Return each pair of predictors' covariance from normal effects, `[S, rows]` or `[S, 1]`."""
    names = varying(target)
    found = {(a, b): np.zeros((len(parameters), 1)) for a in names for b in names}
    for factor, grouping in zip(target.specification.factors, dataset.groupings, strict=True):
        if isinstance(factor.effect_law, SingleEffect):
            continue
        root, loadings = parameters.roots[factor.name], grouping.loadings[rows]
        loadings = loadings[:1] if (loadings == loadings[0]).all() else loadings
        between, owners = root @ root.swapaxes(1, 2), np.array(factor.parameters)
        for a, b in found:
            left, right = np.nonzero((owners == a)[:, None] & (owners == b))
            products = loadings[:, left] * loadings[:, right]
            found[a, b] = found[a, b] + between[:, left, right] @ products.T
    return found


def _normal_axes(
    target: Target, covariance: Mapping[tuple[str, str], np.ndarray]
) -> list[_NormalAxis]:
    """Take the predictors' Cholesky factor, allowing zero variance, as a slope has at time 0."""
    specification, names = target.specification, needs_nodes(target)
    odds = specification.response.masses if len(specification.response.masses) == 2 else ()
    # The other inverse links turn about twice as sharply as the logistic function.
    sharpness = {
        p.name: 1 if p.link == "logit" or p.name in odds else 2 for p in specification.predictors
    }
    axes: list[_NormalAxis] = []
    for first, name in enumerate(names):
        rest = {
            other: covariance[other, name] - sum(a.weights[other] * a.weights[name] for a in axes)
            for other in names[first:]
        }
        sd = np.sqrt(np.where(rest[name] > 1e-14, rest[name], np.inf))
        weights = {other: value / sd for other, value in rest.items()}
        spread = np.sqrt(sum((sharpness[n] * weight) ** 2 for n, weight in weights.items()))
        axes.append(_NormalAxis(weights, spread))
    return axes


@cache
def _rule(spread: float) -> tuple[np.ndarray, np.ndarray]:
    """Return standard normal nodes and weights for functions like `expit(m + spread * z)`."""
    if spread <= 1:
        nodes, weights = np.polynomial.hermite_e.hermegauss(ceil(3 + 7 * spread))
    else:
        # Gauss-Hermite would need spread ** 2 nodes. The poles' distance sets this rule's error.
        distance = pi / spread
        step = 2 * pi * distance / (_LOG_ERROR + distance**2 / 2)
        half = int(6.5 / step)
        nodes = np.linspace(-half * step, half * step, 2 * half + 1)
        weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()


def _integrate(
    function: Callable[[Predictors], np.ndarray],
    centres: Predictors,
    axes: list[_NormalAxis | _SingleAxis],
) -> np.ndarray:
    """Integrate by a product rule. Each axis moves only its own predictors; the rest broadcast."""
    if not axes:
        return function(centres)
    grades = [np.searchsorted(_SPREADS[:-1], axis.spread) for axis in axes]
    shape = np.broadcast_shapes(*(part.shape for part in [*centres.values(), *grades]))
    sizes = [len(_SPREADS)] * len(axes)
    keys = np.broadcast_to(np.ravel_multi_index(grades, sizes), shape)
    found = np.empty(shape)
    for key in np.unique(keys):
        rules = [_rule(float(_SPREADS[grade])) for grade in np.unravel_index(key, sizes)]
        cells = np.argwhere(keys == key)
        step = max(_NODES_AT_ONCE // prod(len(nodes) for nodes, _ in rules), 1)
        for first in range(0, len(cells), step):
            chunk = tuple(cells[first : first + step].T)

            def pick(values: np.ndarray, chunk: tuple[np.ndarray, ...] = chunk) -> np.ndarray:
                return np.broadcast_to(values, shape)[chunk]

            predictors = {name: pick(centre) for name, centre in centres.items()}
            for number, (axis, (nodes, _)) in enumerate(zip(axes, rules, strict=True)):
                for name, shift in axis.shifts(pick, nodes).items():
                    spaced = np.expand_dims(shift, tuple(range(1, 1 + number)))
                    predictors[name] = predictors[name] + spaced
            values = function(predictors)
            for _, weights in reversed(rules):
                values = np.einsum("i,i...->...", weights, values)
            found[chunk] = values
    return found
