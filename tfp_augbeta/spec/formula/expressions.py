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
    """Whatever the user's expression raises is bad input."""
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
    """The value of a column's name, or of code on the columns, given what the code has learned."""
    if unquoted(expression) in rows:
        return rows[unquoted(expression)]
    with evaluating(expression):
        code = Code(expression, rows.columns)
        return Evaluation(code, _widened(rows, expression), state or {}).value(code.tree)


def learn(
    expression: str, rows: pd.DataFrame, state: dict[str, Any], rows_with: RowsWith | None = None
) -> Any:
    """The value on the rows of the fit. What the code learns there is added to the `state`.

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
    """Each call that has learned, with what it learned and its arguments' values on these rows."""
    with evaluating(expression):
        code = Code(expression, rows.columns)
        evaluation = Evaluation(code, _widened(rows, expression), copy.deepcopy(state))
        return [
            (node, learned, evaluation.operands(node))
            for node in ast.walk(code.tree)
            if isinstance(node, ast.Call) and (learned := state.get(ast.unparse(node)))
        ]


def _widened(rows: pd.DataFrame, expression: str) -> pd.DataFrame:
    """The rows with integers as floats, since integer products wrap silently.

    Those that name a factor's levels stay whole, so that a label reads `[T.2]`.
    """
    if expression.startswith(_FACTOR_CALLS):
        return rows
    names = {name for name in variables(expression, rows.columns) if name in rows}
    return rows.astype({name: float for name in names if rows[name].dtype.kind in "iu"})


def check_names(expressions: Iterable[str], rows: pd.DataFrame) -> None:
    """Code spells `a b` and `a.b` alike, and would give them one centre or set of knots."""
    respelled: dict[str, str] = {}
    for name in (name for code in expressions for name in variables(code, rows.columns)):
        other = respelled.setdefault(identifier(name), name)
        if other != name:
            raise InputError(
                f"The columns '{other}' and '{name}' differ only in punctuation, which code in a "
                "formula cannot tell apart. Rename one."
            )


def as_table(value: Any) -> np.ndarray:
    """An expression's value with the rows first; a basis has a second axis."""
    if isinstance(value, dict):
        return np.column_stack(list(value.values()))
    return np.atleast_1d(np.asarray(value))


def check_unlearned(expression: str, rows: pd.DataFrame, role: str) -> None:
    """An offset, the trials and the response keep no state, so they may learn nothing."""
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
    """An expression that must give one finite number for each row."""
    return finite_numbers(evaluate(expression, rows), expression, rows, role)


def finite_numbers(value: Any, expression: str, rows: pd.DataFrame, role: str) -> pd.Series:
    """The expression's value as a finite number for each row."""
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
