"""Tables of estimates and of convergence."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError, counted
from tfp_augbeta.posterior.record import Posterior

_HEAVY_TAIL = 1.5  # The sd over the central 68% interval's width, which is 0.5 for a normal.


def check_level(level: object) -> float:
    """Return an interval's probability as a float, refusing one outside (0, 1)."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return float(level)


def heavy_tailed(values: dict[str, np.ndarray]) -> dict[str, tuple[float, float]]:
    """Find the parameters whose mean is set by a few draws, and give each a robust summary.

    The summary is the median and half the central 68% interval. The shape of nearly Poisson counts
    is such a parameter: it has no finite posterior mean.
    """
    found = {}
    for label, draws in values.items():
        if "[" in label:
            continue
        low, median, high = np.quantile(draws, [0.1587, 0.5, 0.8413])
        if high > low and draws.std() > _HEAVY_TAIL * (high - low):
            found[label] = float(median), float(high - low) / 2
    return found


def estimates(posterior: Posterior, level: float) -> pd.DataFrame:
    """Tabulate posterior means, sds and equal-tailed intervals; see also `heavy_tailed`."""
    tail = (1 - check_level(level)) / 2
    draws = np.stack([values.ravel() for values in posterior.values.values()])
    lower, upper = np.quantile(draws, [tail, 1 - tail], axis=1)
    moves = draws - draws[:, :1]  # Keeps a constant exact.
    columns = {"estimate": draws[:, 0] + moves.mean(axis=1), "sd": moves.std(axis=1, ddof=1)}
    index = pd.Index(posterior.values, name="label")
    table = pd.DataFrame(columns | {"lower": lower, "upper": upper}, index)
    for label, robust in heavy_tailed(posterior.values).items():
        table.loc[label, ["estimate", "sd"]] = robust
    return table


def convergence(
    values: dict[str, np.ndarray], constants: set[str], superchains: int | None = None
) -> pd.DataFrame:
    """Compute bulk and tail ESS and rank-normalised split R-hat for each non-constant parameter.

    With `superchains`, R-hat is nested (Margossian and others, 2024): it compares that many equal
    runs of consecutive chains, and so does not need each chain to be long.
    """
    from arviz_stats.base import array_stats

    labels = [label for label in values if label not in constants]
    draws = np.stack([values[label] for label in labels])
    # ArviZ has no R-hat for one chain, but its two halves give one.
    half = draws.shape[2] // 2
    several = draws if draws.shape[1] > 1 else draws[:, :, : 2 * half].reshape(len(labels), 2, half)
    with np.errstate(all="ignore"):
        if superchains:
            members = np.repeat(np.arange(superchains), draws.shape[1] // superchains)
            r_hat = array_stats.rhat_nested(draws, members)
        else:
            r_hat = array_stats.rhat(several)
        columns = {
            "ess_bulk": array_stats.ess(draws, method="bulk"),
            "ess_tail": array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
            "r_hat": r_hat,
        }
    return pd.DataFrame(columns, labels)


def as_text(summary: pd.DataFrame, weights: Sequence[str] = ()) -> str:
    """Format a summary, rounding each row to suit its sd and omitting the smooths' `weights`."""
    summary = summary.drop(list(weights))
    cells = summary.astype(object)
    for label, row in summary.iterrows():
        size = row["sd"] or abs(row["estimate"]) or 1
        digits = max(2 - int(np.floor(np.log10(size) + 0.5)), 0) if np.isfinite(size) else 0
        plain = f".{max(digits, 3) if size < 10 else digits}f" if 1e-6 < size < 1e7 else ".3e"
        for name, value in row.items():
            style = {"ess_bulk": ".0f", "ess_tail": ".0f", "r_hat": ".3f"}.get(name, plain)
            cells.loc[label, name] = "" if np.isnan(value) else format(value, style)
    hidden = f"\nNot shown: {counted(len(weights), 'weight')} of the smooths." * bool(weights)
    return cells.rename_axis(None).to_string() + hidden
