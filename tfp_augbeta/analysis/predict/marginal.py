"""Integrate the group effects out of a target.

However many factors and slopes a row has, its normal effects reach it through the joint normal law
of the few predictors that the target reads. So the integral has one axis for each of those.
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
from tfp_augbeta.spec.dataset import Dataset

type Predictors = Mapping[str, np.ndarray]

_NODES_AT_ONCE = 400_000
_SPREADS = 2.0 ** (np.arange(-6, 14) / 3)  # Each has a rule, which serves any smaller spread.
_LOG_ERROR = 13.0


@dataclass(frozen=True, eq=False)
class _NormalAxis:
    """A column of the predictors' Cholesky factor, and the scale that the rule must resolve."""

    weights: Predictors
    spread: np.ndarray

    def shifts(self, pick: Callable[[np.ndarray], np.ndarray], nodes: np.ndarray) -> Predictors:
        return {name: nodes[:, None] * pick(weight) for name, weight in self.weights.items()}


@dataclass(frozen=True, eq=False)
class _GammaAxis:
    """The logarithm of a gamma variable, as a function of its normal score."""

    name: str
    shape: np.ndarray
    rate: np.ndarray

    @property
    def spread(self) -> np.ndarray:
        return 2 * np.sqrt(1 + self.shape) / self.shape

    def shifts(self, pick: Callable[[np.ndarray], np.ndarray], nodes: np.ndarray) -> Predictors:
        shapes, places = np.unique(pick(self.shape), return_inverse=True)
        logs = log_gamma_quantile(shapes, nodes[:, None])
        return {self.name: logs[:, places] - np.log(pick(self.rate))}


def log_gamma_quantile(shape: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """At these normal scores, for a rate of 1."""
    from scipy.special import gammaincinv, ndtr

    return np.log(gammaincinv(shape, ndtr(scores)).clip(1e-300))


def varying(target: Target) -> list[str]:
    """The target's inputs that have group effects. Masses come first: theirs vary the most."""
    entered = {name for factor in target.specification.factors for name in factor.parameters}
    return [name for name in reversed(target.inputs) if name in entered]


def needs_nodes(target: Target) -> list[str]:
    """Those that have no closed form."""
    closed = target.predictor.name if target.exponential and target.proportional else None
    return [name for name in varying(target) if name != closed]


def students(target: Target) -> list[str]:
    """The factors whose Student effects reach the target."""
    factors, names = target.specification.factors, set(varying(target))
    return [factor.name for factor in factors if factor.df and names & set(factor.parameters)]


def widening(df: np.ndarray, scores: np.ndarray | float) -> np.ndarray:
    """What turns normal effects into Student ones, as a function of its own normal score."""
    from scipy.special import gammaincinv, ndtr

    return (gammaincinv(df / 2, ndtr(scores)).clip(1e-100) / (df / 2)) ** -0.5


def marginal(
    target: Target, dataset: Dataset, parameters: Parameters, rows: np.ndarray
) -> np.ndarray:
    """The target's `[S, rows]` means over all group effects. Student effects mix normal ones."""
    names, total = students(target), np.zeros(1)
    for chosen in product(zip(*_rule(1.0), strict=True), repeat=len(names)):
        wider = {
            name: parameters.roots[name] * widening(parameters.dfs[name], score)[:, None, None]
            for name, (score, _) in zip(names, chosen, strict=True)
        }
        mixed = replace(parameters, roots=parameters.roots | wider)
        total = total + prod(weight for _, weight in chosen) * _mean(target, dataset, mixed, rows)
    return total


def _mean(target: Target, dataset: Dataset, parameters: Parameters, rows: np.ndarray) -> np.ndarray:
    """Over normal and gamma effects. Each cell has a rule of its own."""
    centres = fixed_predictors(target.specification, dataset, parameters, rows)
    names, own = varying(target), target.predictor.name
    covariance = _covariance(target, dataset, parameters, rows)
    axes: list[_NormalAxis | _GammaAxis] = [*_normal_axes(target, covariance)]
    for factor in target.specification.factors:
        if factor.law == "gamma" and factor.parameters[0] in needs_nodes(target):
            shape = parameters.roots[factor.name][:, 0].clip(1e-6) ** -2
            axes.append(_GammaAxis(factor.parameters[0], shape, shape))
    if not (target.exponential and own in names):
        return _integrate(target, centres, axes)

    # E[exp(x) h] = E[exp(x)] E'[h], where E' shifts the law into the tail that nodes would miss.
    with np.errstate(over="ignore"):
        scale = np.exp(centres[own] + covariance[own, own] / 2)
    shifted = centres | {name: centres[name] + covariance[name, own] for name in names}
    if target.proportional:
        return scale * _integrate(target, shifted | {own: np.zeros((1, 1))}, axes)

    def bounded(predictors: Predictors) -> np.ndarray:
        value = predictors[own].clip(-100, 100)
        return target({**predictors, own: value}) / (1 + np.exp(value))

    tilted = [
        replace(a, shape=a.shape + 1) if isinstance(a, _GammaAxis) and a.name == own else a
        for a in axes
    ]
    return _integrate(bounded, centres, axes) + scale * _integrate(bounded, shifted, tilted)


def _covariance(
    target: Target, dataset: Dataset, parameters: Parameters, rows: np.ndarray
) -> dict[tuple[str, str], np.ndarray]:
    """Of each pair of predictors, summed over the normal factors: `[S, rows]` or `[S, 1]`."""
    names = varying(target)
    found = {(a, b): np.zeros((len(parameters), 1)) for a in names for b in names}
    for factor, grouping in zip(target.specification.factors, dataset.groupings, strict=True):
        if factor.law == "gamma":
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
    """A Cholesky factorisation that allows a variance of zero, as a slope has at time 0."""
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
    """Standard normal nodes and weights, for functions like `expit(m + spread * z)`."""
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
    axes: list[_NormalAxis | _GammaAxis],
) -> np.ndarray:
    """A product rule. Each axis moves only its own predictors, and the rest broadcast."""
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
