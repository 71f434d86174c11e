"""Plot individual subjects' responses over time, and their effects."""

from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from tfp_augbeta.analysis.effects import possible_subjects
from tfp_augbeta.analysis.results import Results
from tfp_augbeta.errors import InputError
from tfp_augbeta.inference.settings import check_seed, whole_number
from tfp_augbeta.output.plots import style
from tfp_augbeta.output.plots.response import responses
from tfp_augbeta.posterior.fitted import ModelOrFit

_MOST_NAMED = 30  # One axis can hold this many levels' names legibly.
_MOST_INTERVALS = 1000  # More lines than this could not be told apart.
_MOST_BINS = 200  # The smooth fits a line at each bin, and finer bins would not show.
_FEW_VISITS = 6  # Up to this many times are too few to smooth, so their means are joined.
_SPAN = 1 / 3  # A local line reaches this share of the time axis each way, to show only the trend.


def _factor(source: ModelOrFit, group: str | None) -> int:
    """Find the position of the named grouping factor, or of the subjects' factor."""
    names = [factor.name for factor in source.specification.factors]
    if not names:
        raise InputError("This plot needs subjects. Give the model a group term, such as (1 | id).")
    if group is None:
        return possible_subjects(cast(Results, source))[0]
    return names.index(style.one_of(group, names, "grouping factor"))


def profiles(
    source: ModelOrFit,
    time: str,
    *,
    group: str | None = None,
    subjects: int = 50,
    outliers: Any = 3,
    seed: int | None = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot some subjects' responses over time, with a smooth of all rows, and mark outliers.

    Parameters
    ----------
    source
        A model or a fit.
    time
        A numeric column of its data.
    group
        The grouping factor; by default that of the subjects.
    subjects
        How many to draw at random.
    outliers
        How many subjects to mark: those with the row furthest from their own median, once the
        smooth is taken out. Or True and False for each row used, such as
        `fit.criteria().pointwise.kl > 3`.
    """
    style.check_source(source)
    position, response = _factor(source, group), source.specification.response
    times = style.column(source.data, time, numeric=True)[source.dataset.used].to_numpy(float)
    codes = source.dataset.groupings[position].codes
    rows = pd.DataFrame({"time": times, "y": response.write(responses(source)), "code": codes})
    rows = rows[np.isfinite(times)].sort_values("time", kind="stable")
    grid, smooth = _smooth(rows["time"].to_numpy(), rows["y"].to_numpy())
    if np.ndim(outliers):
        marked = rows[_mask(source, outliers)[rows.index]]
    else:
        trend = np.interp(rows["time"], grid, smooth)
        # The square root steadies the variance of a count.
        gap = rows["y"] - trend if response.bounds else np.sqrt(rows["y"]) - np.sqrt(trend)
        distance = (gap - gap.groupby(rows["code"]).transform("median")).abs()
        ranked = rows.loc[distance.sort_values(ascending=False).index].drop_duplicates("code")
        marked = ranked.head(whole_number("outliers", outliers, 0))
    shuffled = np.random.default_rng(check_seed(seed)).permutation(rows["code"].unique())
    chosen = shuffled[: whole_number("subjects", subjects, 1)]

    def lines(wanted: Any) -> list[np.ndarray]:
        own = rows[rows["code"].isin(wanted)]
        return [one.to_numpy() for _, one in own.groupby("code")[["time", "y"]]]

    ax = style.axes(ax, time, response.name)
    label = f"{len(chosen):,} of {len(shuffled):,} subjects"
    ax.add_collection(LineCollection(lines(chosen), color=style.GREY, linewidth=0.6, label=label))
    if len(marked):
        look: dict[str, Any] = {"linewidth": 0.9, "linestyle": ["--", "-.", ":"]}
        ax.add_collection(LineCollection(lines(marked["code"]), color=style.RED, **look))
        ax.plot(marked["time"], marked["y"], "o", color=style.RED, markersize=5, label="Outlier")
    ax.plot(grid, smooth, color=style.INK, linewidth=2, label="Smooth of all rows")
    if (rows["time"] % 1 == 0).all():
        style.whole_ticks(ax)
    style.legend(ax)
    return ax


def _mask(source: ModelOrFit, outliers: Any) -> np.ndarray:
    index, mask = source.data.index[source.dataset.used], np.asarray(outliers)
    aligned = not isinstance(outliers, pd.Series) or outliers.index.equals(index)
    if mask.dtype != bool or mask.shape != index.shape or not aligned:
        raise InputError(
            f"outliers must be a number, or True and False for the {len(index):,} rows used, in "
            "their order, such as fit.criteria().pointwise.kl > 3."
        )
    return mask


def _smooth(times: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit local lines through the means of narrow bins. With few visits, give their means."""
    bins = np.unique(times, return_inverse=True)[1]
    if bins.max() >= _MOST_BINS:
        bins = ((times - times.min()) / np.ptp(times) * (_MOST_BINS - 1)).astype(int)
    frame = pd.DataFrame({"time": times, "y": y}).groupby(bins)
    (grid, means), sizes = frame.mean().to_numpy().T, frame.size().to_numpy()
    if len(grid) <= _FEW_VISITS:
        return grid, means
    smooth = []
    for at in grid:
        distance = np.abs(grid - at)
        reach = max(_SPAN * np.ptp(grid), 1.01 * np.partition(distance, 2)[2])
        weights = sizes * (1 - (distance / reach).clip(0, 1) ** 3) ** 3
        smooth.append(np.polyfit((grid - at) / reach, means, 1, w=np.sqrt(weights))[1])
    return grid, np.clip(smooth, y.min(), y.max())


def effects(
    fit: Results,
    group: str | None = None,
    effect: str | None = None,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Plot each level's effect and its interval, in order. Up to 30 levels are named.

    By default `group` is the factor of the subjects, and `effect` its first, such as
    "mean:Intercept".
    """
    style.check_fit(fit)
    factor = fit.specification.factors[_factor(fit, group)]
    effect = factor.effects[0] if effect is None else style.one_of(effect, factor.effects, "effect")
    table = fit.group_effects(factor.name, level)
    table = table[table["effect"] == effect].sort_values("estimate")
    place, named = np.arange(1, len(table) + 1), len(table) <= _MOST_NAMED
    order = factor.name if named else f"Rank of {factor.name}"
    height = max(0.18 * len(table) * named, 4)
    ax = style.axes(ax, f"Effect on {effect}, link scale", order, height)
    ax.axvline(0, color=style.INK, linewidth=0.8)
    some = np.linspace(0, len(table) - 1, min(len(table), _MOST_INTERVALS)).round().astype(int)
    ends = table["lower"].iloc[some], table["upper"].iloc[some]
    label = style.interval_name(level)
    ax.hlines(place[some], *ends, style.GREY, linewidth=1.5 if named else 0.6, label=label)
    look: dict[str, Any] = {"markersize": 4 if named else 2, "rasterized": len(table) > style.MANY}
    ax.plot(table["estimate"], place, "o", color=style.BLUE, label="Estimate", **look)
    if named:
        levels = table[list(factor.columns)].astype(str).agg(":".join, axis=1)
        ax.set_yticks(place, map(style.plain, levels), fontsize="small")
    style.legend(ax)
    return ax
