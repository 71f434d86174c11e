"""Nodes for integrating against a standard normal."""

import numpy as np
from scipy.special import roots_genlaguerre

_ROTATIONS = 251


def spherical_rule(
    dimension: int, radii: int, subjects: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Nodes `[radii, 2 * dimension, dimension, subjects]`, and each radius's probability.

    The radii are Gauss-Laguerre, so in one dimension this is Gauss-Hermite. On each sphere the
    nodes are the ends of a set of axes, turned at random for each subject, so that the errors
    of the subjects cancel instead of adding up.
    """
    roots, masses = roots_genlaguerre(radii, dimension / 2 - 1)
    axes = np.linalg.qr(random.standard_normal((_ROTATIONS, dimension, dimension)))[0]
    chosen = np.moveaxis(axes[random.integers(_ROTATIONS, size=(radii, subjects))], 1, -1)
    ends = np.concatenate([chosen, -chosen], axis=1)
    return np.sqrt(2 * roots)[:, None, None, None] * ends, masses / masses.sum()


def balanced_draws(pairs: int, dimension: int, random: np.random.Generator) -> np.ndarray:
    """`[2 * pairs, dimension]` normal draws whose mean is exactly 0 and covariance 1."""
    half = np.linalg.qr(random.standard_normal((pairs, dimension)))[0] * np.sqrt(pairs)
    return np.concatenate([half, -half])


def log_normal_density(noise: np.ndarray, axis: int | None = -1) -> np.ndarray:
    """The standard normal's log density, summed along an axis."""
    return -0.5 * (noise * noise + np.log(2 * np.pi)).sum(axis)
