"""Map unconstrained coordinates to the supports of the priors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfp_augbeta.backend.runtime import Bijector, Tensor, tf

_LOWEST_START = 0.02  # A start between two ends lies at least this share of the way along,
_HIGHEST_START = 0.98  # and at most this share, where the logistic is not yet flat.
_INSIDE = 0.1  # A start at or beyond a support's only end is moved this far inside it.


class Constraints(Bijector):
    """This bijector maps each entry by the identity, an exponential or a logistic function.

    These serve supports with no, one and two finite ends. One masked expression covers the whole
    vector, which XLA compiles as one kernel.
    """

    def __init__(self, supports: Sequence[tuple[float, float]]):
        low, high = np.array(supports, dtype=float).reshape(-1, 2).T
        self.unbounded = np.isinf(low) & np.isinf(high)
        self._between = np.isfinite(low) & np.isfinite(high)
        self._from_end = ~self.unbounded & ~self._between
        self._end = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high, 0))
        self._reach = np.where(self._between, high - low, np.where(np.isinf(high), 1.0, -1.0))
        super().__init__(
            forward_min_event_ndims=1, parameters={"supports": supports}, name="Constraints"
        )

    @classmethod
    def _parameter_properties(cls, dtype: Any) -> dict[str, Any]:
        return {}

    def _stretched(self, x: Any, library: Any) -> tuple[Any, Any, Any]:
        """Return the values and two parts of their log derivatives, in NumPy or TensorFlow."""
        bounded = library.where(self.unbounded, library.zeros_like(x), x)
        growth = library.exp(bounded)
        damping = 1 + growth * self._between.astype(float)
        values = library.where(self.unbounded, x, growth / damping * self._reach + self._end)
        return values, bounded, damping

    def constrain(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the values and the log Jacobian. Unlike `forward`, this caches nothing."""
        if self.unbounded.all():
            return x, tf.zeros([], x.dtype)
        values, bounded, damping = self._stretched(x, tf)
        log_slopes = bounded - 2 * tf.math.log(damping)
        return values, tf.reduce_sum(log_slopes, -1) + float(np.log(np.abs(self._reach)).sum())

    def values(self, x: np.ndarray) -> np.ndarray:
        """Return the values alone, in NumPy, whose operations cost far less than TensorFlow's."""
        with np.errstate(over="ignore", invalid="ignore"):
            return self._stretched(x, np)[0]

    def free(self, values: np.ndarray) -> np.ndarray:
        """Return coordinates at or near these values, which may lie outside the supports."""
        share = (values - self._end) / self._reach
        share = np.where(
            self._between,
            share.clip(_LOWEST_START, _HIGHEST_START),
            np.where(share > 0, share, _INSIDE),
        )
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
