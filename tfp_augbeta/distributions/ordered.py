"""Kubinec's ordered Beta distribution, whose mean sets both the point masses and the Beta part."""

from typing import Any

from tfp_augbeta.backend.runtime import Tensor, tf
from tfp_augbeta.distributions.augmented import BoundaryAugmented
from tfp_augbeta.distributions.base import Prepared, ResponseDistribution
from tfp_augbeta.distributions.beta import Beta


class OrderedBeta(ResponseDistribution):
    """A Beta distribution with point masses at 0 and 1 that follow an ordered logit model.

    P(0) = expit(cut_zero - logit mean), and P(1) = expit(logit mean - cut_one).

    Parameters
    ----------
    mean, precision, resolution, mean_complement
        As for `Beta`, which is the distribution of the values inside the bounds.
    cut_zero, cut_one
        The cutpoints. Unless the second is the larger, no value lies inside the bounds.
    """

    def __init__(
        self,
        mean: Tensor,
        precision: Tensor,
        cut_zero: Tensor,
        cut_one: Tensor,
        *,
        resolution: float = 0.0,
        mean_complement: Tensor | None = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "OrderedBeta",
    ):
        tensors = ("mean", "precision", "cut_zero", "cut_one", "mean_complement")
        super().__init__(dict(locals()), tensors)

    @property
    def distribution(self) -> Beta:
        """Return the Beta distribution of the values strictly between the bounds."""
        return Beta(
            self._value("mean"),
            self._value("precision"),
            resolution=self._parameters["resolution"],
            mean_complement=self._complement("mean"),
        )

    def _augmented(self) -> BoundaryAugmented:
        mean, complement = self._value("mean"), self._complement("mean")
        low = self._value("cut_zero")
        high = tf.maximum(self._value("cut_one"), low)
        down, up = complement * tf.exp(low), mean * tf.exp(-high)
        below, above = 1 / (mean + down), 1 / (complement + up)
        inside = (mean * below) * (complement * above) * -tf.math.expm1(low - high)
        return BoundaryAugmented(self.distribution, down * below, up * above, inside=inside)

    def supports(self, y: Tensor) -> Tensor:
        return (y >= 0) & (y <= 1)

    def prepare(self, y: Tensor) -> Prepared:
        return self._augmented().prepare(y)

    def prepared_log_prob(self, prepared: Prepared) -> Tensor:
        return self._augmented().prepared_log_prob(prepared)

    def _cdf(self, y: Tensor) -> Tensor:
        return self._augmented().cdf(y)

    def _mean(self) -> Tensor:
        return self._augmented().mean()

    def _variance(self) -> Tensor:
        return self._augmented().variance()

    def _sample_n(self, n: Tensor, seed: Any = None) -> Tensor:
        return self._augmented().sample(n, seed=seed)

    def _rules(self) -> dict[str, Tensor]:
        ordered = self._value("cut_zero") < self._value("cut_one")
        return self.distribution._rules() | {"`cut_zero` must be below `cut_one`": ordered}
