"""The package's exceptions, and the phrases that their messages share."""

from collections.abc import Iterable
from difflib import get_close_matches

_LEAST_SIMILARITY = 0.7  # A name less alike than this, by difflib's ratio, is not suggested.


class InputError(ValueError):
    """The data, a formula or a setting cannot be used; the message gives the remedy."""


class FitError(RuntimeError):
    """A fit could not produce any estimate."""


class FitWarning(UserWarning):
    """A fit ended with problems, which `fit.diagnostics` lists."""


def some(items: Iterable[object], most: int = 5) -> str:
    """Join the first `most` items for a message, and say how many more there are."""
    shown = [str(item) for item in items]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, such as "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def choices(given: object, known: Iterable[object]) -> str:
    """Return a sentence that suggests the nearest known name, or else lists the known names."""
    names = [str(name) for name in known]
    folded = {name.casefold(): name for name in names}
    nearest = get_close_matches(str(given).casefold(), folded, n=1, cutoff=_LEAST_SIMILARITY)
    return (
        f"Did you mean '{folded[nearest[0]]}'?" if nearest else f"Choose from: {some(names, 20)}."
    )
