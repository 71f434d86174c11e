"""These plots show whether the method converged, by the chains' traces and ranks or the ELBO."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from tfp_augbeta.analysis.results import Results
from tfp_augbeta.errors import InputError
from tfp_augbeta.output.plots import style

_RANK_BINS = 20  # A chain of 1,000 draws then expects 50 in a bar, enough to see a slope.
_MOST_IN_LEGEND = 8  # The names of more chains would crowd out the plot.


def _chains(fit: Results, label: str | None) -> tuple[str, pd.DataFrame]:
    """Give the parameter's label, and its draws with a column for each chain."""
    style.check_fit(fit)
    summary = fit.summary()
    if "r_hat" not in summary:
        raise InputError(f"A fit by '{fit.method}' has no chains. Fit with method='nuts'.")
    label = summary["r_hat"].fillna(0).idxmax() if label is None else label
    return label, fit.draws()[style.one_of(label, summary.index, "parameter")].unstack("chain")


def trace(fit: Results, label: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot each chain's draws of one parameter, by default the one with the largest R-hat."""
    label, draws = _chains(fit, label)
    ax = style.axes(ax, "Draw", label)
    for (number, (_, chain)), look in zip(
        enumerate(draws.items(), 1), style.styles(), strict=False
    ):
        ax.plot(
            chain.index + 1,
            chain,
            color=look["color"],
            linewidth=0.6,
            alpha=0.7,
            label=f"Chain {number}",
            rasterized=draws.size > style.MANY,
        )
    ax.margins(x=0)
    if draws.shape[1] <= _MOST_IN_LEGEND:
        style.legend(ax)
    return ax


def ranks(fit: Results, label: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot a histogram of each chain's ranks among all draws. Mixed chains give flat ones."""
    label, draws = _chains(fit, label)
    ranked = draws.stack().rank().unstack()
    edges = np.linspace(0.5, draws.size + 0.5, _RANK_BINS + 1)
    counts = np.array([np.histogram(chain, edges)[0] for _, chain in ranked.items()])
    ax, scale = style.axes(ax, f"Rank of {label}", "Chain"), 0.85 / counts.max()
    numbers = np.arange(1, len(counts) + 1)
    for number, heights, look in zip(numbers, counts, style.styles(), strict=False):
        ax.stairs(number + scale * heights, edges, baseline=number, fill=True, color=look["color"])
    level = numbers + scale * counts.mean()
    ax.hlines(level, edges[0], edges[-1], style.INK, "--", linewidth=0.8, label="If mixed")
    ax.set_yticks(numbers[:: -(-len(numbers) // _MOST_IN_LEGEND)])
    style.legend(ax)
    return ax


def elbo(fit: Results, *, ax: Axes | None = None) -> Axes:
    """Plot the ELBO at each step of a variational fit, less its last value.

    The steps start from the posterior's mode, so there are few and the curve is nearly flat.
    """
    style.check_fit(fit)
    values = np.array(fit.diagnostics.details.get("elbo", ()))
    if not len(values):
        raise InputError(f"This fit by '{fit.method}' has no ELBO. Fit with method='advi'.")
    ax = style.axes(ax, "Step", "ELBO less its last value (nats)")
    ax.plot(np.arange(1, len(values) + 1), values - values[-1], "o-", color=style.BLUE)
    # A scale of at least a nat keeps Monte Carlo noise from looking like a trend.
    ax.update_datalim([(1, -1), (1, 1)])
    style.whole_ticks(ax)
    return ax
