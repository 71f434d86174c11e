"""Import TensorFlow quietly and quickly, and leave the rest of the process as it was found.

A few settings last, because TensorFlow keeps them for the whole process: TensorFloat-32 is off, and
its C++ code keeps the environment variables that it reads as it starts.
"""

import gc
import logging
import os
import sys
import tempfile
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

# During the import the garbage collector waits for this many new objects, in place of Python's
# 2,000. The import makes over half a million that last, which it would otherwise scan three times.
_IMPORT_THRESHOLD = 1_000_000

# Keras imports these for its plots and audio, and they would take a fifth of the start-up.
_KERAS_EXTRAS = (
    "matplotlib",
    "matplotlib.patches",
    "matplotlib.pyplot",
    "scipy.io",
    "scipy.io.wavfile",
    "scipy.signal",
)

# TensorFlow reads these once, so they need not outlast its start and reach JAX or a subprocess.
_START_UP_VARIABLES = {
    "TF_CPP_MIN_LOG_LEVEL": "3",  # Only fatal errors are logged; others arrive as exceptions.
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",  # Or merely starting takes all of every GPU's memory.
    # Each core runs a chain of its own, so splitting one operation among them only adds hand-offs.
    "XLA_FLAGS": (
        "--xla_cpu_prefer_vector_width=512 --xla_disable_hlo_passes=cpu-parallel-task-assigner"
    ),
}


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """Raise the garbage collector's threshold, so that it scans new objects once, at the end.

    Only the import gains from this. A fit makes too few lasting objects to matter.
    """
    young, *older = gc.get_threshold()
    if not (gc.isenabled() and young):  # The user has turned the collector off.
        yield
        return
    gc.set_threshold(max(young, _IMPORT_THRESHOLD), *older)
    try:
        yield
        gc.collect()  # After a partial collection, a full one would soon scan them all again.
    finally:
        gc.set_threshold(young, *older)


@contextmanager
def _standard_error_held() -> Iterator[None]:
    """Hold back what is written to standard error, and show it only if the block fails.

    TensorFlow's C++ logs several lines before it reads its own log level. Nothing is held from a
    user who has set that level, or XLA's flags, since an unknown flag ends the process from C++.
    """
    if {"TF_CPP_MIN_LOG_LEVEL", "XLA_FLAGS"} & os.environ.keys():
        yield
        return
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
def _imports_deferred(names: tuple[str, ...]) -> Iterator[None]:
    """Answer imports of these modules with stand-ins, which load the real ones when first used."""
    importer = threading.current_thread()

    class StandIn(ModuleType):
        def __getattr__(self, name: str) -> Any:
            if sys.modules.get(self.__name__) is self and threading.current_thread() is importer:
                if name.startswith("__"):  # An import statement looks for such names as __path__.
                    raise AttributeError(name)
                if child := stand_ins.get(f"{self.__name__}.{name}"):
                    return child
            withdraw()
            return getattr(import_module(self.__name__), name)

    def withdraw() -> None:
        for name, stand_in in stand_ins.items():
            if sys.modules.get(name) is stand_in:
                sys.modules.pop(name, None)

    stand_ins = {name: StandIn(name) for name in names if name not in sys.modules}
    for name, stand_in in stand_ins.items():
        stand_in.__spec__ = ModuleSpec(name, None)  # `find_spec` fails on a module without one.
        sys.modules[name] = stand_in
    try:
        yield
    finally:
        withdraw()


@contextmanager
def _variables_set(defaults: dict[str, str]) -> Iterator[None]:
    """Set those of these environment variables that the user has not, and remove them after."""
    ours = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(ours)
    try:
        yield
    finally:
        for name in ours:
            os.environ.pop(name, None)


def _worth_logging(record: logging.LogRecord) -> bool:
    """Drop TensorFlow's warnings about this package's own calls, which a user cannot act on."""
    callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    ours = (name.startswith("tfp_augbeta.") and name != __name__ for name in callers)
    return record.levelno >= logging.ERROR or not any(ours)


with (
    _fewer_collections(),
    _standard_error_held(),
    _variables_set(_START_UP_VARIABLES),
    warnings.catch_warnings(action="ignore"),
):
    # In this order TFP leaves its experimental and Keras-layer packages unloaded.
    with _imports_deferred(_KERAS_EXTRAS):
        import tensorflow_probability as tfp  # isort: skip
        import tensorflow as tf  # isort: skip

    # TensorFloat-32 rounds a GPU's matrix products to about three digits, too few for a gradient.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    tf.get_logger().addFilter(_worth_logging)
    Distribution: Any = tfp.distributions.Distribution
    Bijector: Any = tfp.bijectors.Bijector
    # This starts the devices and XLA now, while their greetings are held and the flags are set.
    with tf.device("/CPU:0"):
        tf.function(tf.identity, jit_compile=True, autograph=False)(tf.constant(0.0))

tfd = tfp.distributions
type Tensor = Any


class _Forked:
    """This stands in for TensorFlow in a forked child, where any operation would wait for ever."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):  # Tools such as `inspect` probe a module's values for these.
            raise AttributeError(name)
        raise RuntimeError(
            "This process was forked after TensorFlow had started, so it lacks TensorFlow's "
            "threads. Start processes by 'spawn', as in ProcessPoolExecutor(mp_context="
            "multiprocessing.get_context('spawn')), or use ab.screen or ab.replicate."
        )


def _withdraw_tensorflow() -> None:
    """Replace `tf` in every module of the package, since simulating and saving use it too."""
    real, stand_in = tf, _Forked()
    for name, module in list(sys.modules.items()):
        if name.startswith("tfp_augbeta.") and vars(module).get("tf") is real:
            vars(module)["tf"] = stand_in


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_withdraw_tensorflow)

HOST = "/device:CPU:0"
