"""The base class of the distributions that add point masses to another."""

from typing import Any

from tfp_augbeta.backend.runtime import Tensor, tf
from tfp_augbeta.distributions.base import ResponseDistribution
from tfp_augbeta.distributions.stock import as_response


class WrappingDistribution(ResponseDistribution):
    """A wrapper that takes its dtype from its `distribution`, and broadcasts with it."""

    def __init__(self, arguments: dict[str, Any], tensors: tuple[str, ...]):
        self._interior = as_response(arguments["distribution"])
        super().__init__(arguments, tensors, arguments["distribution"].dtype)

    @property
    def distribution(self) -> Any:
        """Return the wrapped distribution, without the point masses."""
        return self._parameters["distribution"]

    def _broadcast_interior(self) -> Any:
        return self._interior.broadcast(self.batch_shape_tensor())

    def _sliced(self, slices: Any) -> dict[str, Any]:
        return super()._sliced(slices) | {
            "distribution": self._interior.sliced(self.batch_shape_tensor(), slices)
        }

    def _batch_shape(self) -> Any:
        return tf.broadcast_static_shape(super()._batch_shape(), self.distribution.batch_shape)

    def _batch_shape_tensor(self) -> Tensor:
        return tf.broadcast_dynamic_shape(
            super()._batch_shape_tensor(), self.distribution.batch_shape_tensor()
        )
