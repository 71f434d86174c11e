"""Interpolate a costly table of draws by rows from a few of its draws.

A smooth function of the parameters and the covariates has a table of low rank. Some rows are
computed at every draw, and show which draws determine the others. The other rows are computed at
those draws, and at a few more that check the result.
"""

from collections.abc import Callable

import numpy as np

_TOLERANCE = 0.01  # The error allowed, as a share of each row's posterior sd on the log scale.
_CHECKS = 4  # These further draws are computed exactly, to check the interpolation.
_LEARNT_AT_ONCE = 16  # Rows are learnt a few at a time, since each is computed at every draw.
_MOST_LEARNT = 480  # A table that needs more rows is not of low rank, and is computed exactly.
_LEAST_PIVOT = 0.1  # In units of the error allowed, so a draw with a smaller pivot adds little.

type Table = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Skeleton:
    """A low-rank interpolator that learns as rows arrive.

    Draw 0, the posterior's centre, is always exact. `noise` is the table's own relative error.
    """

    def __init__(self, draws: int, noise: float):
        self._noise = noise
        self._learnt = np.zeros((0, draws - 1))
        self._draws, self._weights = np.zeros(1, int), np.zeros((draws - 1, 0))

    def fill(self, exact: Table, rows: np.ndarray) -> np.ndarray:
        """Approximate `exact(all draws, rows)` by interpolation. The function must be positive.

        One linear map serves all the rows of a call, so that differences between them are smooth.
        """
        every, wrong = np.arange(len(self._weights) + 1), rows
        while True:
            if len(self._learnt):
                known = _logarithm(exact(self._draws, rows))
                moves = known[1:] - known[0]
                filled = self._weights @ moves[: self._weights.shape[1]]
                error = np.abs(filled[self._draws[1:] - 1] - moves).max(axis=0)
                wrong = rows[error > self._allowance(filled[:200])]
                if not len(wrong):
                    return np.exp(np.vstack([known[0], known[0] + filled]))
            if len(self._learnt) >= min(_MOST_LEARNT, len(every) // 2):
                return exact(every, rows)
            chosen = np.unique(np.linspace(0, len(wrong) - 1, _LEARNT_AT_ONCE).astype(int))
            self._learn(_logarithm(exact(every, wrong[chosen])))

    def _learn(self, table: np.ndarray) -> None:
        from scipy.linalg import qr, solve_triangular

        moves = table[1:] - table[0]
        self._learnt = np.vstack([self._learnt, (moves / self._allowance(moves)).T])
        triangle, order = qr(self._learnt, mode="r", pivoting=True)
        rank = int((np.abs(np.diag(triangle)) > _LEAST_PIVOT).sum())
        self._weights = np.empty((len(moves), rank))
        self._weights[order] = solve_triangular(triangle[:rank, :rank], triangle[:rank]).T
        self._draws = np.r_[0, 1 + order[: rank + _CHECKS]]

    def _allowance(self, moves: np.ndarray) -> np.ndarray:
        return _TOLERANCE * moves.std(axis=0) + self._noise


def _logarithm(values: np.ndarray) -> np.ndarray:
    return np.log(values.clip(1e-300, 1e300))
