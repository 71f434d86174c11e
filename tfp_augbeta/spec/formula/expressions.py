"""Evaluate the code in a formula, such as `log(days)`, on some rows."""

import ast
import copy
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError
from tfp_augbeta.spec.columns import rows_phrase
from tfp_augbeta.spec.formula.code import Code, identifier
from tfp_augbeta.spec.formula.evaluation import Evaluation, RowsWith
from tfp_augbeta.spec.formula.parse import variables
from tfp_augbeta.spec.formula.syntax import unquoted
from tfp_augbeta.spec.levels import is_factor

_FACTOR_CALLS = ("C(", "factor(", "ordered(", "as_ordered(", "relevel(")


@contextmanager
def evaluating(expression: str) -> Iterator[None]:
    """Turn any error from the user's expression into an `InputError`, and silence its warnings."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except Exception as error:
        shown = expression.removeprefix("1 + ")
        raise InputError(f"Cannot evaluate '{shown}': {_explained(error)}") from None


def _explained(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    return (
        "it is not in the language of formulas. Check its commas and operators. Write == for "
        "equality, ifelse(x > 1, 1, 0) for a choice, and + between terms."
    )


def evaluate(expression: str, rows: pd.DataFrame, state: dict[str, Any] | None = None) -> Any:
    """Evaluate a column's name or code on the columns, using the `state` learned in the fit."""
    if unquoted(expression) in rows:
        return rows[unquoted(expression)]
    with evaluating(expression):
        code = Code(expression, rows.columns)
        return Evaluation(code, _widened(rows, expression), state or {}).value(code.tree)


def learn(
    expression: str, rows: pd.DataFrame, state: dict[str, Any], rows_with: RowsWith | None = None
) -> Any:
    """Evaluate code on the fitted rows, and add the centres, knots or levels it finds to `state`.

    Code that runs, but would not mean what it seems to, is refused.
    """
    with evaluating(expression):
        code = Code(expression, rows.columns)
        code.check(code.tree)
        wider = rows_with and (lambda names: _widened(rows_with(names), expression))
        value = Evaluation(code, _widened(rows, expression), state, True, wider).value(code.tree)
        if not code.varies(code.tree) and np.ndim(value):
            raise InputError("it is a list that reads no row's values. Make it a column.")
    return value


def learning_calls(
    expression: str, rows: pd.DataFrame, state: dict[str, Any]
) -> list[tuple[ast.Call, dict[str, Any], list[Any]]]:
    """List each call that has a state, with that state and its arguments' values on these rows."""
    with evaluating(expression):
        code = Code(expression, rows.columns)
        evaluation = Evaluation(code, _widened(rows, expression), copy.deepcopy(state))
        return [
            (node, learned, evaluation.operands(node))
            for node in ast.walk(code.tree)
            if isinstance(node, ast.Call) and (learned := state.get(ast.unparse(node)))
        ]


def _widened(rows: pd.DataFrame, expression: str) -> pd.DataFrame:
    """Convert the integer columns that the code reads to floats, since integers wrap silently.

    Inside a call that makes a factor they stay whole, so that a label reads `[T.2]`.
    """
    if expression.startswith(_FACTOR_CALLS):
        return rows
    names = {name for name in variables(expression, rows.columns) if name in rows}
    return rows.astype({name: float for name in names if rows[name].dtype.kind in "iu"})


def check_names(expressions: Iterable[str], rows: pd.DataFrame) -> None:
    """Refuse names such as `a b` and `a.b`, to which code would give one centre or set of knots."""
    respelled: dict[str, str] = {}
    for name in (name for code in expressions for name in variables(code, rows.columns)):
        other = respelled.setdefault(identifier(name), name)
        if other != name:
            raise InputError(
                f"The columns '{other}' and '{name}' differ only in punctuation, which code in a "
                "formula cannot tell apart. Rename one."
            )


def as_table(value: Any) -> np.ndarray:
    """Convert an expression's value to an array with the rows first; a basis has a second axis."""
    if isinstance(value, dict):
        return np.column_stack(list(value.values()))
    return np.atleast_1d(np.asarray(value))


def check_unlearned(expression: str, rows: pd.DataFrame, role: str) -> None:
    """Refuse an offset, trials or response that learns from the rows, as these keep no state."""
    if unquoted(expression) in rows:
        return
    state: dict[str, Any] = {}
    check_names([expression], rows)
    value = learn(expression, rows, state)
    if any(state.values()):
        raise InputError(
            f"The {role} '{expression}' learns from the rows, so it would change its meaning on "
            "new data. Compute it as a column."
        )
    if not is_factor(value):  # A response may be words.
        finite_numbers(value, expression, rows, role)


def numbers(expression: str, rows: pd.DataFrame, role: str) -> pd.Series:
    """Evaluate an expression that must give one finite number for each row."""
    return finite_numbers(evaluate(expression, rows), expression, rows, role)


def finite_numbers(value: Any, expression: str, rows: pd.DataFrame, role: str) -> pd.Series:
    """Convert an expression's value to one finite number for each row, or refuse it."""
    if as_table(value).ndim > 1:
        raise InputError(f"The {role} '{expression}' has several columns. Give it one.")
    values = pd.Series(np.broadcast_to(np.asarray(value), len(rows)), index=rows.index)
    parsed = pd.to_numeric(values.astype(object) if values.dtype.kind in "Mm" else values, "coerce")
    finite = np.isfinite(parsed.to_numpy(float))
    if not finite.all():
        raise InputError(
            f"The {role} '{expression}' is not a finite number in {rows_phrase(values, ~finite)}. "
            "Correct those values, or make them missing to drop the rows."
        )
    return parsed.astype(float)
