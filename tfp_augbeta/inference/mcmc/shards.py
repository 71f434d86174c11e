"""Split the subjects among the replicas of a `tf.distribute` strategy.

Each replica holds its subjects' rows and sites, and gives their share of the log density and its
gradient. The shares are summed, and NUTS runs on the sums as it does on one device.
"""

import hashlib
from collections.abc import Callable
from copy import replace
from typing import Any, NamedTuple

import numpy as np

from tfp_augbeta.backend.programs import compiled
from tfp_augbeta.backend.runtime import Tensor, tf
from tfp_augbeta.backend.samplers import StockSampler
from tfp_augbeta.errors import InputError
from tfp_augbeta.inference.mcmc.batch import Batch
from tfp_augbeta.inference.mcmc.kernel import State, transitions
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.reparam.surrogate import Surrogate
from tfp_augbeta.inference.reparam.target import Geometry, log_density_share
from tfp_augbeta.inference.reparam.transport import Site, Sites
from tfp_augbeta.inference.settings import Settings
from tfp_augbeta.joint.arrays import Arrays, Group, as_tensors
from tfp_augbeta.joint.structure import Structure


class Shard(NamedTuple):
    """This holds one replica's subjects, padded to the shapes that every shard has.

    Attributes
    ----------
    places
        Where the shard's coordinates lie in a whole position.
    counted, common
        The weights of the subjects' terms and of the shared terms in `log_density_share`.
    """

    arrays: Arrays
    sites: Sites
    places: Tensor
    counted: Tensor
    common: Tensor


def _span(edges: np.ndarray, index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices between two edges, padded to the longest span, and which are real."""
    indices = edges[index] + np.arange(np.diff(edges).max())
    return np.minimum(indices, edges[-1] - 1), indices < edges[index + 1]


def shard_of(problem: Problem, arrays: Arrays, sites: Sites, index: int, count: int) -> Shard:
    """Cut out one of `count` shards: runs of whole subjects with about equally many tiles."""
    width = arrays.mask.shape[1]
    owners = problem.layout.levels[-1][0] if arrays.groups else np.arange(width)
    total = arrays.groups[-1].count if arrays.groups else width
    edges = np.r_[0, owners[np.arange(1, count) * width // count], total]
    subjects, counted = _span(edges, index)
    tiles, real = _span(np.asarray(owners.searchsorted(edges)), index)

    arrays = arrays.take((tiles,))
    groups = list(arrays.groups)
    places = np.arange(problem.dimension, dtype=np.int32)
    if groups:
        (level, loadings, origin), site = groups[-1], sites.factors[-1]
        if level is not None:
            level = np.where(real, level - edges[index], 0).astype(np.int32)
        groups[-1] = Group(level, loadings, origin[subjects])
        first = problem.dimension - site.pull.size
        own = places[first:].reshape(site.pull.shape)[:, subjects].ravel()
        site = Site(
            site.curvature[..., subjects],
            site.pull[:, subjects],
            site.response[:, own - first],
            tuple(weights[..., tiles] * real for weights in site.couplings),
            None if site.share is None else site.share[subjects],
        )
        hazard, schedule = problem.structure.hazard, arrays.schedule
        if hazard and schedule and hazard.factor == len(groups) - 1:
            arrays = arrays._replace(schedule=schedule.take(subjects))
        sites, places = Sites(sites.anchor, (*sites.factors[:-1], site)), np.r_[places[:first], own]
    arrays = arrays._replace(mask=arrays.mask * real, groups=tuple(groups))
    return Shard(arrays, sites, places, counted.astype(float), np.array(float(index == 0)))


def _share(
    structure: Structure, shard: Shard, surrogate: Surrogate, origin: Tensor, position: Tensor
) -> Tensor:
    """Return a shard's value and gradient as `[chains, 1 + dimension]`, for one reduction."""
    arrays, sites, places, counted, common = shard
    geometry = Geometry(surrogate, sites, origin)
    with tf.GradientTape() as tape:
        tape.watch(position)
        own = tf.gather(position, places, axis=1)
        value = log_density_share(structure, arrays, geometry, own, counted, common)
    return tf.concat([value[:, None], tape.gradient(value, position)], 1)


class ShardedKernel:
    """This kernel takes `run_batch`'s arguments, with `distribute`'s result as the arrays."""

    def __init__(self, problem: Problem, dtype: str, strategy: Any):
        self.problem, self.dtype, self.strategy = problem, dtype, strategy
        self._program = tf.function(self._run, autograph=False)
        self._form: Any = None

    def distribute(self, arrays: Arrays, sites: Sites) -> list[Any]:
        """Put each local replica's shard on its device. A strategy takes no None in a nest."""
        devices = iter(self.strategy.extended.worker_devices)

        def leaves(context: Any) -> list[Tensor]:
            place = context.replica_id_in_sync_group, context.num_replicas_in_sync
            with tf.device(next(devices)):
                shard = as_tensors(shard_of(self.problem, arrays, sites, *place), self.dtype)
            self._form = tf.nest.map_structure(lambda leaf: leaf is not None, shard)
            return [leaf for leaf in tf.nest.flatten(shard) if leaf is not None]

        return self.strategy.experimental_distribute_values_from_function(leaves)

    def value_and_gradient(
        self, shards: list[Any], geometry: Geometry, position: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Sum the shards' values and gradients at `[chains, dimension]`, in a `tf.function`."""
        program = compiled(_share, self.problem.structure)

        def on_replica(leaves: list[Tensor], *common: Any) -> Tensor:
            given = iter(leaves)
            shard = tf.nest.map_structure(lambda there: next(given) if there else None, self._form)
            return program(shard, *common)

        shares = self.strategy.run(
            tf.autograph.experimental.do_not_convert(on_replica),
            (shards, geometry.surrogate, geometry.origin, position),
        )
        summed = tf.ensure_shape(
            self.strategy.reduce("sum", shares, axis=None),
            [position.shape[0], 1 + position.shape[1]],
        )
        return summed[:, 0], summed[:, 1:]

    def _run(self, shards: list[Any], geometry: Geometry, *rest: Any) -> tuple[State, Any, Any]:
        @tf.custom_gradient
        def target(position: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
            value, gradient = self.value_and_gradient(shards, geometry, position)
            return value, lambda weights: weights[:, None] * gradient

        return transitions(StockSampler, target, *rest)

    def __call__(self, *arguments: Any) -> tuple[State, Tensor, Tensor]:
        return self._program(*arguments)


class Sharded(Batch):
    """Every worker makes the same transitions, from the same sums and the same seeds."""

    _kernel: ShardedKernel

    @staticmethod
    def compile(problem: Problem, dtype: str, settings: Settings) -> ShardedKernel:
        return ShardedKernel(problem, dtype, settings.strategy)

    def _placed(self, arrays: Arrays, geometry: Geometry) -> tuple[Any, Geometry]:
        _require_agreement(
            self._kernel.strategy,
            b"".join(np.asarray(part).tobytes() for part in geometry.surrogate),
            "The workers' variational fits differ, so their chains would part. Give every worker "
            "the same kind of processor, number of cores and versions.",
        )
        whole = self.problem.tensors(geometry._replace(sites=Sites(None, ())), self._dtype)
        return self._kernel.distribute(arrays, geometry.sites), whole


def _gathered(strategy: Any, numbers: np.ndarray) -> np.ndarray:
    """Gather every replica's `int32` vector into a matrix with a row for each."""
    if not _has_other_workers(strategy):
        return numbers[None]
    own = strategy.experimental_distribute_values_from_function(
        lambda _: tf.constant(numbers[None])
    )
    return strategy.gather(own, axis=0).numpy()


def _require_agreement(strategy: Any, content: bytes, complaint: str) -> None:
    digests = _gathered(strategy, np.frombuffer(hashlib.sha256(content).digest(), np.int32))
    if (digests != digests[0]).any():
        raise InputError(complaint)


def _has_other_workers(strategy: Any) -> bool:
    return len(strategy.extended.worker_devices) < strategy.num_replicas_in_sync


def agreed(settings: Settings, digests: dict[str, str], checkpointed: bool) -> Settings:
    """Check that all workers make the same call. With no seed given, use the first worker's."""
    strategy = settings.strategy
    if checkpointed and _has_other_workers(strategy):
        raise InputError(
            "A checkpoint serves one process, and this strategy has several workers. Leave "
            "checkpoint out."
        )
    fresh = np.array([0 if settings.seeded else settings.seed], np.int32)
    first = int(_gathered(strategy, fresh)[0, 0])
    settings = settings if settings.seeded else replace(settings, seed=first)
    _require_agreement(
        strategy,
        repr((replace(settings, strategy=None), digests)).encode(),
        "The workers were given different models, data or settings. Make the same call, on all "
        "of the data, in every worker.",
    )
    return settings
