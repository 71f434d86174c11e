"""Make quadrature rules and balanced draws for integrands that are nearly standard normal."""

from functools import cache
from math import log

import numpy as np
from scipy.special import roots_genlaguerre

_ROTATIONS = 251  # Subjects choose among this many random rotations, which spares a QR for each.
_GENERATORS = 200  # The search for the best lattice tries at most this many generators.
_SCALE = 0.45  # The logistic scale is this, times a power of the nodes for each dimension:
_SCALE_POWER = 0.55  # this power. The two are near the best for skewed integrands.
_LARGEST_SCALE = 2.5  # A wider logistic would spend more nodes in the far tails.


def spherical_rule(
    dimension: int, radii: int, subjects: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Make nodes `[radii, 2 * dimension, dimension, subjects]` and each radius's probability.

    The radii are Gauss-Laguerre, so in one dimension this is Gauss-Hermite. On each sphere the
    nodes are the ends of a set of axes, turned at random for each subject, so that the errors
    of the subjects cancel instead of adding up.
    """
    roots, masses = roots_genlaguerre(radii, dimension / 2 - 1)
    axes = np.linalg.qr(random.standard_normal((_ROTATIONS, dimension, dimension)))[0]
    chosen = np.moveaxis(axes[random.integers(_ROTATIONS, size=(radii, subjects))], 1, -1)
    ends = np.concatenate([chosen, -chosen], axis=1)
    return np.sqrt(2 * roots)[:, None, None, None] * ends, masses / masses.sum()


@cache
def _lattice(count: int, dimension: int) -> np.ndarray:
    """Choose a Korobov lattice `[count, dimension]` in the unit cube, for periodic integrands."""
    steps = np.arange(count)[:, None]

    def points(base: int) -> np.ndarray:
        return steps * np.array([pow(base, k, count) for k in range(dimension)]) % count / count

    def error(base: int) -> float:
        x = points(base)
        return float(np.prod(1 + 12 / dimension * (x * x - x + 1 / 6), axis=1).mean())

    bases = np.unique(np.linspace(1, max(count // 2, 1), _GENERATORS).astype(int)).tolist()
    return points(min(bases, key=error))


def lattice_rule(
    count: int, shifts: np.ndarray, chosen: np.ndarray | slice = slice(None)
) -> tuple[np.ndarray, np.ndarray]:
    """Make nodes `[..., count, dimension]` and Lebesgue log weights from uniform shifts.

    The lattice is mapped through a logistic law that is wider than the standard normal. Its long
    tails cover skewed integrands, and leave them periodic, which is what a lattice needs. Each
    shift gives an unbiased rule. `chosen` picks some of the nodes.
    """
    dimension = shifts.shape[-1]
    cube = _lattice(count, dimension)[chosen].astype(shifts.dtype) + shifts[..., None, :]
    cube = (cube - (cube >= 1)).clip(1e-7, 1 - 1e-7)
    width = min(_SCALE * count ** (_SCALE_POWER / dimension), _LARGEST_SCALE)
    left, right = np.log(cube), np.log(1 - cube)
    return width * (left - right), log(width**dimension / count) - (left + right).sum(axis=-1)


def balanced_draws(pairs: int, dimension: int, random: np.random.Generator) -> np.ndarray:
    """Make `[2 * pairs, dimension]` antithetic draws with mean exactly 0 and covariance I."""
    half = np.linalg.qr(random.standard_normal((pairs, dimension)))[0] * np.sqrt(pairs)
    return np.concatenate([half, -half])


def log_normal_density(noise: np.ndarray, axis: int | None = -1) -> np.ndarray:
    """Return the standard normal log density, summed along an axis."""
    return -0.5 * (noise * noise + np.log(2 * np.pi)).sum(axis)
