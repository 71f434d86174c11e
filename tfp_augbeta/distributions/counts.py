"""The Poisson law and its gamma mixtures, by their mean."""

from typing import Any

from tfp_augbeta.distributions import special
from tfp_augbeta.distributions.base import Prepared, ResponseDistribution, in_float64
from tfp_augbeta.runtime import Tensor, tf, tfd, tfp


class Poisson(ResponseDistribution):
    """The Poisson law, with a density that keeps its digits at large counts.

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
        return (y >= 0) & tf.equal(y, tf.floor(y)) & tf.math.is_finite(y)

    def prepare(self, y: Tensor) -> Prepared:
        y = tf.where(self.supports(y), y, tf.zeros_like(y))
        return y, special.saturated_poisson(y)

    def prepared_log_prob(self, prepared: Prepared) -> Tensor:
        y, saturated = prepared
        return saturated + special.poisson_log_ratio(y, self._value("mean"))

    def _cdf(self, y: Tensor) -> Tensor:
        finite = tf.where(tf.math.is_inf(y), tf.zeros_like(y), y)
        count, mean = in_float64(tf.floor(tf.maximum(finite, 0)), self._value("mean"))
        below = tf.cast(self._at_most(count, mean), self.dtype)
        below = tf.where(tf.math.is_inf(y), tf.ones_like(below), below)
        return tf.where(y < 0, tf.zeros_like(below), below)

    def _at_most(self, y: Tensor, mean: Tensor) -> Tensor:
        return tf.math.igammac(y + 1, mean)

    def _mean(self) -> Tensor:
        return self._over_batch(self._value("mean"))

    def _variance(self) -> Tensor:
        return self._mean()

    def _sample_n(self, n: Tensor, seed: Any = None) -> Tensor:
        return tfd.Poisson(self._mean()).sample(n, seed=seed)

    def _default_event_space_bijector(self) -> None:
        return None


class NegativeBinomial2(Poisson):
    """A Poisson law whose rate has a gamma factor; the variance is `mean + mean**2 / shape`.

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

    def _at_most(self, y: Tensor, mean: Tensor) -> Tensor:
        (shape,) = in_float64(self._gamma_shape())
        # At a large shape the incomplete beta function loses more digits than does the
        # expansion about the Poisson law to first order in 1 / shape.
        point = tf.exp(special.saturated_poisson(y) + special.poisson_log_ratio(y, mean))
        near_poisson = super()._at_most(y, mean) + point * mean * (mean - y) / (2 * shape)
        return tf.where(
            shape > tf.maximum(1e3 * mean, 1e7),
            tf.clip_by_value(near_poisson, 0, 1),
            tfp.math.betainc(shape, y + 1, shape / (shape + mean)),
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
    """The negative binomial law whose variance is `mean * (1 + dispersion)`.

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
