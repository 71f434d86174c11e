"""Plot what a fit estimates: coefficients, the arms over time, and the correlation over time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tfp_augbeta.analysis.predict.extrapolation import EXTRAPOLATED
from tfp_augbeta.analysis.predict.settings import (
    check_settings,
    coded_levels,
    factor_levels,
    fitted_covariates,
    listed,
)
from tfp_augbeta.analysis.predict.targets import Target
from tfp_augbeta.analysis.results import Results
from tfp_augbeta.errors import InputError
from tfp_augbeta.output.plots import style
from tfp_augbeta.spec.columns import as_frame
from tfp_augbeta.spec.design import INTERCEPT

_MOST_VISITS = 10  # More times than this are too close for separate intervals, and get a band.
_USUAL_RANGE = (0.02, 0.98)  # Times between these quantiles are shown, so stray rows set no scale.


def slopes(fit: Results) -> list[str]:
    """List the labels of the coefficients other than intercepts and the weights of smooths."""
    predictors = fit.specification.predictors
    labels = (label for p in predictors if p.design for label in p.labels[: p.design.fixed])
    return [label for label in labels if not label.endswith(f"[{INTERCEPT}]")]


def coefficients(
    fits: Results | Mapping[str, Results],
    labels: str | Sequence[str] | None = None,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Plot the estimates and intervals of one fit, or of several by name.

    `labels` are those of the summary; by default, the coefficients other than intercepts.
    """
    fits = style.named(fits)
    tables = {name: fit.summary(level) for name, fit in fits.items()}
    known = dict.fromkeys(label for table in tables.values() for label in table.index)
    usual = dict.fromkeys(label for fit in fits.values() for label in slopes(fit)) or known
    shown = [style.one_of(label, known, "parameter") for label in listed(labels) or usual]
    height = 1.2 + len(shown) * (0.15 + 0.12 * len(tables))
    ax = style.axes(ax, f"Estimate and {style.interval_name(level)}", "", height)
    ax.axvline(0, color=style.GREY, linewidth=0.8)
    places = np.arange(len(shown))
    for shift, (name, table), look in zip(
        _dodge(len(tables), 0.6), tables.items(), style.styles(), strict=False
    ):
        table, look["linestyle"] = table.reindex(shown), ""
        ax.hlines(places + shift, table["lower"], table["upper"], look["color"])
        ax.plot(table["estimate"], places + shift, markersize=4, label=style.plain(name), **look)
    ax.set_yticks(places, map(style.plain, shown))
    ax.set_ylim(len(shown) - 0.5, -0.5)
    ax.locator_params("x", nbins=5)  # Long labels leave little width for the numbers.
    if len(tables) > 1:
        style.legend(ax)
    return ax


def _dodge(count: int, width: float) -> np.ndarray:
    """Give the shifts that set several series side by side."""
    return (np.arange(count) - (count - 1) / 2) * width / count


def usual_times(fit: Results, time: str) -> list[Any]:
    """Choose times to show: a factor's levels, a few visits, or round values where rows lie."""
    check_settings(fit, {time: 0}, "time")
    if levels := coded_levels(fit, time):
        return levels
    if fit.rows is None:
        raise InputError(f"The fit was saved without its data. Give the values of '{time}' in at=.")
    column = fitted_covariates(fit, [time])[time]
    if column.dtype.kind not in "iuf" or column.nunique() <= _MOST_VISITS:
        return column.drop_duplicates().sort_values().tolist()
    low, high = column.quantile(_USUAL_RANGE)
    span = (low, high) if low < high else (column.min(), column.max())
    locator = MaxNLocator(6, steps=[1, 2, 5, 10], integer=bool((column % 1 == 0).all()))
    ticks = np.clip(locator.tick_values(*span), column.min(), column.max())
    return list(dict.fromkeys(float(f"{tick:.12g}") for tick in ticks))


def arms(
    fit: Results,
    arm: str,
    time: str,
    *,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Plot each arm's population mean and interval over time. Hollow marks are extrapolated.

    Parameters
    ----------
    arm, time
        Two covariates of the model.
    at
        Values of either, in place of the observed ones, and one value of any other covariate.
        More than ten times give a curve with a band.
    **options
        For `fit.means`, such as `what="one"` or `baseline={"time": 0}`.
    """
    style.check_fit(fit)
    settings = check_settings(fit, at, "at")
    if arm == time or any(len(settings[name]) > 1 for name in set(settings) - {arm, time}):
        raise InputError("Give two different covariates, and in at= one value of any other.")
    if options.keys() & {"by", "draws"}:
        raise InputError("The plot has one curve for each arm, so it takes no by= or draws=.")
    levels = settings.get(arm) or factor_levels(
        fit, arm, options.get("data"), f"at={{{arm!r}: [0, 1]}}"
    )
    times = settings.get(time) or usual_times(fit, time)
    numeric = pd.Series(times).dtype.kind in "iuf"
    times = sorted(times) if numeric else times
    table = fit.means(settings | {arm: levels, time: times}, level=level, **options)
    x = np.array(times, float) if numeric else np.arange(len(times))
    ax = style.axes(ax, time, _quantity(fit, options))
    few = len(times) <= _MOST_VISITS
    shifts = _dodge(len(levels), few * 0.05 * (np.ptp(x) or 1))
    curves = table.groupby(arm, sort=False, observed=True)
    for shift, (value, curve), look in zip(shifts, curves, style.styles(), strict=False):
        y, lower, upper = curve[["estimate", "lower", "upper"]].to_numpy().T
        beyond = curve["note"].str.contains(EXTRAPOLATED).to_numpy(bool)
        if few:
            ax.vlines(x + shift, lower, upper, look["color"], linewidth=1)
        else:
            ax.fill_between(x, lower, upper, color=look["color"], alpha=0.15, linewidth=0)
        look["markersize"] = 5 if few else 3
        ax.plot(x + shift, y, label=style.plain(f"{arm} = {value}"), **look)
        look["linestyle"] = ""
        ax.plot(x[beyond] + shift, y[beyond], mfc="white", **look)
    if table["note"].str.contains(EXTRAPOLATED).any():
        ax.plot([], [], "o", color=style.INK, mfc="white", markersize=5, label=EXTRAPOLATED)
    if few or not numeric:
        ax.set_xticks(x, [style.plain(f"{t:g}" if numeric else t) for t in times])
    style.legend(ax, f"Estimates and {style.interval_name(level)}s")
    return ax


def _quantity(fit: Results, options: Mapping[str, Any]) -> str:
    what, name = options.get("what"), fit.specification.response.name
    quantity = f"parameter '{what}'" if what else f"mean {name}"
    if Target(fit.specification, what).heavy and options.get("effects") != "typical":
        quantity = f"population median of {quantity}"
    quantity = f"slope of {quantity}" if options.get("slope") else quantity
    quantity = f"change in {quantity}" if options.get("baseline") else quantity
    return quantity[0].upper() + quantity[1:]


def correlation(
    fit: Results,
    new: pd.DataFrame,
    time: str,
    *,
    starts: float | Sequence[float] | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Plot the marginal correlation of a subject's count at one time with those at later times.

    Parameters
    ----------
    new
        One subject's rows, with the model's covariates.
    time
        Its numeric column of distinct times.
    starts
        The times that each get a curve; by default the first, and two more spread after it.
    **options
        For `fit.moments`.
    """
    style.check_fit(fit)
    new = as_frame(new)
    times = style.column(new, time, numeric=True)
    if len(times) < 2 or times.nunique() < len(times):
        raise InputError(f"Give one subject's rows, with two or more distinct values of '{time}'.")
    new, times = new.iloc[times.argsort()], np.sort(times)
    usual = np.unique(times[np.arange(3) * (len(times) - 1) // 3])
    known = times[:-1].tolist()
    places = [known.index(style.one_of(t, known, "start")) for t in listed(starts) or usual]
    moments = fit.moments(new, level=level, **options)
    ax = style.axes(ax, f"Later {time}", f"Correlation of {fit.specification.response.name}")
    for place, look in zip(places, style.styles(), strict=False):
        later = np.s_[place, place + 1 :]
        x, label = times[place + 1 :], style.plain(f"{time} = {times[place]:g}")
        ax.plot(x, moments.correlation.iloc[later], markersize=4, label=label, **look)
        if moments.lower and moments.upper:
            ends = moments.lower.correlation.iloc[later], moments.upper.correlation.iloc[later]
            if len(x) > 1:
                ax.fill_between(x, *ends, color=look["color"], alpha=0.12, linewidth=0)
            else:
                ax.vlines(x, *ends, look["color"], linewidth=1)
    ax.update_datalim([(times[-1], 0), (times[-1], 1)])
    if (times % 1 == 0).all():
        style.whole_ticks(ax)
    bands = f", with {style.interval_name(level)}s" if moments.lower else ""
    style.legend(ax, f"Earlier time{bands}")
    return ax
