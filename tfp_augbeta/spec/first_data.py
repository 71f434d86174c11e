"""Fix what a model's code means on its first data, so that it means the same on any other."""

from copy import replace

import pandas as pd

from tfp_augbeta.spec.column_types import column_types
from tfp_augbeta.spec.formula.expressions import check_unlearned
from tfp_augbeta.spec.formula.parse import Formula, unquoted, variables
from tfp_augbeta.spec.response import Response
from tfp_augbeta.spec.selection import Selection


def typed_formula(formula: Formula, rows: pd.DataFrame) -> Formula:
    """Check a formula's offsets, and record the types of the columns that they read."""
    for offset in formula.offsets:
        check_unlearned(offset, rows, "offset")
    names = [name for offset in formula.offsets for name in variables(offset, rows.columns)]
    return replace(formula, types=column_types(rows, names))


def typed_response(response: Response, selection: Selection) -> Response:
    """Check the code of the response and of the trials, and record the types of their columns."""
    rows, names = selection.rows, []
    response.failures(rows.columns)
    read = response.expression if selection.has_response else None
    for role, code in ("response", read), ("number of trials", response.trials):
        if code and unquoted(code) not in rows:
            check_unlearned(code, rows, role)
            names += variables(code, rows.columns)
    return replace(response, types=column_types(rows, names))
