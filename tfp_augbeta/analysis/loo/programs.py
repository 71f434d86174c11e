"""The compiled programs that integrate one factor's effects out of a block of rows."""

import math
from typing import Any, NamedTuple

from tfp_augbeta.backend.runtime import Tensor, tf
from tfp_augbeta.inference.reparam.transport import conditional_effects
from tfp_augbeta.joint.arrays import Arrays
from tfp_augbeta.joint.coroutine import Population, effect_nodes
from tfp_augbeta.joint.response import Response
from tfp_augbeta.joint.structure import Structure
from tfp_augbeta.joint.terms import terms_given
from tfp_augbeta.spec.covariance import total


class Draw(NamedTuple):
    """One draw of all but the integrated effects, with nodes for those. `integrate` takes a stack.

    Attributes
    ----------
    predictors
        `[height, tiles]` without the factor's terms, or `[1, 1]` where there is no formula.
    scale
        `[K, K]`: the Cholesky factor of the effects' covariance.
    noise, log_weights
        `[nodes, K, 1]` and `[nodes, 1]`.
    others
        Any "df" and "hazard" that the factor has, as a `Population` takes them.
    """

    predictors: dict[str, Tensor]
    scale: Tensor
    noise: Tensor
    log_weights: Tensor
    others: dict[str, Any]


class Proposal(NamedTuple):
    """A Gaussian approximation (a site) to each set's likelihood, at the `anchor` predictors.

    `curvature` is `[K, K, slots]`, `pull` is `[K, slots]`, and a response is `[K, height, tiles]`.
    A response is the fall in the pull as a predictor rises. `share` is as in a `Site`.
    """

    curvature: Tensor
    pull: Tensor
    anchor: dict[str, Tensor]
    responses: dict[str, Tensor]
    share: Tensor | None


class Survey(NamedTuple):
    """The effects' `[K, slots]` mean and `[K, K, slots]` covariance over the nodes.

    For each predictor that they enter: its `[height, tiles]` mean score, and that score's
    `[K, height, tiles]` covariance with them. `pull` is the `[K, slots]` mean score of their own
    distribution and of any dropout.
    """

    mean: Tensor
    covariance: Tensor
    scores: dict[str, Tensor]
    crosses: dict[str, Tensor]
    pull: Tensor


class Integrals(NamedTuple):
    """The log-likelihoods at each draw with the effects integrated out, and their diagnostics.

    Attributes
    ----------
    sets, set_crowding
        `[draws, slots]`: log p(set), given any dropout, and the sum of the squares of its nodes'
        shares.
    rows, row_crowding
        `[draws, height, tiles]`: log p(row | the rest of its set), and the same sum for the
        integral without that row. It nears 1 where the nodes fail to cover that integrand.
    expected
        `[draws, height, tiles]`: the mean of log p(row | effects), given the whole set.
    """

    sets: Tensor
    set_crowding: Tensor
    rows: Tensor
    row_crowding: Tensor
    expected: Tensor


def given_effects(structure: Structure, arrays: Arrays, predictors: dict[str, Tensor]) -> Tensor:
    """Return the rows' log-likelihoods at predictors that already hold every effect."""
    return terms_given(structure, arrays, Population(predictors, []), []).response.row_terms()


def _population(draw: Draw) -> Population:
    scale = [tf.split(row, row.shape[0]) for row in tf.unstack(draw.scale)]
    return Population(
        draw.predictors, [(scale, draw.others.get("df"))], draw.others.get("hazard", ())
    )


def _at_nodes(
    structure: Structure, arrays: Arrays, proposal: Proposal, draw: Draw, pull: Tensor
) -> tuple[Tensor, Tensor, Response]:
    """Return the effects at the nodes, the nodes' log terms without the rows, and the response."""
    population, pulls = _population(draw), tf.unstack(pull)
    (law,) = effect_nodes(structure, arrays, population.scales)
    parts, log_det = conditional_effects(law, proposal.curvature, pulls, draw.noise, proposal.share)
    effects = tf.stack(parts, -2)
    model = terms_given(structure, arrays, population, [effects])
    return effects, model.level_terms(0, effects) + log_det + draw.log_weights, model.response


def _log_prob_of_blocks(structure: Structure, arrays: Arrays, draw: Draw) -> Tensor:
    """Integrate the other likelihood blocks, such as dropout, on nodes from the effect law."""
    effects = draw.scale @ draw.noise
    model = terms_given(structure, arrays, _population(draw), [effects])
    if not (blocks := model.block_terms(0, effects)):
        return 0.0
    chances = model.effects[0].level_log_prob(effects) + draw.log_weights
    return _shares(total([chances, *blocks]))[1] - _shares(chances)[1]


def _shares(terms: Tensor) -> tuple[Tensor, Tensor]:
    """Return the softmax and the log-sum-exp of `terms` over the nodes. A NaN gets no weight."""
    terms = tf.where(tf.math.is_nan(terms), tf.constant(-math.inf, terms.dtype), terms)
    top = tf.reduce_max(terms, 0)
    sizes = tf.exp(terms - top)
    mass = tf.reduce_sum(sizes, 0)
    return sizes / mass, top + tf.math.log(mass)


def _weighted(shares: Tensor, values: Tensor) -> Tensor:
    return tf.where(shares > 1e-12, shares * values, tf.zeros([], values.dtype))


def survey(
    structure: Structure, arrays: Arrays, proposal: Proposal, draw: Draw, trust: Tensor
) -> Survey:
    """Estimate moments of the effects and the scores over the nodes, to update the proposal.

    The importance weights count by `trust`, and the proposal's own weights by `1 - trust`.
    """
    group = arrays.groups[0]
    effects, own, response = _at_nodes(structure, arrays, proposal, draw, proposal.pull)
    cells, scores = response.row_terms_and_scores()
    normal = _shares(draw.log_weights - 0.5 * tf.reduce_sum(tf.square(draw.noise), 1))[0]
    shares = _weighted(trust, _shares(group.total(cells) + own)[0]) + (1 - trust) * normal
    mean = tf.reduce_sum(shares[:, None] * effects, 0)
    offsets, (pull,) = effects - mean, tf.gradients(own, effects)
    weighted = {name: _weighted(group.spread(shares), scores[name]) for name in structure.varying}
    # XLA sums a product several times faster if its factors have no axis of effects.
    on_cells = [group.spread(offset) for offset in tf.unstack(offsets, axis=1)]
    return Survey(
        mean,
        tf.reduce_sum(shares[:, None, None] * offsets[:, None] * offsets[:, :, None], 0),
        {name: tf.reduce_sum(part, 0) for name, part in weighted.items()},
        {
            name: tf.stack([tf.reduce_sum(part * offset, 0) for offset in on_cells])
            for name, part in weighted.items()
        },
        tf.reduce_sum(_weighted(shares[:, None], pull), 0),
    )


def integrate(structure: Structure, arrays: Arrays, proposal: Proposal, draws: Draw) -> Integrals:
    """Integrate at each draw in turn, with and without each row."""
    group = arrays.groups[0]

    def at(draw: Draw) -> Integrals:
        fall = total(
            response * (draw.predictors[name] - proposal.anchor[name])
            for name, response in proposal.responses.items()
        )
        pull = proposal.pull - group.total(fall)
        _, own, node = _at_nodes(structure, arrays, proposal, draw, pull)
        cells = node.row_terms()
        terms = group.total(cells) + own
        shares, whole = _shares(terms)
        without, rise = _shares(group.spread(terms - whole) - cells)
        return Integrals(
            whole - _log_prob_of_blocks(structure, arrays, draw),
            tf.reduce_sum(tf.square(shares), 0),
            -rise,
            tf.reduce_sum(tf.square(without), 0),
            tf.reduce_sum(_weighted(group.spread(shares), cells), 0),
        )

    signature = Integrals(*[arrays.mask.dtype] * len(Integrals._fields))
    return tf.map_fn(at, draws, fn_output_signature=signature)
