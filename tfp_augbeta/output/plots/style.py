"""The plots share these axes and colours, and show a user's text as it was typed."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.ticker import MaxNLocator

from tfp_augbeta.errors import InputError, choices
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.spec.columns import select
from tfp_augbeta.spec.records import Specification

# Okabe and Ito's colours. A series also has its own marker and dashes, for print in grey.
BLUE, RED, GREEN, GREY, INK = "#0072B2", "#D55E00", "#009E73", "#BBBBBB", "#222222"
_COLOURS = (BLUE, RED, GREEN, "#CC79A7", "#E69F00", "#56B4E9", INK)
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "os^Dv"
_LEGEND_WIDTH = 62  # The report's figures hold this many characters, counting six for each key.
MANY = 5000  # More marks than this are stored as pixels in a vector file, to keep it small.


def axes(ax: Axes | None, x: object, y: object, height: float = 4.0) -> Axes:
    """Label the caller's axes, or make new ones."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(6.4, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=plain(x), ylabel=plain(y))
    return ax


def plain(text: object) -> str:
    """Escape text, since Matplotlib reads `$...$` as mathematics and hides a label like `_x`."""
    escaped = str(text).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" * escaped.startswith("_") + escaped


def styles() -> Iterator[dict[str, Any]]:
    """Yield a colour, dashes and a marker for each series."""
    for colour, dashes, marker in zip(cycle(_COLOURS), cycle(_DASHES), cycle(_MARKERS)):
        yield {"color": colour, "linestyle": dashes, "marker": marker}


def legend(ax: Axes, title: object = None) -> None:
    """Put a legend above the axes, where it hides no data, in columns that fit a narrow figure."""
    widths = [len(label) + 6 for label in ax.get_legend_handles_labels()[1]]
    columns = len(widths) if sum(widths) <= _LEGEND_WIDTH else max(_LEGEND_WIDTH // max(widths), 1)
    box = ax.legend(
        title=None if title is None else plain(title),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        alignment="left",
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        borderaxespad=0.1,
        columnspacing=1.2,
    )
    # Matplotlib lifts a title over child axes, and not over a legend.
    spacer = ax.inset_axes((0, 1, 1, 0.01))
    spacer.set_axis_off()
    spacer.set_axes_locator(partial(_place_of, box))


def _place_of(box: Legend, spacer: Axes, renderer: Any) -> Any:
    return box.get_window_extent(renderer).transformed(spacer.figure.transSubfigure.inverted())


def whole_ticks(ax: Axes) -> None:
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))


def interval_name(level: float) -> str:
    return f"{100 * level:g}% interval"


def named(fits: Any) -> Mapping[Any, Any]:
    """Check the fits and give them by name. A single fit gets an empty name."""
    if isinstance(fits, list | tuple) or (isinstance(fits, Mapping) and not fits):
        raise InputError("Give one fit, or several by name, like {'Beta': a, 'Rectangular': b}.")
    fits = fits if isinstance(fits, Mapping) else {"": fits}
    for fit in fits.values():
        check_fit(fit)
    return fits


def check_fit(fit: object) -> None:
    if not isinstance(fit, Fitted):
        raise InputError(f"This plot needs a fit, not a {type(fit).__name__}. Give it model.fit().")


def check_source(source: object) -> None:
    """Refuse anything but a model or a fit."""
    if not isinstance(getattr(source, "specification", None), Specification):
        raise InputError(
            f"This plot needs a model or a fit, not a {type(source).__name__}. "
            "Give it ab.Model(formula, data, family)."
        )


def one_of(name: Any, known: Any, kind: str) -> Any:
    """Give the name back if it is a known one, and otherwise suggest those that are."""
    if name not in list(known):
        raise InputError(f"There is no {kind} {name!r}. {choices(name, known)}")
    return name


def column(frame: pd.DataFrame, name: str, numeric: bool = False) -> pd.Series:
    """Give one column in a plain type, indexed by position."""
    values = select(frame, [name])[name].reset_index(drop=True)
    if values.isna().all() or (numeric and values.dtype.kind not in "iuf"):
        raise InputError(
            f"The column '{name}' has no {'numbers' if numeric else 'values'} to plot. "
            "Name another column, or convert this one."
        )
    return values
