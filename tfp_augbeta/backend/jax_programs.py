"""Run TensorFlow's compiled programs through JAX, which is how a fit reaches a TPU.

TensorFlow has no TPU build for this Python. It still traces each program and lowers it to
StableHLO, which JAX's client compiles and runs. Nothing here is a second copy of a model.
"""

import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfp_augbeta.backend.runtime import HOST, Tensor, tf

PLATFORM = "tpu"  # This is JAX's name for the device. Tests put "cpu" in its place.

_executables: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
_copies: dict[int, Any] = {}  # The device's copy of each living tensor, by the tensor's id.
_compiling = threading.Lock()


def jax_device() -> Any:
    """Return the first device, or None if JAX is not installed or finds none."""
    try:
        import jax

        return jax.devices(PLATFORM)[0]
    except ImportError, RuntimeError:
        return None


def through_jax(traced: Any, example: Sequence[Any]) -> Callable[[list[Tensor]], Any]:
    """Compile a `tf.function` for arguments like these, which must hold no 64-bit number.

    The result takes the arguments' tensors in a flat list, and returns tensors on the host.
    """
    import jax
    from jax.extend.backend import get_backend

    device, concrete = jax_device(), traced.get_concrete_function(*example)
    with _compiling:
        if concrete not in _executables:
            text = traced.experimental_get_compiler_ir(*example)(stage="stablehlo")
            _executables[concrete] = get_backend(PLATFORM).compile_and_load(text, [device])
    executable, form = _executables[concrete], concrete.structured_outputs

    def on_device(tensor: Tensor) -> Any:
        """Copy a tensor once, so that the data do not cross to the device at every call."""
        if (key := id(tensor)) not in _copies:
            _copies[key] = jax.device_put(tensor.numpy(), device)
            weakref.finalize(tensor, _copies.pop, key, None)
        return _copies[key]

    def call(tensors: list[Tensor]) -> Any:
        found = iter(executable.execute([*map(on_device, [*tensors, *concrete.captured_inputs])]))
        with tf.device(HOST):
            return tf.nest.map_structure(
                lambda leaf: None if leaf is None else tf.constant(np.asarray(next(found))), form
            )

    return call
