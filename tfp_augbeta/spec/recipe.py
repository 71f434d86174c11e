"""A model's arguments as they were given, so that a screen can build it again for each outcome."""

import re
from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from tfp_augbeta.errors import InputError, some
from tfp_augbeta.families.record import Family
from tfp_augbeta.spec.formula.parse import parse, unquoted
from tfp_augbeta.spec.records import Specification

PLACEHOLDER = "{outcome}"
STAND_IN = "OUTCOME__"  # The placeholder as a name that a formula can hold.
_NAME = re.compile(r"`[^`]*`|(?<![\w.])[\w.]*(?:\{outcome\}[\w.]*)+")


@dataclass(frozen=True, eq=False)
class Recipe:
    """The arguments of a `Model`: its formulas in `texts`, by parameter, and its other keywords."""

    texts: Mapping[str, Any]
    family: Family
    bounds: Any
    resolution: Any
    hurdle: Any
    group_distribution: Any
    links: Any
    priors: Any
    trials: Any
    dropout: Any

    def filled(self, outcome: str) -> Recipe:
        """Put an outcome's name for the placeholder in the formulas, trials and priors' keys."""
        priors = self.priors
        if isinstance(priors, Mapping):
            priors = {str(key).replace(PLACEHOLDER, outcome): law for key, law in priors.items()}
        texts = {name: _fill(text, outcome) for name, text in self.texts.items()}
        return replace(self, texts=texts, priors=priors, trials=_fill(self.trials, outcome))

    def with_response(self, response: str) -> Recipe:
        right_side = parse(self.texts["mean"], "mean").right_side
        return replace(self, texts={**self.texts, "mean": f"{response} ~ {right_side}"})

    def without(self, mass: str) -> Recipe:
        """Return a copy with no hurdle, and no formula or link for this point mass."""
        return replace(
            self,
            texts={name: text for name, text in self.texts.items() if name != mass},
            links={name: link for name, link in (self.links or {}).items() if name != mass},
            hurdle=False,
        )

    def patterns(self) -> list[str]:
        """List the column names that contain the placeholder, such as "{outcome}_base"."""
        texts = [text for text in (*self.texts.values(), self.trials) if isinstance(text, str)]
        names = [unquoted(name) for text in texts for name in _NAME.findall(text)]
        return list(dict.fromkeys(name for name in names if PLACEHOLDER in name))


@dataclass(frozen=True, eq=False)
class WithRecipe(Specification):
    """A specification that was built in this process. A saved fit does not keep the recipe."""

    recipe: Recipe = field(kw_only=True)


def _fill(text: Any, outcome: str) -> Any:
    def respell(match: re.Match[str]) -> str:
        if PLACEHOLDER not in match[0]:
            return match[0]
        name = unquoted(match[0]).replace(PLACEHOLDER, outcome)
        return name if name.isidentifier() else f"`{name}`"

    return _NAME.sub(respell, text) if isinstance(text, str) else text


def outcomes_in(data: pd.DataFrame, patterns: list[str]) -> list[str]:
    """List the outcomes for which the data have a column matching every pattern."""
    columns = [str(name) for name in data.columns]
    shape = re.compile("(.+)".join(map(re.escape, patterns[0].split(PLACEHOLDER))))
    known, names = set(columns), [found[1] for found in map(shape.fullmatch, columns) if found]
    return [n for n in names if all(p.replace(PLACEHOLDER, n) in known for p in patterns)]


def as_one_model(recipe: Recipe, data: pd.DataFrame) -> tuple[Recipe, tuple[str, ...]]:
    """Fill in the recipe's placeholder, with a note if an example outcome had to be chosen.

    The placeholder stands for the response. Where that is no column, the model has no response.
    """
    if not (patterns := recipe.patterns()):
        return recipe, ()
    general = recipe.filled(STAND_IN)
    response = unquoted(parse(general.texts["mean"], "mean", data.columns).response or "")
    if response in data:
        return recipe.filled(response), ()
    formulas = [parse(text, name, data.columns) for name, text in general.texts.items()]
    own = [name for f in formulas for name in f.variables(data.columns) if STAND_IN in name]
    own += [general.trials] * (STAND_IN in str(general.trials))
    example, notes = STAND_IN, []
    if own:
        if not (candidates := outcomes_in(data, patterns)):
            raise InputError(
                f"No outcome has columns named like {some(patterns)}. Check the formula against "
                "the names in the data."
            )
        columns = data.rename(columns=str)
        # The fullest is the likeliest to give a design with no empty cell.
        example = max(candidates, key=lambda name: _fullness(columns, own[0], name))
        notes.append(f"{PLACEHOLDER} is shown for '{example}'. ab.screen fills in each outcome.")
    return recipe.filled(example).with_response(f"`{PLACEHOLDER}`"), tuple(notes)


def _fullness(data: pd.DataFrame, pattern: str, outcome: str) -> tuple[bool, int]:
    column = data[pattern.replace(STAND_IN, outcome)]
    if column.ndim > 1 or column.dtype.kind not in "iuf":
        return False, int(column.notna().to_numpy().sum())
    return bool(column.nunique() > 1), int(column.count())
