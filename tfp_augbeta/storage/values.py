"""Turn values and records into JSON and back, by the tables in `format1.py`.

A value that JSON lacks becomes an object with one key, `{"$kind": content}`. Arrays are set aside,
and the JSON holds only their names.
"""

from collections.abc import Callable
from copy import replace
from math import isfinite
from typing import Any

import numpy as np

from tfp_augbeta.errors import InputError
from tfp_augbeta.families.builtin import FAMILIES
from tfp_augbeta.families.record import Family
from tfp_augbeta.storage.absent import AbsentFamily, AbsentPrior
from tfp_augbeta.storage.format1 import ARRAY, BUILT_IN_FAMILY, RECORDS, VALUES, Record

STORABLE = (str, int, np.number, np.bool_, *(value.python_type for value in VALUES.values()))


class UnknownContentError(Exception):
    """The file names a kind or a field that a later version must have added."""


def encode(value: Any, keep: Callable[[np.ndarray], str]) -> Any:
    """Convert a value to types that JSON has. `keep` stores an array and returns its name."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return {f"${ARRAY}": keep(value)}
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and isfinite(value):
        return value
    if isinstance(value, list):
        return [encode(item, keep) for item in value]
    if isinstance(value, dict) and all(isinstance(key, str) and key[:1] != "$" for key in value):
        return {key: encode(item, keep) for key, item in value.items()}
    if isinstance(value, Family) and _is_built_in(value):
        return {f"${BUILT_IN_FAMILY}": value.name}
    for kind, simple in VALUES.items():
        if isinstance(value, simple.python_type):
            return {f"${kind}": encode(simple.write(value), keep)}
    for kind, record in RECORDS.items():
        if isinstance(value, record.python_type):
            return {f"${kind}": encode(written_fields(record, value), keep)}
    raise InputError(
        f"A saved fit cannot hold {value!r}, of type {type(value).__name__}. "
        "If it is a level, convert that column to text and fit again."
    )


def _is_built_in(family: Family) -> bool:
    """Compare by value, because a family that was sent to another process is a copy."""

    def plain(given: Family) -> Family:
        return replace(given, parameters=tuple(replace(p, start=len) for p in given.parameters))

    return family.name in FAMILIES and plain(family) == plain(FAMILIES[family.name])


def written_fields(record: Record, value: Any) -> dict[str, Any]:
    """Return a record's content under the file's names, with `True` in place of any code."""
    content = {name: getattr(value, attribute) for name, attribute in record.fields.items()}
    if record.code and content[record.code] is not None:
        content[record.code] = True
    return content


def decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Rebuild the value that `encode` was given, with stand-ins for the user's own code."""
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if not next(iter(value), "").startswith("$"):
        return {key: decode(item, arrays) for key, item in value.items()}
    [(tag, content)] = value.items()
    kind, content = tag[1:], decode(content, arrays)
    if kind == ARRAY:
        return arrays[content]
    if kind == BUILT_IN_FAMILY:
        return _known(content, FAMILIES)
    if kind in VALUES:
        return VALUES[kind].read(content)
    record = _known(kind, RECORDS)
    return record.python_type(**attributes(record, content | _stand_ins(kind, content)))


def _stand_ins(kind: str, content: dict[str, Any]) -> dict[str, Any]:
    """Return the fields that stand for code which the file could not hold.

    The file's own value is never used, because a family would take text as a module to import.
    """
    if kind == "family":
        absent = AbsentFamily(content["name"])
        start = {RECORDS["parameter"].fields["start"]: absent}
        parameters = tuple(replace(parameter, **start) for parameter in content["parameters"])
        return {"distribution": absent, "parameters": parameters}
    if kind == "law" and content["distribution"] is not None:
        return {"distribution": AbsentPrior(content["name"])}
    return {}


def attributes(record: Record, content: dict[str, Any]) -> dict[str, Any]:
    """Return a record's written fields under the names that its class has for them.

    Every field must be present. The class's defaults are not used, so that changing one cannot
    change what an old file means.
    """
    found = {_known(name, record.fields): item for name, item in content.items()}
    if missing := [name for name in record.fields if name not in content]:
        raise ValueError(f"it lacks the field '{missing[0]}'")
    return found


def _known(name: str, known: dict[str, Any]) -> Any:
    if name not in known:
        raise UnknownContentError(name)
    return known[name]
