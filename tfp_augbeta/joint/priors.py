"""Turn the specifications of priors into TFP distributions."""

from collections.abc import Callable, Mapping
from itertools import groupby
from math import lgamma, log
from typing import Any

import numpy as np
from scipy.special import betaln

from tfp_augbeta.backend.runtime import Tensor, tf, tfd, tfp
from tfp_augbeta.joint.constraints import Constraints
from tfp_augbeta.joint.node import NodeDistribution
from tfp_augbeta.spec.laws import PriorSpec
from tfp_augbeta.spec.records import Node


class _Correlation:
    """This is the LKJ distribution for two effects: a symmetric Beta stretched over (-1, 1)."""

    def __init__(self, concentration: np.ndarray):
        self._concentration, self.dtype = concentration, tf.as_dtype(concentration.dtype)

    def log_prob(self, rho: Tensor) -> Tensor:
        constant = [lgamma(c + 0.5) - lgamma(c) - 0.5 * log(np.pi) for c in self._concentration]
        return (self._concentration - 1) * tf.math.log((1 - rho) * (1 + rho)) + constant

    def sample(self, n: Tensor, seed: Any) -> Tensor:
        return 2 * tfd.Beta(self._concentration, self._concentration).sample(n, seed=seed) - 1


class _BetaPrime:
    """This is the distribution of a Beta variable's odds, or of a ratio of gamma variables."""

    def __init__(self, a: np.ndarray, b: np.ndarray):
        self._a, self._b, self.dtype = a, b, tf.as_dtype(a.dtype)

    def log_prob(self, x: Tensor) -> Tensor:
        a, b = self._a, self._b
        return (a - 1) * tf.math.log(x) - (a + b) * tf.math.log1p(x) - betaln(a, b)

    def sample(self, n: Tensor, seed: Any) -> Tensor:
        shapes = np.stack([self._a, self._b])
        logs = tfd.ExpGamma(shapes, np.ones_like(shapes)).sample(n, seed=seed)
        return tf.exp(logs[:, 0] - logs[:, 1])


class _Flat:
    """This prior is flat in the unconstrained coordinates, so the mode there is the MLE."""

    def __init__(self, low: np.ndarray, high: np.ndarray):
        self._ends = [end for end in (low, high) if np.isfinite(end).all()]
        self.dtype = tf.as_dtype(low.dtype)

    def log_prob(self, x: Tensor) -> Tensor:
        return sum((-tf.math.log(tf.abs(x - end)) for end in self._ends), tf.zeros_like(x))


_MAKERS: dict[str, Callable[..., Any]] = {
    "normal": tfd.Normal,
    "student_t": tfd.StudentT,
    "cauchy": tfd.Cauchy,
    "logistic": tfd.Logistic,
    "half_normal": tfd.HalfNormal,
    "half_student_t": lambda df, scale: tfd.HalfStudentT(df, 0 * scale, scale),
    "half_cauchy": lambda scale: tfd.HalfCauchy(0 * scale, scale),
    "exponential": tfd.Exponential,
    "gamma": tfd.Gamma,
    "inverse_gamma": tfd.InverseGamma,
    "lognormal": tfd.LogNormal,
    "beta_prime": _BetaPrime,
    "beta": tfd.Beta,
    "uniform": tfd.Uniform,
    "lkj": _Correlation,
    "flat": _Flat,
}


def _vector_law(laws: list[PriorSpec], dtype: Any) -> Any:
    if laws[0].distribution is not None:
        return tfd.BatchBroadcast(laws[0].distribution, to_shape=[len(laws)])
    return _MAKERS[laws[0].name](*np.array([law.arguments for law in laws], dtype.as_numpy_dtype).T)


class Prior(NodeDistribution):
    """This node has independent priors for its free entries. A user's own keeps its dtype."""

    def __init__(self, node: Node, dtype: Any):
        self._laws = [node.laws[index] for index in node.free]
        runs = [
            list(run)
            for _, run in groupby(self._laws, lambda law: (law.name, id(law.distribution)))
        ]
        self._sizes = [len(run) for run in runs]
        self._runs = [_vector_law(run, dtype) for run in runs]
        super().__init__(node.name, dtype, event=[len(self._laws)])

    def _log_prob(self, values: Tensor) -> Tensor:
        parts = tf.split(values, self._sizes, -1) if len(self._runs) > 1 else [values]
        terms = [
            tf.cast(tf.reduce_sum(law.log_prob(tf.cast(part, law.dtype)), -1), self.dtype)
            for law, part in zip(self._runs, parts, strict=True)
        ]
        return sum(terms[1:], terms[0])

    def _sample_n(self, n: Tensor, seed: Any = None) -> Tensor:
        seeds = tfp.random.split_seed(seed, len(self._runs))
        parts = [law.sample(n, seed=part) for law, part in zip(self._runs, seeds, strict=True)]
        return tf.concat([tf.cast(part, self.dtype) for part in parts], -1)

    def _default_event_space_bijector(self) -> Any:
        return Constraints([law.support for law in self._laws])


def with_constants(node: Node, free: Tensor | None, dtype: Any) -> Tensor:
    """Return the node's whole vector, given its free entries."""
    if len(node.free) == len(node.laws) and free is not None:
        return free
    fixed = tf.constant([law.arguments[0] if law.is_constant else 0 for law in node.laws], dtype)
    if free is None:
        return fixed
    return fixed + tf.linalg.matvec(tf.constant(np.eye(len(node.laws))[:, node.free], dtype), free)


def coefficients(node: Node, nodes: Mapping[str, Tensor], location: Tensor) -> Tensor:
    """Return the coefficients of a design in the nodes' coordinates, given the whole nodes."""
    values = nodes[node.name]
    if node.sds:
        values *= spread_sds(node.owners, nodes[node.sds.name])
    return values + location


def spread_sds(owners: np.ndarray, sds: Tensor) -> Tensor:
    """Return, for each entry, the sd of the smooth that owns it, or else 1."""
    owned = tf.linalg.matvec(tf.constant(owners.T, sds.dtype), sds)
    return owned + tf.constant(1 - owners.sum(axis=0), sds.dtype)
