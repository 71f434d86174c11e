"""Hand fixed terms to formulaic, once they are known to expand to a modest number."""

import re
from typing import Any

from formulaic import ModelSpec
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos.tokenize import tokenize

from tfp_augbeta.errors import InputError
from tfp_augbeta.spec.formula.expressions import evaluating
from tfp_augbeta.spec.formula.syntax import QUOTED

MOST_TERMS = 5_000  # Crossing n variables gives 2^n - 1 terms, and formulaic would form them all.


def read_terms(terms: str) -> Any:
    """Parse terms into a formulaic `ModelSpec`, without reading any rows or running any code."""
    # formulaic counts the brackets inside quotes too, as in '(30, 50]', unless they are escaped.
    escaped = re.sub(QUOTED, lambda match: _escaped(match[0]), terms)
    with evaluating(terms):
        for token in tokenize(escaped):
            if token.kind is token.Kind.OPERATOR and set(token.token) & set("~|"):
                raise InputError(f"a '{token.token}' cannot stand among the terms. Remove it.")
        if _expansion(DefaultFormulaParser().get_ast(escaped)) > MOST_TERMS:
            raise InputError(
                f"it expands to more than the limit of {MOST_TERMS:,} terms. "
                "Cross fewer variables: (a + b + c)^2 keeps only the two-way interactions."
            )
        return ModelSpec(formula=escaped, na_action="ignore", output="numpy")


def _escaped(quoted: str) -> str:
    if quoted.startswith("`") or "\\" in quoted:
        return quoted
    return re.sub(r"[][(){}]", lambda bracket: f"\\x{ord(bracket[0]):x}", quoted)


def factors_of(encoding: Any, *methods: str) -> list[str]:
    """List the terms' factors, or only the columns ("lookup") or the code ("python") among them."""
    factors = (factor for term in encoding.formula for factor in term.factors)
    wanted = methods or ("lookup", "python", "literal")
    return list(dict.fromkeys(f.expr for f in factors if f.eval_method.value in wanted))


def _expansion(tree: Any) -> int:
    """Count the terms that formulaic would form before it merges repeats, up to the limit."""
    nodes = [tree]
    for node in nodes:  # A long sum is a tree too deep for recursion.
        nodes.extend(getattr(node, "args", ()))
    counts: dict[int, int] = {}
    for node in reversed(nodes):
        parts = [counts[id(part)] for part in getattr(node, "args", ())]
        symbol, count = node.operator.symbol if parts else "", sum(parts) or 1
        if symbol in ("*", ":"):
            count = parts[0] * parts[1] + count * (symbol == "*")
        elif symbol in ("**", "^"):
            power = str(node.args[1])
            if not power.isdecimal():
                raise InputError(
                    "a power of terms must be a whole number. For code, write I(x^0.5)."
                )
            count = max(parts[0], 2) ** min(int(power), 64)
        counts[id(node)] = min(count, MOST_TERMS + 1)
    return counts[id(tree)]
