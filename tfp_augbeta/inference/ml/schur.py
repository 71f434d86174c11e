"""Solve exactly with the precision of all the effects, by eliminating the subjects first."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tfp_augbeta.errors import InputError
from tfp_augbeta.inference.reparam.elimination import block_diagonal, diagonal_blocks

MOST_LINKED = 5000  # Linked outer effects form a dense matrix, which takes 200 MB at this size.
# Covariances are found for this many entries at a time, to limit memory.
_CELLS_AT_ONCE = 4_000_000


class Schur:
    """This factorises a sparse precision matrix by the Schur complement of the subjects' blocks.

    The last `size * count` coordinates are the subjects', in independent blocks of `size`. It
    raises `LinAlgError` unless the precision is positive definite.
    """

    def __init__(self, precision: Any, size: int, count: int):
        self._outer = outer = precision.shape[0] - size * count
        precision = sparse.csr_array(precision)
        inverses, self.log_det = _inverted(diagonal_blocks(precision[outer:, outer:], size))
        self._inner = block_diagonal(inverses)
        self._through = self._inner @ precision[outer:, :outer]
        self._rest, self._widest = sparse.csr_array((outer, outer)), 1
        if outer:
            self._invert_rest(precision[:outer, :outer] - precision[:outer, outer:] @ self._through)

    def _invert_rest(self, complement: Any) -> None:
        """Invert the complement: many small blocks if factors are nested, or one if crossed."""
        labels = connected_components(complement, directed=False)[1]
        sizes = np.bincount(labels)[labels]
        self._widest = int(sizes.max())
        if self._widest > MOST_LINKED:
            raise InputError(
                f"{self._widest:,} effects of the outer factors are linked to one another, and the "
                f"Laplace approximation's limit is {MOST_LINKED:,}. Use method='advi' or 'nuts'."
            )
        order = np.argsort(labels, kind="stable")
        for size in np.unique(sizes):
            members = order[sizes[order] == size]
            entries = sparse.coo_array(complement[members][:, members])
            blocks = np.zeros((len(members) // size, size, size))
            blocks[entries.row // size, entries.row % size, entries.col % size] = entries.data
            inverses, log_det = _inverted(blocks)
            places = sparse.eye_array(self._outer, format="csr")[members]
            self._rest = self._rest + places.T @ block_diagonal(inverses) @ places
            self.log_det += log_det

    def solve(self, side: np.ndarray) -> np.ndarray:
        top, bottom = side[: self._outer], side[self._outer :]
        top = self._rest @ (top - self._through.T @ bottom)
        return np.r_[top, self._inner @ bottom - self._through @ top]

    def covariances(self, loadings: Sequence[Any]) -> np.ndarray:
        """Return the covariances `[units, A, A]` of A sums, each a sparse `[units, effects]`."""
        units = loadings[0].shape[0]
        found = np.zeros((units, len(loadings), len(loadings)))
        for first in range(0, units, step := max(_CELLS_AT_ONCE // self._widest, 1)):
            some = slice(first, first + step)
            inner = [matrix[some, self._outer :] for matrix in loadings]
            outer = [
                matrix[some, : self._outer] - part @ self._through
                for matrix, part in zip(loadings, inner, strict=True)
            ]
            for parts, inverse in ((inner, self._inner), (outer, self._rest)):
                for a, left in enumerate(part @ inverse for part in parts):
                    for b, right in enumerate(parts):
                        found[some, a, b] += left.multiply(right).sum(axis=1)
        return found


def _inverted(blocks: np.ndarray) -> tuple[np.ndarray, float]:
    diagonals = np.diagonal(np.linalg.cholesky(blocks), axis1=1, axis2=2)
    return np.linalg.inv(blocks), 2 * float(np.log(diagonals).sum())
