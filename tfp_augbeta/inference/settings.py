"""Check the arguments of `Model.fit`. Nothing here imports TensorFlow."""

import os
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from tfp_augbeta.errors import InputError, choices
from tfp_augbeta.spec.records import Specification

_EFFECT_BUDGET = 25_000_000  # Draws of group effects are thinned to this many numbers.
_MOST_NODES = 50_000  # A product rule grows as a power of the effects, so its size is capped.
_MOST_KEPT = 250_000_000  # This many draws of the parameters take 2 GB.
NO_FLOAT64 = "This fit needs float64, which a TPU lacks. Run it on a CPU or a GPU."
_MANY_CHAINS = 16  # Nested R-hat then has four sets of four chains.
_SHORT = range(20, 500)  # Fewer draws give no ESS, and longer chains can each be judged alone.


@dataclass(frozen=True)
class Settings:
    """The checked arguments of a fit, in which None leaves a choice to the fit.

    `seeded` is whether the caller gave the seed. A `brisk` fit is one of many; see `Problem`.
    """

    method: str
    chains: int
    draws: int
    warmup: int | None
    thin: int | None
    nodes: int | None
    seed: int
    device: str | None
    dtype: str | None
    seeded: bool = True
    batched: bool = False
    strategy: Any = None
    brisk: bool = False

    @property
    def superchains(self) -> int | None:
        """The number of equal sets that nested R-hat compares, for many short chains in a batch."""
        if not self.batched or self.chains < _MANY_CHAINS or self.draws not in _SHORT:
            return None
        return next((k for k in range(4, self.chains // 2 + 1) if self.chains % k == 0), None)

    def effect_step(self, dimension: int) -> int:
        """Return n, where one draw in every n keeps its group effects."""
        return -(-self.chains * self.draws * dimension // _EFFECT_BUDGET)


def whole_number(name: str, value: Any, least: int, most: float = np.inf) -> int:
    """Return an argument that is a whole number in this range, and refuse any other."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        span = f"from {least} to {most:,}" if most < np.inf else f"of at least {least}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}.")
    return int(value)


def _one_of(name: str, value: Any, allowed: tuple[str, ...]) -> Any:
    if value not in allowed:
        raise InputError(f"Unknown {name} {value!r}. {choices(value, allowed)}")
    return value


def check_seed(seed: Any) -> int:
    """Return the seed, or a fresh one that the caller can record."""
    return (
        int(np.random.default_rng().integers(2**31))
        if seed is None
        else whole_number("seed", seed, 0)
    )


def _checked_nodes(specification: Specification, method: str, nodes: Any) -> int:
    if method != "ml":
        raise InputError("nodes is for method='ml'. Leave it out.")
    nodes, factors = whole_number("nodes", nodes, 1, 1000), specification.factors
    effects = max((len(factor.effects) for factor in factors), default=0)
    if nodes ** (effects + 2 * (len(factors) > 1)) > _MOST_NODES:
        raise InputError(
            f"{nodes} nodes for each of this model's effects are past the limit of "
            f"{_MOST_NODES:,} in all. Leave nodes out, for a quasi-random rule."
        )
    return nodes


def _check_nuts_options(
    specification: Specification, method: str, batched: Any, strategy: Any, checkpoint: Any
) -> None:
    if not isinstance(batched, bool | np.bool_):
        raise InputError(f"batched must be True or False, not {batched!r}.")
    if checkpoint is not None and not isinstance(checkpoint, str | os.PathLike):
        raise InputError(f"checkpoint must be the path of a file, not {checkpoint!r}.")
    given = {"batched": batched or None, "strategy": strategy, "checkpoint": checkpoint}
    for name, value in given.items():
        if value is not None and method != "nuts":
            raise InputError(f"{name} is for method='nuts'. Leave it out.")
    if strategy is not None and not hasattr(strategy, "num_replicas_in_sync"):
        raise InputError(
            f"strategy must be one of tf.distribute's, like MirroredStrategy(), not {strategy!r}."
        )
    if strategy is not None and len(specification.factors) > 2:
        raise InputError(
            f"A strategy serves at most two grouping factors, and this model has "
            f"{len(specification.factors)}. Leave strategy out."
        )


def check_settings(
    specification: Specification,
    method: Any,
    chains: Any,
    draws: Any,
    warmup: Any,
    thin: Any,
    nodes: Any,
    seed: Any,
    device: Any,
    dtype: Any,
    batched: Any = False,
    strategy: Any = None,
    checkpoint: Any = None,
) -> Settings:
    """Refuse arguments that cannot be met, and fill in the defaults."""
    labels = len(specification.labels)
    sampling = _one_of("method", method, ("nuts", "advi", "ml")) == "nuts"
    chains = whole_number("chains", 4 if chains is None else chains, 1, 1024) if sampling else 1
    draws = whole_number("draws", (1000 if sampling else 4000) if draws is None else draws, 4)
    if chains * draws * labels > _MOST_KEPT:
        raise InputError(
            f"chains * draws * parameters is {chains * draws * labels:,}, and the limit is "
            f"{_MOST_KEPT:,}. Ask for fewer draws."
        )
    float_type = getattr(dtype, "name", getattr(dtype, "__name__", dtype))
    if method == "ml" and float_type == "float32":
        raise InputError("Maximum likelihood needs float64. Leave dtype out.")
    if method == "ml" and specification.weights:
        raise InputError(
            "A penalised smooth is fitted by method='nuts' or 'advi'. For maximum likelihood, "
            "use a spline with no penalty, such as bs(time, df=4)."
        )
    _check_nuts_options(specification, method, batched, strategy, checkpoint)
    device = None if device in (None, "auto") else _one_of("device", device, ("cpu", "gpu", "tpu"))
    if device and strategy is not None:
        raise InputError("A strategy brings its own devices. Leave device out.")
    if device == "tpu" and (method == "ml" or float_type == "float64"):
        raise InputError(NO_FLOAT64)
    return Settings(
        method,
        chains,
        draws,
        None if warmup is None else whole_number("warmup", warmup, 10),
        None if thin is None else whole_number("thin", thin, 1),
        None if nodes is None else _checked_nodes(specification, method, nodes),
        check_seed(seed),
        device,
        None
        if float_type in (None, "auto")
        else _one_of("dtype", float_type, ("float32", "float64")),
        seed is not None,
        bool(batched),
        strategy,
    )
