"""Cut sets of rows into blocks of one shape, so that one compiled program serves them all."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfp_augbeta.joint.layout import tile_height

_CELLS = 1024  # With all its nodes, a block of this size stays in a core's cache.


class Sets(NamedTuple):
    """Sets of rows, laid end to end. A row may be in several, and no set is empty."""

    rows: np.ndarray
    sizes: np.ndarray

    @classmethod
    def by_code(cls, codes: np.ndarray) -> Sets:
        return cls(np.argsort(codes, kind="stable"), np.bincount(codes))

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    def take(self, chosen: np.ndarray) -> Sets:
        sizes = self.sizes[chosen]
        jumps = np.repeat(self.starts[chosen] - (np.cumsum(sizes) - sizes), sizes)
        return Sets(self.rows[np.arange(sizes.sum()) + jumps], sizes)

    def less(self, rows: np.ndarray) -> Sets:
        """Remove one row from each set; `rows` gives the row to remove from each."""
        return Sets(self.rows[self.rows != np.repeat(rows, self.sizes)], self.sizes - 1)


class Block(NamedTuple):
    """Consecutive sets of rows, each padded to fill whole tiles (columns of `height` rows).

    Attributes
    ----------
    rows, mask
        `[height, tiles]`: the row in each cell, and whether it counts. Padding repeats a row.
    slots
        `[1, tiles]`: each tile's set, counted from the block's first.
    """

    sets: np.ndarray
    rows: np.ndarray
    mask: np.ndarray
    slots: np.ndarray


@dataclass(frozen=True)
class Shape:
    """The size of every block. If `single`, each set has one tile, so tiles and slots coincide."""

    height: int
    tiles: int
    single: bool

    @classmethod
    def holding(cls, sizes: np.ndarray) -> Shape:
        height = tile_height(sizes)
        tiles = max(-(-_CELLS // height), -(-int(sizes.max()) // height))
        return cls(height, 16 * -(-tiles // 16), single=bool(height == sizes.max()))

    def cut(self, sets: Sets) -> Iterator[Block]:
        tiles, starts, first = -(-sets.sizes // self.height), sets.starts, 0
        ends = np.cumsum(tiles)
        while first < len(tiles):
            base = ends[first] - tiles[first]
            own = np.arange(first, np.searchsorted(ends, base + self.tiles, side="right"))
            slots = np.repeat(own - first, tiles[own])
            within = np.arange(len(slots)) - (ends[own] - tiles[own] - base)[slots]
            places = within * self.height + np.arange(self.height)[:, None]
            mask = places < sets.sizes[own][slots]
            rows = sets.rows[starts[own][slots] + places * mask]
            spare = (0, 0), (0, self.tiles - len(slots))
            # Spare tiles have slots of their own, which no set uses.
            slots = np.r_[slots, len(own) + np.arange(self.tiles - len(slots))]
            yield Block(own, np.pad(rows, spare, "edge"), np.pad(mask, spare), slots[None])
            first = own[-1] + 1
