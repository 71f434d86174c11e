"""The program behind the variational fit: each subject's effects integrated over fixed nodes."""

from typing import NamedTuple

from tfp_augbeta.inference.transport import Sites, transport
from tfp_augbeta.joint.arrays import Arrays
from tfp_augbeta.joint.coroutine import distributions_at
from tfp_augbeta.joint.structure import Structure
from tfp_augbeta.runtime import Tensor, tf
from tfp_augbeta.spec.covariance import total


class Nodes(NamedTuple):
    """Where to evaluate.

    Attributes
    ----------
    noise
        One `[K, levels]` draw for each outer factor, then `[nodes, K, subjects]`.
    log_weights
        `[nodes, subjects]`, for integrating over the noise with respect to Lebesgue measure.
    """

    noise: tuple[Tensor, ...]
    log_weights: Tensor


class Reading(NamedTuple):
    """What one evaluation gives.

    Attributes
    ----------
    subjects, rest
        Each subject's log integral, and the log density of everything else.
    gradient
        Of their sum, with respect to the population parameters.
    weights
        `[nodes, subjects]`: each node's share of its subject's integral.
    predictors, scores
        `[nodes, height, tiles]` for each parameter that has group effects: its predictor, and the
        slope in it of the weighted log-likelihood.
    """

    subjects: Tensor
    rest: Tensor
    gradient: Tensor
    weights: Tensor
    effects: list[Tensor]
    predictors: list[Tensor]
    scores: list[Tensor]


def probe(
    structure: Structure,
    arrays: Arrays,
    sites: Sites,
    nodes: Nodes,
    theta: Tensor,
    share: Tensor,
    even: Tensor,
) -> Reading:
    """Evaluate the importance-weighted bound.

    In the derivatives a node counts `share * weight + even` times. So (1, 0) differentiates the
    bound, (0, 1) gives unweighted scores, and a `share` for each subject joins sets of nodes.
    """
    point = transport(structure, arrays, sites, theta, nodes.noise)
    values = [*point.population, *point.effects]
    *parents, response = distributions_at(structure, arrays, values)
    cells = response.observed_log_prob()
    rest = [point.log_det, *(tf.reduce_sum(part) for part in point.level_log_dets[:-1])]
    if structure.factors:
        terms = arrays.groups[-1].total(cells) + parents.pop().level_log_prob(values.pop())
        terms += point.level_log_dets[-1]
    else:
        terms = cells
    rest = total(rest + [law.log_prob(value) for law, value in zip(parents, values, strict=True)])
    # A node that overflows has no weight, unless its subject has no other.
    weighted = tf.where(tf.math.is_nan(terms), terms.dtype.min, terms) + nodes.log_weights
    top = tf.reduce_max(weighted, 0)
    weights = tf.exp(weighted - top)
    mass = tf.reduce_sum(weights, 0)
    weights /= mass
    predictors = [response.predictors[name] for name in structure.varying]
    gradient, *scores = tf.gradients(
        [terms, rest], [theta, *predictors], [share * weights + even, tf.ones_like(rest)]
    )
    subjects = top + tf.math.log(mass)
    return Reading(subjects, rest, gradient, weights, point.effects, predictors, scores)
