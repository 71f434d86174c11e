"""Penalised natural cubic splines, as columns whose weights are independent under the penalty."""

from dataclasses import dataclass
from typing import Any

import numpy as np

_LEAST_PENALTY = 1e-13  # An eigenvalue below this share of the largest is mostly rounding error.
_LINEAR = 1e-8  # A column is linear in x if its relative residual is within this rounding error.


@dataclass(frozen=True, eq=False)
class Spline:
    """The penalised, nonlinear part of one smooth. It is linear beyond its outer knots.

    Attributes
    ----------
    variable, by
        Factors of the design. The curve is multiplied by `by`, or if that is categorical it
        belongs to one `level`.
    rotation
        `[knots + 2, weights]`. The columns that it gives are orthogonal to the line and to one
        another, with mean squares that sum to 1. So the weights' sd is the curve's usual distance
        from the line, whatever the variable's units.
    line
        `[2, fixed columns]`: what each coefficient adds to the curve's line, at its first knot
        and from there to its last.
    """

    name: str
    variable: str
    by: str | None
    level: Any
    knots: np.ndarray
    rotation: np.ndarray
    line: np.ndarray

    @property
    def size(self) -> int:
        return int(self.rotation.shape[1])

    def bends(self, x: np.ndarray) -> np.ndarray:
        """Evaluate the penalised basis, `[values, weights]`, before `by` multiplies it."""
        return _radial(x, self.knots) @ self.rotation

    def straight(self, x: np.ndarray) -> np.ndarray:
        """Evaluate each fixed coefficient's share of the linear part, `[values, fixed columns]`."""
        return _radial(x, self.knots)[:, :2] @ self.line


def _radial(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Evaluate the basis 1, x and |x - knot|^3, with x rescaled so that the knots span [0, 1]."""
    here, places = ((part - knots[0]) / np.ptp(knots) for part in (x, knots))
    distances = np.abs(here[:, None] - places)
    return np.column_stack([np.ones(len(x)), here, distances * distances * distances])


def rotation_of(x: np.ndarray, multiplier: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Compute `Spline.rotation` from the rows to which the smooth applies."""
    at_knots = _radial(knots, knots)
    # Among the sums that are orthogonal to a line, the cubes give the integral of f'' squared.
    natural = np.linalg.qr(at_knots[:, :2], mode="complete").Q[:, 2:]
    penalties, axes = np.linalg.eigh(natural.T @ at_knots[:, 2:] @ natural)
    kept = penalties > _LEAST_PENALTY * penalties[-1]
    whitened = natural @ axes[:, kept] / np.sqrt(penalties[kept])
    radial = _radial(x, knots) * multiplier[:, None]
    trend = np.linalg.lstsq(radial[:, :2], radial[:, 2:] @ whitened)[0]
    rotation = np.vstack([-trend, whitened])
    _, sizes, turn = np.linalg.svd(np.linalg.qr(radial @ rotation, mode="r"))
    rotation = rotation @ turn.T * np.sqrt(len(x)) / np.linalg.norm(sizes)
    return rotation * np.where(at_knots[-1] @ rotation < 0, -1, 1)


def line_of(
    fixed: np.ndarray, x: np.ndarray, multiplier: np.ndarray, knots: np.ndarray, centred: bool
) -> np.ndarray:
    """Compute `Spline.line` from the fixed columns that are linear in x, times the multiplier."""
    lines = _radial(x, knots)[:, :2] * multiplier[:, None]
    found = np.linalg.lstsq(lines, fixed)[0]
    found *= np.linalg.norm(fixed - lines @ found, axis=0) <= _LINEAR * np.linalg.norm(
        fixed, axis=0
    )
    return np.array([-lines[:, 1].mean() * found[1], found[1]]) if centred else found
