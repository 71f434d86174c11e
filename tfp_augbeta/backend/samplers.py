"""TFP's NUTS kernel, with the two changes that need its private parts."""

from importlib.util import find_spec, module_from_spec
from typing import Any

from tfp_augbeta.backend import splitmix
from tfp_augbeta.backend.runtime import Tensor, tfp


def _own_copy(name: str) -> Any:
    """A second instance of a module, so that a change to it reaches no other user."""
    spec: Any = find_spec(name)
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


_nuts = _own_copy(tfp.mcmc.NoUTurnSampler.__module__)
_nuts.samplers = splitmix


def _with_depth(sampler: type) -> type:
    """TFP's kernel, with a depth limit that can change without a new program."""

    class Sampler(sampler):
        depth: Tensor

        @property
        def max_tree_depth(self) -> Tensor:
            return self.depth

    return Sampler


SplitMixSampler = _with_depth(_nuts.NoUTurnSampler)
# SplitMix multiplies 64-bit integers, which are not native to a TPU. TFP's own random numbers take
# 32-bit seeds, and TensorFlow lowers their generator as each kind of device needs.
StockSampler = _with_depth(tfp.mcmc.NoUTurnSampler)


def results_at(log_density: Tensor, gradient: Tensor, step_size: Tensor) -> Any:
    """Make the record from which the kernel takes its next step.

    TFP's `bootstrap_results` would compile a second copy of the gradient to make it.
    """
    return _nuts.NUTSKernelResults(log_density, [gradient], step_size, *[None] * 7)
