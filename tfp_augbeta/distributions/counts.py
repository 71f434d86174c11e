"""The Poisson and negative binomial distributions, parameterised by their means."""

from collections.abc import Callable
from typing import Any

from tfp_augbeta.backend.runtime import Tensor, tf, tfd, tfp
from tfp_augbeta.distributions import special
from tfp_augbeta.distributions.base import Prepared, ResponseDistribution, in_float64, is_count

# The cdf is expanded about the Poisson's where the shape passes both of these, so the terms that
# the expansion omits are small.
_LARGE_SHAPE = 1e7
_LARGE_SHAPE_OVER_MEAN = 1e3
_TINY_SHAPE = 1e-8  # Below this, the upper tail is proportional to the shape and 1 - cdf loses it.


class Poisson(ResponseDistribution):
    """The Poisson distribution, with a log density that stays accurate at large counts.

    Parameters
    ----------
    mean
        The rate.
    """

    def __init__(
        self,
        mean: Tensor,
        *,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Poisson",
    ):
        super().__init__(dict(locals()), ("mean",))

    def supports(self, y: Tensor) -> Tensor:
        return is_count(y)

    def prepare(self, y: Tensor) -> Prepared:
        y = tf.where(self.supports(y), y, tf.zeros_like(y))
        return y, special.saturated_poisson(y)

    def prepared_log_prob(self, prepared: Prepared) -> Tensor:
        y, saturated = prepared
        return saturated + special.poisson_log_ratio(y, self._value("mean"))

    def log_prob_of_zero(self) -> Tensor:
        """Compute log P(y = 0), keeping it and its gradient accurate when it is near 0."""
        return -self._value("mean")

    def sample_above_zero(self, shape: Tensor, seed: Any) -> Tensor:
        """Draw zero-truncated counts, as the time of a first event and the count after it."""
        first_seed, rate_seed, count_seed = tfp.random.split_seed(seed, 3)
        share = tf.random.stateless_uniform(shape, first_seed, dtype=self.dtype)
        hazard = -tf.math.log1p(share * tf.math.expm1(self.log_prob_of_zero()))
        rate = self._rate_after_first(hazard, rate_seed)
        return 1 + tfd.Poisson(tf.maximum(rate, 0)).sample(seed=count_seed)

    def _rate_after_first(self, hazard: Tensor, seed: Any) -> Tensor:
        """Return the rate of the later events, given the cumulative `hazard` at the first."""
        return self._value("mean") - hazard

    def _cdf(self, y: Tensor) -> Tensor:
        return self._tail(self._at_most, y, below_zero=0)

    def _survival_function(self, y: Tensor) -> Tensor:
        return self._tail(self._above, y, below_zero=1)

    def _tail(self, side: Callable[[Tensor, Tensor], Tensor], y: Tensor, below_zero: int) -> Tensor:
        finite = tf.where(tf.math.is_inf(y), tf.zeros_like(y), y)
        count, mean = in_float64(tf.floor(tf.maximum(finite, 0)), self._value("mean"))
        tail, start = tf.cast(side(count, mean), self.dtype), tf.constant(below_zero, self.dtype)
        return tf.where(y < 0, start, tf.where(tf.math.is_inf(y), 1 - start, tail))

    def _at_most(self, y: Tensor, mean: Tensor) -> Tensor:
        return tf.math.igammac(y + 1, mean)

    def _above(self, y: Tensor, mean: Tensor) -> Tensor:
        return tf.math.igamma(y + 1, mean)

    def _mean(self) -> Tensor:
        return self._over_batch(self._value("mean"))

    def _variance(self) -> Tensor:
        return self._mean()

    def _sample_n(self, n: Tensor, seed: Any = None) -> Tensor:
        return tfd.Poisson(self._mean()).sample(n, seed=seed)

    def _default_event_space_bijector(self) -> None:
        return None


def _about_poisson(y: Tensor, mean: Tensor, shape: Tensor) -> tuple[Tensor, Tensor]:
    """Return where to expand the cdf about the Poisson cdf, and that expansion's 1 / shape term.

    At a large shape the incomplete beta function loses more digits than the expansion does.
    """
    point = tf.exp(special.saturated_poisson(y) + special.poisson_log_ratio(y, mean))
    return shape > tf.maximum(_LARGE_SHAPE_OVER_MEAN * mean, _LARGE_SHAPE), point * mean * (
        mean - y
    ) / (2 * shape)


class NegativeBinomial2(Poisson):
    """The negative binomial, a gamma-Poisson mixture, with variance `mean + mean**2 / shape`.

    Parameters
    ----------
    mean
        The mean count.
    shape
        The shape of the gamma factor, whose own mean is 1.
    """

    def __init__(
        self,
        mean: Tensor,
        shape: Tensor,
        *,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "NegativeBinomial2",
    ):
        ResponseDistribution.__init__(self, dict(locals()), ("mean", "shape"))

    def _gamma_shape(self) -> Tensor:
        return self._value("shape")

    def prepared_log_prob(self, prepared: Prepared) -> Tensor:
        (y, saturated), shape = prepared, self._gamma_shape()
        at_count = special.log_gamma_excess(y + shape) - special.log_gamma_excess(shape) + saturated
        return at_count + special.negative_binomial_log_ratio(y, self._value("mean"), shape)

    def log_prob_of_zero(self) -> Tensor:
        zero, shape = tf.zeros([], self.dtype), self._gamma_shape()
        return special.negative_binomial_log_ratio(zero, self._value("mean"), shape)

    def _rate_after_first(self, hazard: Tensor, seed: Any) -> Tensor:
        shape = tf.broadcast_to(self._gamma_shape(), tf.shape(hazard))
        spent = shape * tf.math.expm1(hazard / shape)
        factor = tfd.Gamma(shape + 1, shape + spent).sample(seed=seed)
        return (self._value("mean") - spent) * factor

    def _at_most(self, y: Tensor, mean: Tensor) -> Tensor:
        (shape,) = in_float64(self._gamma_shape())
        near, shift = _about_poisson(y, mean, shape)
        return tf.where(
            near,
            tf.clip_by_value(super()._at_most(y, mean) + shift, 0, 1),
            tfp.math.betainc(shape, y + 1, shape / (shape + mean)),
        )

    def _above(self, y: Tensor, mean: Tensor) -> Tensor:
        (shape,) = in_float64(self._gamma_shape())
        near, shift = _about_poisson(y, mean, shape)
        raised, flip = tf.maximum(shape, _TINY_SHAPE), mean * (shape + 1) > shape * (y + 2)
        tail = tfp.math.betainc(
            tf.where(flip, raised, y + 1),
            tf.where(flip, y + 1, raised),
            tf.where(flip, shape, mean) / (shape + mean),
        )
        return tf.where(
            near,
            tf.clip_by_value(super()._above(y, mean) - shift, 0, 1),
            tf.where(flip, 1 - tail, tail) * (shape / raised),
        )

    def _variance(self) -> Tensor:
        mean = self._mean()
        return mean + mean * mean / self._gamma_shape()

    def _sample_n(self, n: Tensor, seed: Any = None) -> Tensor:
        gamma_seed, poisson_seed = tfp.random.split_seed(seed)
        shape = self._over_batch(self._gamma_shape())
        factor = tfd.Gamma(shape, shape).sample(n, seed=gamma_seed)
        return tfd.Poisson(self._value("mean") * factor).sample(seed=poisson_seed)


class NegativeBinomial1(NegativeBinomial2):
    """The negative binomial distribution whose variance is `mean * (1 + dispersion)`.

    Parameters
    ----------
    mean
        The mean count.
    dispersion
        The gamma factor's shape is `mean / dispersion`.
    """

    def __init__(
        self,
        mean: Tensor,
        dispersion: Tensor,
        *,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "NegativeBinomial1",
    ):
        ResponseDistribution.__init__(self, dict(locals()), ("mean", "dispersion"))

    def _gamma_shape(self) -> Tensor:
        return self._value("mean") / self._value("dispersion")
