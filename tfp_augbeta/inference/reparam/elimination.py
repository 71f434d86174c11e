"""Factorise the precision of all the effects by an incomplete block Cholesky decomposition."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from tfp_augbeta.joint.layout import Layout

_MOST_ITERATIONS = 100  # Conjugate gradients stop here. An inexact site costs only speed.
_LEAST_CURVATURE = 1e-6  # A column stops if its curvature, relative to its residual, is under this,
_TOLERANCE = 1e-10  # or if its squared residual has fallen to this share of the first.


class Elimination:
    """Eliminate the factors from the inner one outwards. For nested factors it is exact.

    Parameters
    ----------
    cell_weights
        For two factors, each cell's `[K, K', height, tiles]` share of the likelihood's precision.
    precisions
        Each factor's prior precision, `[K, K]` or for each level.

    Attributes
    ----------
    curvatures, blocks
        For each factor `[levels, K, K]`: the likelihood's precision with the later factors
        integrated out, made positive semi-definite, and the same with the prior's added.
    """

    def __init__(
        self,
        layout: Layout,
        cell_weights: Callable[[int, int], np.ndarray],
        precisions: Sequence[np.ndarray],
    ):
        self._layout, self._sizes = layout, [precision.shape[-1] for precision in precisions]
        count = len(precisions)
        own = [self._level_sums(f, cell_weights(f, f)) for f in range(count)]
        own = [semidefinite(blocks) for blocks in own]
        self._shared = {
            (f, e): self._matrix(f, e, cell_weights(f, e)) for f in range(count) for e in range(f)
        }
        self._whole = [
            blocks + precision for blocks, precision in zip(own, precisions, strict=True)
        ]
        self.curvatures, self.blocks, self._couplings = own, list(self._whole), dict(self._shared)
        for f in reversed(range(count)):
            if f < count - 1:
                self.curvatures[f] = semidefinite(self.curvatures[f])
                self.blocks[f] = self.curvatures[f] + precisions[f]
            inverse = block_diagonal(np.linalg.inv(self.blocks[f])) if f else None
            for e in range(f):
                through = self._couplings[f, e].T @ inverse
                absorbed = through @ self._couplings[f, e]
                self.curvatures[e] = self.curvatures[e] - diagonal_blocks(absorbed, self._sizes[e])
                for d in range(e):
                    fill = (through @ self._couplings[f, d]).multiply(self._shared[e, d] != 0)
                    self._couplings[e, d] = sparse.csr_array(self._couplings[e, d] - fill)

    def _level_sums(self, factor: int, cells: np.ndarray) -> np.ndarray:
        sums = np.array([[self._layout.total(factor, part) for part in row] for row in cells])
        return np.moveaxis(sums, -1, 0)

    def _indices(self, one: int, other: int, height: int) -> tuple[np.ndarray, ...]:
        """Return the matrix's row and column for each entry of `[K, K', height, tiles]`."""
        size, other_size = self._sizes[one], self._sizes[other]
        rows = self._layout.levels[one] * size + np.arange(size)[:, None, None, None]
        columns = self._layout.levels[other] * other_size + np.arange(other_size)[:, None, None]
        shape = (size, other_size, height, rows.shape[-1])
        return np.broadcast_to(rows, shape), np.broadcast_to(columns, shape)

    def _matrix(self, one: int, other: int, cells: np.ndarray) -> Any:
        rows, columns = self._indices(one, other, cells.shape[2])
        shape = [self._layout.capacity.counts[f] * self._sizes[f] for f in (one, other)]
        return sparse.csr_array((cells.ravel(), (rows.ravel(), columns.ravel())), shape=shape)

    def cell_couplings(self, factor: int) -> tuple[np.ndarray, ...]:
        """Return the couplings to each earlier factor, each entry split among its cells."""
        levels, found = self._layout.levels, []
        for earlier in range(factor):
            height = max(len(levels[factor]), len(levels[earlier]))
            rows, columns = self._indices(factor, earlier, height)
            matrix = self._couplings[factor, earlier]
            pairs = (rows[0, 0] * matrix.shape[1] + columns[0, 0]).ravel()
            _, pair, repeats = np.unique(pairs, return_inverse=True, return_counts=True)
            entries = np.asarray(matrix[rows.ravel(), columns.ravel()]).reshape(rows.shape)
            found.append(entries / repeats[pair].reshape(rows.shape[2:]))
        return tuple(found)

    def linear_terms(self, solutions: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the terms from which forward substitution gives these `[levels, K, columns]`."""
        terms = [block @ solution for block, solution in zip(self.blocks, solutions, strict=True)]
        for (f, e), coupling in self._couplings.items():
            terms[f] += _apply(coupling, solutions[e], terms[f].shape)
        return terms

    def solve(self, sides: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Solve with the whole precision for `[levels, K, columns]`, by conjugate gradients."""
        inverses = [np.linalg.inv(block) for block in self.blocks]
        if len(sides) == 1:
            return [inverses[0] @ sides[0]]

        def multiply(vectors: Sequence[np.ndarray]) -> list[np.ndarray]:
            products = [block @ vector for block, vector in zip(self._whole, vectors, strict=True)]
            for (f, e), shared in self._shared.items():
                products[f] += _apply(shared, vectors[e], products[f].shape)
                products[e] += _apply(shared.T, vectors[f], products[e].shape)
            return products

        def precondition(vectors: Sequence[np.ndarray]) -> list[np.ndarray]:
            solved, pairs = list(vectors), sorted(self._couplings)
            for f, e in reversed(pairs):
                solved[e] = solved[e] - _apply(
                    self._couplings[f, e].T, inverses[f] @ solved[f], solved[e].shape
                )
            for f, inverse in enumerate(inverses):
                for e in range(f):
                    solved[f] = solved[f] - _apply(
                        self._couplings[f, e], solved[e], solved[f].shape
                    )
                solved[f] = inverse @ solved[f]
            return solved

        return _conjugate_gradients(multiply, precondition, list(sides))


def _conjugate_gradients(
    multiply: Callable[[list[np.ndarray]], list[np.ndarray]],
    precondition: Callable[[list[np.ndarray]], list[np.ndarray]],
    residual: list[np.ndarray],
) -> list[np.ndarray]:
    """Solve all columns at once. Unlike in SciPy, a column stops at negative curvature."""

    def inner(left: list[np.ndarray], right: list[np.ndarray]) -> np.ndarray:
        return np.sum([np.einsum("ikc,ikc->c", a, b) for a, b in zip(left, right, strict=True)], 0)

    def added(
        left: list[np.ndarray], scale: np.ndarray, right: list[np.ndarray]
    ) -> list[np.ndarray]:
        return [a + scale * b for a, b in zip(left, right, strict=True)]

    solution, direction = [np.zeros_like(part) for part in residual], precondition(residual)
    size = first = inner(residual, direction)
    going = size > 0
    for _ in range(_MOST_ITERATIONS):
        product = multiply(direction)
        curvature = inner(direction, product)
        going &= (curvature > _LEAST_CURVATURE * size) & (size > _TOLERANCE * first)
        if not going.any():
            break
        length = np.divide(size, curvature, out=np.zeros_like(size), where=going)
        solution, residual = added(solution, length, direction), added(residual, -length, product)
        scaled = precondition(residual)
        size, last = inner(residual, scaled), size
        direction = added(
            scaled, np.divide(size, last, out=np.zeros_like(size), where=going), direction
        )
    return solution


def _apply(matrix: Any, vectors: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return (matrix @ vectors.reshape(-1, shape[-1])).reshape(shape)


def semidefinite(blocks: np.ndarray) -> np.ndarray:
    """Set the negative eigenvalues of symmetric `[levels, K, K]` blocks to zero."""
    spectrum, axes = np.linalg.eigh(blocks)
    return (axes * spectrum.clip(0)[:, None]) @ axes.swapaxes(1, 2)


def block_diagonal(blocks: np.ndarray) -> Any:
    """Make the sparse matrix that has these `[levels, K, K]` blocks on its diagonal."""
    return sparse.bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1))).tocsr()


def diagonal_blocks(matrix: Any, size: int) -> np.ndarray:
    """Extract the `[levels, K, K]` blocks on a sparse matrix's diagonal."""
    blocks = [[matrix.diagonal(j - i)[min(i, j) :: size] for j in range(size)] for i in range(size)]
    return np.moveaxis(np.array(blocks), -1, 0)
