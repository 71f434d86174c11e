"""Trace a function of a model's structure once, and call it with little overhead."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from tfp_augbeta.joint.structure import Structure
from tfp_augbeta.runtime import tf


@lru_cache(maxsize=32)
def compiled(function: Callable[..., Any], structure: Structure) -> Any:
    """The function as an XLA program, shared by every model with this structure."""
    return tf.function(partial(function, structure), jit_compile=True, autograph=False)


@lru_cache(maxsize=32)
def _graph(function: Callable[..., Any], structure: Structure) -> Any:
    return tf.function(partial(function, structure), autograph=False)


def bound_program(
    function: Callable[..., Any], structure: Structure, device: str, *example: Any, xla: bool = True
) -> Callable[..., Any]:
    """The program for nests of tensors like these; it returns tensors.

    Without XLA it runs several times slower, and has nothing to compile.
    """
    with tf.device(device):
        concrete = (compiled if xla else _graph)(function, structure).get_concrete_function(
            *example
        )

    def call(*arguments: Any) -> Any:
        # The public call checks every argument's type again, which can cost more than the program.
        tensors = [leaf for leaf in tf.nest.flatten(arguments) if leaf is not None]
        with tf.device(device):
            return concrete._call_flat(tensors, concrete.captured_inputs)

    return call
