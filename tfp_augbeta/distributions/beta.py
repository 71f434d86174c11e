"""The Beta and Beta rectangular distributions, parameterised by mean and precision."""

from typing import Any

from tfp_augbeta.backend.runtime import Tensor, tf, tfd, tfp
from tfp_augbeta.distributions.base import (
    Prepared,
    ResponseDistribution,
    in_float64,
    off_the_bounds,
)
from tfp_augbeta.distributions.special import beta_log_density


class Beta(ResponseDistribution):
    """The Beta distribution on the open interval (0, 1).

    Parameters
    ----------
    mean, precision
        The concentrations are `mean * precision` and `(1 - mean) * precision`.
    resolution
        The step that values were rounded to. It adds `resolution**2 / (12 mean (1 - mean))`
        to `1 / precision`, so that equal scores cannot have an unbounded density.
    mean_complement
        `1 - mean`, for callers who have it more exactly than the subtraction would give it.
    """

    def __init__(
        self,
        mean: Tensor,
        precision: Tensor,
        *,
        resolution: float = 0.0,
        mean_complement: Tensor | None = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Beta",
    ):
        super().__init__(dict(locals()), ("mean", "precision", "mean_complement"))

    def _precision(self) -> Tensor:
        precision, step = self._value("precision"), self._parameters["resolution"]
        if not step:
            return precision
        return 1 / (
            1 / precision + (step**2 / 12) / (self._value("mean") * self._complement("mean"))
        )

    def _concentrations(self) -> tuple[Tensor, Tensor]:
        precision = self._precision()
        return self._value("mean") * precision, self._complement("mean") * precision

    def supports(self, y: Tensor) -> Tensor:
        return (y > 0) & (y < 1)

    def prepare(self, y: Tensor) -> Prepared:
        # A stand-in outside the support keeps the gradients of the other rows finite.
        y = tf.where(self.supports(y), y, tf.constant(0.5, y.dtype))
        return y, 1 - y, tf.math.log(y) + tf.math.log1p(-y)

    def prepared_log_prob(self, prepared: Prepared) -> Tensor:
        return beta_log_density(*self._concentrations(), *prepared)

    def _cdf(self, y: Tensor) -> Tensor:
        arguments = in_float64(*self._concentrations(), tf.clip_by_value(y, 0, 1))
        return tf.cast(tfp.math.betainc(*arguments), self.dtype)

    def _mean(self) -> Tensor:
        return self._over_batch(self._value("mean"))

    def _variance(self) -> Tensor:
        a, b = self._concentrations()
        return (a / (a + b)) * (b / (a + b)) / (a + b + 1)

    def _sample_n(self, n: Tensor, seed: Any = None) -> Tensor:
        log_a, log_b = (
            tfd.ExpGamma(self._over_batch(concentration), 1).sample(n, seed=part)
            for concentration, part in zip(
                self._concentrations(), tfp.random.split_seed(seed), strict=True
            )
        )
        return off_the_bounds(tf.sigmoid(log_a - log_b))

    def _default_event_space_bijector(self) -> Any:
        return tfp.bijectors.Sigmoid()

    def _rules(self) -> dict[str, Tensor]:
        return {
            "`mean` must be in (0, 1)": (self._value("mean") > 0) & (self._complement("mean") > 0),
            "`precision` must be positive": self._value("precision") > 0,
        }


class BetaRectangular(Beta):
    """A mixture of a Beta distribution and the uniform on (0, 1), as in Wang and Luo.

    The uniform part has weight `q = alpha (1 - |2 mean - 1|)`, and the Beta part has the mean
    that leaves the mixture's at `mean`.

    Parameters
    ----------
    mean, precision, resolution, mean_complement
        As for `Beta`.
    alpha
        The tail weight, in [0, 1); 0 gives `Beta`.
    """

    def __init__(
        self,
        mean: Tensor,
        precision: Tensor,
        alpha: Tensor,
        *,
        resolution: float = 0.0,
        mean_complement: Tensor | None = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "BetaRectangular",
    ):
        ResponseDistribution.__init__(
            self, dict(locals()), ("mean", "precision", "alpha", "mean_complement")
        )

    def _mixture(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the uniform component's weight and the Beta component's two concentrations."""
        mean, complement = self._value("mean"), self._complement("mean")
        half = self._value("alpha") * tf.minimum(mean, complement)
        scale = self._precision() / (1 - 2 * half)
        return 2 * half, (mean - half) * scale, (complement - half) * scale

    def _concentrations(self) -> tuple[Tensor, Tensor]:
        return self._mixture()[1:]

    def prepared_log_prob(self, prepared: Prepared) -> Tensor:
        weight, a, b = self._mixture()
        log_beta = beta_log_density(a, b, *prepared)
        # Factoring out the Beta part where it is the larger keeps the exponential in range.
        factored = (log_beta > 0) | (weight <= 0)
        small = tf.exp(-tf.where(factored, tf.nn.relu(log_beta), -log_beta))
        rest = tf.where(factored, 1 - weight + weight * small, weight + (1 - weight) * small)
        return tf.where(factored, log_beta, tf.zeros([], self.dtype)) + tf.math.log(rest)

    def uniform_probability(self, y: Tensor) -> Tensor:
        """Compute the probability that each value came from the uniform part; 0 outside (0, 1)."""
        y = tf.convert_to_tensor(y, self.dtype)
        share = tf.exp(tf.math.log(self._mixture()[0]) - self.prepared_log_prob(self.prepare(y)))
        return tf.where(self.supports(y), tf.minimum(share, 1), tf.zeros_like(share))

    def _cdf(self, y: Tensor) -> Tensor:
        weight = self._mixture()[0]
        return weight * tf.clip_by_value(y, 0, 1) + (1 - weight) * super()._cdf(y)

    def _variance(self) -> Tensor:
        weight, a, b = self._mixture()
        between = weight * tf.square(a / (a + b) - 0.5)
        return weight / 12 + (1 - weight) * (super()._variance() + between)

    def _sample_n(self, n: Tensor, seed: Any = None) -> Tensor:
        beta_seed, choice_seed, flat_seed = tfp.random.split_seed(seed, 3)
        beta = super()._sample_n(n, beta_seed)
        choice, flat = (
            tf.random.stateless_uniform(tf.shape(beta), part, dtype=self.dtype)
            for part in (choice_seed, flat_seed)
        )
        return tf.where(choice < self._mixture()[0], off_the_bounds(flat), beta)

    def _rules(self) -> dict[str, Tensor]:
        alpha = self._value("alpha")
        return super()._rules() | {"`alpha` must be in [0, 1)": (alpha >= 0) & (alpha < 1)}
