"""Adapt any scalar TFP distribution for use as a response distribution."""

from dataclasses import dataclass
from typing import Any

from tfp_augbeta.backend.runtime import Tensor, tf, tfd
from tfp_augbeta.distributions.base import Prepared, ResponseDistribution
from tfp_augbeta.errors import InputError

_DOUBLINGS = 54  # Past 2 ** 53 a float is no longer a count.


@dataclass(frozen=True)
class Unprepared:
    """An adapter that gives a plain TFP distribution the methods that a fit calls."""

    distribution: Any

    def prepare(self, y: Tensor) -> Prepared:
        return (y,)

    def prepared_log_prob(self, prepared: Prepared) -> Tensor:
        return self.distribution.log_prob(prepared[0])

    def log_prob_of_zero(self) -> Tensor:
        return self.distribution.log_prob(tf.zeros([], self.distribution.dtype))

    def sample_above_zero(self, shape: Tensor, seed: Any) -> Tensor:
        """Draw zero-truncated counts by bisecting the cdf, since rejection might never end."""
        above, dtype = self.distribution.survival_function, self.distribution.dtype
        low = tf.zeros(shape, dtype)
        try:
            target = (1 - tf.random.stateless_uniform(shape, seed, dtype=dtype)) * above(low)
        except NotImplementedError:
            raise InputError(
                f"Drawing from a hurdle needs a cdf, and {self.distribution.name} has none. "
                "Build the family on a distribution that has one."
            ) from None

        def narrow(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
            trial = tf.where(tf.math.is_inf(high), 2 * low + 1, tf.math.ceil((low + high) / 2))
            beyond = above(trial) > target
            return tf.where(beyond, trial, low), tf.where(beyond, high, trial)

        return tf.while_loop(
            lambda low, high: tf.reduce_any(high - low > 1),
            narrow,
            (low, low + float("inf")),
            maximum_iterations=2 * _DOUBLINGS,
        )[1]

    def broadcast(self, shape: Tensor) -> Any:
        return tfd.BatchBroadcast(self.distribution, to_shape=shape)

    def sliced(self, shape: Tensor, slices: Any) -> Any:
        # A `BatchBroadcast` cannot be sliced.
        return self.distribution._broadcast_parameters_with_batch_shape(shape)[slices]


def as_response(distribution: Any) -> Any:
    """Return a `ResponseDistribution` as it is, and wrap any other in `Unprepared`."""
    if isinstance(distribution, ResponseDistribution):
        return distribution
    return Unprepared(distribution)
