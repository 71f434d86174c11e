"""Turn tables into text, and plots into pictures that a page can hold."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import style
from matplotlib.figure import Figure

# Text stays text, which the browser sets in any script, and the same fit gives the same bytes.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "tfp-augbeta", "font.size": 9.5}
_FORMATS = {"ess_bulk": ",.0f", "ess_tail": ",.0f", "r_hat": ".3f"}
_SCALED = ("estimate", "sd", "lower", "upper", "observed", "predicted")


@dataclass(frozen=True)
class Table:
    """A table has headings and rows of text. `numeric` marks the columns set to the right."""

    headings: list[str]
    numeric: list[bool]
    rows: list[list[str]]


def table(frame: pd.DataFrame, keys: int = 0) -> Table:
    """Format the columns, not the index. The first `keys` are the user's, and are not rounded.

    Each row's estimates are rounded to what its interval can support.
    """
    names = [str(name) for name in frame.columns]
    rows = []
    for values in frame.astype(object).itertuples(index=False):
        results = dict(zip(names[keys:], values[keys:], strict=True))
        scaled = _format_for(results["upper"] - results["lower"]) if "upper" in results else ".4g"
        formats = _FORMATS | dict.fromkeys(_SCALED, scaled)
        rows.append(
            [_text(value, ".12g") for value in values[:keys]]
            + [_text(value, formats.get(name, ".3f")) for name, value in results.items()]
        )
    return Table(names, [dtype.kind in "iuf" for dtype in frame.dtypes], rows)


def _format_for(width: float) -> str:
    if not 1e-6 < width < 1e9:
        return ".4g"
    return f",.{max(2 - int(np.floor(np.log10(width))), 0)}f"


def _text(value: Any, style: str) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else format(value, f"z{style}").replace("-", "\N{MINUS SIGN}")
    return "" if value is None else str(value)


def picture(
    plot: Callable[..., Any],
    *arguments: Any,
    size: tuple[float, float] = (4.8, 3.3),
    **options: Any,
) -> str:
    """Draw a plot as an image's data URL. No window opens, and the user's style has no effect."""
    with style.context(["default", _SETTINGS]), BytesIO() as stream:
        figure = Figure(size, layout="constrained")
        plot(*arguments, ax=figure.subplots(), **options)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser has more fonts.
            figure.savefig(stream, format="svg", dpi=200, metadata={"Date": None})
        return "data:image/svg+xml;base64," + b64encode(stream.getvalue()).decode()
