"""Plot the residuals and the influence of single rows and subjects."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import betaincinv, ndtri

from tfp_augbeta.analysis.loo.criteria import INFLUENTIAL
from tfp_augbeta.analysis.results import Results
from tfp_augbeta.output.plots import style
from tfp_augbeta.posterior.summary import check_level

_MOST_GROUPS = 20  # One axis can hold this many ids legibly.
_HIDDEN = 5  # Without `rows`, this many residuals at each end go, since they point to people.
_BAND_POINTS = 60  # This many quantiles make the band look smooth.


def qq(
    fit: Results,
    *,
    rows: bool = True,
    level: float = 0.95,
    seed: int | None = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot `fit.residuals(seed)` against normal quantiles, with a right model's pointwise band.

    With `rows=False` a curve through some quantiles replaces the points, and stops short of the
    five most extreme rows at each end.
    """
    style.check_fit(fit)
    tail = (1 - check_level(level)) / 2
    residuals = np.sort(fit.residuals(seed).to_numpy())
    size = len(residuals)
    expected = ndtri((np.arange(size) + 0.5) / size)
    # Evenly spread along the axis, so the tails keep their detail.
    some = np.unique(
        np.searchsorted(expected, np.linspace(expected[0], expected[-1], _BAND_POINTS))
    )
    lower, upper = (ndtri(betaincinv(some + 1, size - some, p)) for p in (tail, 1 - tail))
    ax = style.axes(ax, "Standard normal quantile", "Quantile residual")
    label = f"Pointwise {style.interval_name(level)}"
    ax.fill_between(expected[some], lower, upper, color=style.GREY, alpha=0.6, lw=0, label=label)
    ax.plot(expected[[0, -1]], expected[[0, -1]], color=style.INK, linewidth=0.8)
    if rows:
        look: dict[str, Any] = {"markersize": 3, "rasterized": size > style.MANY}
        ax.plot(expected, residuals, ".", color=style.BLUE, label="Rows", **look)
    else:
        some = some[(some >= _HIDDEN) & (some < size - _HIDDEN)]
        between = (residuals[some - 1] + residuals[some] + residuals[some + 1]) / 3
        ax.plot(expected[some], between, color=style.BLUE, linewidth=2, label="Residuals")
    style.legend(ax)
    return ax


def influence(
    fits: Results | Mapping[str, Results], *, ax: Axes | None = None, **options: Any
) -> Axes:
    """Plot each row's K-L divergence, for one fit or several by name. `options` go to `criteria`.

    Rows are numbered from 1 in the order of the data. With `leave_out`, the plot names the 20
    groups that move the population parameters most. A hollow mark is an unreliable estimate.
    """
    fits = style.named(fits)
    tables = {name: fit.criteria(**options).pointwise for name, fit in fits.items()}
    if (groups := options.get("leave_out")) is None:
        ax = style.axes(ax, "Row of the data", "K-L divergence")
        style.whole_ticks(ax)
        marks = {
            name: table.assign(x=1 + np.flatnonzero(fits[name].dataset.used), y=table["kl"])
            for name, table in tables.items()
        }
    else:
        ax, marks = _by_group(tables, groups, ax)
    for (name, table), look in zip(marks.items(), style.styles(), strict=False):
        x, y, sure = (table[key].to_numpy() for key in ("x", "y", "reliable"))
        look |= {"linestyle": "", "markersize": 5 if groups else 3.5}
        look["rasterized"] = len(table) > style.MANY
        ax.plot(x[sure], y[sure], label=style.plain(name), alpha=0.8, mew=0, **look)
        ax.plot(x[~sure], y[~sure], markerfacecolor="none", **look)
    if not all(table["reliable"].all() for table in marks.values()):
        ax.plot([], [], "o", color=style.INK, mfc="none", markersize=3.5, label="Unreliable")
    if groups is None:
        ax.axhline(INFLUENTIAL, color=style.INK, ls="--", lw=0.8, label=f"K-L = {INFLUENTIAL}")
    if ax.get_legend_handles_labels()[1]:
        style.legend(ax)
    return ax


def _by_group(
    tables: Mapping[str, pd.DataFrame], groups: str, ax: Axes | None
) -> tuple[Axes, dict[str, pd.DataFrame]]:
    """Make axes with a line for each of the most influential groups, and place each fit's marks."""
    # The harmonic mean cannot tell a group's own effects from the population parameters.
    apart = all("kl_population" in table for table in tables.values())
    kl, scope = ("kl_population", "population") if apart else ("kl", "effects and the population")
    every = pd.concat([table[kl] for table in tables.values()])
    ranked = every.sort_values(ascending=False).index.unique()
    top = ranked[:_MOST_GROUPS]
    which = f", the top {len(top)} of {len(ranked):,}" * (len(top) < len(ranked))
    ax = style.axes(ax, f"K-L divergence of the {scope} parameters", groups + which)
    ids = (":".join(map(str, key)) if isinstance(key, tuple) else key for key in top)
    ax.set_yticks(range(len(top)), map(style.plain, ids), fontsize="small")
    ax.set_ylim(len(top) - 0.5, -0.5)
    ax.grid(axis="y", color=style.GREY, linewidth=0.4)
    ax.update_datalim([(0, 0)])
    marks = {
        name: table.assign(x=table[kl], y=top.get_indexer(table.index)).query("y >= 0")
        for name, table in tables.items()
    }
    return ax, marks
