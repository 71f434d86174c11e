"""The base class of the response distributions, and the helpers that they share."""

from functools import reduce
from typing import Any

import numpy as np

from tfp_augbeta.backend.runtime import Distribution, Tensor, tf, tfd

type Prepared = tuple[Tensor, ...]


def _as_float(value: Any, dtype: Any) -> Tensor:
    if not tf.is_tensor(value):
        return tf.constant(np.asarray(value), dtype)
    return value if value.dtype.is_floating else tf.cast(value, dtype)


def in_float64(*values: Tensor) -> list[Tensor]:
    """Cast to float64: the incomplete gamma and beta functions fail in float32 at large values."""
    return [tf.cast(value, tf.float64) for value in values]


def is_count(y: Tensor) -> Tensor:
    """Test whether each value is one of 0, 1, 2, ..."""
    return (y >= 0) & tf.equal(y, tf.floor(y)) & tf.math.is_finite(y)


def off_the_bounds(draws: Tensor) -> Tensor:
    """Clip draws into (0, 1), since one that rounded to a bound would pass for a point mass."""
    limits = np.finfo(draws.dtype.as_numpy_dtype)
    return tf.clip_by_value(draws, limits.tiny / limits.eps, 1 - limits.epsneg)


class ResponseDistribution(Distribution):
    """A scalar distribution whose log density is split into a data step and a parameter step.

    `prepare` does the work that needs only the data. A fit runs it once, in float64, and then
    calls `prepared_log_prob`; `log_prob` calls both, so that the density is written once.
    """

    def __init__(self, arguments: dict[str, Any], tensors: tuple[str, ...], dtype: Any = None):
        arguments = {k: v for k, v in arguments.items() if k not in ("self", "__class__")}
        given = {name: arguments[name] for name in tensors if arguments[name] is not None}
        # A tensor's dtype outranks an array's, as elsewhere in TFP.
        ranked = sorted(given.values(), key=tf.is_tensor, reverse=True)
        typed = [tf.as_dtype(value.dtype) for value in ranked if hasattr(value, "dtype")]
        dtype = dtype or next((kind for kind in typed if kind.is_floating), tf.float32)
        self._given = {name: _as_float(value, dtype) for name, value in given.items()}
        super().__init__(
            dtype=dtype,
            reparameterization_type=tfd.NOT_REPARAMETERIZED,
            validate_args=arguments["validate_args"],
            allow_nan_stats=arguments["allow_nan_stats"],
            parameters=arguments,
            name=arguments["name"],
        )

    def prepare(self, y: Tensor) -> Prepared:
        """Precompute the functions of `y` that the log density needs, in the dtype of `y`."""
        raise NotImplementedError

    def prepared_log_prob(self, prepared: Prepared) -> Tensor:
        """Evaluate the log density from the result of `prepare`, for values in the support."""
        raise NotImplementedError

    def supports(self, y: Tensor) -> Tensor:
        """Test whether each value lies in the support."""
        raise NotImplementedError

    def broadcast(self, shape: Tensor) -> ResponseDistribution:
        """Return the same distribution with its parameters broadcast to this batch shape."""
        wider = {name: tf.broadcast_to(value, shape) for name, value in self._given.items()}
        return type(self)(**{**self.parameters, **wider})

    def sliced(self, shape: Tensor, slices: Any) -> ResponseDistribution:
        """Broadcast the distribution to this batch shape, and then slice the batch."""
        return self.broadcast(shape)[slices]

    def _value(self, name: str) -> Tensor:
        return tf.convert_to_tensor(self._given[name], self.dtype)

    def _complement(self, name: str) -> Tensor:
        exact = f"{name}_complement"
        return self._value(exact) if exact in self._given else 1 - self._value(name)

    def _over_batch(self, value: Tensor) -> Tensor:
        return tf.broadcast_to(value, self.batch_shape_tensor())

    def _log_prob(self, y: Tensor) -> Tensor:
        outside = tf.where(tf.math.is_nan(y), y, tf.constant(-np.inf, self.dtype))
        return tf.where(self.supports(y), self.prepared_log_prob(self.prepare(y)), outside)

    # TFP infers these from attributes named after the parameters, and `mean` is a method.
    def _batch_shape(self) -> Any:
        shapes = [value.shape for value in self._given.values()]
        return reduce(tf.broadcast_static_shape, shapes, tf.TensorShape([]))

    def _batch_shape_tensor(self) -> Tensor:
        shapes = [tf.shape(value) for value in self._given.values()]
        return reduce(tf.broadcast_dynamic_shape, shapes, tf.zeros([0], tf.int32))

    def _event_shape(self) -> Any:
        return tf.TensorShape([])

    def _event_shape_tensor(self) -> Tensor:
        return tf.zeros([0], tf.int32)

    def _sliced(self, slices: Any) -> dict[str, Any]:
        return {name: self._over_batch(value)[slices] for name, value in self._given.items()}

    def __getitem__(self, slices: Any) -> ResponseDistribution:
        return type(self)(**{**self.parameters, **self._sliced(slices)})

    def _parameter_control_dependencies(self, is_init: bool) -> list[Any]:
        if not self.validate_args:
            return []
        return [
            tf.debugging.assert_equal(tf.reduce_all(holds), True, message=f"{rule}.")
            for rule, holds in self._rules().items()
        ]

    def _rules(self) -> dict[str, Tensor]:
        """Return the conditions that `validate_args` checks, keyed by their error messages."""
        return {f"`{name}` must be positive": self._value(name) > 0 for name in self._given}
