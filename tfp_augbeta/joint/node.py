"""Define the base class of the coroutine's nodes."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from tfp_augbeta.backend.runtime import Distribution, Tensor, tf, tfd


class NodeDistribution(Distribution):
    """This is a named node. Its batch shape is its `parents`' shape less the last `rank` axes."""

    def __init__(
        self,
        name: str,
        dtype: Any,
        event: Sequence[int],
        parents: Sequence[Any] = (),
        rank: int = 0,
    ):
        self._event = tf.TensorShape(event)
        self._parents, self._rank = [p for p in parents if tf.is_tensor(p)], rank
        super().__init__(
            dtype, tfd.NOT_REPARAMETERIZED, False, True, parameters={"name": name}, name=name
        )

    @classmethod
    def _parameter_properties(cls, dtype: Any, num_classes: Any = None) -> dict[str, Any]:
        return {}

    def _event_shape(self) -> Any:
        return self._event

    def _event_shape_tensor(self) -> Tensor:
        return tf.constant(self._event.as_list(), tf.int32)

    def _batch_shape(self) -> Any:
        shapes = [parent.shape[: -self._rank] for parent in self._parents]
        return reduce(tf.broadcast_static_shape, shapes, tf.TensorShape([]))

    def _batch_shape_tensor(self) -> Tensor:
        shapes = [tf.shape(parent)[: -self._rank] for parent in self._parents]
        return reduce(tf.broadcast_dynamic_shape, shapes, tf.zeros([0], tf.int32))
