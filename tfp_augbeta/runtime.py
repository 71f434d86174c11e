"""The one place that imports TensorFlow: quietly, quickly, and set up for chains in threads."""

import gc
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


@contextmanager
def collector_paused() -> Iterator[None]:
    """Importing and tracing make millions of lasting objects, which collections only rescan."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if not gc.get_freeze_count():  # Moves them to the oldest generation unscanned.
                gc.freeze()
                gc.unfreeze()
            gc.enable()


@contextmanager
def _standard_error_held() -> Iterator[None]:
    """Show what is written to the descriptor only on failure.

    TensorFlow's C++ logs several lines before it reads its own log level.
    """
    with tempfile.TemporaryFile() as held:
        original = os.dup(2)
        os.dup2(held.fileno(), 2)
        try:
            yield
        except Exception:
            held.seek(0)
            os.write(original, held.read())
            raise
        finally:
            os.dup2(original, 2)
            os.close(original)


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
_ours = "tensorflow" not in sys.modules
with collector_paused(), _standard_error_held(), warnings.catch_warnings():
    warnings.simplefilter("ignore")
    # In this order TFP leaves its experimental and Keras-layer packages unloaded.
    import tensorflow_probability as tfp  # isort: skip
    import tensorflow as tf  # isort: skip

    tf.config.experimental.enable_tensor_float_32_execution(False)
    if _ours:
        tf.get_logger().setLevel("ERROR")
    # Each core runs a chain of its own, so splitting one operation only adds hand-offs.
    # The setting is refused once TensorFlow has run anything, and then the user's stands.
    with suppress(RuntimeError):
        if not tf.config.threading.get_intra_op_parallelism_threads():
            tf.config.threading.set_intra_op_parallelism_threads(1)
    Distribution: Any = tfp.distributions.Distribution
    Bijector: Any = tfp.bijectors.Bijector
    tf.config.list_logical_devices()

tfd = tfp.distributions
Tensor = Any

__all__ = ["Bijector", "Distribution", "Tensor", "collector_paused", "tf", "tfd", "tfp"]
