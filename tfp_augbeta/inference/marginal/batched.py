"""Evaluate the marginal log posterior and its gradient at several values of θ in one call.

For a small model, calling the compiled program costs more than one evaluation does.
"""

from functools import partial
from typing import Any, NamedTuple

from tfp_augbeta.backend.runtime import Tensor, tf
from tfp_augbeta.inference.marginal.log_prob import MarginalTerms, Nodes, marginal_log_prob
from tfp_augbeta.inference.reparam.transport import Sites
from tfp_augbeta.joint.arrays import Arrays
from tfp_augbeta.joint.structure import Structure


class BatchedTerms(NamedTuple):
    """These are the results of a batched evaluation, with one row for each value of θ.

    Attributes
    ----------
    terms
        `[points, subjects + 1]`, which sum to the log posterior. The sum needs float64.
    noise
        `[points, K, subjects]`: the subjects' mean noise.
    """

    terms: Tensor
    gradient: Tensor
    noise: Tensor


def batched_marginal_log_prob(
    structure: Structure,
    arrays: Arrays,
    sites: Sites,
    nodes: Nodes,
    thetas: Tensor,
    count: Tensor,
    share: Tensor,
) -> tuple[BatchedTerms, MarginalTerms]:
    """Evaluate at the first `count` rows of `thetas`; also return the last one's full terms."""

    def row(terms: MarginalTerms) -> BatchedTerms:
        parts = tf.unstack(nodes.noise[-1], axis=1) if nodes.noise else []
        means = [tf.reduce_sum(terms.weights * part, 0) for part in parts]
        return BatchedTerms(
            tf.concat([terms.subjects, terms.rest[None]], 0),
            terms.gradient,
            tf.stack(means) if means else terms.weights[:0],
        )

    at = partial(marginal_log_prob, structure, arrays, sites, nodes)
    if thetas.shape[0] == 1:
        terms = at(thetas[0], share)
        return BatchedTerms(*(part[None] for part in row(terms))), terms
    # Traced ahead of the loop, which must start from arrays of the same shapes.
    traced = tf.function(at, autograph=False).get_concrete_function(thetas[0], share)
    shapes = tf.nest.flatten(traced.structured_outputs)
    blanks = [tf.zeros([] if leaf is None else leaf.shape, thetas.dtype) for leaf in shapes]

    def packed(leaves: list[Tensor]) -> MarginalTerms:
        kept = [None if like is None else leaf for like, leaf in zip(shapes, leaves, strict=True)]
        return tf.nest.pack_sequence_as(traced.structured_outputs, kept)

    def step(index: Tensor, tables: list[Any], leaves: list[Tensor]) -> tuple[Any, ...]:
        terms = traced(thetas[index], share)
        pairs = zip(leaves, tf.nest.flatten(terms), strict=True)
        return (
            index + 1,
            [table.write(index, part) for table, part in zip(tables, row(terms), strict=True)],
            [old if new is None else new for old, new in pairs],
        )

    tables = [
        tf.TensorArray(thetas.dtype, thetas.shape[0], element_shape=part.shape)
        for part in row(packed(blanks))
    ]
    _, tables, last = tf.while_loop(lambda index, *_: index < count, step, (0, tables, blanks))
    return BatchedTerms(*(table.stack() for table in tables)), packed(last)
