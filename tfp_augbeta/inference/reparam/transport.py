"""Map standard normal noise to the group effects, given the population parameters.

A Gaussian site approximates each level's likelihood. With the effects' prior precision it gives an
approximate conditional posterior, and noise is pushed through that. The map is a bijection whatever
the sites are, so they decide only how fast a fit is, never what it finds.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from tfp_augbeta.backend.runtime import Tensor, tf
from tfp_augbeta.inference.population import constrained, constraints_of
from tfp_augbeta.joint.arrays import Arrays
from tfp_augbeta.joint.coroutine import effect_nodes, scales_of
from tfp_augbeta.joint.structure import Structure
from tfp_augbeta.spec.covariance import cholesky, dot, minus, solve_lower, solve_upper, times, total


class Site(NamedTuple):
    """These are one factor's sites: a Gaussian approximation to each level's likelihood.

    Attributes
    ----------
    curvature
        `[K, K, levels]`, positive semi-definite.
    pull
        `[K, levels]`: the linear term at the anchor.
    response
        `[population, K * levels]`: how far that term falls as each feature rises.
    couplings
        For each earlier factor, `[K, its K, height or 1, tiles]`: how far the term falls with
        that factor's effects. Weights on cells grow with the rows, and a matrix would not.
    share
        For heavy-tailed effects, the `[levels]` share of the scale's precision that each has.
    """

    curvature: Tensor
    pull: Tensor
    response: Tensor
    couplings: tuple[Tensor, ...]
    share: Tensor | None = None

    def holding(self, precision: np.ndarray) -> np.ndarray:
        """Return the prior's part of each level's precision, as `[levels or 1, K, K]`."""
        return precision[None] if self.share is None else self.share[:, None, None] * precision

    def whole(self, precision: np.ndarray) -> np.ndarray:
        """Return each level's conditional posterior precision, as `[levels, K, K]`."""
        return np.moveaxis(self.curvature, -1, 0) + self.holding(precision)


class Sites(NamedTuple):
    """These are all the factors' sites, and the features of θ at which they were fitted."""

    anchor: Tensor
    factors: tuple[Site, ...]


class Point(NamedTuple):
    """These are the joint's values, with log Jacobians for the population and for each level."""

    natural: Tensor
    population: list[Tensor]
    effects: list[Tensor]
    log_det: Tensor
    level_log_dets: list[Tensor]


def transport(
    structure: Structure, arrays: Arrays, sites: Sites, theta: Tensor, noise: Sequence[Tensor]
) -> Point:
    """Map θ, and each factor's noise `[..., K, levels]`, to the joint's values."""
    natural, features, log_det = constrained(
        structure, constraints_of(structure), arrays.smoothing, theta
    )
    population = tf.split(natural, [len(node.free) for node in structure.nodes], -1)
    free = dict(zip(structure.spans, population, strict=True))
    laws = effect_nodes(structure, arrays, scales_of(structure, free, theta.dtype))
    shift = features - sites.anchor
    effects: list[list[Tensor]] = []
    level_log_dets = []
    for law, group, site, z in zip(laws, arrays.groups, sites.factors, noise, strict=True):
        fall = tf.linalg.matvec(site.response, shift, transpose_a=True)
        fall = tf.reshape(fall, [*shift.shape[:-1], *site.pull.shape])
        pull = tf.unstack(site.pull - fall, axis=-2)
        for earlier, values, weights in zip(arrays.groups, effects, site.couplings, strict=False):
            cells = [earlier.spread(value) for value in values]
            pull = [
                minus(entry, group.total(dot(tf.unstack(row), cells)))
                for entry, row in zip(pull, tf.unstack(weights), strict=True)
            ]
        moved, level_log_det = conditional_effects(law, site.curvature, pull, z, site.share)
        effects.append(moved)
        level_log_dets.append(level_log_det)
    return Point(natural, population, [tf.stack(u, -2) for u in effects], log_det, level_log_dets)


def conditional_effects(
    law: Any, curvature: Tensor, pull: Sequence[Tensor], noise: Tensor, share: Tensor | None
) -> tuple[list[Tensor], Tensor]:
    """Push `[..., K, levels]` through one factor's sites; also return each log Jacobian."""
    precision = [
        [
            total([curvature[i, j], times(1.0 if share is None else share, entry)])
            for j, entry in enumerate(row)
        ]
        for i, row in enumerate(law.precision())
    ]
    factor = cholesky(precision, tf.math.rsqrt)
    centred = zip(solve_lower(factor, pull), tf.unstack(noise, axis=-2), strict=True)
    effects = solve_upper(factor, [mean + part for mean, part in centred])
    # One logarithm serves three effects; more could underflow in float32.
    diagonal = [row[-1] for row in factor]
    products = (reduce(tf.multiply, diagonal[k : k + 3]) for k in range(0, len(diagonal), 3))
    return effects, total(map(tf.math.log, products))
