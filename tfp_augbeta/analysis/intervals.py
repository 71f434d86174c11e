"""Estimates and intervals from the draws of derived quantities."""

import numpy as np

COLUMNS = ["estimate", "sd", "lower", "upper"]
_MOST_SD = 1.5  # In widths of the central 68% interval, where a normal's sd is 0.5.


def summarise(
    draws: np.ndarray, level: float, *, median: bool = False, observed: bool = False
) -> np.ndarray:
    """Summarise `[draws, quantities]` as `[quantities, COLUMNS]`: estimate, sd and interval.

    With `median` the estimate is the median, and as in a summary, an sd that a few draws dominate
    becomes half the central 68% interval. With `observed` the interval's ends are drawn values.
    """
    ordered = np.array(draws.T, float, order="C")
    ordered.sort()  # Several times faster than `np.quantile`, which partitions.
    count = ordered.shape[1]

    def quantile(share: float) -> np.ndarray:
        place = share * (count - 1)
        if observed:
            return ordered[:, round(place)]
        below, above = ordered[:, int(place)], ordered[:, min(int(place) + 1, count - 1)]
        return np.where(above > below, below + place % 1 * (above - below), below)

    with np.errstate(over="ignore", invalid="ignore"):
        estimate = quantile(0.5) if median else ordered.mean(axis=1)
        sd = ordered.std(axis=1, ddof=min(count - 1, 1))
        if median:
            width = quantile(0.8413) - quantile(0.1587)
            sd = np.where(sd <= _MOST_SD * width, sd, width / 2)
        return np.column_stack([estimate, sd, quantile((1 - level) / 2), quantile((1 + level) / 2)])


def sign_probability(draws: np.ndarray, null: float) -> np.ndarray:
    """Return the share of `[draws, quantities]` on the likelier side of `null`; ties count half."""
    return 0.5 + np.abs(np.sign(draws - null).mean(axis=0)) / 2
