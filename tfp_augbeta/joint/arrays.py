"""Turn the data into a compiled program's arguments: tiled, and in the nodes' coordinates."""

from typing import Any, NamedTuple

import numpy as np

from tfp_augbeta.backend.runtime import Tensor, tf
from tfp_augbeta.joint.layout import Layout
from tfp_augbeta.spec.dataset import Dataset
from tfp_augbeta.spec.hazard import FollowUp
from tfp_augbeta.spec.records import Hazard, Specification


class Group(NamedTuple):
    """This holds one factor's level and loadings for each cell.

    `level` is None if the tiles are the factor's levels, and a loading is None if it is always 1.
    """

    level: Tensor | None
    loadings: tuple[Tensor | None, ...]
    origin: Tensor

    @property
    def count(self) -> int:  # type: ignore[override]
        return int(self.origin.shape[0])

    def spread(self, values: Tensor) -> Tensor:
        """Give each cell its level's value: `[..., levels]` to `[..., height or 1, tiles]`."""
        return (
            values[..., None, :] if self.level is None else tf.gather(values, self.level, axis=-1)
        )

    def total(self, values: Tensor) -> Tensor:
        """Sum the cells of each level: `[..., height or 1, tiles]` to `[..., levels]`."""
        if self.level is None:
            return tf.reduce_sum(values, -2)
        if self.level.shape[0] == 1:
            values = tf.reduce_sum(values, -2, keepdims=True)
        batch = values.shape.rank - 2
        cells_first = tf.transpose(values, [batch, batch + 1, *range(batch)])
        summed = tf.math.unsorted_segment_sum(cells_first, self.level, self.count)
        return tf.transpose(summed, [*range(1, batch + 1), 0])


class Schedule(NamedTuple):
    """This holds a `FollowUp` with the subjects' slots last, and the constants of its `Hazard`."""

    planned: Tensor
    offset: Tensor
    design: Tensor
    last: Tensor
    location: Tensor
    centring: Tensor

    def take(self, subjects: np.ndarray) -> Schedule:
        return Schedule._make([*(part[..., subjects] for part in self[:4]), *self[4:]])


def schedule_of(hazard: Hazard, stays: FollowUp, slots: np.ndarray, count: int) -> Schedule:
    """Make the schedule of visits in the user's units. Spare slots have no planned visit."""
    parts = []
    for part in (stays.planned, stays.offset, stays.matrix, stays.last):
        parts.append(np.zeros((*part.T.shape[:-1], count)))
        parts[-1][..., slots] = part.T
    return Schedule._make([*parts, np.zeros(stays.matrix.shape[-1]), hazard.centring])


class Smoothing(NamedTuple):
    """This summarises what the data say about one formula's smooths.

    Attributes
    ----------
    curvature, pull
        A Gaussian site for all their weights.
    knees
        For each sd that is free, the logarithm of one that the data cannot tell from zero.
    """

    curvature: Tensor
    pull: Tensor
    knees: Tensor


class Arrays(NamedTuple):
    """This holds the data, with cells `[height, tiles]` and designs `[columns, height * tiles]`.

    Each `origin` is taken off every term of a long sum. It is zero, except that a float32 fit sets
    it to the terms' average so that the sum keeps its small differences.
    """

    mask: Tensor
    y: Tensor
    prepared: tuple[Tensor, ...]
    designs: dict[str, Tensor]
    locations: dict[str, Tensor]
    offsets: dict[str, Tensor]
    groups: tuple[Group, ...]
    origin: Tensor
    schedule: Schedule | None = None
    smoothing: tuple[Smoothing, ...] = ()

    def take(self, index: Any) -> Arrays:
        """Index the `[height, tiles]` of every array that has a value for each cell."""

        def cut(cells: Any) -> Any:
            return tf.nest.map_structure(lambda x: x if x is None else x[..., *index], cells)

        def cut_flat(flat: np.ndarray) -> np.ndarray:
            lead = flat.shape[:-1]
            return cut(flat.reshape(*lead, *self.mask.shape)).reshape(*lead, -1)

        return self._replace(
            mask=cut(self.mask),
            y=cut_flat(self.y),
            prepared=cut(self.prepared),
            designs={name: cut_flat(design) for name, design in self.designs.items()},
            offsets=cut(self.offsets),
            groups=tuple(Group(cut(g.level), cut(g.loadings), g.origin) for g in self.groups),
        )


def lay_out(specification: Specification, dataset: Dataset, layout: Layout) -> Arrays:
    """Arrange the data as NumPy arrays in float64, with the response not yet prepared."""
    rows, capacity = layout.rows, layout.capacity
    regressions = [p for p in specification.predictors if p.design and p.design.columns]
    groups = []
    for position, index in enumerate(capacity.order):
        loadings = dataset.groupings[index].loadings @ specification.factors[index].basis
        direct = capacity.single and index == capacity.order[-1]
        groups.append(
            Group(
                None if direct else layout.levels[position].astype(np.int32),
                tuple(None if np.abs(z - 1).max() < 1e-12 else z[rows] for z in loadings.T),
                np.zeros(capacity.counts[position]),
            )
        )
    schedule = None
    if (hazard := specification.hazard) and dataset.stays:
        place = capacity.order.index(hazard.factor)
        schedule = schedule_of(hazard, dataset.stays, layout.slots[place], capacity.counts[place])
        design = np.tensordot(hazard.predictor.basis.T, schedule.design, 1)
        schedule = schedule._replace(design=design, location=hazard.predictor.location)
    return Arrays(
        mask=layout.mask.astype(float),
        y=(np.zeros(len(dataset)) if dataset.y is None else dataset.y)[rows.ravel()],
        prepared=(),
        designs={
            p.name: (dataset.matrices[p.name] @ p.basis).T[:, rows.ravel()] for p in regressions
        },
        locations={p.name: p.location for p in regressions},
        offsets={name: offset[rows] for name, offset in dataset.offsets.items()},
        groups=tuple(groups),
        origin=np.zeros(()),
        schedule=schedule,
    )


def as_tensors(arrays: Any, dtype: str) -> Any:
    """Convert any nest of arrays to tensors, with its floats in this dtype."""

    def convert(array: Any) -> Tensor | None:
        if array is None or (isinstance(array, tf.Tensor) and array.dtype in (dtype, tf.int32)):
            return array
        array = np.asarray(array)
        return tf.constant(array.astype(dtype, copy=False) if array.dtype.kind == "f" else array)

    with np.errstate(over="ignore"):
        return tf.nest.map_structure(convert, arrays)
