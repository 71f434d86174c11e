"""Check that a saved fit's formulas hold only arithmetic on columns and the calls listed here.

None of these calls reads a file or imports a module, and no other function can be named.
"""

import ast
import builtins
from collections.abc import Iterator

from tfp_augbeta.errors import InputError
from tfp_augbeta.spec.formula.code import Code
from tfp_augbeta.spec.formula.syntax import unquoted
from tfp_augbeta.spec.formula.terms import factors_of, read_terms
from tfp_augbeta.spec.formula.vocabulary import OFFERED, SUMMARIES_OF_LIBRARIES
from tfp_augbeta.spec.records import Specification

_CALLS = {"Q", *OFFERED}
# These are attributes of NumPy, of `contr` or of a column.
_ATTRIBUTES = {
    *("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "cbrt", "square", "power", "abs"),
    *("sin", "cos", "tan", "tanh", "arcsin", "arctan", "arcsinh", "sign", "floor", "ceil"),
    *("round", "minimum", "maximum", "clip", "isin", "between", "digitize", "astype", "pi", "e"),
    *("inf", "where", "sum", "treatment", "SAS", "helmert", "diff", "poly"),
    *("dt", "year", "month", "day", "days", "dayofweek", "dayofyear", "hour"),
    *("str", "lower", "upper", "strip", "startswith", "endswith"),
    *SUMMARIES_OF_LIBRARIES,
    "nan",
}
# With no such column, Python would find the function, so only harmless ones can be names.
_BUILT_IN = set(dir(builtins)) - {
    *("id", "type", "min", "max", "sum", "len", "abs", "round", "range", "set", "bin", "ord"),
    *("all", "any", "pow", "zip", "map", "filter", "int", "float", "str", "bool", "object"),
}
_SYNTAX = (
    *(ast.List, ast.Tuple, ast.Dict, ast.Load),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
)


def check_formulas(specification: Specification) -> None:
    """Refuse a model whose formulas hold code that is not allowed, without running that code."""
    for code in all_code(specification):
        # This is the same tree that would be evaluated.
        for node in ast.walk(Code(code).tree):
            if not _is_allowed(node):
                raise InputError(
                    f"This fit's formula has the code {ast.unparse(node)!r}, which is not among "
                    "the calls that a saved fit may make. If you trust the file as you would a "
                    "script, open it with trust=True (--trust on the command line)."
                )


def _is_allowed(node: ast.AST) -> bool:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return node.func.id in _CALLS
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Attribute)
    if isinstance(node, ast.Constant):
        return "`" not in repr(node.value)
    if isinstance(node, ast.Attribute):
        return node.attr in _ATTRIBUTES
    if isinstance(node, ast.Name):
        return node.id not in _BUILT_IN and not node.id.startswith(("__FORMULAIC", "__builtins"))
    if isinstance(node, ast.keyword):
        return node.arg is not None and not node.arg.startswith("_")
    return isinstance(node, _SYNTAX)


def all_code(specification: Specification) -> Iterator[str]:
    """Yield every piece of text that some use of the fit could evaluate."""
    predictors = specification.all_predictors
    formulas = [predictor.formula for predictor in predictors if predictor.formula]
    terms = [
        design.terms
        for design in (*specification.designs, *(p.design for p in predictors))
        if design
    ]
    terms += [formula.fixed for formula in formulas]
    terms += [group.effects for formula in formulas for group in formula.groups]
    for text in dict.fromkeys(terms):
        yield from factors_of(read_terms(text), "python")
    whole = [specification.response.expression, specification.response.trials or "1"]
    whole += [code for f in formulas for code in (f.response, *f.offsets) if code]
    # A lone name is only looked up.
    yield from (code for code in whole if not code.isidentifier() and unquoted(code) == code)
