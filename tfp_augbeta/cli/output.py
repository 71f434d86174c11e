"""A command's result goes to standard output, all else to standard error."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfp_augbeta.cli.options import Format
from tfp_augbeta.cli.streams import note, show
from tfp_augbeta.errors import FitWarning, InputError
from tfp_augbeta.storage.files import check_writable

if TYPE_CHECKING:
    import pandas as pd

    from tfp_augbeta.fit import Fit
    from tfp_augbeta.model import Model

INTERRUPTED = 130  # The status by which shells know that Ctrl-C ended a command.


@contextmanager
def warnings_as_notes() -> Iterator[None]:
    """Show a warning's words without Python's file and line."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: note(message)
        yield


def check_outputs(source: Path, outputs: dict[str, Path | None]) -> None:
    """Refuse, before any work, a flag's file that cannot be written or that is in other use."""
    taken = {"the input": source.expanduser()}
    for flag, path in outputs.items():
        if path:
            check_writable(path)
            path = path.expanduser().resolve()
            for use, other in taken.items():
                if path == other or (path.exists() and other.exists() and path.samefile(other)):
                    raise InputError(f"{flag} would overwrite {use}, '{other}'. Name another file.")
            taken[f"the file of {flag}"] = path


def print_frame(
    frame: pd.DataFrame, output: Format, as_text: Callable[[pd.DataFrame], str] | None = None
) -> None:
    """Print a frame as a table, CSV or JSON, with any named index as columns."""
    from tfp_augbeta.data.export import csv_text

    named = [name for name in frame.index.names if name is not None and name not in frame]
    flat = frame.reset_index(named) if named else frame
    if output is Format.csv:
        show(csv_text(flat).removesuffix("\n"))
    elif output is Format.json:
        finite = flat.notna() & ~flat.isin([inf, -inf])  # JSON has no infinity.
        records = flat.astype(object).where(finite, None).to_dict("records")
        show(json.dumps(records, indent=1, default=str))
    else:
        show(as_text(frame) if as_text else flat.to_string(index=False))


def fit_quietly(model: Model, **settings: Any) -> Fit:
    """Fit the model without warnings, leaving its problems for `print_fit` to report."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)
        return model.fit(**settings)


def was_interrupted(fit: Fit) -> bool:
    """Say whether Ctrl-C ended the sampling, so that the fit has only the draws made until then."""
    return bool(fit.posterior.details.get("interrupted"))


def print_fit(fit: Fit, output: Format, level: float, beside: pd.Series | None = None) -> None:
    """Print a fit's model, summary and diagnostics. `beside` is a column to show first."""
    from tfp_augbeta.posterior.summary import as_text

    summary = fit.summary(level)
    if beside is not None:
        summary.insert(0, beside.name, beside)
    note(f"{fit.model}\n{fit.describe_method()}\n")
    print_frame(summary, output, lambda table: as_text(table, fit.specification.weights))
    note(f"\n{fit.diagnostics}")
