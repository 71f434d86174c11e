"""Compare the data with replicates that the fit draws for the same rows and subjects."""

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.checks.replicates import (
    inside_bounds,
    needing,
    observed,
    replicates,
    usual_draws,
)
from tfp_augbeta.errors import InputError
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.posterior.summary import check_level
from tfp_augbeta.spec.response import MASSES, Response, rounding_step

_FAR = 3  # A Pearson residual beyond this counts as in a tail, as 0.3% of normal ones are.


def predictive_check(
    fit: Fitted, *, level: float = 0.95, draws: int | None = None, seed: int | None = None
) -> pd.DataFrame:
    """Run posterior predictive checks of zeros, ones, dispersion and tails.

    `zeros` and `ones` count the rows at 0 and 1, or at the bounds where a score has a mass.
    `dispersion` is the mean squared Pearson residual, given the group effects. `lower_tail` and
    `upper_tail` count the Pearson residuals below -3 and above 3. For a score, these three use
    the rows inside the bounds.

    Parameters
    ----------
    level
        The probability of the predictive interval.
    draws
        How many replicates to draw: by default 1,000, and on large data as few as `level` allows.
    seed
        Repeats the replicates.

    Returns
    -------
    pandas.DataFrame
        For each check: `observed`, averaged over the draws; the replicates' mean, `predicted`,
        with `lower` and `upper`; the two-sided `tail_probability`, which compares data and
        replicate at the same draw; and `flag`, where that is below `1 - level`.
    """
    tail = (1 - check_level(level)) / 2
    response, y = fit.specification.response, observed(fit)
    least = round(1 / tail) + 1  # With fewer replicates, nothing could be flagged.
    draws = max(usual_draws(fit), 2 * least) if draws is None else draws
    real, replicated = [], []
    for law, new in replicates(fit, draws, seed):
        inside = inside_bounds(fit, law)
        with needing(fit, "mean and variance"):
            mean, sd = inside.mean().numpy(), np.sqrt(inside.variance().numpy())
        real.append(_statistics(response, np.broadcast_to(y, new.shape), mean, sd))
        replicated.append(_statistics(response, new, mean, sd))
    seen, drawn = pd.concat(real, ignore_index=True), pd.concat(replicated, ignore_index=True)
    if len(drawn) < least:
        raise InputError(
            f"Checks at a level of {level:g} need at least {least:,} draws with their group "
            f"effects, and there are {len(drawn):,}. Use more draws, or a lower level."
        )
    # Counting the data as one more replicate keeps a few draws from giving a probability of 0.
    extreme = np.minimum((drawn >= seen).sum(), (drawn <= seen).sum())
    probability = np.minimum(2 * (extreme + 1) / (len(drawn) + 1), 1)
    columns = {
        "observed": seen.mean(),
        "predicted": drawn.mean(),
        "lower": drawn.quantile(tail),
        "upper": drawn.quantile(1 - tail),
        "tail_probability": probability,
        "flag": probability < 2 * tail,
    }
    return pd.DataFrame(columns).rename_axis("check")


def _statistics(
    response: Response, y: np.ndarray, mean: np.ndarray, sd: np.ndarray
) -> pd.DataFrame:
    """Compute the test statistics of `[S, rows]` responses, with a row for each draw."""
    counted = response.atoms if response.bounds else MASSES
    found = {f"{mass}s": (y == MASSES[mass]).sum(axis=1) for mass in counted}
    inside = response.interior(y) if response.bounds else np.full(y.shape, True)
    pearson = np.divide(y - mean, sd, out=np.zeros(y.shape), where=inside & (sd > 0))
    found["dispersion"] = np.square(pearson).sum(axis=1) / inside.sum(axis=1).clip(1)
    found["lower_tail"] = (pearson < -_FAR).sum(axis=1)
    found["upper_tail"] = (pearson > _FAR).sum(axis=1)
    return pd.DataFrame(found)


def bin_edges(response: Response, y: np.ndarray, bins: int) -> np.ndarray:
    """Return the left edges of about `bins` classes; the last class has no right edge.

    A score's first and last classes are its bounds, and the others hold equally many steps of its
    grid. A count's zeros are a class, and its last class gathers about the top 1% of the rows.
    """
    if not response.bounds:
        top = max(np.quantile(y, 0.99, method="lower"), 1)
        return np.r_[0, np.arange(1, top + 1, max(top // bins, 1))]
    step = rounding_step(y[response.interior(y)])
    width = step * max(round(1 / (bins * step)), 1) if step else 1 / bins
    inner = np.arange(width + step / 2, 1 - step - 1e-9, width)
    return np.r_[0, np.finfo(float).tiny, inner, 1]


def frequencies(y: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Count the responses in each class."""
    return np.bincount(np.searchsorted(edges, y, side="right") - 1, minlength=len(edges))


def replicated_frequencies(
    fit: Fitted, edges: np.ndarray, draws: int | None, seed: int | None
) -> np.ndarray:
    """Return the `[draws, classes]` frequencies of posterior predictive replicates."""
    blocks = (new for _, new in replicates(fit, draws, seed))
    return np.array([frequencies(one, edges) for block in blocks for one in block])
