"""Add the penalised columns of a formula's smooths to its design."""

from collections.abc import Iterator, Sequence
from copy import replace

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError
from tfp_augbeta.spec.columns import numbered
from tfp_augbeta.spec.design import Design, triangular_factor
from tfp_augbeta.spec.formula.expressions import as_table
from tfp_augbeta.spec.formula.parse import SmoothTerm
from tfp_augbeta.spec.formula.terms import factors_of, read_terms
from tfp_augbeta.spec.knots import knots_of
from tfp_augbeta.spec.splines import Spline, line_of, rotation_of

MOST_WEIGHTS = 200  # Each weight is one more parameter to fit, and one more dense column.

type Groups = tuple[tuple[str, ...], ...]  # The columns of each grouping factor.


def with_smooths(
    design: Design, terms: Sequence[SmoothTerm], rows: pd.DataFrame, groups: Groups
) -> Design:
    """Add the smooths' penalised columns to a design that already has their linear parts.

    `groups` has the grouping factors of the whole model.
    """
    fixed, columns, splines = design.matrix(rows), list(design.columns), []
    levels = pd.DataFrame(
        {":".join(g): numbered(rows[list(g)], sort=False) for g in groups}, range(len(rows))
    )
    for spline in (one for term in terms for one in _splines(design, fixed, term, rows, levels)):
        splines.append(spline)
        columns += [f"{spline.name}, {number + 1}" for number in range(spline.size)]
        if len(columns) - fixed.shape[1] > MOST_WEIGHTS:
            raise InputError(
                f"With '{spline.name}' the formula's smooths are past the limit of {MOST_WEIGHTS} "
                "weights. Give them a smaller k=, or by= a factor with fewer levels."
            )
    design = replace(design, columns=tuple(columns), splines=tuple(splines))
    return replace(design, triangle=triangular_factor(design.matrix(rows)))


def _splines(
    design: Design, fixed: np.ndarray, term: SmoothTerm, rows: pd.DataFrame, groups: pd.DataFrame
) -> Iterator[Spline]:
    """Yield a smooth term's spline, or one for each level if its `by` is a factor."""
    variable = _factor(term.variable)
    by = _factor(term.by) if term.by else None
    several = any(as_table(design.values(f, rows)).ndim > 1 for f in (variable, by) if f)
    if variable in design.levels or several:
        raise InputError(
            f"'{term.name}' needs one number for each row, and by= one number or a factor. "
            "For a curve in each arm, write s(time, by=arm)."
        )
    x = np.asarray(design.values(variable, rows), float)
    for level in design.levels.get(by or "", [None]):
        name = term.name if level is None else f"{term.name}[{level}]"
        multiplier = design.multiplier(by, level, rows)
        reached = multiplier != 0
        knots = knots_of(name, x[reached], term.knots, groups[reached])
        rotation = rotation_of(x[reached], multiplier[reached], knots)
        # A varying coefficient is shown whole. Any other curve shares its height with the rest.
        centred = by is None or level is not None
        own = reached if centred else slice(None)
        line = line_of(fixed[own], x[own], multiplier[own], knots, centred)
        yield Spline(name, variable, by, level, knots, rotation, line)


def _factor(code: str) -> str:
    """Return the name that formulaic gives to this code as a factor."""
    return factors_of(read_terms(f"0 + {code}"))[0]
