"""Remarks for the printed model, on columns that may not be read as the user meant."""

import re
from collections.abc import Iterator, Sequence

import pandas as pd

from tfp_augbeta.errors import some
from tfp_augbeta.spec.formula.expressions import numbers
from tfp_augbeta.spec.formula.parse import variables
from tfp_augbeta.spec.records import Predictor
from tfp_augbeta.spec.term_checks import FEW_LEVELS, NUMERIC, mostly


def column_notes(predictors: Sequence[Predictor], rows: pd.DataFrame) -> Iterator[str]:
    """Yield a note for each column that the model may not read as the user meant."""
    columns = (c for p in predictors if p.design for c in p.design.columns)
    parts = {part for column in columns for part in column.split(":")}
    splines = [(p.name, s) for p in predictors if p.design for s in p.design.splines]
    for owner, spline in splines:
        shared = any((n, s.variable, s.by) == (owner, spline.variable, None) for n, s in splines)
        if spline.by and spline.level is None and not shared:
            yield (
                f"'{spline.by}' is a number, so {spline.name} is its varying effect, and rows "
                f"where it is 0 get no curve. For those too, add s({spline.variable})."
            )
    parts -= {spline.variable for _, spline in splines}
    for name, column in rows.items():
        if name in parts and column.dtype.kind in "iu" and 3 <= column.nunique() <= FEW_LEVELS:
            yield (
                f"'{name}' has {column.nunique()} whole-number values and is used as a slope. "
                f"If they are categories, such as arms, write C({name})."
            )
        if any(part.startswith(f"{name}[") for part in parts) and mostly(column, NUMERIC):
            yield (
                f"'{name}' is text that looks numeric, and is used as a factor. "
                "For a slope, make it plain numbers."
            )
        if column.dtype.kind == "O" and (twins := _twins(column)):
            yield (
                f"'{name}' has levels that are spelled almost alike: {some(twins)}. "
                "If they are the same, give them one spelling."
            )


def offset_notes(predictors: Sequence[Predictor], rows: pd.DataFrame) -> Iterator[str]:
    """Yield a note for each offset under a log link that looks like an unlogged exposure."""
    for predictor in predictors:
        for offset in predictor.formula.offsets if predictor.formula else ():
            logged = re.search(r"log|(?<![a-z])ln", offset.lower())
            if predictor.link != "log" or logged or not variables(offset, rows.columns):
                continue
            if numbers(offset, rows, "offset").min() >= 0:
                yield (
                    f"offset({offset}) is added to the log of {predictor.name} as it is. If it is "
                    f"an exposure, such as a time at risk, write offset(log({offset}))."
                )


def _twins(column: pd.Series) -> list[str]:
    levels = pd.Series([str(level) for level in column.unique()], dtype=object)
    folded = levels.str.normalize("NFKC").str.casefold().str.replace(r"\s|\.$", "", regex=True)
    return [repr(levels[at]) for at in folded[folded.duplicated(keep=False)].sort_values().index]
