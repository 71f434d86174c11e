"""Version 1 of the saved format: every kind of value and record in a file, field by field.

The keys of these tables are the names in the files, so they never change. The classes and
attributes beside them are the names in memory, and may be renamed freely. A new field also needs a
line in `migrations.py`, which gives its value in older files, and one in docs/files.md.
"""

import datetime
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pandas as pd

from tfp_augbeta.families.record import Family, Parameter
from tfp_augbeta.posterior.record import Posterior
from tfp_augbeta.spec.design import Design
from tfp_augbeta.spec.formula.parse import Formula, GroupTerm, SmoothTerm
from tfp_augbeta.spec.laws import PriorSpec
from tfp_augbeta.spec.records import Factor, Hazard, Node, Predictor, Specification
from tfp_augbeta.spec.response import Response
from tfp_augbeta.spec.schedule import Dropout
from tfp_augbeta.spec.splines import Spline

VERSION = 1


@dataclass(frozen=True)
class Record:
    """This describes how one class is written as named fields.

    Attributes
    ----------
    python_type
        The class in memory, whose constructor takes the attributes as keywords.
    fields
        For each field of the file, in the order in which they are written, its attribute.
    code
        The field that can hold the user's own code. The file has `true` in place of that code.
    """

    python_type: type
    fields: dict[str, str]
    code: str | None = None


@dataclass(frozen=True)
class Value:
    """This describes a type that JSON lacks: `write` gives its parts, and `read` joins them."""

    python_type: type
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


# A record is written as {"$kind": {field: value}}.
RECORDS = {
    "design": Record(
        Design,
        {
            "terms": "terms",
            "columns": "columns",
            "triangle": "triangle",
            "levels": "levels",
            "state": "state",
            "splines": "splines",
            "types": "types",
            "baselines": "baselines",
        },
    ),
    "dropout": Record(
        Dropout,
        {
            "formula": "formula",
            "time": "time",
            "visits": "visits",
            "end": "end",
            "subject": "subject",
        },
    ),
    "factor": Record(
        Factor,
        {
            "name": "name",
            "columns": "columns",
            "designs": "designs",
            "effects": "effects",
            "blocks": "blocks",
            "basis": "basis",
            "node_name": "node_name",
            "sd": "sd",
            "cor": "cor",
            "labels": "labels",
            "priors": "priors",
            "law": "law",
            "df": "df",
        },
    ),
    "family": Record(
        Family,
        {
            "name": "name",
            "support": "support",
            "parameters": "parameters",
            "distribution": "distribution",
            "rounding": "rounding",
        },
        code="distribution",
    ),
    "formula": Record(
        Formula,
        {
            "text": "text",
            "response": "response",
            "fixed": "fixed",
            "offsets": "offsets",
            "groups": "groups",
            "smooths": "smooths",
            "types": "types",
        },
    ),
    "group_term": Record(
        GroupTerm,
        {"effects": "effects", "factor": "factor", "tag": "tag", "correlated": "correlated"},
    ),
    "hazard": Record(
        Hazard,
        {
            "dropout": "dropout",
            "predictor": "predictor",
            "factor": "factor",
            "loadings": "loadings",
            "labels": "labels",
            "centring": "centring",
        },
    ),
    "law": Record(
        PriorSpec,
        {
            "name": "name",
            "arguments": "arguments",
            "support": "support",
            "distribution": "distribution",
        },
        code="distribution",
    ),
    "node": Record(
        Node, {"name": "name", "kind": "kind", "laws": "laws", "sds": "sds", "sizes": "sizes"}
    ),
    "parameter": Record(
        Parameter,
        {
            "name": "name",
            "link": "link",
            "meaning": "meaning",
            "start": "start",
            "prior": "prior",
            "complement": "complement",
        },
        code="start",
    ),
    "predictor": Record(
        Predictor,
        {
            "name": "name",
            "link": "link",
            "meaning": "meaning",
            "node": "node",
            "labels": "labels",
            "defaults": "defaults",
            "start": "start",
            "basis": "basis",
            "location": "location",
            "formula": "formula",
            "design": "design",
        },
    ),
    "response": Record(
        Response,
        {
            "expression": "expression",
            "bounds": "bounds",
            "masses": "masses",
            "resolution": "resolution",
            "hurdle": "hurdle",
            "closed": "closed",
            "trials": "trials",
            "types": "types",
        },
    ),
    "smooth_term": Record(SmoothTerm, {"variable": "variable", "by": "by", "knots": "knots"}),
    "specification": Record(
        Specification,
        {
            "family": "family",
            "response": "response",
            "predictors": "predictors",
            "factors": "factors",
            "notes": "notes",
            "hazard": "hazard",
            "subjects": "subjects",
            "has_priors": "has_priors",
        },
    ),
    "spline": Record(
        Spline,
        {
            "name": "name",
            "variable": "variable",
            "by": "by",
            "level": "level",
            "knots": "knots",
            "rotation": "rotation",
            "line": "line",
        },
    ),
}

# These are the keys of posterior.json. The groups' effects are in a document of their own.
POSTERIOR = Record(
    Posterior,
    {
        "method": "method",
        "values": "values",
        "effect_step": "effect_step",
        "statistics": "statistics",
        "details": "details",
        "problems": "problems",
        "point": "point",
        "log_weights": "log_weights",
    },
)

# A value is written as {"$kind": parts}. The first match wins, so a subclass precedes its base.
VALUES = {
    "tuple": Value(tuple, list, tuple),
    "mapping": Value(dict, lambda given: [list(pair) for pair in given.items()], dict),
    "float": Value(float, repr, float),
    "decimal": Value(Decimal, str, Decimal),
    "timestamp": Value(datetime.datetime, lambda given: given.isoformat(), pd.Timestamp),
    "date": Value(datetime.date, str, datetime.date.fromisoformat),
    "time": Value(datetime.time, str, datetime.time.fromisoformat),
    "duration": Value(datetime.timedelta, lambda given: str(pd.Timedelta(given)), pd.Timedelta),
    "period": Value(
        pd.Period, lambda given: [str(given), given.freqstr], lambda parts: pd.Period(*parts)
    ),
    "interval": Value(
        pd.Interval,
        lambda given: [given.left, given.right, given.closed],
        lambda parts: pd.Interval(*parts),
    ),
}

# An array is written as the name of its member of the ZIP file, and a built-in family as its name.
ARRAY = "array"
BUILT_IN_FAMILY = "built_in_family"
