"""The records that define a response family and each of its parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Literal

import numpy as np

from tfp_augbeta.errors import InputError, choices, some
from tfp_augbeta.families.links import LINKS

# These names are taken by the response, its masses, the classes of priors and `Model`'s keywords.
_RESERVED = (
    *("y", "zero", "one", "b", "sd", "cor", "sds", "loading"),
    *("formula", "data", "family", "bounds", "resolution", "links", "priors"),
    *("hurdle", "group_distribution", "trials", "dropout"),
)
_SUPPORTS = ("proportion", "closed", "count", "trials")


@dataclass(frozen=True)
class Parameter:
    """One parameter of a response's distribution.

    Attributes
    ----------
    name
        The keyword that takes its formula, and the distribution's argument.
    link
        The default link, which also fixes the range: "identity", "log" or one onto (0, 1).
    meaning
        A phrase for the printed model.
    start
        A rough value on the natural scale, from the responses that the distribution describes;
        a count is divided by any trials. It starts the fit and centres the intercept's default
        prior.
    prior
        The default prior when the parameter is given no formula. Without one it is always a
        regression, on an intercept at least.
    complement
        Whether the distribution also takes `1 - value`, as `<name>_complement`.
    """

    name: str
    link: str
    meaning: str
    start: Callable[[np.ndarray], float]
    prior: str | None = None
    complement: bool = False

    def __post_init__(self) -> None:
        if self.link not in LINKS:
            raise InputError(f"Unknown link '{self.link}'. {choices(self.link, LINKS)}")


@dataclass(frozen=True)
class Family:
    """A response's distribution and its parameters.

    Attributes
    ----------
    name
        The name that the printed model shows.
    support
        "proportion" is a score that gets masses at the bounds that occur, and "closed" one whose
        distribution has both masses already. "count" can be zero-inflated or given a hurdle, and
        so can "trials", whose distribution also takes `trials`.
    parameters
        The first is `mean`.
    distribution
        A function that makes a scalar TFP distribution from the parameters as keywords. A
        "module:name" string is imported on first use.
    rounding
        The parameter whose group effects let tied responses reach an unbounded density. The
        distribution then takes `resolution`.
    """

    name: str
    support: Literal["proportion", "closed", "count", "trials"]
    parameters: tuple[Parameter, ...]
    distribution: str | Callable[..., Any]
    rounding: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "parameters", tuple(self.parameters))
        if self.support not in _SUPPORTS:
            raise InputError(f"A family's support is one of {some(map(repr, _SUPPORTS))}.")
        if not self.parameters or self.parameters[0].name != "mean":
            raise InputError("A family's first parameter must be named 'mean'.")
        names = [parameter.name for parameter in self.parameters]
        for name in names:
            if name in _RESERVED or names.count(name) > 1 or not name.isidentifier():
                raise InputError(
                    f"A family's parameter cannot be named '{name}'. Give each a keyword of its "
                    f"own, other than {some(_RESERVED, 20)}."
                )
        if self.rounding not in (None, *names):
            raise InputError(f"rounding must name a parameter. {choices(self.rounding, names)}")

    @property
    def counts(self) -> bool:
        """Tell whether the responses are counts rather than bounded scores."""
        return self.support in ("count", "trials")

    def build(self, **values: Any) -> Any:
        """Build the response's TFP distribution at these values of its parameters."""
        maker = self.distribution
        return (resolve_name(maker) if isinstance(maker, str) else maker)(**values)
