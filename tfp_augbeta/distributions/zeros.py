"""Zero-inflated and hurdle distributions for counts."""

from typing import Any

import numpy as np

from tfp_augbeta.backend.runtime import Tensor, tf, tfp
from tfp_augbeta.distributions.base import Prepared, is_count
from tfp_augbeta.distributions.wrapping import WrappingDistribution


class _ZeroMass(WrappingDistribution):
    """A mixture that is zero with probability `zero`, and otherwise drawn from a count part."""

    def __init__(
        self,
        distribution: Any,
        zero: Tensor,
        *,
        zero_complement: Tensor | None = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ):
        name = name or type(self).__name__
        super().__init__(dict(locals()), ("zero", "zero_complement"))

    def _part_moments(self) -> tuple[Tensor, Tensor]:
        """Return the mean and variance of the count part."""
        raise NotImplementedError

    def _part_cdf(self, y: Tensor) -> Tensor:
        raise NotImplementedError

    def _part_sample(self, n: Tensor, seed: Any) -> Tensor:
        raise NotImplementedError

    def supports(self, y: Tensor) -> Tensor:
        return is_count(y)

    def prepare(self, y: Tensor) -> Prepared:
        y = tf.where(is_count(y), y, tf.zeros_like(y))
        return y, *self._interior.prepare(y)

    def _cdf(self, y: Tensor) -> Tensor:
        count = tf.where(tf.math.is_inf(y), tf.zeros_like(y), tf.floor(tf.maximum(y, 0)))
        below = tf.minimum(
            self._value("zero") + self._complement("zero") * self._part_cdf(count), 1
        )
        below = tf.where(tf.math.is_inf(y), tf.ones_like(below), below)
        return tf.where(y < 0, tf.zeros_like(below), below)

    def _variance(self) -> Tensor:
        mean, variance = self._part_moments()
        return self._over_batch(
            self._complement("zero") * (variance + self._value("zero") * mean * mean)
        )

    def _sample_n(self, n: Tensor, seed: Any = None) -> Tensor:
        count_seed, choice_seed = tfp.random.split_seed(seed)
        draws = self._part_sample(n, count_seed)
        choice = tf.random.stateless_uniform(tf.shape(draws), choice_seed, dtype=self.dtype)
        return tf.where(choice < self._value("zero"), tf.zeros_like(draws), draws)

    def _default_event_space_bijector(self) -> None:
        return None

    def _rules(self) -> dict[str, Tensor]:
        valid = (self._value("zero") >= 0) & (self._complement("zero") >= 0)
        return {"`zero` must be a probability": valid}


class ZeroInflated(_ZeroMass):
    """A zero-inflated count: P(y = 0) is `zero + (1 - zero) * distribution.prob(0)`.

    Parameters
    ----------
    distribution
        The distribution of the other counts, which may be zero too.
    zero
        The probability of an extra zero.
    zero_complement
        `1 - zero`, for callers who have it more exactly than the subtraction would give it.
    """

    def prepared_log_prob(self, prepared: Prepared) -> Tensor:
        zero, nothing = self._value("zero"), tf.zeros([], self.dtype)
        counted = tf.math.log(self._complement("zero"))
        counted += self._interior.prepared_log_prob(prepared[1:])
        possible = tf.equal(prepared[0], 0) & tf.not_equal(zero, 0)
        extra = tf.where(
            possible, tf.math.log(tf.where(possible, zero, nothing + 1)), nothing - np.inf
        )
        top = tf.stop_gradient(tf.maximum(extra, counted))
        top = tf.where(tf.math.is_inf(top), nothing, top)
        return top + tf.math.log(tf.exp(extra - top) + tf.exp(counted - top))

    def _mean(self) -> Tensor:
        return self._over_batch(self._complement("zero") * self.distribution.mean())

    def _part_moments(self) -> tuple[Tensor, Tensor]:
        return self.distribution.mean(), self.distribution.variance()

    def _part_cdf(self, y: Tensor) -> Tensor:
        return self.distribution.cdf(y)

    def _part_sample(self, n: Tensor, seed: Any) -> Tensor:
        return self._broadcast_interior().sample(n, seed=seed)


class Hurdle(_ZeroMass):
    """A count that is zero with probability `zero`, and otherwise has a truncated distribution.

    Parameters
    ----------
    distribution
        The distribution before its zeros are cut off. One that is not from this package needs a
        `cdf` to be sampled.
    zero
        P(y = 0).
    zero_complement
        `1 - zero`, for callers who have it more exactly than the subtraction would give it.
    """

    def _kept(self) -> Tensor:
        """Compute P(y > 0) under the untruncated `distribution`."""
        return -tf.math.expm1(self._interior.log_prob_of_zero())

    def _over_kept(self, value: Tensor, limit: float) -> Tensor:
        """Divide by P(y > 0). Where that underflows, every count is 1, so return `limit`."""
        kept = self._kept()
        return tf.where(kept <= 0, tf.constant(limit, self.dtype), value / kept)

    def prepared_log_prob(self, prepared: Prepared) -> Tensor:
        is_zero, nothing = tf.equal(prepared[0], 0), tf.zeros([], self.dtype)
        side = tf.where(is_zero, self._value("zero"), self._complement("zero"))
        count = self._interior.prepared_log_prob(prepared[1:])
        count -= tf.math.log(tf.where(is_zero, nothing + 1, self._kept()))
        return tf.math.log(side) + tf.where(is_zero, nothing, count)

    def _mean(self) -> Tensor:
        mean = self._over_kept(self.distribution.mean(), 1)
        return self._over_batch(self._complement("zero") * mean)

    def _part_moments(self) -> tuple[Tensor, Tensor]:
        mean = self._over_kept(self.distribution.mean(), 1)
        cut = tf.exp(self._interior.log_prob_of_zero())
        variance = self._over_kept(self.distribution.variance(), 1) - cut * mean * mean
        return mean, tf.maximum(variance, 0)

    def _part_cdf(self, y: Tensor) -> Tensor:
        below = 1 - self._over_kept(self.distribution.survival_function(y), 0)
        return tf.where(y < 1, tf.zeros_like(below), tf.maximum(below, 0))

    def _part_sample(self, n: Tensor, seed: Any) -> Tensor:
        shape = tf.concat([[n], self.batch_shape_tensor()], 0)
        return self._interior.sample_above_zero(shape, seed)
