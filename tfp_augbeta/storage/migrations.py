"""Bring an older file up to the current format before any record is built from it.

A step rewrites the file's JSON, and knows none of the classes in memory. Adding a field keeps the
format's version. Renaming or removing a written field, or changing what it means, raises the
version, and the step of the old version must then rewrite its files in the new form.
"""

import json
from collections.abc import Callable
from typing import Any

from tfp_augbeta.storage.container import Members

_EMPTY_TUPLE: dict[str, Any] = {"$tuple": []}
# These fields joined version 1 after its first files were written. Each has the value, as it would
# be written, that a file without the field implies.
_ADDED_TO_VERSION_1: dict[str, dict[str, Any]] = {
    "$design": {"splines": _EMPTY_TUPLE, "types": {}, "baselines": _EMPTY_TUPLE},
    "$factor": {"df": None},
    "$formula": {"smooths": _EMPTY_TUPLE, "types": {}},
    "$node": {"sds": None, "sizes": _EMPTY_TUPLE},
    "$response": {"closed": False, "trials": None, "types": {}},
    "$specification": {"hazard": None, "subjects": _EMPTY_TUPLE, "has_priors": True},
}


def _from_version_1(members: Members) -> Members:
    """Give the model's records the fields that an earlier release did not write."""

    def completed(found: dict[str, Any]) -> dict[str, Any]:
        for tag in found.keys() & _ADDED_TO_VERSION_1.keys():
            found[tag] = _ADDED_TO_VERSION_1[tag] | found[tag]
        return found

    model = json.loads(members["model.json"], object_hook=completed)
    return members | {"model.json": json.dumps(model).encode()}


# Each step takes any file of its version, and returns what the next step or the reader expects.
_STEPS: dict[int, Callable[[Members], Members]] = {1: _from_version_1}


def upgrade(members: Members, version: int) -> Members:
    """Apply the step of the file's own version, and then those of later versions."""
    for taken, step in _STEPS.items():
        if taken >= version:
            members = step(members)
    return members
