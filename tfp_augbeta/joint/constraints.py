"""The map from unconstrained coordinates to the supports of the priors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfp_augbeta.backend.runtime import Bijector, Tensor, tf


class Constraints(Bijector):
    """Entry by entry: the identity, an exponential from one finite end, or a logistic between two.

    One masked expression serves the whole vector, which XLA compiles as one kernel.
    """

    def __init__(self, supports: Sequence[tuple[float, float]]):
        low, high = np.array(supports, dtype=float).reshape(-1, 2).T
        self.unbounded = np.isinf(low) & np.isinf(high)
        self._between = np.isfinite(low) & np.isfinite(high)
        self._from_end = ~self.unbounded & ~self._between
        self._end = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high, 0))
        self._reach = np.where(self._between, high - low, np.where(np.isinf(high), 1.0, -1.0))
        super().__init__(forward_min_event_ndims=1, parameters={"supports": supports}, name="Chart")

    @classmethod
    def _parameter_properties(cls, dtype: Any) -> dict[str, Any]:
        return {}

    def _stretched(self, x: Any, library: Any) -> tuple[Any, Any, Any]:
        """The values, and two parts of their log slopes. `library` is NumPy or TensorFlow."""
        bounded = library.where(self.unbounded, library.zeros_like(x), x)
        growth = library.exp(bounded)
        damping = 1 + growth * self._between.astype(float)
        values = library.where(self.unbounded, x, growth / damping * self._reach + self._end)
        return values, bounded, damping

    def constrain(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The values, and the log determinant. Unlike `forward`, this caches nothing."""
        if self.unbounded.all():
            return x, tf.zeros([], x.dtype)
        values, bounded, damping = self._stretched(x, tf)
        log_slopes = bounded - 2 * tf.math.log(damping)
        return values, tf.reduce_sum(log_slopes, -1) + float(np.log(np.abs(self._reach)).sum())

    def values(self, x: np.ndarray) -> np.ndarray:
        """The values alone, in NumPy, where an operation costs far less than in TensorFlow."""
        with np.errstate(over="ignore", invalid="ignore"):
            return self._stretched(x, np)[0]

    def free(self, values: np.ndarray) -> np.ndarray:
        """Coordinates at or near these values, which may lie outside the supports."""
        share = (values - self._end) / self._reach
        share = np.where(self._between, share.clip(0.02, 0.98), np.where(share > 0, share, 0.1))
        inside = np.where(self.unbounded, values, self._end + self._reach * share)
        return self._inverse(tf.constant(inside)).numpy()

    def _forward(self, x: Tensor) -> Tensor:
        return self.constrain(x)[0]

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self.constrain(x)[1] + tf.zeros_like(x[..., 0])

    def _inverse(self, y: Tensor) -> Tensor:
        share = tf.where(self.unbounded, tf.constant(0.5, y.dtype), (y - self._end) / self._reach)
        x = tf.math.log(share) - tf.math.log1p(-share * self._between.astype(float))
        return tf.where(self.unbounded, y, x)
