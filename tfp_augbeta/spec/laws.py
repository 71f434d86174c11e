"""Priors as plain records, read from text such as "normal(0, 10)"."""

import re
from dataclasses import dataclass
from math import inf, isfinite
from typing import Any

from tfp_augbeta.errors import InputError, choices

_REAL, _POSITIVE = (-inf, inf), (0.0, inf)
# name: (arguments, support). Only loc, low, high and value may be zero or negative.
_LAWS: dict[str, tuple[tuple[str, ...], tuple[float, float]]] = {
    "normal": (("loc", "scale"), _REAL),
    "student_t": (("df", "loc", "scale"), _REAL),
    "cauchy": (("loc", "scale"), _REAL),
    "logistic": (("loc", "scale"), _REAL),
    "half_normal": (("scale",), _POSITIVE),
    "half_student_t": (("df", "scale"), _POSITIVE),
    "half_cauchy": (("scale",), _POSITIVE),
    "exponential": (("rate",), _POSITIVE),
    "gamma": (("shape", "rate"), _POSITIVE),
    "inverse_gamma": (("shape", "scale"), _POSITIVE),
    "lognormal": (("loc", "scale"), _POSITIVE),
    "beta_prime": (("a", "b"), _POSITIVE),
    "beta": (("a", "b"), (0.0, 1.0)),
    "uniform": (("low", "high"), _REAL),
    "lkj": (("concentration",), (-1.0, 1.0)),
    "constant": (("value",), _REAL),
}


@dataclass(frozen=True)
class PriorSpec:
    """A scalar prior. `distribution` holds the user's own TFP object, if that is what it is."""

    name: str
    arguments: tuple[float, ...]
    support: tuple[float, float]
    distribution: Any = None

    @property
    def is_constant(self) -> bool:
        return self.name == "constant"

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{value:.10g}' for value in self.arguments)})"


def read_law(given: Any, key: str) -> PriorSpec:
    """Read a prior from text or a TFP distribution; `key` names the parameter in messages."""
    if hasattr(given, "experimental_default_event_space_bijector"):
        return _from_distribution(given, key)
    match = re.fullmatch(r"\s*(\w+)\s*\((.*)\)\s*", given) if isinstance(given, str) else None
    if not match:
        raise InputError(
            f"The prior for '{key}' must be text like 'normal(0, 10)' or a TFP distribution, "
            f"not {given!r}."
        )
    name = match[1].lower()
    if name not in _LAWS:
        raise InputError(f"Unknown prior '{match[1]}' for '{key}'. {choices(name, _LAWS)}")
    names, support = _LAWS[name]
    usage = f"Cannot use '{given}' for '{key}'. Write {name}({', '.join(names)})"
    try:
        values = dict(zip(names, map(float, match[2].split(",")), strict=True))
    except ValueError:
        raise InputError(f"{usage} with plain numbers.") from None
    for argument, value in values.items():
        if not isfinite(value) or (value <= 0 and argument not in ("loc", "low", "high", "value")):
            raise InputError(f"{usage}; {argument} cannot be {value:g}.")
    if name == "uniform":
        support = values["low"], values["high"]
        if support[0] >= support[1]:
            raise InputError(f"{usage} with low below high.")
    if name == "constant":
        support = values["value"], values["value"]
    return PriorSpec(name, tuple(values.values()), support)


def _from_distribution(given: Any, key: str) -> PriorSpec:
    bijector = given.experimental_default_event_space_bijector()
    if given.batch_shape.rank or given.event_shape.rank or bijector is None:
        raise InputError(f"The prior for '{key}' must be a continuous law of one number.")
    far = given.dtype.as_numpy_dtype(1e30)
    ends = sorted(float(bijector.forward(end)) for end in (-far, far))
    low, high = (round(end, 7) if abs(end) < 1e20 else end * inf for end in ends)
    arguments = [
        float(value)
        for name, value in given.parameters.items()
        if name in given.parameter_properties() and hasattr(value, "__float__")
    ]
    return PriorSpec(f"tfd.{type(given).__name__}", tuple(arguments), (low, high), given)


def within(law: PriorSpec, limits: tuple[float, float], label: str) -> PriorSpec:
    """Check a prior against a parameter's range. As in Stan, one centred on 0 may be folded."""
    low, high = limits
    if limits == _POSITIVE and f"half_{law.name}" in _LAWS and law.arguments[-2] == 0:
        return PriorSpec(f"half_{law.name}", law.arguments[:-2] + law.arguments[-1:], _POSITIVE)
    correlation = limits == (-1, 1)
    fits = low <= law.support[0] and law.support[1] <= high and (correlation or law.name != "lkj")
    if law.is_constant:
        value = law.arguments[0]
        fits = low < value < high or (value == 0 and limits == (0, 1))
    if not fits:
        examples = {_POSITIVE: "half_normal(1)", (0, 1): "beta(1, 1)", (-1, 1): "lkj(2)"}
        raise InputError(
            f"'{label}' lies strictly between {low:g} and {high:g}, so it cannot have the prior "
            f"{law}. Choose one such as {examples.get(limits, 'normal(0, 10)')}."
        )
    return law
