"""Evaluate a TFP joint distribution without the checks that slow its tracing."""

from collections.abc import Callable, Sequence
from typing import Any

from tfp_augbeta.backend.runtime import Tensor, tfd


def unchecked_log_prob(model: Callable[[], Any], values: Sequence[Tensor], dtype: Any) -> Tensor:
    """Return a coroutine's `log_prob` at a value for every node.

    The public method first traces every node's sampler, twice, only to check its arguments.
    """
    return tfd.JointDistributionCoroutine(model, (dtype,) * len(values))._log_prob(values)
