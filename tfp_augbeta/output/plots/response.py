"""Plot the response's distribution as observed, against a fit's replicates, and in theory."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tfp_augbeta.analysis.checks.predictive import bin_edges, frequencies, replicated_frequencies
from tfp_augbeta.analysis.results import Results
from tfp_augbeta.errors import InputError
from tfp_augbeta.inference.settings import whole_number
from tfp_augbeta.output.plots.style import (
    BLUE,
    GREY,
    INK,
    RED,
    axes,
    check_fit,
    check_source,
    interval_name,
    legend,
    styles,
)
from tfp_augbeta.posterior.fitted import ModelOrFit
from tfp_augbeta.posterior.summary import check_level
from tfp_augbeta.spec.response import MASSES

_MASS_WIDTH = 0.03  # As a share of the scale, a mass's bar is a little narrower than a default bin.
_LAST_TICK = 0.87  # A tick past this share of a count's axis would run into the tail's label.


def responses(source: ModelOrFit) -> np.ndarray:
    """Give the responses of the rows used, with scores on the scale from 0 to 1."""
    if source.dataset.y is None:
        name = source.specification.response.name
        raise InputError(f"The data have no values of '{name}' to plot. Simulate some first.")
    return source.dataset.y


class _Classes:
    """These are a histogram's bars, in the user's units. A mass stands just outside its bound."""

    def __init__(self, source: ModelOrFit, bins: int):
        self._response = response = source.specification.response
        y = responses(source)
        self.edges = bin_edges(response, y, whole_number("bins", bins, 1, 1000))
        self.mass = np.zeros(len(self.edges), bool)
        self.shown = ~self.mass
        if response.bounds:
            low, high = response.bounds
            sides = low + (high - low) * np.r_[-_MASS_WIDTH, self.edges[1:], 1 + _MASS_WIDTH]
            self.mass[[0, -1]] = True
            self.shown[[0, -1]] = [mass in response.atoms for mass in MASSES]
        else:
            width = np.diff(self.edges).max()
            sides = np.r_[1 - width, self.edges[1:], self.edges[-1] + width] - 0.5
        self.mass = self.mass[self.shown]
        self.centres = ((sides[1:] + sides[:-1]) / 2)[self.shown]
        self.widths = np.diff(sides)[self.shown]
        self.counts = frequencies(y, self.edges)[self.shown]

    def draw(
        self, ax: Axes, heights: np.ndarray, bottoms: np.ndarray, colours: tuple[str, str]
    ) -> None:
        for part, colour, label in zip(
            (~self.mass, self.mass), colours, ("Observed", "On a bound"), strict=True
        ):
            if part.any():
                bars = self.centres[part], heights[part], self.widths[part], bottoms[part]
                ax.bar(*bars, color=colour, edgecolor="white", linewidth=0.5, label=label)
        if not self._response.bounds:
            last = self.edges[-1]
            ticks = np.array(MaxNLocator(7, steps=[1, 2, 5, 10], integer=True).tick_values(0, last))
            ticks = ticks[ticks < _LAST_TICK * last]
            labels = [*(f"{tick:,.0f}" for tick in ticks), f"\u2265{last:,.0f}"]
            ax.set_xticks([*ticks, self.centres[-1]], labels)

    def predicted(
        self, fit: Results, level: float, draws: int | None, seed: int | None
    ) -> np.ndarray:
        """Give the replicates' mean frequency and its interval's ends, shaped `[3, classes]`."""
        tail = (1 - check_level(level)) / 2
        counts = replicated_frequencies(fit, self.edges, draws, seed)[:, self.shown]
        return np.vstack([counts.mean(axis=0), np.quantile(counts, [tail, 1 - tail], axis=0)])


def histogram(source: ModelOrFit, *, bins: int = 25, ax: Axes | None = None) -> Axes:
    """Plot the response of a model or a fit, with a separate bar for each mass on a bound.

    The last bar of a count gathers its long tail, about 1% of the rows.
    """
    check_source(source)
    classes = _Classes(source, bins)
    ax = axes(ax, source.specification.response.name, "Rows")
    classes.draw(ax, classes.counts, np.zeros(len(classes.counts)), (BLUE, RED))
    if classes.mass.any():
        ax.containers[-2].set_label("Inside the bounds")
        legend(ax)
    return ax


def overlay(
    fit: Results,
    *,
    bins: int = 25,
    level: float = 0.95,
    draws: int | None = None,
    seed: int | None = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the histogram with each bar's predictive mean and interval for the same subjects."""
    check_fit(fit)
    classes = _Classes(fit, bins)
    mean, lower, upper = classes.predicted(fit, level, draws, seed)
    ax = axes(ax, fit.specification.response.name, "Rows")
    classes.draw(ax, classes.counts, np.zeros(len(mean)), (GREY, RED))
    ax.vlines(classes.centres, lower, upper, color=INK, linewidth=1)
    label = f"Predicted, {interval_name(level)}"
    ax.plot(classes.centres, mean, "o", color=INK, markersize=3, label=label)
    legend(ax)
    return ax


def rootogram(
    fit: Results,
    *,
    bins: int = 25,
    level: float = 0.95,
    draws: int | None = None,
    seed: int | None = 0,
    ax: Axes | None = None,
) -> Axes:
    """Hang the observed frequencies from the predicted ones, on the square-root scale.

    Under a good model each bar ends inside the band around zero. One that hangs below it has more
    rows than the model expects.
    """
    check_fit(fit)
    classes = _Classes(fit, bins)
    mean, lower, upper = np.sqrt(classes.predicted(fit, level, draws, seed))
    ax = axes(ax, fit.specification.response.name, "Square root of rows")
    ax.use_sticky_edges = False
    roots = np.sqrt(classes.counts)
    classes.draw(ax, roots, mean - roots, (GREY, RED))
    band = classes.centres, upper - lower, classes.widths, mean - upper
    ax.bar(*band, color=BLUE, alpha=0.25, linewidth=0, label=interval_name(level))
    ax.plot(classes.centres, mean, "o", color=INK, markersize=3, label="Predicted")
    ax.axhline(0, color=INK, linewidth=0.8)
    legend(ax)
    return ax


def densities(
    mean: float | Sequence[float] = 0.5,
    precision: float | Sequence[float] = 10,
    alpha: float | Sequence[float] = (0, 0.1, 0.3, 0.5),
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot a beta rectangular density for each combination of the values. `alpha=0` is Beta."""
    given = {"mean": mean, "precision": precision, "alpha": alpha}
    try:
        values = {name: np.array(value, float).ravel() for name, value in given.items()}
    except TypeError, ValueError:
        raise InputError("mean, precision and alpha must be numbers, or lists of them.") from None
    curves = [dict(zip(values, row, strict=True)) for row in product(*values.values())]
    if not curves or not all(
        0 < c["mean"] < 1 and 0 < c["precision"] < np.inf and 0 <= c["alpha"] < 1 for c in curves
    ):
        raise InputError("Give a mean in (0, 1), a positive precision, and an alpha in [0, 1).")
    from tfp_augbeta.distributions import BetaRectangular

    def words(curve: dict[str, float], varied: bool) -> str:
        names = [name for name in curve if (len(values[name]) > 1) == varied]
        return ", ".join(f"{name} = {curve[name]:g}" for name in names)

    ax, y = axes(ax, "Score, from 0 to 1", "Density"), np.linspace(0, 1, 401)[1:-1]
    for curve, style in zip(curves, styles(), strict=False):
        law = BetaRectangular(curve["mean"], curve["precision"], curve["alpha"])
        label = words(curve, varied=len(curves) > 1)
        style["marker"] = ""
        ax.plot(y, law.prob(y).numpy(), label=label, **style)
    ax.set(xlim=(0, 1), ylim=(0, None))
    legend(ax, words(curves[0], varied=False) if len(curves) > 1 else None)
    return ax
