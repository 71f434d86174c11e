"""Pareto-smoothed importance sampling (Vehtari and others, 2024), for many rows at once.

ArviZ's version loops over the rows in Python, which would cost more than a fit.
"""

import numpy as np

LEAST_DRAWS = 25  # Fewer leave no tail to fit.
_MOST_K = 0.7  # Above this, a reliable estimate needs impractically many draws.


def most_k(draws: int) -> float:
    """Return the largest Pareto k at which this many draws give a reliable estimate."""
    return min(1 - 1 / np.log10(draws), _MOST_K)


def smoothed(log_ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return normalised PSIS weights `[rows, draws]` and each row's Pareto k (-inf if flat)."""
    weights = np.exp(log_ratios - log_ratios.max(axis=1, keepdims=True))
    draws = weights.shape[1]
    count = int(min(draws / 5, 3 * np.sqrt(draws)))
    places = np.argpartition(weights, draws - count - 1, axis=1)[:, -count - 1 :]
    places = np.take_along_axis(places, np.take_along_axis(weights, places, 1).argsort(axis=1), 1)
    tail = np.take_along_axis(weights, places, 1)
    excess = tail[:, 1:] - tail[:, :1]
    with np.errstate(all="ignore"):
        k, scale = _generalised_pareto(excess)
        hazards = -np.log1p(-(np.arange(count, dtype=weights.dtype) + 0.5) / count)
        fitted = tail[:, :1] + scale[:, None] * np.expm1(k[:, None] * hazards) / k[:, None]
    sound = np.isfinite(fitted).all(axis=1)
    np.put_along_axis(
        weights, places[:, 1:], np.where(sound[:, None], fitted.clip(max=1), tail[:, 1:]), 1
    )
    # A tail that cannot be fitted is either flat, or a few draws that dwarf the others.
    k = np.where(sound, k, np.where(tail[:, 0] > 0.5, -np.inf, np.inf))
    return weights / weights.sum(axis=1, keepdims=True), k.astype(float)


def _generalised_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit k and scale to sorted rows as Zhang and Stephens do, with k shrunk towards 1/2."""
    count = excess.shape[1]
    grid = 30 + int(np.sqrt(count))
    offsets = (1 - np.sqrt(grid / (np.arange(grid) + 0.5))).astype(excess.dtype)
    rates = offsets / (3 * excess[:, int(count / 4 + 0.5) - 1, None]) + 1 / excess[:, -1:]
    shapes = np.stack([np.log(1 - rate[:, None] * excess).mean(axis=1) for rate in rates.T], 1)
    profile = np.nan_to_num(count * (np.log(-rates / shapes) - shapes - 1), nan=-np.inf)
    shares = np.exp(profile - profile.max(axis=1, keepdims=True))
    rate = (shares * rates).sum(axis=1) / shares.sum(axis=1)
    k = np.log1p(-rate[:, None] * excess).mean(axis=1)
    return (count * k + 5) / (count + 10), -k / rate
