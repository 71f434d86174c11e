"""Run TFP's NUTS kernel on the joint distribution, in the transport's coordinates."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tfp_augbeta.backend.runtime import Tensor, tf
from tfp_augbeta.backend.samplers import SplitMixSampler, results_at
from tfp_augbeta.inference.reparam.target import Geometry, log_density
from tfp_augbeta.joint.arrays import Arrays
from tfp_augbeta.joint.structure import Structure

MOST_DEPTH = 7  # The limit on a tree's depth. Several leapfrog steps may lie between its nodes.
RUN = 20  # One call of the compiled program makes at most this many transitions.
STATISTICS = ("lp", "energy", "acceptance_rate", "n_steps", "diverging", "reached_max_treedepth")


class State(NamedTuple):
    """This is a chain's position, with the log density and its gradient there."""

    position: Tensor
    log_density: Tensor
    gradient: Tensor


def run_chain(
    structure: Structure,
    arrays: Arrays,
    geometry: Geometry,
    state: State,
    step_size: Tensor,
    plan: Tensor,
    seeds: Tensor,
) -> tuple[State, Tensor, Tensor]:
    """Make up to `RUN` transitions; return the last state, and each position and its statistics.

    `plan` holds the number of transitions, the leapfrogs between a tree's nodes and the depth
    limit. `seeds` has `RUN` random `uint64`s.
    """

    def target(position: Tensor) -> Tensor:
        return log_density(structure, arrays, geometry, position)

    return transitions(SplitMixSampler, target, state, step_size, plan, seeds)


def transitions(
    kind: type,
    target: Callable[[Tensor], Tensor],
    state: State,
    step_size: Tensor,
    plan: Tensor,
    seeds: Tensor,
) -> tuple[State, Tensor, Tensor]:
    """Loop over the transitions, for one chain or for a batch of them."""
    count, stride, depth = tf.unstack(plan)
    sampler = kind(target, step_size, max_tree_depth=MOST_DEPTH, unrolled_leapfrog_steps=stride)
    sampler.depth = depth
    dtype = step_size.dtype

    def transition(index: Tensor, state: State, positions: Any, statistics: Any) -> tuple[Any, ...]:
        previous = results_at(state.log_density, state.gradient, step_size)
        position, results = sampler.one_step(state.position, previous, seed=seeds[index])
        row = [
            results.target_log_prob,
            -results.energy,
            tf.exp(results.log_accept_ratio),
            results.leapfrogs_taken,
            results.has_divergence,
            results.reach_max_depth,
        ]
        return (
            index + 1,
            State(position, results.target_log_prob, results.grads_target_log_prob[0]),
            positions.write(index, position),
            statistics.write(index, tf.stack([tf.cast(entry, dtype) for entry in row], -1)),
        )

    buffers = [
        tf.TensorArray(dtype, RUN, element_shape=shape)
        for shape in (state.position.shape, [*state.log_density.shape, len(STATISTICS)])
    ]
    _, state, positions, statistics = tf.while_loop(
        lambda index, *_: index < count, transition, (0, state, *buffers)
    )
    return state, positions.stack(), statistics.stack()
