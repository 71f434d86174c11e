"""Parse a formula's code, and refuse any whose value on one row could depend on the others."""

import ast
import builtins
import re
from collections.abc import Collection, Iterator

import numpy as np

from tfp_augbeta.errors import InputError
from tfp_augbeta.spec.formula import vocabulary
from tfp_augbeta.spec.formula.syntax import QUOTED

_ACCESSORS = ("dt", "str")
_ACROSS_ROWS = ("cat", "get_dummies")  # These methods of `str` do not keep to one row.


def identifier(name: str) -> str:
    """Return the Python identifier that stands for a backticked column in the parsed code."""
    return re.sub(r"\W|^(?=\d)", "_", name)


def called(node: ast.AST) -> str:
    """Name the function called, such as "log", "np.log" or ".clip"; "" if this is not a call."""
    match node:
        case ast.Call(func=ast.Name(id=name)):
            return name
        case ast.Call(
            func=ast.Attribute(value=ast.Name(id="np" | "contr" | "pd" as owner), attr=name)
        ):
            return f"{owner}.{name}"
        case ast.Call(func=ast.Attribute(attr=name)):
            return f".{name}"
    return ""


def arguments(node: ast.Call) -> list[ast.expr]:
    """List a call's arguments: the object if it is a method's, then positional, then keyword."""
    method = called(node).startswith(".")
    owner = [node.func.value] if method and isinstance(node.func, ast.Attribute) else []
    return [*owner, *node.args, *(word.value for word in node.keywords)]


def is_summary(node: ast.AST) -> bool:
    """Tell whether this call summarises a column, as `mean(x)` and `x.quantile(0.9)` do."""
    if not isinstance(node, ast.Call) or any(word.arg == "axis" for word in node.keywords):
        return False
    if isinstance(node.func, ast.Attribute):
        listed = node.func.attr in vocabulary.SUMMARIES_OF_LIBRARIES
        return listed and not _accessor(node.func.value)
    return called(node) in vocabulary.SUMMARIES


def is_elementwise(name: str) -> bool:
    """Tell whether this function computes each row from that row alone, in all its arguments."""
    found = getattr(np, name[3:], None) if name.startswith("np.") else None
    ufunc = isinstance(found, np.ufunc) and found.signature is None
    return ufunc or name in vocabulary.ELEMENTWISE or name in vocabulary.ELEMENTWISE_OF_LIBRARIES


def across_rows(node: ast.AST) -> InputError:
    """Build the error that refuses code whose value on one row could depend on the others."""
    if called(node) in ("c", "poly"):
        return InputError("it takes several columns. Add each as a term of its own.")
    return InputError(
        f"the value of '{ast.unparse(node)}' on one row depends on the other rows, or may do, so "
        f"it would change its meaning on new data. {vocabulary.AS_A_COLUMN}"
    )


class Code:
    """The syntax `tree` of some code, for data with these columns. Nothing here runs the code."""

    def __init__(self, text: str, columns: Collection[str] = ()):
        self._known = columns
        self._aliases: dict[str, str] = {}
        self.tree = ast.parse(re.sub(QUOTED, self._respelled, text).strip(), mode="eval").body

    def _respelled(self, quoted: re.Match[str]) -> str:
        if not quoted[0].startswith("`"):
            return quoted[0]
        name = quoted[0][1:-1]
        self._aliases[identifier(name)] = name
        return f" {identifier(name)} "

    def column(self, node: ast.AST) -> str | None:
        """Return the column that this node names, whether or not the data have it, or else None."""
        match node:
            case ast.Name(id=name) if name in self._aliases:
                return self._aliases[name]
            case ast.Name(id=name) if name in self._known or name not in vocabulary.NAMES:
                return name
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                return name
        return None

    def columns(self, node: ast.AST) -> list[str]:
        """List every column that this node reads."""
        if (name := self.column(node)) is not None:
            return [name]
        return list(dict.fromkeys(name for part in _parts(node) for name in self.columns(part)))

    def varies(self, node: ast.AST) -> bool:
        """Tell whether this node has a value for each row."""
        if is_summary(node):
            return False
        return self.column(node) is not None or any(map(self.varies, _parts(node)))

    def check(self, node: ast.AST, summed: bool = False) -> None:
        """Refuse what could mislead. Inside a summary, code may read any rows of the fit."""
        if self.column(node) is not None:
            return
        match node:
            case ast.Call():
                self._check_function(node)
            case ast.Subscript(value=owner, slice=ast.Constant()) if not _accessor(owner):
                raise InputError(
                    f"'{ast.unparse(node)}' picks by position, which R counts from 1 and Python "
                    "from 0. Ask for the one value, as in quantile(x, 0.25), or make it a column."
                )
        for part in _parts(node):
            self.check(part, summed or is_summary(node))
        if not summed and self.varies(node) and not self._keeps_to_its_row(node):
            raise across_rows(node)

    def _check_function(self, node: ast.Call) -> None:
        name, text = called(node), ast.unparse(node.func)
        if name in vocabulary.ABOUT_MISSING or text in vocabulary.ABOUT_MISSING:
            raise InputError(
                "rows with a missing value are dropped before a formula is read. To keep them, "
                "fill the column in the data, and add any indicator of the gaps as a column."
            )
        if name == "contr.treatment" and node.args and ast.unparse(node.args[0]).isdecimal():
            raise InputError("write Treatment(level), with the reference level's own value.")
        if name in vocabulary.ACROSS_ROWS:
            raise across_rows(node)
        root = text.partition(".")[0]
        if name.startswith("."):
            known = not root.isidentifier() or self._aliases.get(root, root) in self._known
        else:
            known = root in vocabulary.NAMES or (hasattr(builtins, name) and not self.varies(node))
        if not known:
            shown = re.sub(r"^(as|is)_", r"\1.", text)
            raise InputError(f"there is no function '{shown}'. {vocabulary.in_place_of(shown)}")

    def _keeps_to_its_row(self, node: ast.AST) -> bool:
        match node:
            case ast.Attribute(value=owner, attr=name):
                return name in (*_ACCESSORS, "values") or _accessor(owner) == "dt"
            case ast.Subscript(value=owner, slice=index):
                columns = isinstance(index, ast.Tuple) and ast.unparse(index.elts[0]) == ":"
                return (columns or _accessor(owner) == "str") and not self.varies(index)
            case ast.Compare(ops=signs, comparators=others):
                pairs = zip(signs, others, strict=True)
                sets = [other for sign, other in pairs if isinstance(sign, ast.In | ast.NotIn)]
                return not any(map(self.varies, sets))
            case ast.Call():
                name, (first, *settings) = called(node), arguments(node)
                if is_elementwise(name) or _across_columns(node):
                    return True
                own = name in vocabulary.WITH_SETTINGS or name in vocabulary.LEARNING
                method = name.startswith(".") and _accessor(first) and name[1:] not in _ACROSS_ROWS
                return bool(own or method) and not any(map(self.varies, settings))
        return True


def _parts(node: ast.AST) -> Iterator[ast.AST]:
    return iter(arguments(node)) if isinstance(node, ast.Call) else ast.iter_child_nodes(node)


def _accessor(node: ast.AST) -> str | None:
    """Return "dt" or "str" if this node is that pandas accessor, or else None."""
    return node.attr if isinstance(node, ast.Attribute) and node.attr in _ACCESSORS else None


def _across_columns(node: ast.Call) -> bool:
    """Tell whether this call summarises across columns, as `np.mean([x, z], axis=0)` does."""
    listed = called(node).removeprefix("np.") in vocabulary.SUMMARIES_OF_LIBRARIES
    words = [ast.unparse(word) for word in node.keywords]
    return listed and words == ["axis=0"] and isinstance(arguments(node)[0], ast.List | ast.Tuple)
