"""Any scalar TFP distribution, in the role of a response."""

from dataclasses import dataclass
from typing import Any

from tfp_augbeta.distributions.base import Prepared, ResponseDistribution
from tfp_augbeta.runtime import Tensor, tfd


@dataclass(frozen=True)
class Unprepared:
    """Gives a distribution that has nothing to prepare the methods that a fit calls."""

    distribution: Any

    def prepare(self, y: Tensor) -> Prepared:
        return (y,)

    def prepared_log_prob(self, prepared: Prepared) -> Tensor:
        return self.distribution.log_prob(prepared[0])

    def broadcast(self, shape: Tensor) -> Any:
        return tfd.BatchBroadcast(self.distribution, to_shape=shape)

    def sliced(self, shape: Tensor, slices: Any) -> Any:
        # A `BatchBroadcast` cannot be sliced.
        return self.distribution._broadcast_parameters_with_batch_shape(shape)[slices]


def as_response(distribution: Any) -> Any:
    """The distribution itself if it can prepare a response, or else a wrapper that can."""
    if isinstance(distribution, ResponseDistribution):
        return distribution
    return Unprepared(distribution)
