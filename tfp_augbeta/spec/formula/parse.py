"""Split a mixed-model formula into the parts that formulaic can read."""

import keyword
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from tfp_augbeta.errors import InputError
from tfp_augbeta.spec.column_types import ColumnTypes
from tfp_augbeta.spec.formula.syntax import QUOTED, python_names, runnable, scan, split
from tfp_augbeta.spec.formula.syntax import unquoted as unquoted

_NAME = r"`[^`]+`|[^\W\d][\w.]*"
_LIBRARY = ("np", "contr", "Treatment", "Sum", "Helmert", "Diff", "Poly", "TRUE", "FALSE")
# These limits bound the work that one formula can ask of the parser and of the fit.
MOST_CHARACTERS = 20_000
MOST_GROUP_TERMS = 50
MOST_KNOTS = 50


@dataclass(frozen=True)
class GroupTerm:
    """A group term, `(effects | tag | factor)`; the columns in `factor` combine into its levels."""

    effects: str
    factor: tuple[str, ...]
    tag: str | None
    correlated: bool


@dataclass(frozen=True)
class SmoothTerm:
    """A smooth term, `s(variable, by=, k=)`."""

    variable: str
    by: str | None
    knots: int

    @property
    def name(self) -> str:
        return f"s({self.variable}, by={self.by})" if self.by else f"s({self.variable})"

    @property
    def line(self) -> str:
        """Return the fixed terms of the smooth's linear part, which has no penalty."""
        return f"{self.by} + {self.by}:{self.variable}" if self.by else self.variable


@dataclass(frozen=True)
class Formula:
    """A formula as written, and its parts. `fixed` includes each smooth's straight part.

    `types` are those that the offsets' columns had in the fit.
    """

    text: str
    response: str | None
    fixed: str
    offsets: tuple[str, ...]
    groups: tuple[GroupTerm, ...]
    smooths: tuple[SmoothTerm, ...] = ()
    types: ColumnTypes = field(default_factory=dict, compare=False)

    @property
    def right_side(self) -> str:
        return split(self.text, "~")[-1]

    def variables(self, columns: Collection[str]) -> list[str]:
        """List the names that the right-hand side reads from the data."""
        parts = [self.fixed, *self.offsets, *(term.effects for term in self.groups)]
        names = [name for part in parts for name in variables(part, columns)]
        return names + [name for term in self.groups for name in term.factor]


def parse(text: object, owner: str, columns: Collection[str] = ()) -> Formula:
    """Parse the formula of the parameter `owner`; only the mean's has a response."""
    example = "'y ~ trt + (1 | id)'" if owner == "mean" else f"{owner}='~ trt'"
    if not isinstance(text, str):
        raise InputError(f"The formula for {owner} must be text, such as {example}.")
    if len(text) > MOST_CHARACTERS:
        raise InputError(
            f"The formula for {owner} has {len(text):,} characters, and the limit is "
            f"{MOST_CHARACTERS:,}. Use fewer terms or shorter names."
        )
    text = re.sub(rf"({QUOTED})|\s+", lambda match: match[1] or " ", text).strip()
    if "$" in re.sub(QUOTED, "", text):
        raise InputError(f"In '{text}', name each column on its own: age, and not data$age.")
    sides = [python_names(side, columns) for side in split(text, "~")]
    if len(sides) > 2 or not sides[-1] or (owner == "mean" and not (sides[1:] and sides[0])):
        raise InputError(f"Cannot read the formula '{text}'. Write it like {example}.")
    if owner != "mean" and len(sides) == 2 and sides[0] not in ("", owner):
        raise InputError(f"Only the first formula has a response. Write it like {example}.")
    fixed, offsets, groups = [], [], []
    smooths: list[SmoothTerm] = []
    for sign, term in _terms(sides[-1], text):
        inside = _enclosed(term)
        if sign == "+" and (offset := _arguments("offset", term)):
            offsets.append(runnable(offset, code=True))
        elif sign == "+" and (smooth := _arguments("s", term)):
            smooths.append(_smooth_term(smooth, smooths))
        elif sign == "+" and inside and len(split(inside, "|")) > 1:
            groups.extend(_group_terms(inside))
        else:
            _check_fixed(term)
            fixed.append(f"{sign} {runnable(term)}")
    if len(groups) > MOST_GROUP_TERMS:
        raise InputError(
            f"The formula for {owner} has {len(groups):,} group terms, and the limit is "
            f"{MOST_GROUP_TERMS}. One term serves all the levels of a column, as in (1 | id)."
        )
    response = runnable(sides[0], code=True) if owner == "mean" else None
    if response and (pair := _arguments("cbind", response)):
        raise _two_columns(*split(pair, ",")[:2])
    if response and (len(split(response, "|")) > 1 or not variables(response, columns)):
        raise InputError(
            f"The response '{response}' must be a column, or code on columns such as 'k / n'. "
            "Give any trials as trials='n'. Weights and censoring are not available."
        )
    terms = " ".join(["1", *fixed, *(f"+ {smooth.line}" for smooth in smooths)])
    return Formula(text, response, terms, tuple(offsets), tuple(groups), tuple(smooths))


def _two_columns(successes: str, failures: str = "failures") -> InputError:
    total, *taken = split(failures, "-")
    trials = total if taken == [successes] else f"{successes} + {failures}"
    return InputError(
        f"The response is one column. In place of cbind, write '{successes} ~ ...' with "
        f"trials='{trials}'."
    )


def as_code(text: str, columns: Collection[str]) -> str:
    """Rewrite a column's name, or code on the columns, as it would be read in a formula."""
    if text in columns:
        return text if text.isidentifier() and not keyword.iskeyword(text) else f"`{text}`"
    return runnable(python_names(text.strip(), columns), code=True)


def variables(expression: str, columns: Collection[str]) -> list[str]:
    """List the names that an expression reads from the data, whether or not the data have them."""
    names = []
    pattern = rf"""Q\(["'](.*?)["']\)|"[^"]*"|'[^']*'|(?<![\w.])({_NAME})(\s*(?:\(|=(?!=)))?"""
    for quoted, name, called in re.findall(pattern, expression):
        root = name.partition(".")[0]
        if quoted or name.startswith("`") or (name in columns and not called):
            names.append(quoted or name.strip("`"))
        elif root in columns and root != name:
            names.append(root)
        elif name and not called and not keyword.iskeyword(name) and root not in _LIBRARY:
            names.append(name)
    return names


def renames_levels(code: str) -> bool:
    """Tell whether this is a call whose levels are not the values of its first argument."""
    function = code.partition("(")[0]
    if function not in ("factor", "ordered"):
        return function in ("cut", "ifelse", "as_character") and _is_call(code)
    settings = split(_arguments(function, code) or "", ",")[1:]
    by_position = [setting for setting in settings if not re.match(r"\w+=", setting)]
    return len(by_position) > 1 or any(setting.startswith("labels=") for setting in settings)


def _terms(side: str, text: str) -> Iterator[tuple[str, str]]:
    for index, added in enumerate(split(side, "+")):
        first, *removed = split(added, "-")
        if not all(removed) or not (first or removed or index == 0):
            raise InputError(f"A '+' or '-' in '{text}' has no term after it. Remove it.")
        if first:
            yield "+", first
        yield from (("-", term) for term in removed)


def _enclosed(term: str) -> str | None:
    """Return the text inside a pair of parentheses that encloses the whole term, or else None."""
    outside = [position for position, _, stack in scan(term) if not stack]
    return term[1:-1].strip() if term[:1] == "(" and outside == [0, len(term) - 1] else None


def _arguments(function: str, term: str) -> str | None:
    """Return the arguments' text if the whole term is a call of this function, or else None."""
    return _enclosed(term.removeprefix(function).strip()) if term.startswith(function) else None


def _smooth_term(arguments: str, earlier: list[SmoothTerm]) -> SmoothTerm:
    variable, *rest = split(arguments, ",")
    options = {
        name.strip(): value.strip() for name, _, value in (part.partition("=") for part in rest)
    }
    parts, knots = [variable, options.get("by", variable)], options.get("k", "10")
    simple = all(re.fullmatch(_NAME, part) or _is_call(part) for part in parts)
    if not simple or options.keys() - {"by", "k"} or options.get("by") == variable:
        raise InputError(
            f"Cannot read 's({arguments})'. A smooth has one variable, and may have by= and k=, "
            "as in s(log(time), by=trt, k=10)."
        )
    if not (knots.isdecimal() and 3 <= int(knots) <= MOST_KNOTS):
        raise InputError(f"In 's({arguments})', make k a whole number from 3 to {MOST_KNOTS}.")
    by = runnable(options["by"]) if "by" in options else None
    found = SmoothTerm(runnable(variable), by, int(knots))
    if any(other.name == found.name for other in earlier):
        raise InputError(f"The formula has '{found.name}' twice. Keep one.")
    return found


def _is_call(text: str) -> bool:
    function = re.match(r"[^\W\d][\w.]*", text)
    return bool(function and _arguments(function[0], text))


def _check_fixed(term: str) -> None:
    bare = "".join(
        character
        for _, character, stack in scan(term)
        if not any(bracket.startswith("call") for bracket in stack)
    )
    if re.search(r"%in%\s*c?\(", bare):
        raise InputError(
            f"Cannot read '{term}'. To test for values, write I(x %in% c(1, 2)). To nest x in "
            "several factors, write x:a:b."
        )
    if re.search(r"[<>=!&%]", bare.replace("%in%", "")):
        raise InputError(
            f"Outside a call, '{term}' is read as terms, and not as code. Put the code in I(), "
            "as in I(age > 50) or I(!smoker)."
        )
    if "|" in bare or re.search(r"\boffset\s*\(", bare):
        raise InputError(
            f"Cannot read '{term}'. Add each group term and offset on its own, "
            "like 'x + (1 | id) + offset(log(days))'."
        )
    if re.search(r"(?<![\w.])(s|te|t2)\(", bare):
        raise InputError(
            f"Cannot read '{term}'. Add each smooth as a term of its own, like 's(time)' or "
            "'s(time, by=trt)'. Tensor products and a smooth for each subject are not available."
        )
    if re.search(r"(\w|\w\(\)|\([\w.: ]+\))\s*(\^|\*\*)", bare):
        raise InputError(
            f"In a formula, '{term}' crosses a term with itself and changes nothing. "
            "For a power, write I(x^2) or poly(x, 2)."
        )
    crossing = r"\s*(?:[:/]|(?<!\*)\*(?!\*)|%in%)\s*"
    unpowered = re.sub(r"(\^|\*\*)\s*\d+", "", bare)
    if re.search(rf"(?<![\w.])[\d.]+{crossing}|{crossing}[\d.]+(?![\w.])", unpowered):
        raise InputError(f"'{term}' crosses a term with a number. For a product, write I(2 * x).")
    if "(" in bare and re.search(r"((?<![\w.])0|-\s*1)(?![\w.])", bare):
        raise InputError(f"Move the 0 or -1 in '{term}' outside the brackets, as in 0 + (a + b).")
    if re.search(r"(?<![\w.])\.(?![\w.])", bare):
        raise InputError("A '.' for all other columns is not supported. Name the columns.")


def _group_terms(inside: str) -> list[GroupTerm]:
    effects, *middle, grouping = split(inside, "|")
    if len(middle) > 1 or not effects or not grouping:
        raise InputError(
            f"Cannot read '({inside})'. Write (1 + x | id), (1 + x || id) or (1 | tag | id)."
        )
    terms = list(_terms(effects, inside))
    for _, term in terms:
        _check_fixed(term)
    effects = " ".join(["1", *(f"{sign} {runnable(term)}" for sign, term in terms)])
    tag = middle[0] if middle and middle[0] else None
    factor: tuple[str, ...] = ()
    found = []
    for level in split(grouping, "/"):
        for name in split(level, ":"):
            name = re.sub(r"^(?:C|factor)\((.*)\)$", r"\1", name)
            if not re.fullmatch(_NAME, name):
                raise InputError(
                    f"In '({inside})', the groups must be a column, 'a:b' or 'a/b'. Give each "
                    "factor a term of its own, and put a name with spaces between backticks."
                )
            if name.strip("`") in factor:
                raise InputError(f"'({inside})' groups by '{name}' twice. Name it once.")
            factor += (name.strip("`"),)
        found.append(GroupTerm(effects, factor, tag, correlated=middle != [""]))
    return found
