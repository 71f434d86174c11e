"""The compiled programs that integrate one factor's effects out of a block of rows."""

import math
from typing import NamedTuple

from tfp_augbeta.backend.runtime import Tensor, tf
from tfp_augbeta.inference.reparam.transport import conditional_effects
from tfp_augbeta.inference.rows import row_terms, row_values
from tfp_augbeta.joint.arrays import Arrays
from tfp_augbeta.joint.dropout import Risk, WithLeaving
from tfp_augbeta.joint.effects import Effects, effect_law
from tfp_augbeta.joint.group_terms import with_effects
from tfp_augbeta.joint.structure import Structure
from tfp_augbeta.spec.covariance import total


class Draw(NamedTuple):
    """All but the integrated effects, and nodes for those. `integrate` takes a stack of them.

    Attributes
    ----------
    predictors
        `[height, tiles]` without the factor's terms, or `[1, 1]` where there is no formula.
    scale
        `[K, K]`: the Cholesky factor of the effects' covariance.
    noise, log_weights
        `[nodes, K, 1]` and `[nodes, 1]`.
    others
        Any of the factor's "df", and the "dropout" coefficients and "loading" that it has.
    """

    predictors: dict[str, Tensor]
    scale: Tensor
    noise: Tensor
    log_weights: Tensor
    others: dict[str, Tensor]


class Proposal(NamedTuple):
    """Each slot's Gaussian site at the `anchor` predictors, and how its pull falls as they rise.

    `curvature` is `[K, K, slots]`, `pull` is `[K, slots]`, and a response is `[K, height, tiles]`.
    `share` is as in a `Site`.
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
    law and of any dropout.
    """

    mean: Tensor
    covariance: Tensor
    scores: dict[str, Tensor]
    crosses: dict[str, Tensor]
    pull: Tensor


class Integrals(NamedTuple):
    """For each draw.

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


def _law(structure: Structure, arrays: Arrays, draw: Draw) -> tuple[Effects, Effects | WithLeaving]:
    """The effects' law, and the same with the terms of any dropout."""
    (factor,), (group,) = structure.factors, arrays.groups
    scale = [tf.split(row, row.shape[0]) for row in tf.unstack(draw.scale)]
    law = effect_law(factor.law, factor.name, scale, group.origin, draw.others.get("df"))
    if not arrays.schedule:
        return law, law
    risk = Risk(arrays.schedule, draw.others["dropout"], draw.others["loading"], law)
    return law, WithLeaving(risk)


def _at_nodes(
    structure: Structure, arrays: Arrays, proposal: Proposal, draw: Draw, pull: Tensor
) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
    """The effects, the log of each term but for its likelihood, and the predictors."""
    (law, whole), pulls = _law(structure, arrays, draw), tf.unstack(pull)
    parts, log_det = conditional_effects(law, proposal.curvature, pulls, draw.noise, proposal.share)
    effects = tf.stack(parts, -2)
    own = whole.level_log_prob(effects) + log_det + draw.log_weights
    return effects, own, with_effects(structure, arrays, draw.predictors, [effects])


def _log_prob_of_leaving(structure: Structure, arrays: Arrays, draw: Draw) -> Tensor:
    """Of each slot's last visit alone, on nodes that follow the effects' own law."""
    law, whole = _law(structure, arrays, draw)
    if not isinstance(whole, WithLeaving):
        return 0.0
    effects = draw.scale @ draw.noise
    chances = law.level_log_prob(effects) + draw.log_weights
    return _shares(chances + whole.risk.level_log_prob(effects))[1] - _shares(chances)[1]


def _shares(terms: Tensor) -> tuple[Tensor, Tensor]:
    """Each node's share of the sum of exp(terms), and that sum's log. An overflow has none."""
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
    """Moments under a mixture of the importance weights, by `trust`, and the proposal's own."""
    group = arrays.groups[0]
    effects, own, predictors = _at_nodes(structure, arrays, proposal, draw, proposal.pull)
    cells, scores = row_terms(structure, arrays, predictors)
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
        _, own, predictors = _at_nodes(structure, arrays, proposal, draw, pull)
        cells = row_values(structure, arrays, predictors)
        terms = group.total(cells) + own
        shares, whole = _shares(terms)
        without, rise = _shares(group.spread(terms - whole) - cells)
        return Integrals(
            whole - _log_prob_of_leaving(structure, arrays, draw),
            tf.reduce_sum(tf.square(shares), 0),
            -rise,
            tf.reduce_sum(tf.square(without), 0),
            tf.reduce_sum(_weighted(group.spread(shares), cells), 0),
        )

    signature = Integrals(*[arrays.mask.dtype] * len(Integrals._fields))
    return tf.map_fn(at, draws, fn_output_signature=signature)
