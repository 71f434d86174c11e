"""Point masses at the bounds of a distribution on (0, 1)."""

from typing import Any

from tfp_augbeta.backend.runtime import Tensor, tf, tfp
from tfp_augbeta.distributions.base import Prepared, off_the_bounds
from tfp_augbeta.distributions.wrapping import WrappingDistribution


class BoundaryAugmented(WrappingDistribution):
    """A distribution on [0, 1] with point masses at its bounds.

    `log_prob` is a log probability on a bound and a log density between them.

    Parameters
    ----------
    distribution
        The distribution of the values strictly inside (0, 1).
    zero, one
        P(y = 0) and P(y = 1). Leave one out where that bound cannot occur.
    inside
        `1 - zero - one`, for callers who have it more exactly than the subtraction would give it.
    """

    def __init__(
        self,
        distribution: Any,
        zero: Tensor | None = None,
        one: Tensor | None = None,
        *,
        inside: Tensor | None = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "BoundaryAugmented",
    ):
        super().__init__(dict(locals()), ("zero", "one", "inside"))

    def _masses(self) -> dict[int, Tensor]:
        names = enumerate(("zero", "one"))
        return {bound: self._value(name) for bound, name in names if name in self._given}

    def _mass(self, bound: int) -> Tensor:
        return self._masses().get(bound, tf.zeros([], self.dtype))

    def _inside(self) -> Tensor:
        if "inside" in self._given:
            return self._value("inside")
        return 1 - self._mass(0) - self._mass(1)

    def supports(self, y: Tensor) -> Tensor:
        supported = (y > 0) & (y < 1)
        for bound in self._masses():
            supported |= tf.equal(y, bound)
        return supported

    def prepare(self, y: Tensor) -> Prepared:
        inside = (y > 0) & (y < 1)
        interior = tf.where(inside, y, tf.constant(0.5, y.dtype))
        # The bound that each value sits on, or 1/2: exact in either float width.
        return tf.where(inside, tf.constant(0.5, y.dtype), y), *self._interior.prepare(interior)

    def prepared_log_prob(self, prepared: Prepared) -> Tensor:
        place, probability = prepared[0], self._inside()
        for bound, mass in self._masses().items():
            probability = tf.where(tf.equal(place, bound), mass, probability)
        density = self._interior.prepared_log_prob(prepared[1:])
        return tf.math.log(probability) + tf.where(
            tf.equal(place, 0.5), density, tf.zeros([], self.dtype)
        )

    def _cdf(self, y: Tensor) -> Tensor:
        below = self._mass(0) + self._inside() * self.distribution.cdf(tf.clip_by_value(y, 0, 1))
        return tf.where(y < 0, tf.zeros_like(below), tf.where(y >= 1, tf.ones_like(below), below))

    def _mean(self) -> Tensor:
        return self._over_batch(self._mass(1) + self._inside() * self.distribution.mean())

    def _variance(self) -> Tensor:
        mean, interior = self._mean(), self.distribution
        return (
            self._mass(0) * tf.square(mean)
            + self._mass(1) * tf.square(1 - mean)
            + self._inside() * (interior.variance() + tf.square(interior.mean() - mean))
        )

    def _sample_n(self, n: Tensor, seed: Any = None) -> Tensor:
        interior_seed, choice_seed = tfp.random.split_seed(seed)
        draws = off_the_bounds(self._broadcast_interior().sample(n, seed=interior_seed))
        choice = tf.random.stateless_uniform(tf.shape(draws), choice_seed, dtype=self.dtype)
        draws = tf.where(choice < self._mass(0), tf.zeros_like(draws), draws)
        return tf.where(1 - choice <= self._mass(1), tf.ones_like(draws), draws)

    def _rules(self) -> dict[str, Tensor]:
        valid = (self._mass(0) >= 0) & (self._mass(1) >= 0) & (self._inside() >= 0)
        return {"`zero` and `one` must be probabilities that sum to at most 1": valid}
