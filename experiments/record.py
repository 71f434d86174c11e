"""The one line of JSON that each timed process prints, in the form of the peers' own script."""

import json

import numpy as np
from arviz_stats.base import array_stats


def print_record(draws: dict[str, np.ndarray], seconds: float, **others: object) -> None:
    """`draws` has `[chains, draws]` for each label."""
    values = np.stack(list(draws.values())).astype(float)
    record = {"seconds": round(seconds, 2), "labels": list(draws), **others}
    record |= {"mean": values.mean((1, 2)).tolist(), "sd": values.std((1, 2)).tolist()}
    if values.shape[1] > 1:
        ess = np.nan_to_num(array_stats.ess(values))
        record |= {
            "min_ess": round(ess.min()),
            "ess_per_second": round(ess.min() / seconds, 2),
            "min_tail_ess": round(
                np.nan_to_num(array_stats.ess(values, method="tail", prob=(0.05, 0.95))).min()
            ),
            "max_rhat": round(float(array_stats.rhat(values).max()), 3),
            "ess": ess.round().tolist(),
            "mean_error": array_stats.mcse(values).tolist(),
            "sd_error": array_stats.mcse(values, method="sd").tolist(),
        }
    print(json.dumps(record))
