"""The one line of JSON that each timed process prints, in the form of the peers' own script."""

import json

import numpy as np
from arviz_stats.base import array_stats


def moments(values: np.ndarray) -> dict[str, np.ndarray]:
    """Means and sds of `[labels, chains, draws]`, with their Monte Carlo errors.

    An sd's error comes from the squares. arviz-stats 0.8 takes the ESS of the draws themselves,
    which understates it severalfold where they are anticorrelated.
    """
    mean, sd = values.mean((1, 2)), values.std((1, 2))
    return {
        "mean": mean,
        "sd": sd,
        "mean_error": array_stats.mcse(values),
        "sd_error": array_stats.mcse((values - mean[:, None, None]) ** 2) / (2 * sd),
    }


def print_record(draws: dict[str, np.ndarray], seconds: float, **others: object) -> None:
    """`draws` has `[chains, draws]` for each label."""
    values = np.stack(list(draws.values())).astype(float)
    record = {"seconds": round(seconds, 2), "labels": list(draws), **others}
    record |= {key: figures.tolist() for key, figures in moments(values).items()}
    if values.shape[1] > 1:
        ess = np.nan_to_num(array_stats.ess(values))
        tail = np.nan_to_num(array_stats.ess(values, method="tail", prob=(0.05, 0.95)))
        record |= {
            "min_ess": round(ess.min()),
            "ess_per_second": round(ess.min() / seconds, 2),
            "min_tail_ess": round(tail.min()),
            "max_rhat": round(float(array_stats.rhat(values).max()), 3),
        }
    print(json.dumps(record))
