"""The program behind NUTS: a run of TFP's kernel on the joint, seen through the transport."""

from typing import Any, NamedTuple

from tfp_augbeta.inference.surrogate import Surrogate, skewed
from tfp_augbeta.inference.transport import Point, Sites, transport
from tfp_augbeta.joint.arrays import Arrays
from tfp_augbeta.joint.coroutine import joint_distribution
from tfp_augbeta.joint.structure import Structure
from tfp_augbeta.runtime import Tensor, tf, tfp
from tfp_augbeta.spec.covariance import total
from tensorflow_probability.python.mcmc.nuts import NUTSKernelResults

MOST_DEPTH = 8
RUN = 20
STATISTICS = ("lp", "energy", "acceptance_rate", "n_steps", "diverging", "reached_max_treedepth")


class Geometry(NamedTuple):
    """The map from the sampler's coordinates to the joint's; `origin` is as in `Arrays`."""

    surrogate: Surrogate
    sites: Sites
    origin: Tensor


class State(NamedTuple):
    """A chain's position, with the log density and gradient there."""

    position: Tensor
    log_density: Tensor
    gradient: Tensor


def locate(structure: Structure, arrays: Arrays, geometry: Geometry, position: Tensor) -> tuple[Point, Tensor]:
    """The joint's values at a position, and the log determinant up to a constant."""
    shapes = [site.pull.shape for site in geometry.sites.factors]
    x, *noise = tf.split(position, [structure.size, *(shape.num_elements() for shape in shapes)])
    parts, slopes = skewed(x, geometry.surrogate.skew)
    theta = geometry.surrogate.mean + tf.linalg.matvec(geometry.surrogate.scale, parts)
    point = transport(structure, arrays, geometry.sites, theta, list(map(tf.reshape, noise, shapes)))
    levels = [tf.reduce_sum(part - geometry.origin[f]) for f, part in enumerate(point.level_log_dets)]
    return point, total([tf.reduce_sum(tf.math.log(slopes)), point.log_det, *levels])


def log_density(structure: Structure, arrays: Arrays, geometry: Geometry, position: Tensor) -> Tensor:
    """What NUTS samples."""
    point, log_det = locate(structure, arrays, geometry, position)
    values = (*point.population, *point.effects, arrays.y)
    return joint_distribution(structure, arrays).log_prob(value=values) + log_det


class _Sampler(tfp.mcmc.NoUTurnSampler):  # type: ignore[name-defined]
    """TFP's kernel, with a depth limit that can change without a new program."""

    depth: Tensor

    @property
    def max_tree_depth(self) -> Tensor:
        return self.depth


def run_chain(
    structure: Structure,
    arrays: Arrays,
    geometry: Geometry,
    state: State,
    step_size: Tensor,
    plan: Tensor,
) -> tuple[State, Tensor, Tensor]:
    """Make up to `RUN` transitions; return the last state, and each position and its statistics.

    `plan` holds the number of transitions, the leapfrogs between a tree's nodes, the depth limit,
    the chain's key, and the number of its first transition.
    """
    count, stride, depth, key, first = tf.unstack(plan)
    sampler = _Sampler(
        lambda position: log_density(structure, arrays, geometry, position),
        step_size,
        max_tree_depth=MOST_DEPTH,
        unrolled_leapfrog_steps=stride,
    )
    sampler.depth = depth
    dtype = step_size.dtype

    def transition(index: Tensor, state: State, positions: Any, statistics: Any) -> tuple[Any, ...]:
        # Built by hand, since `bootstrap_results` would compile a second copy of the gradient.
        previous = NUTSKernelResults(
            state.log_density, [state.gradient], step_size, *[None] * 7
        )
        position, results = sampler.one_step(state.position, previous, seed=tf.stack([key, first + index]))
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
            statistics.write(index, tf.stack([tf.cast(entry, dtype) for entry in row])),
        )

    buffers = [tf.TensorArray(dtype, RUN, element_shape=shape) for shape in (state.position.shape, [len(STATISTICS)])]
    _, state, positions, statistics = tf.while_loop(lambda index, *_: index < count, transition, (0, state, *buffers))
    return state, positions.stack(), statistics.stack()
