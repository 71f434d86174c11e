"""Respell the R in a formula as the Python that means the same.

Operators keep R's precedence, so `a == 1 & b == 0` becomes `(a == 1) & (b == 0)`.
"""

import keyword
import re
from collections.abc import Callable, Collection, Iterator

from tfp_augbeta.errors import InputError

QUOTED = r"""`[^`]*`|"[^"]*"|'[^']*'"""
MOST_DEPTH = 30  # Brackets are respelled recursively, so their nesting must be bounded.
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_OPERATORS = ("and", "or", "not", "in", "is", "if", "else", "for", "True", "False", "None")
_CONSTANTS = {"Inf": "np.inf", "pi": "np.pi", "NA": "np.nan", "NULL": "None"}
_SPECIAL = {"%%": "%", "%/%": "//", "%in%": "in"}
# These patterns read an outline, in which § hides whatever is quoted or in brackets.
_ATOM = r"[\w.§]+(?:(?<=\d[eE])[-+]\d+)?"
_POWER = rf"{_ATOM}(?:\s*\*\*\s*-?{_ATOM})*"
_LEFT = rf"((?:(?:^|(?<=[-+*/%<>=,&|!])|(?<=\bin))\s*-\s*)?(?<![\w.§]){_POWER})\s*"
_RIGHT = rf"\s*(-?{_POWER})"
_COMPARISON = r"[^&|,=]*(?:[<>=!]=|[<>]|\bin\b)(?:[^&|,=]|[<>=!]=)*?"


def scan(text: str) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each position, its character ("_" if quoted) and the brackets that are open there."""
    hidden = re.sub(QUOTED, lambda match: "_" * len(match[0]), text)
    stack: list[str] = []
    for position, character in enumerate(hidden):
        if character in _CLOSERS.values() and (not stack or _CLOSERS[stack.pop()[-1]] != character):
            raise InputError(f"The '{character}' in '{text}' closes nothing. Check the brackets.")
        yield position, character, stack
        if character in _CLOSERS:
            stack.append("call" + character if _is_call(hidden, position) else character)
            if len(stack) > MOST_DEPTH:
                raise InputError(
                    f"The formula nests brackets past the limit of {MOST_DEPTH} deep. Simplify it."
                )
    if stack:
        raise InputError(f"A '{stack[-1][-1]}' in '{text}' is never closed. Check the brackets.")


def _is_call(text: str, bracket: int) -> bool:
    """Tell whether the bracket at this position opens code, rather than a group of terms."""
    return text[bracket] == "{" or bool(re.match(r"[\w)\]]", text[bracket - 1 : bracket]))


def split(text: str, separator: str) -> list[str]:
    """Split the text at the separators that stand outside all brackets and quotes."""
    cuts = [at for at, character, stack in scan(text) if character == separator and not stack]
    return [text[a + 1 : b].strip() for a, b in zip([-1, *cuts], [*cuts, len(text)], strict=True)]


def unquoted(expression: str) -> str:
    """Strip the backticks from a name, and return any other expression as it is."""
    return expression[1:-1] if re.fullmatch(r"`[^`]+`", expression) else expression


def python_names(text: str, columns: Collection[str]) -> str:
    """Respell R's names: Python reads `base.rate` as an attribute, and `as` as a keyword."""

    def respell(match: re.Match[str]) -> str:
        name, after, start = match[1], match[2], match.start()
        if not name:
            return match[3] or match[0]
        if after and after.endswith("::"):
            return ""
        if after and after.endswith("("):
            name = "factor" if name == "as.factor" else name
            return f"{name.replace('.', '_') if name.startswith(('as.', 'is.')) else name}("
        if after:
            return name.replace(".", "_") + after
        if name in columns:
            awkward = "." in name or (keyword.iskeyword(name) and name not in _OPERATORS)
            return f"`{name}`" if awkward else name
        # Anywhere else, these are likelier to be columns that the data lack.
        if name in ("T", "F") and text[:start].rstrip().endswith("="):
            return "TRUE" if name == "T" else "FALSE"
        if name in _CONSTANTS and text.count("(", 0, start) > text.count(")", 0, start):
            return _CONSTANTS[name]
        return name

    words = r"([^\W\d][\w.]*)( ?\(| ?=(?!=)|::)?|(\d+)L\b"
    return re.sub(rf"{QUOTED}|(?<![\w.])(?:{words})", respell, text)


def runnable(text: str, code: bool = False) -> str:
    """Translate R's operators to Python's, in model terms or, with `code`, in an expression."""
    return text if unquoted(text) != text else _respelled(text, code, "(")


def _respelled(text: str, code: bool, bracket: str) -> str:
    ends = [at for at, character, stack in scan(text) if not stack and character in "()[]{}"]
    for first, last in reversed(list(zip(ends[::2], ends[1::2], strict=True))):
        inside = _respelled(text[first + 1 : last], code or _is_call(text, first), text[first])
        text = text[: first + 1] + inside + text[last:]
    if not code:
        return _replaced(text, "%in%", lambda: ":")
    # formulaic takes the backticks off a keyword before it parses the code.
    text = re.sub(QUOTED, lambda match: _keyword_quoted(match[0]), text)
    text = _replaced(text, r"\^", lambda: "**")
    text = _replaced(text, r"&&|\band\b", lambda: "&")
    text = _replaced(text, r"\|\||\bor\b", lambda: "|")
    if bracket == "(":
        text = _replaced(text, f"{_LEFT}:{_RIGHT}", lambda low, high: f"seq({low}, {high})")
    special = f"{_LEFT}({'|'.join(_SPECIAL)}){_RIGHT}"
    text = _replaced(text, special, lambda left, sign, right: f"({left} {_SPECIAL[sign]} {right})")
    negation = r"(?:!(?!=)|\bnot\b(?! in\b))((?:[^&|,!]|!=)+?)(?=\s*(?:[&|,]|$))"
    text = _replaced(text, negation, lambda operand: f"(not {operand.strip()})")
    joined = rf"(?<=[&|])({_COMPARISON})(?=[&|,]|$)", rf"({_COMPARISON})(?=[&|])"
    for pattern in joined if re.search("[&|]", text) else ():
        text = _replaced(text, pattern, lambda comparison: f" ({comparison.strip()}) ")
    return text.strip()


def _keyword_quoted(quoted: str) -> str:
    return f"Q('{unquoted(quoted)}')" if keyword.iskeyword(unquoted(quoted)) else quoted


def _replaced(text: str, pattern: str, replacement: Callable[..., str]) -> str:
    """Replace each match outside brackets and quotes with `replacement(*groups)`, from the left."""
    while match := re.search(pattern, _outline(text)):
        groups = [text[slice(*match.span(number + 1))] for number in range(match.re.groups)]
        text = text[: match.start()] + replacement(*groups) + text[match.end() :]
    return text


def _outline(text: str) -> str:
    hidden = re.sub(QUOTED, lambda match: "§" * len(match[0]), text)
    return "".join("§" if stack or sign in "()[]{}" else sign for _, sign, stack in scan(hidden))
