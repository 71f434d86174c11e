"""A digest of the inputs of some work, which is the same in any process that has the same ones."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.model import Model


def fingerprint(value: Any) -> str:
    """Hash a value. A function counts by its code and the values it reads, wherever it was typed.

    A pickle would not do: it holds file names and caches, and only the name of most functions.
    """
    return _digest(value, ())


def _digest(value: Any, within: tuple[int, ...]) -> str:
    if id(value) in within:
        return f"cycle {within.index(id(value))}"
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | bytes | int | float | complex):
        return hashlib.sha256(repr(value).encode()).hexdigest()
    within = (*within, id(value))
    parts = [_digest(part, within) for part in _parts(value)]
    if isinstance(value, set | frozenset):
        parts.sort()
    return hashlib.sha256(" ".join([type(value).__name__, *parts]).encode()).hexdigest()


def _parts(value: Any) -> Any:
    if isinstance(value, list | tuple | set | frozenset):
        return value
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, np.ndarray):
        content = value.tolist() if value.dtype.hasobject else value.tobytes()
        return str(value.dtype), value.shape, content
    if isinstance(value, pd.DataFrame):
        return value.index, [column.reset_index(drop=True) for _, column in value.items()]
    if isinstance(value, pd.Series):
        return value.name, value.index, pd.Index(value)
    if isinstance(value, pd.Index):
        return _cells(value)
    if isinstance(value, Model):
        return value.specification, value.data
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__code__, value.__defaults__, value.__kwdefaults__, cells, _globals(value)
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, type | ModuleType):
        return [value.__name__]
    if is_dataclass(value):
        return [getattr(value, field.name) for field in fields(value)]
    if hasattr(value, "parameter_properties"):  # A TFP distribution.
        return [dict(value.parameters)]
    return _state(value)


def _cells(values: pd.Index) -> list[Any]:
    if isinstance(values, pd.CategoricalIndex):
        return [values.categories, values.codes]
    plain = isinstance(values.dtype, np.dtype) and not values.dtype.hasobject
    return [values.to_numpy() if plain else repr(values.tolist())]


def _globals(function: FunctionType) -> dict[str, Any]:
    """Collect a function's globals. Imported functions count by name, to keep libraries out."""
    scope, found = function.__globals__, {}
    for name in _names(function.__code__):
        if name in scope:
            value = scope[name]
            foreign = isinstance(value, FunctionType) and value.__globals__ is not scope
            found[name] = (value.__module__, value.__qualname__) if foreign else value
    return found


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _state(value: Any) -> list[Any]:
    """Return the state that pickling would keep. An open file or a lock has none that matters."""
    if callable(value) and hasattr(value, "__name__") and not hasattr(value, "__self__"):
        return [value.__name__, getattr(value, "__wrapped__", None)]
    try:
        state = value.__reduce_ex__(4)
    except TypeError:
        return []
    if isinstance(state, str):
        return [state]
    maker, *parts = state
    named = getattr(maker, "__name__", None)
    return [named, *(list(part) if isinstance(part, Iterator) else part for part in parts)]
