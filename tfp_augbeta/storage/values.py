"""Records as JSON, with their arrays set aside.

A value that JSON lacks is an object with one key, `{"$kind": content}`. A record is written field
by field, so a field that is added with a default needs nothing here; a new record needs a line in
`RECORDS`. Files hold these names, so a kind or a field is never renamed or removed.
"""

import datetime
from collections.abc import Callable
from copy import replace
from dataclasses import fields
from decimal import Decimal
from math import isfinite
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError
from tfp_augbeta.families.builtin import FAMILIES
from tfp_augbeta.families.record import Family, Parameter
from tfp_augbeta.spec.design import Design
from tfp_augbeta.spec.formula.parse import Formula, GroupTerm, SmoothTerm
from tfp_augbeta.spec.laws import PriorSpec
from tfp_augbeta.spec.records import Factor, Hazard, Node, Predictor, Specification
from tfp_augbeta.spec.response import Response
from tfp_augbeta.spec.schedule import Dropout
from tfp_augbeta.spec.splines import Spline
from tfp_augbeta.storage.absent import AbsentFamily, AbsentPrior

RECORDS: dict[str, type] = {
    "design": Design,
    "dropout": Dropout,
    "factor": Factor,
    "family": Family,
    "formula": Formula,
    "group_term": GroupTerm,
    "hazard": Hazard,
    "law": PriorSpec,
    "node": Node,
    "parameter": Parameter,
    "predictor": Predictor,
    "response": Response,
    "smooth_term": SmoothTerm,
    "specification": Specification,
    "spline": Spline,
}
# kind: (type, its parts, how to make it from them). A subclass comes before its base.
_SIMPLE: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "tuple": (tuple, list, tuple),
    "mapping": (dict, lambda given: [list(pair) for pair in given.items()], dict),
    "float": (float, repr, float),
    "decimal": (Decimal, str, Decimal),
    "timestamp": (datetime.datetime, lambda given: given.isoformat(), pd.Timestamp),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, lambda given: str(pd.Timedelta(given)), pd.Timedelta),
    "period": (pd.Period, lambda given: [str(given), given.freqstr], lambda it: pd.Period(*it)),
    "interval": (
        pd.Interval,
        lambda given: [given.left, given.right, given.closed],
        lambda parts: pd.Interval(*parts),
    ),
}
STORABLE = (str, int, np.number, np.bool_, *(kind for kind, _, _ in _SIMPLE.values()))


class UnknownContentError(Exception):
    """The file names a kind or a field that a later version must have added."""


def encode(value: Any, keep: Callable[[np.ndarray], str]) -> Any:
    """`keep` stores an array and gives its name."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return {"$array": keep(value)}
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
        return {"$built_in_family": value.name}
    for kind, (simple, parts, _) in _SIMPLE.items():
        if isinstance(value, simple):
            return {f"${kind}": encode(parts(value), keep)}
    for kind, record in RECORDS.items():
        if isinstance(value, record):
            return {f"${kind}": encode(_without_code(value, record), keep)}
    raise InputError(
        f"A saved fit cannot hold {value!r}, of type {type(value).__name__}. "
        "If it is a level, convert that column to text and fit again."
    )


def _is_built_in(family: Family) -> bool:
    """Not by identity, which a fit loses when it crosses to another process."""

    def plain(given: Family) -> Family:
        return replace(given, parameters=tuple(replace(p, start=len) for p in given.parameters))

    return family.name in FAMILIES and plain(family) == plain(FAMILIES[family.name])


def _without_code(value: Any, record: type) -> dict[str, Any]:
    """A record's fields, with `true` where the user's own code was."""
    content = {field.name: getattr(value, field.name) for field in fields(record)}
    for name, item in content.items():
        if callable(item) or (name == "distribution" and item is not None):
            content[name] = True
    return content


def decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The inverse of `encode`, with stand-ins for the user's own code."""
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if not next(iter(value), "").startswith("$"):
        return {key: decode(item, arrays) for key, item in value.items()}
    [(tag, content)] = value.items()
    kind, content = tag[1:], decode(content, arrays)
    if kind == "array":
        return arrays[content]
    if kind in _SIMPLE:
        return _SIMPLE[kind][2](content)
    if kind == "built_in_family":
        return _known(content, FAMILIES)
    # Never the file's own value, which a family would take as a module to import.
    if kind == "family":
        absent = AbsentFamily(content["name"])
        parameters = [replace(parameter, start=absent) for parameter in content["parameters"]]
        content |= {"distribution": absent, "parameters": parameters}
    if kind == "law" and content["distribution"] is not None:
        content["distribution"] = AbsentPrior(content["name"])
    return build(_known(kind, RECORDS), content)


def build(record: type, content: dict[str, Any]) -> Any:
    """A record from its fields. Those that an older file lacks take their defaults."""
    known = {field.name: field for field in fields(record)}
    return record(**{_known(name, known).name: item for name, item in content.items()})


def _known(name: str, known: dict[str, Any]) -> Any:
    if name not in known:
        raise UnknownContentError(name)
    return known[name]
