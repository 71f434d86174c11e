"""A user's own family or TFP prior is code, which a file cannot hold, so `load` is given it."""

from copy import replace
from dataclasses import dataclass
from math import inf
from typing import Any, NoReturn

from tfp_augbeta.errors import InputError
from tfp_augbeta.families.builtin import find_family
from tfp_augbeta.families.record import Family
from tfp_augbeta.spec.laws import PriorSpec
from tfp_augbeta.spec.priors import PriorChoices
from tfp_augbeta.spec.records import Specification


@dataclass(frozen=True)
class AbsentFamily:
    """This replaces a family's functions in a loaded fit, and raises an error only if called."""

    name: str

    def __call__(self, *values: Any, **named: Any) -> NoReturn:
        raise InputError(
            f"This needs your own family '{self.name}', which is code and so is not in the saved "
            "file. Open it with ab.load(path, family=...)."
        )


@dataclass(frozen=True)
class AbsentPrior:
    """This replaces a TFP prior in a loaded fit, and raises an error only if it is used."""

    name: str

    def __getattr__(self, attribute: str) -> NoReturn:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        raise InputError(
            f"This needs the prior {self.name}, which is code and so is not in the saved file. "
            "Open it with ab.load(path, priors=...), giving the priors that the model had."
        )


def with_family(specification: Specification, given: object) -> Specification:
    """Put back the user's family, which must have the saved name, support and parameters."""
    family, saved = find_family(given), specification.family
    if _outline(family) != _outline(saved):
        raise InputError(
            f"The fit was made with the family {_outline(saved)}, not {_outline(family)}. "
            "Give the family that the model had."
        )
    return replace(specification, family=family)


def _outline(family: Family) -> str:
    parameters = ", ".join(f"{p.name}: {p.link}" for p in family.parameters)
    return f"'{family.name}' ({family.support}; {parameters})"


def with_priors(specification: Specification, given: object) -> Specification:
    """Put back the TFP priors, from the `priors=` that the model had."""
    chosen = PriorChoices(given, specification.family)

    def restored(label: str, law: PriorSpec) -> PriorSpec:
        if law.distribution is None:
            return law
        found = chosen.find(label, (-1, 1) if label.startswith("cor_") else (-inf, inf))
        if not found or (str(found), found.support) != (str(law), law.support):
            raise InputError(
                f"The fit gave '{label}' the prior {law}, and priors= gives it {found or 'none'}. "
                "Give the priors that the model had."
            )
        return found

    return specification.with_laws(restored)
