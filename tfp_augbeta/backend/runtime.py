"""The one place that imports TensorFlow: quietly, quickly, and set up for chains in threads."""

import gc
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

_MANY_OBJECTS = 50_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """Importing and tracing make millions of lasting objects, which collections only rescan."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            # Counting the frozen objects takes longer than scanning a small fit's new ones.
            if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
                gc.freeze()  # With the next line, moves them to the oldest generation unscanned.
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


@contextmanager
def _extras_hidden() -> Iterator[None]:
    """TensorFlow loads Keras, whose optional plots and audio would take a fifth of the start-up."""
    hidden = [name for name in ("matplotlib", "scipy.signal") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


@contextmanager
def _xla_flags() -> Iterator[None]:
    """XLA reads its flags once, so they need not outlast that and reach JAX or a subprocess.

    Each core runs a chain of its own, and splitting one operation among them only adds hand-offs.
    """
    theirs = os.environ.get("XLA_FLAGS")
    if theirs is None:
        os.environ["XLA_FLAGS"] = (
            "--xla_cpu_prefer_vector_width=512 --xla_disable_hlo_passes=cpu-parallel-task-assigner"
        )
    try:
        yield
    finally:
        if theirs is None:
            del os.environ["XLA_FLAGS"]


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
_ours = "tensorflow" not in sys.modules
with collector_paused(), _standard_error_held(), _xla_flags(), warnings.catch_warnings():
    warnings.simplefilter("ignore")
    # In this order TFP leaves its experimental and Keras-layer packages unloaded.
    with _extras_hidden():
        import tensorflow_probability as tfp  # isort: skip
        import tensorflow as tf  # isort: skip

    tf.config.experimental.enable_tensor_float_32_execution(False)
    if _ours:
        tf.get_logger().setLevel("ERROR")
    Distribution: Any = tfp.distributions.Distribution
    Bijector: Any = tfp.bijectors.Bijector
    # Starts the devices and XLA now, while their greetings are held and the flags are set.
    with tf.device("/CPU:0"):
        tf.function(tf.identity, jit_compile=True, autograph=False)(tf.constant(0.0))

tfd = tfp.distributions
type Tensor = Any


class _Forked:
    """Stands in for TensorFlow in a forked child, where any operation would wait for ever."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):  # Tools such as `inspect` probe a module's values for these.
            raise AttributeError(name)
        raise RuntimeError(
            "This process was forked after TensorFlow had started, so it lacks TensorFlow's "
            "threads. Start processes by 'spawn', as in ProcessPoolExecutor(mp_context="
            "multiprocessing.get_context('spawn')), or use ab.screen or ab.replicate."
        )


def _withdraw_tensorflow() -> None:
    """Simulating and saving run operations as fitting does, so every module's name is replaced."""
    real, stand_in = tf, _Forked()
    for name, module in list(sys.modules.items()):
        if name.startswith("tfp_augbeta.") and vars(module).get("tf") is real:
            vars(module)["tf"] = stand_in


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_withdraw_tensorflow)

HOST = "/device:CPU:0"
