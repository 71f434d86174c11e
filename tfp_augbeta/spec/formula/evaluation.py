"""Evaluate a formula's code on some rows.

What the code learns from the data, such as a median or a spline's knots, is kept in a state, under
the text of the call that learned it. Given that state, it learns nothing again.
"""

import ast
import builtins
import operator
from collections.abc import Callable
from copy import replace
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from formulaic.materializers.types import FactorValues

from tfp_augbeta.errors import InputError
from tfp_augbeta.spec.column_types import kind_of
from tfp_augbeta.spec.columns import rows_phrase
from tfp_augbeta.spec.formula import operators, vocabulary
from tfp_augbeta.spec.formula.code import (
    Code,
    across_rows,
    arguments,
    called,
    is_elementwise,
    is_summary,
)
from tfp_augbeta.spec.levels import is_factor

MOST_COLUMNS = 500  # A design matrix is dense, and a wider one usually wants a group term.

type RowsWith = Callable[[list[str]], pd.DataFrame]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """An evaluator of code on rows. Its errors are clauses, which the caller makes sentences.

    Attributes
    ----------
    first
        Whether these are the rows of the fit, where code that could mislead is refused.
    rows_with
        Given some columns, the rows that a call on them learns from, if not these rows.
    learning
        Whether these are such rows. The model may not use them, so none is refused.
    """

    code: Code
    rows: pd.DataFrame
    state: dict[str, Any]
    first: bool = False
    rows_with: RowsWith | None = None
    learning: bool = False

    def value(self, node: ast.expr) -> Any:
        """Evaluate a node, as a series if it has one value for each row."""
        if (name := self.code.column(node)) is not None:
            if name not in self.rows:
                raise InputError(f"the data have no column '{name}'. Add it.")
            return self.rows[name]
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return vocabulary.NAMES[node.id]
            case ast.Tuple(elts=items):
                return tuple(map(self.value, items))
            case ast.List(elts=items) | ast.Set(elts=items):
                return list(map(self.value, items))
            case ast.Dict(keys=keys, values=items):
                pairs = zip(keys, items, strict=True)
                return {key and self.value(key): self.value(item) for key, item in pairs}
            case ast.Slice(lower=lower, upper=upper, step=step):
                return slice(*(part and self.value(part) for part in (lower, upper, step)))
            case ast.Attribute(value=owner, attr=attribute):
                return self._attempt(node, getattr, [self._operand(owner), attribute])
            case ast.Subscript(value=owner, slice=index):
                return self._attempt(node, operator.getitem, [self.value(owner), self.value(index)])
            case ast.UnaryOp(op=sign, operand=operand):
                return self._elementwise(node, partial(operators.unary, sign), [operand])
            case ast.BinOp(left=left, op=sign, right=right):
                return self._elementwise(node, partial(operators.binary, sign), [left, right])
            case ast.Compare(left=left, ops=signs, comparators=others):
                links = zip(signs, [left, *others], others, strict=False)
                return reduce(operator.and_, (self._comparison(node, *link) for link in links))
            case ast.Call():
                return self._call(node)
        raise InputError(
            f"'{ast.unparse(node)}' is not understood. For a choice, write ifelse(x > 1, 1, 0)."
        )

    def operands(self, node: ast.Call) -> list[Any]:
        """Evaluate a call's `arguments`."""
        return list(map(self._operand, arguments(node)))

    def _operand(self, node: ast.expr) -> Any:
        """Evaluate an argument without its contrasts, since only the outermost `C` sets those."""
        value = self.value(node)
        return value.__wrapped__ if isinstance(value, FactorValues) and is_factor(value) else value

    def _attempt(self, node: ast.expr, function: Callable[..., Any], values: list[Any]) -> Any:
        """Call a function, rewording a library's error in terms of the code the user wrote."""
        try:
            found = function(*values)
        except InputError:
            raise
        except Exception as error:
            if "extend beyond" in str(error):
                raise InputError(
                    "some values lie outside the spline's outer knots. "
                    "Drop those rows, or widen the spline with lower_bound= and upper_bound=."
                ) from None
            kinds = dict.fromkeys(kind_of(v) for v in values if isinstance(v, pd.Series))
            on = f" on {' and '.join(kinds)}".replace("whole ", "") if kinds else ""
            advice = vocabulary.usage(called(node))
            part = "it" if node is self.code.tree else f"'{ast.unparse(node)}'"
            raise InputError(f"{part} does not work{on}. {advice}") from None
        column = type(found) is np.ndarray and found.shape == (len(self.rows),)
        return pd.Series(found, self.rows.index) if column and self.code.varies(node) else found

    def _elementwise(
        self, node: ast.expr, function: Callable[..., Any], parts: list[ast.expr]
    ) -> Any:
        values = list(map(self._operand, parts))
        for part, value in zip(parts, values, strict=True):
            listed = isinstance(value, list | tuple | np.ndarray) and np.ndim(value) > 0
            if self.first and listed and self.code.varies(node) and not self.code.varies(part):
                raise InputError(
                    f"'{ast.unparse(part)}' is a list, where one value is needed. To test for any "
                    "of several values, write x %in% c(1, 2)."
                )
        if self.first:
            for place in _conditions(node, len(values)):
                values[place] = _true_false_or_missing(values[place])
        return self._attempt(node, function, values)

    def _comparison(self, node: ast.expr, sign: ast.cmpop, left: ast.expr, right: ast.expr) -> Any:
        def compare(*sides: Any) -> Any:
            found = operators.compare(sign, *sides)
            # As in R, a comparison with 0 / 0 is neither true nor false.
            gaps = [side.isna() for side in sides if self.first and isinstance(side, pd.Series)]
            unknown = np.any(gaps, axis=0)
            return found.astype("boolean").mask(unknown) if unknown.any() else found

        if isinstance(sign, ast.In | ast.NotIn):
            return self._attempt(node, compare, [self._operand(left), self.value(right)])
        return self._elementwise(node, compare, [left, right])

    def _call(self, node: ast.Call) -> Any:
        name, parts = called(node), arguments(node)
        if is_summary(node):
            return self._learned(node)["value"]
        if name == "I":
            return self._attempt(node, self._function(node), list(map(self.value, parts)))
        if is_elementwise(name) and name != "np.select":
            return self._elementwise(node, self._function(node), parts)
        values = self.operands(node)
        state = {"_state": self._learned(node)} if name in vocabulary.LEARNING else {}
        found = self._attempt(node, self._function(node, **state), values)
        if state and is_factor(found) and not self.learning:
            _check_levels(node, values[0], found)
        return found

    def _function(self, node: ast.Call, **more: Any) -> Callable[..., Any]:
        """Return the function that a call names, wrapped to take all `arguments` by position."""
        name, words = called(node), [str(word.arg) for word in node.keywords]

        def call(*values: Any) -> Any:
            given = list(values[: len(values) - len(words)])
            options = dict(zip(words, values[len(given) :], strict=True))
            if self.first and name in vocabulary.BASES:
                _check_size([*given[1:2], options.get("df"), options.get("degree")])
            if name in (".map", ".replace") and is_factor(given[0]):
                # pandas would keep a category, or not, by which of its levels these rows have.
                given[0] = pd.Series(np.asarray(given[0]), given[0].index)
            if name.startswith("."):
                function = getattr(given.pop(0), name[1:])
            elif "." in name:
                function = self.value(node.func)
            else:
                function = vocabulary.NAMES.get(name) or getattr(builtins, name)
            return function(*given, **options, **more)

        return call

    def _learned(self, node: ast.Call) -> dict[str, Any]:
        """Return a call's state. As in R, it is learned from all rows, even those not fitted."""
        learned, summary = self.state.setdefault(ast.unparse(node), {}), is_summary(node)
        if learned or not (summary or self.rows_with):
            return learned
        source, names = self, self.code.columns(node)
        if self.rows_with and names:
            source = replace(self, rows=self.rows_with(names), learning=True)
        values = source.operands(node)
        if values and isinstance(values[0], pd.Series):
            usable = np.isfinite(values[0]) if values[0].dtype.kind == "f" else values[0].notna()
            values[0] = values[0][usable.to_numpy(bool)]
        elif self.first and summary and names:
            raise across_rows(node)
        if summary:
            found = source._attempt(node, self._function(node), values)
            learned["value"] = found.to_numpy() if isinstance(found, pd.Series) else found
        else:
            source._attempt(node, self._function(node, _state=learned), values)
        return learned


def _conditions(node: ast.expr, count: int) -> range:
    """Return the places of a node's operands that are read as true or false."""
    if isinstance(getattr(node, "op", None), ast.Not | ast.Invert | ast.BitAnd | ast.BitOr):
        return range(count)
    name = called(node)
    return range(count if name in ("xor", "as_logical") else min(count, name == "ifelse"))


def _true_false_or_missing(value: Any) -> Any:
    """Keep a condition such as 0 / 0 missing, as R does, though it is not equal to 0."""
    if isinstance(value, pd.Series) and value.dtype.kind == "f" and value.isna().any():
        return (value != 0).astype("boolean").mask(value.isna())
    return value


def _check_size(sizes: list[Any]) -> None:
    """Refuse a vast basis before it is built."""
    for size in sizes:
        if isinstance(size, int | float) and size > MOST_COLUMNS:
            raise InputError(
                f"it asks for {size:,.0f} columns, and the limit is {MOST_COLUMNS}. "
                "Give it a smaller degree or df."
            )


def _check_levels(node: ast.Call, given: pd.Series, found: pd.Series) -> None:
    """Refuse a value that is not among a factor's levels, for which R would drop the row."""
    if (wrong := found.isna().to_numpy()).any():
        advice = "Add those values to its levels"
        if called(node) == "cut":
            advice = "Widen its breaks, as with -Inf and Inf or include.lowest=TRUE"
        raise InputError(
            f"it has no level for {rows_phrase(given, wrong)}. {advice}, or drop those rows."
        )
