"""Arrange rows for XLA: in short columns, or tiles, that each belong to one subject.

A subject is a level of the factor with the most levels. Tiles spare most of a gather for each
row, and unlike padding to the longest subject they never much outgrow the data.
"""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np
import pandas as pd

from tfp_augbeta.spec.dataset import Dataset

_TILE_COST = 1.0  # Gathering and scattering for one tile costs about as much as this many rows.
_TALLEST = 32  # No tile has more rows than this. A longer subject takes several tiles.
_SPARE_SDS = 1.5  # A count gets room for this many Poisson sds more.
_MOST_PADDING = 1.5  # Shapes are reused if they have at most this many times the tiles of new ones.


@dataclass(frozen=True)
class Capacity:
    """These are the shapes of a layout. Data that fit them run the same compiled programs.

    Attributes
    ----------
    order
        The specification's factors, from fewest levels to most.
    counts
        The slots for each factor's levels, in that order; spare slots have no rows.
    single
        Whether each subject has one tile, so that no index is needed.
    """

    order: tuple[int, ...]
    height: int
    tiles: int
    counts: tuple[int, ...]
    single: bool


@dataclass(frozen=True, eq=False)
class Layout:
    """A layout says which cell holds each row, and which slot holds each level.

    Attributes
    ----------
    rows, mask
        `[height, tiles]`: the row in each cell, and whether it counts. Padding repeats a row.
    slots
        For each factor, the slot of each of its levels.
    levels
        For each factor, the slot of each cell: `[height, tiles]`, or `[1, tiles]` if it is the
        same down every tile.
    """

    capacity: Capacity
    rows: np.ndarray
    mask: np.ndarray
    slots: tuple[np.ndarray, ...]
    levels: tuple[np.ndarray, ...]

    def total(self, factor: int, values: np.ndarray) -> np.ndarray:
        """Sum `[height, tiles]` over the cells of each slot."""
        levels = self.levels[factor]
        summed = values.sum(axis=0) if len(levels) == 1 else values
        return np.bincount(levels.ravel(), summed.ravel(), self.capacity.counts[factor])


def _factor_order(dataset: Dataset) -> tuple[int, ...]:
    sizes = [len(grouping.levels) for grouping in dataset.groupings]
    return tuple(np.argsort(sizes, kind="stable").tolist())


def plain_layout(dataset: Dataset) -> Layout:
    """Make a layout in the caller's order of rows and levels, with no padding."""
    order = _factor_order(dataset)
    groupings = [dataset.groupings[index] for index in order]
    counts = tuple(len(grouping.levels) for grouping in groupings)
    rows = np.arange(len(dataset))[None]
    return Layout(
        Capacity(order, 1, len(dataset), counts, single=False),
        rows,
        np.ones(rows.shape, dtype=bool),
        slots=tuple(np.arange(count) for count in counts),
        levels=tuple(grouping.codes[None] for grouping in groupings),
    )


def tiled_layout(dataset: Dataset, capacity: Capacity) -> Layout:
    """Make the layout for fitting, in which each tile holds rows of one subject."""
    # Ordering by content makes a seeded fit independent of the order of rows and of group labels.
    prints = _fingerprints(dataset)
    groupings = [dataset.groupings[index] for index in capacity.order]
    slots = []
    for grouping in groupings:
        sums = np.zeros(len(grouping.levels), dtype=np.uint64)
        np.add.at(sums, grouping.codes, prints)
        slots.append(np.argsort(np.argsort(sums, kind="stable")))
    by_row = [slot[grouping.codes] for slot, grouping in zip(slots, groupings, strict=True)]
    ordered = np.lexsort([*by_row[:-1], prints, *by_row[-1:]])
    subject = by_row[-1][ordered] if by_row else np.arange(len(dataset))
    within = np.arange(len(dataset)) - np.searchsorted(subject, subject)
    depth, tile = within % capacity.height, np.cumsum(within % capacity.height == 0) - 1

    rows = np.full((capacity.height, capacity.tiles), ordered[-1])
    rows[:, : tile[-1] + 1] = ordered[depth == 0]
    rows[depth, tile] = ordered
    mask = np.zeros(rows.shape, dtype=bool)
    mask[depth, tile] = True
    levels = [
        cells[:1] if (cells == cells[0]).all() else cells for cells in (s[rows] for s in by_row)
    ]
    if levels and capacity.single:
        levels[-1] = np.arange(capacity.tiles)[None]
    return Layout(capacity, rows, mask, tuple(slots), tuple(levels))


def _fingerprints(dataset: Dataset) -> np.ndarray:
    columns = [*dataset.matrices.values(), *dataset.offsets.values()]
    columns += [grouping.loadings for grouping in dataset.groupings]
    content = np.column_stack([dataset.y, *columns] if dataset.y is not None else columns)
    return pd.util.hash_pandas_object(pd.DataFrame(content), index=False).to_numpy()


def _subject_sizes(dataset: Dataset, order: tuple[int, ...]) -> np.ndarray:
    if not order:
        return np.ones(len(dataset), dtype=int)
    return np.bincount(dataset.groupings[order[-1]].codes)


def _tiles(sizes: np.ndarray, height: int) -> int:
    return int((-(-sizes // height)).sum())


def tile_height(sizes: np.ndarray) -> int:
    """Choose the cheapest tile height for subjects with these numbers of rows."""
    longest = int(sizes.max())
    return min(
        range(1, min(longest, _TALLEST) + 1),
        key=lambda height: _tiles(sizes, height) * (height + _TILE_COST * (height < longest)),
    )


def _with_room(count: int) -> int:
    """Round a count up to hold another sample of about this size, in whole vector registers."""
    return 8 * ceil((count + _SPARE_SDS * sqrt(count)) / 8)


def capacity_for(dataset: Dataset, preferred: Capacity | None = None) -> Capacity:
    """Return the preferred shapes if the data fit them well, and otherwise the cheapest."""
    if preferred and _fits(dataset, preferred):
        return preferred
    order = _factor_order(dataset)
    sizes = _subject_sizes(dataset, order)
    height = tile_height(sizes)
    counts = tuple(_with_room(len(dataset.groupings[index].levels)) for index in order)
    tiles = _with_room(_tiles(sizes, height))
    return Capacity(order, height, tiles, counts, single=bool(height == sizes.max()))


def common_capacity(parts: Sequence[Dataset], whole: Capacity) -> Capacity:
    """Return shapes that hold each of these parts of a data set with one factor."""
    sizes = [_subject_sizes(part, whole.order) for part in parts]
    tiles, count = max(_tiles(own, whole.height) for own in sizes), max(map(len, sizes))
    return replace(whole, tiles=16 * ceil(tiles / 16), counts=(16 * ceil(count / 16),))


def _fits(dataset: Dataset, capacity: Capacity) -> bool:
    if _factor_order(dataset) != capacity.order:
        return False
    sizes = _subject_sizes(dataset, capacity.order)
    counts = [len(dataset.groupings[index].levels) for index in capacity.order]
    tiles = _tiles(sizes, capacity.height)
    return (
        tiles <= capacity.tiles <= _MOST_PADDING * _with_room(tiles)
        and all(count <= room for count, room in zip(counts, capacity.counts, strict=True))
        and (not capacity.single or sizes.max() <= capacity.height)
    )
