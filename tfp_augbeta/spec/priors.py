"""The default priors, and the choice of which of the user's priors applies to each parameter."""

from collections.abc import Iterable, Mapping
from typing import Any

from tfp_augbeta.errors import InputError, choices
from tfp_augbeta.families.record import Family
from tfp_augbeta.spec.laws import PriorSpec, read_law, within

_CLASSES = ("b", "sd", "cor", "sds", "loading")
_PAPER = {"b": "normal(0, 10)", "sd": "inverse_gamma(0.001, 0.001)", "cor": "lkj(1)"}

# These two apply on the link scale, to the average predictor and to standardised columns.
DEFAULT_INTERCEPT = read_law("normal(0, 5)", "b")
DEFAULT_SLOPE = read_law("normal(0, 2.5)", "b")
# A normal tail would hold down the sds of 4 and more that rare events and sparse counts have.
DEFAULT_SD = read_law("half_student_t(3, 2.5)", "sd")
DEFAULT_SMOOTH_SD = read_law("half_student_t(3, 2.5)", "sds")
DEFAULT_LOADING = read_law("normal(0, 1.5)", "loading")  # Log odds for each sd of an effect.
SMOOTH_WEIGHT = read_law("normal(0, 1)", "w")  # Non-centred: the smooth's sd scales it.
DEFAULT_CORRELATION = read_law("lkj(1)", "cor")  # This is uniform over correlation matrices.


def _compact(key: object) -> str:
    return "".join(str(key).split())


class PriorChoices:
    """The `priors=` argument. A label outranks its prefix (`b_mean`), and that its class (`b`)."""

    def __init__(self, given: Any, family: Family):
        self._optional = set(_CLASSES)
        if isinstance(given, str) and given == "paper":
            # A parameter with no formula is its own intercept, with N(0, 10) on its logarithm.
            logged = [p.name for p in family.parameters if p.prior and p.link == "log"]
            given = _PAPER | dict.fromkeys(logged, "lognormal(0, 10)")
            self._optional.update(logged)
        if given is not None and not isinstance(given, Mapping):
            raise InputError(
                f"priors must be 'paper' or a mapping like {{'b': 'normal(0, 10)'}}, not {given!r}."
            )
        self._keys = {_compact(key): key for key in given or {}}
        self._laws = {_compact(key): read_law(law, key) for key, law in (given or {}).items()}

    def names(self, label: str) -> bool:
        """Say whether the user gave a prior for exactly this label."""
        return _compact(label) in self._laws

    def find(self, label: str, limits: tuple[float, float]) -> PriorSpec | None:
        """Return the user's prior for a label, or None where the default applies."""
        for key in _keys(label):
            if _compact(key) in self._laws:
                return within(self._laws[_compact(key)], limits, label)
        return None

    def check_keys(self, labels: Iterable[str]) -> None:
        """Refuse a key that names nothing in the model."""
        known = [*_CLASSES, *dict.fromkeys(key for label in labels for key in _keys(label))]
        allowed = {_compact(key) for key in known} | self._optional
        for compact, key in self._keys.items():
            if compact not in allowed:
                raise InputError(
                    f"The prior's key '{key}' names nothing in this model. "
                    + choices(key, dict.fromkeys(known))
                )


def _keys(label: str) -> list[str]:
    prefix, bracket, _ = label.partition("[")
    return [label, prefix, prefix.partition("_")[0]] if bracket else [label]
