"""Fit a model for a command: the summary goes to standard output, all else to standard error."""

import json
import sys
import warnings
from typing import TYPE_CHECKING, Any

from tfp_augbeta.cli.options import Format
from tfp_augbeta.errors import FitWarning

if TYPE_CHECKING:
    import pandas as pd

    from tfp_augbeta.model import Model


def note(text: object) -> None:
    print(text, file=sys.stderr, flush=True)


def fit_and_print(
    model: "Model", output: Format, level: float, beside: "pd.Series | None" = None, **settings: Any
) -> None:
    """`beside` is a column to show before the estimates."""
    from tfp_augbeta.posterior.summary import as_text

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)
        fit = model.fit(**settings)
    summary = fit.summary(level)
    if beside is not None:
        summary.insert(0, beside.name, beside)
    note(f"{model}\n{fit.describe_method()}\n")
    if output is Format.csv:
        print(summary.to_csv(lineterminator="\n"), end="", flush=True)
    elif output is Format.json:
        rows = summary.astype(object).where(summary.notna(), None).reset_index()
        print(json.dumps(rows.to_dict("records"), indent=1), flush=True)
    else:
        print(as_text(summary), flush=True)
    note(f"\n{fit.diagnostics}")
