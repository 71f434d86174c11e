"""Checks of single rows: their residuals and their influence."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import betaincinv, ndtri

from tfp_augbeta.output.plots import style
from tfp_augbeta.posterior.summary import check_level

if TYPE_CHECKING:
    from tfp_augbeta.fit import Fit

INFLUENTIAL = 3  # Wang and Luo's limit for the K-L divergence.
_HIDDEN = 5  # Without `rows`, so many residuals at each end are left out.


def qq(
    fit: Fit,
    *,
    rows: bool = True,
    level: float = 0.95,
    seed: int | None = 0,
    ax: Axes | None = None,
) -> Axes:
    """`fit.residuals(seed)` against normal quantiles, with a pointwise band for a right model.

    With `rows=False` a curve through some quantiles replaces the points, and stops short of the
    five most extreme rows at each end.
    """
    style.check_fit(fit)
    tail = (1 - check_level(level)) / 2
    residuals = np.sort(fit.residuals(seed).to_numpy())
    size = len(residuals)
    expected = ndtri((np.arange(size) + 0.5) / size)
    # Evenly spread along the axis, so the tails keep their detail.
    some = np.unique(np.searchsorted(expected, np.linspace(expected[0], expected[-1], 60)))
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


def influence(fits: Fit | Mapping[str, Fit], *, ax: Axes | None = None, **options: Any) -> Axes:
    """Each row's K-L divergence, for one fit or several by name. `options` go to `criteria`.

    Rows are numbered from 1 in the order of the data. A hollow mark is an unreliable estimate.
    """
    tables = {name: (fit, fit.criteria(**options)) for name, fit in style.named(fits).items()}
    groups = options.get("leave_out")
    ax = style.axes(ax, f"Level of {groups}" if groups else "Row of the data", "K-L divergence")
    doubts = False
    for (name, (fit, criteria)), look in zip(tables.items(), style.styles(), strict=False):
        kl, sure = (criteria.pointwise[key].to_numpy() for key in ("kl", "reliable"))
        place = 1 + (np.arange(len(kl)) if groups else np.flatnonzero(fit.dataset.used))
        look |= {"linestyle": "", "markersize": 3.5, "rasterized": len(kl) > style.MANY}
        ax.plot(place[sure], kl[sure], label=style.plain(name), alpha=0.8, mew=0, **look)
        ax.plot(place[~sure], kl[~sure], markerfacecolor="none", **look)
        doubts |= not sure.all()
    if doubts:
        ax.plot([], [], "o", color=style.INK, mfc="none", markersize=3.5, label="Unreliable")
    ax.axhline(INFLUENTIAL, color=style.INK, ls="--", lw=0.8, label=f"K-L = {INFLUENTIAL}")
    style.whole_ticks(ax)
    style.legend(ax)
    return ax
