"""Small symmetric matrices, written out entry by entry.

An entry is an array or a tensor with any batch shape, so XLA vectorises across subjects and NumPy
across draws. A structural zero is the float 0.0, and costs nothing.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from tfp_augbeta.spec.records import correlated_pairs

type Entry = Any
type Matrix = list[list[Entry]]


def _is(entry: Entry, number: float) -> bool:
    return type(entry) is float and entry == number


def total(entries: Iterable[Entry]) -> Entry:
    """Sum the entries, skipping structural zeros."""
    terms = [entry for entry in entries if not _is(entry, 0)]
    return sum(terms[1:], terms[0]) if terms else 0.0


def times(left: Entry, right: Entry) -> Entry:
    """Multiply two entries, with no arithmetic if either is a structural zero or one."""
    if _is(left, 0) or _is(right, 0):
        return 0.0
    return right if _is(left, 1) else left if _is(right, 1) else left * right


def dot(left: Iterable[Entry], right: Iterable[Entry]) -> Entry:
    """Compute the inner product, stopping at the end of the shorter vector."""
    return total(map(times, left, right, strict=False))


def minus(left: Entry, right: Entry) -> Entry:
    return left if _is(right, 0) else -right if _is(left, 0) else left - right


def scale_triangle(
    sds: Sequence[Entry], partials: Sequence[Entry], blocks: tuple[tuple[int, ...], ...]
) -> Matrix:
    """Build a covariance's lower Cholesky factor from its sds and C-vine partial correlations."""
    partial = dict(zip(correlated_pairs(blocks), partials, strict=True))
    triangle: Matrix = [[0.0] * len(sds) for _ in sds]
    for row, left in enumerate(sds):
        for column in range(row):
            if (column, row) in partial:
                rho = partial[column, row]
                triangle[row][column] = left * rho
                left = left * ((1 - rho) * (1 + rho)) ** 0.5
        triangle[row][row] = left
    return triangle


def invert_triangle(lower: Matrix) -> Matrix:
    """Invert a lower triangular matrix."""
    inverse: Matrix = [[0.0] * len(lower) for _ in lower]
    for i, row in enumerate(lower):
        inverse[i][i] = 1 / row[i]
        for j in range(i):
            below = dot(row[j:i], (inverse[k][j] for k in range(j, i)))
            inverse[i][j] = times(minus(0.0, below), inverse[i][i])
    return inverse


def gram(matrix: Matrix) -> Matrix:
    """Compute the lower triangle of M'M."""
    columns = list(zip(*matrix, strict=True))
    return [[dot(columns[i], columns[j]) for j in range(i + 1)] for i in range(len(columns))]


def cholesky(matrix: Matrix, inverse_root: Any) -> Matrix:
    """Compute the lower Cholesky factor from a lower triangle, storing its diagonal inverted."""
    factor: Matrix = []
    for i, row in enumerate(matrix):
        factor.append([])
        for j in range(i + 1):
            rest = minus(row[j], dot(factor[i], factor[j]))
            factor[i].append(inverse_root(rest) if i == j else times(rest, factor[j][j]))
    return factor


def solve_lower(factor: Matrix, vector: Sequence[Entry]) -> list[Entry]:
    """Solve L x = v, for a factor L from `cholesky`."""
    solution: list[Entry] = []
    for row, entry in zip(factor, vector, strict=True):
        solution.append(minus(entry, dot(row, solution)) * row[-1])
    return solution


def solve_upper(factor: Matrix, vector: Sequence[Entry]) -> list[Entry]:
    """Solve L' x = v, for a factor L from `cholesky`."""
    solution: list[Entry] = []
    for i in reversed(range(len(factor))):
        later = dot((row[i] for row in factor[i + 1 :]), solution)
        solution.insert(0, minus(vector[i], later) * factor[i][i])
    return solution
