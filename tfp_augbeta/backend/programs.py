"""Trace a function of a model's structure once, and call it with little overhead."""

import gc
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

from tfp_augbeta.backend.devices import TPU, tensors_on
from tfp_augbeta.backend.jax_programs import through_jax
from tfp_augbeta.backend.runtime import tf

from tensorflow.python.framework import ops  # isort: skip

_gradient_registry: dict[str, Any] = ops._gradient_registry._registry
# A fit makes from two traces to about six, so the programs of the last several models are kept.
_MOST_TRACES = 32
_KEPT_SHARE = 0.75  # A quarter of the traces go at once, so that garbage is seldom collected.


class _Program:
    """This wraps a function of one structure, and traces it for each new shape of arguments."""

    def __init__(self, function: Callable[..., Any], structure: Hashable, xla: bool):
        self.tracing = False
        self._gradients: set[str] = set()

        def program(*arguments: Any) -> Any:
            known, self.tracing = set(_gradient_registry), True
            try:
                return function(structure, *arguments)
            finally:
                self._gradients |= set(_gradient_registry) - known
                self.tracing = False

        self.traced = tf.function(program, jit_compile=xla or None, autograph=False)

    def release(self) -> None:
        """Unregister custom gradients, which TensorFlow would keep for good with their graphs."""
        for name in self._gradients:
            if name.startswith("CustomGradient-"):
                _gradient_registry.pop(name, None)


class _Programs:
    """This caches the most recently used programs, within a limit on their traces.

    TensorFlow never frees what XLA has compiled, so compiling again costs memory as well as time.
    The limit therefore grows whenever a dropped program is wanted again, as in a long screen.
    """

    def __init__(self, most: int):
        self._most = most
        self._kept: OrderedDict[tuple[Any, ...], _Program] = OrderedDict()
        self._dropped: set[int] = set()
        self._lock = threading.Lock()

    def get(self, function: Callable[..., Any], structure: Hashable, xla: bool) -> Any:
        key = function, structure, xla
        with self._lock:
            if key not in self._kept:
                self._most += hash(key) in self._dropped
                self._kept[key] = _Program(*key)
            self._kept.move_to_end(key)
            # A trace in another thread may still need a gradient that these have noted as theirs.
            if self._traces() > self._most and not any(p.tracing for p in self._kept.values()):
                self._drop_oldest()
            return self._kept[key].traced

    def _traces(self) -> int:
        return sum(p.traced.experimental_get_tracing_count() for p in self._kept.values())

    def _drop_oldest(self) -> None:
        """Drop the oldest programs, several at once since only a full collection frees a graph."""
        while len(self._kept) > 1 and self._traces() > _KEPT_SHARE * self._most:
            oldest = next(iter(self._kept))
            self._kept.pop(oldest).release()
            self._dropped.add(hash(oldest))
        gc.collect()


_programs = _Programs(_MOST_TRACES)


def compiled(function: Callable[..., Any], structure: Hashable) -> Any:
    """Return the function as an XLA program, shared by every model with this structure."""
    return _programs.get(function, structure, xla=True)


def bound_program(
    function: Callable[..., Any], structure: Hashable, device: str, *example: Any, xla: bool = True
) -> Callable[..., Any]:
    """Return a program that takes nests of tensors like `example`, and returns tensors.

    Without XLA it runs several times slower, and has nothing to compile.
    """
    with tensors_on(device):
        traced = compiled(function, structure) if xla else _programs.get(function, structure, False)
        concrete = traced.get_concrete_function(*example)
        foreign = through_jax(traced, example) if xla and device == TPU else None

    def call(*arguments: Any) -> Any:
        # The public call checks every argument's type again, which can cost more than the program.
        tensors = [leaf for leaf in tf.nest.flatten(arguments) if leaf is not None]
        if foreign:
            return foreign(tensors)
        with tensors_on(device):
            return concrete._call_flat(tensors, concrete.captured_inputs)

    return call
