"""Link functions for single numbers, each with the range of the parameter that it maps."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, log, log1p
from statistics import NormalDist


@dataclass(frozen=True)
class Link:
    """A map from a parameter's range, `(low, high)`, to the real line."""

    range: tuple[float, float]
    apply: Callable[[float], float]


LINKS = {
    "identity": Link((-inf, inf), float),
    "log": Link((0, inf), log),
    "logit": Link((0, 1), lambda p: log(p) - log1p(-p)),
    "probit": Link((0, 1), NormalDist().inv_cdf),
    "cloglog": Link((0, 1), lambda p: log(-log1p(-p))),
}
