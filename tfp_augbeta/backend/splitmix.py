"""Generate random numbers for the NUTS kernel in a way that is quick to compile.

TFP draws from Philox at eight places in the kernel, and XLA spends a third of its compile time on
them. This is SplitMix64 (Steele, Lea and Flood, 2014) behind the four functions that the kernel
calls. A seed is one well-mixed `uint64`.
"""

from typing import Any

import numpy as np

from tfp_augbeta.backend.runtime import Tensor, tf

_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def _outputs(seed: Tensor, places: np.ndarray) -> Tensor:
    """Return the generator's outputs at these places, counting from 1, from the state `seed`."""
    bits = seed + np.multiply(places, _GAMMA, dtype=np.uint64, casting="unsafe")
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ tf.bitwise.right_shift(bits, shift)) * np.uint64(multiplier)
    return bits ^ tf.bitwise.right_shift(bits, 31)


def _fraction(bits: Tensor, dtype: Any) -> Tensor:
    """Convert bits to a float strictly between 0 and 1, symmetrically about 1/2."""
    digits = np.finfo(dtype.as_numpy_dtype).nmant
    whole = tf.cast(
        tf.bitwise.right_shift(bits, 64 - digits), tf.int32 if digits < 32 else tf.int64
    )
    return (tf.cast(whole, dtype) + 0.5) * 2.0**-digits


def sanitize_seed(seed: Tensor) -> Tensor:
    return seed


def split_seed(seed: Tensor, n: int = 2) -> list[Tensor]:
    return [_outputs(seed, np.array(place + 1)) for place in range(n)]


def _stream(shape: Any, seed: Tensor) -> Tensor:
    sizes = tf.get_static_value(shape)
    return _outputs(seed, np.arange(1, np.prod(sizes, dtype=int) + 1).reshape(sizes))


def uniform(shape: Any, dtype: Any, seed: Tensor, minval: int = 0, maxval: int = 1) -> Tensor:
    fraction = _fraction(_stream(shape, seed), dtype if dtype.is_floating else tf.float32)
    return tf.cast(minval + (maxval - minval) * fraction, dtype)


def normal(shape: Any, dtype: Any, seed: Tensor) -> Tensor:
    return 2**0.5 * tf.math.erfinv(2 * _fraction(_stream(shape, seed), dtype) - 1)
