"""Compute the marginal log posterior, with each subject's effects integrated on fixed nodes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tfp_augbeta.backend.runtime import Tensor, tf
from tfp_augbeta.inference.reparam.transport import Sites, transport
from tfp_augbeta.joint.arrays import Arrays, Group
from tfp_augbeta.joint.response import Response
from tfp_augbeta.joint.structure import Structure
from tfp_augbeta.joint.terms import terms
from tfp_augbeta.spec.covariance import total

_FUSED_SUM = 4096  # XLA fuses a sum of fewer cells with the density, and then vectorises neither.


class Nodes(NamedTuple):
    """These are the quadrature nodes and their weights, in the transport's noise coordinates.

    Attributes
    ----------
    noise
        One `[K, levels]` draw for each outer factor, then `[nodes, K, subjects]`.
    log_weights
        `[nodes, subjects]`, for integrating over the noise with respect to Lebesgue measure.
    """

    noise: tuple[Tensor, ...]
    log_weights: Tensor


class MarginalTerms(NamedTuple):
    """These are the marginal log posterior's terms at one θ, and the by-products of computing it.

    Attributes
    ----------
    subjects, rest
        Each subject's log integral, and the log density of everything else.
    gradient
        The gradient of their sum with respect to the population parameters.
    weights
        `[nodes, subjects]`: each node's share of its subject's integral.
    scores
        `[nodes, height, tiles]` for each parameter that has group effects: the slope of the
        log-likelihood in its predictor.
    block_scores
        For each factor, the slope in its effects of the log-likelihood's other blocks, such as
        dropout, or None if it has none. It has the shape of the factor's `effects`.
    outer, outer_slopes
        If the outer levels were given shares: for each outer factor, its levels' own terms of
        `rest`, and the `[K, levels]` slope of the whole sum in their noise.
    """

    subjects: Tensor
    rest: Tensor
    gradient: Tensor
    weights: Tensor
    effects: list[Tensor]
    scores: list[Tensor]
    block_scores: list[Tensor | None]
    outer: list[Tensor]
    outer_slopes: list[Tensor]


def marginal_log_prob(
    structure: Structure,
    arrays: Arrays,
    sites: Sites,
    nodes: Nodes,
    theta: Tensor,
    share: Tensor,
    outer_shares: Sequence[Tensor] = (),
) -> MarginalTerms:
    """Evaluate the importance-weighted estimate of the marginal log posterior, and its gradient.

    In the gradient, and not in the values, each subject counts `share` times. Callers set it to
    join sets of nodes.
    `outer_shares` does the same for the levels of each outer factor.
    """
    point = transport(structure, arrays, sites, theta, nodes.noise)
    model = terms(structure, arrays, point.population, point.effects)
    # A parameter with one value is widened, so that each tile or cell has a score for it.
    height, tiles = arrays.mask.shape
    wide = [height if height * tiles < _FUSED_SUM else 1, tiles]
    predictors = {
        name: tf.broadcast_to(value, wide) if value.shape == [1, 1] else value
        for name, value in model.response.predictors.items()
    }
    cells, scores = _each_node(model.response, predictors, nodes.log_weights.shape[0])
    inner = arrays.groups[-1] if arrays.groups else Group(None, (), share)
    block_scores = [
        tf.gradients(blocks, effects)[0] if (blocks := model.block_terms(factor, effects)) else None
        for factor, effects in enumerate(point.effects)
    ]
    outer = [
        model.level_terms(factor, effects) + point.level_log_dets[factor]
        for factor, effects in enumerate(point.effects)
    ]
    own = outer.pop() if outer else tf.zeros_like(nodes.log_weights)
    prior = total([point.log_det, *model.prior_terms()])

    logs = inner.total(cells) + own + nodes.log_weights
    # A node that overflows has no weight, unless its subject has no other.
    logs = tf.where(tf.math.is_nan(logs), tf.constant(-math.inf, logs.dtype), logs)
    top = tf.reduce_max(logs, 0)
    weights = tf.exp(logs - top)
    mass = tf.reduce_sum(weights, 0)
    weights /= mass
    counts = share * weights
    by_tile, slopes = inner.spread(counts), []
    for name, value in predictors.items():
        slope = tf.where(by_tile > 0, by_tile * scores[name], tf.zeros([], logs.dtype))
        slopes.append(slope if value.shape.rank == 3 else tf.reduce_sum(slope, 0))
    gradient, *outer_slopes = tf.gradients(
        [prior, *outer, own, *predictors.values()],
        [theta, *nodes.noise[: len(outer_shares)]],
        [tf.ones_like(prior), *(outer_shares or map(tf.ones_like, outer)), counts, *slopes],
    )
    return MarginalTerms(
        top + tf.math.log(mass),
        total([prior, *map(tf.reduce_sum, outer)]),
        gradient,
        weights,
        point.effects,
        [scores[name] for name in structure.varying],
        block_scores,
        outer[: len(outer_shares)],
        outer_slopes,
    )


def _each_node(
    response: Response, predictors: dict[str, Tensor], count: int
) -> tuple[Tensor, dict[str, Tensor]]:
    """Return each cell's log-likelihood and scores at every node.

    A loop over the nodes keeps the density's arrays in cache. The cells are summed outside it,
    where XLA cannot fuse the sum with the density.
    """

    def at_node(node: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        here = {
            name: tf.gather(value, node) if value.shape.rank == 3 else value
            for name, value in predictors.items()
        }
        return response.at(here).row_terms_and_scores()

    signature = response.dtype, dict.fromkeys(predictors, response.dtype)
    return tf.map_fn(at_node, tf.range(count), fn_output_signature=signature)
