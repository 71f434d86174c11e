"""Find the covariates that were computed from others, so that they move when those are set.

A column such as `age2`, which holds the square of `age`, is a twin of its parent. No person has a
new age with the old square, so an average at a new age must compute the square again.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import log

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.predict.rules import (
    Column,
    Rule,
    Switched,
    fit_formula,
    fit_one,
    fit_switch,
    joint_codes,
)
from tfp_augbeta.analysis.predict.settings import coded_levels
from tfp_augbeta.analysis.predict.subjects import level_codes
from tfp_augbeta.errors import InputError
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.spec import columns
from tfp_augbeta.spec.design import FEW_LEVELS
from tfp_augbeta.spec.subjects import determines

# A rule counts if chance would give it less often than this. A model has some tens of pairs of
# columns, so false alarms stay rare, and five distinct values on a line are enough.
_COINCIDENCE = log(1e-4)


@dataclass(frozen=True, eq=False)
class Twins:
    """The rules that compute the derived columns (twins), in the order of their application."""

    rules: dict[str, Rule] = field(default_factory=dict)
    types: Mapping[str, object] = field(default_factory=dict)

    def follow(self, rows: pd.DataFrame, anchor: pd.DataFrame | None = None) -> pd.DataFrame:
        """Add the twins to the rows. For a slope, `anchor` has the rows where it is taken."""
        for name, rule in self.rules.items():
            values = rule(rows, rows if anchor is None else anchor)
            if (unknown := values.isna()).any():
                where = " and ".join(
                    f"{parent} = {rows[parent][unknown].iloc[0]}" for parent in rule.parents
                )
                place = f"at {where}" if anchor is None else "between them, which a slope needs"
                raise InputError(
                    f"In the data, '{name}' follows the values of {_joined(rule.parents)}, and it "
                    f"is not known {place}. Compare values that the data have, give '{name}' a "
                    "value in at=, or compute it in the formula."
                )
            rows = rows.assign(**{name: values.astype(self.types.get(name, values.dtype))})
        return rows

    def sources(self, names: Collection[str]) -> set[str]:
        """Return the names, with all the columns that any twins among them are computed from."""
        found = set(names)
        for name, rule in reversed(self.rules.items()):
            found.update(rule.parents if name in found else ())
        return found

    @property
    def notes(self) -> list[str]:
        """Return a sentence for each twin, so that a reader can see what was assumed."""
        return [f"{name} moves with {_joined(rule.parents)}." for name, rule in self.rules.items()]


def _joined(names: Sequence[str]) -> str:
    return " and ".join(sorted(names))


class Dependence:
    """Tests whether some columns follow from others in these complete rows.

    Parameters
    ----------
    factors
        The columns that the model gives levels.
    groups
        For each grouping factor, the rows' levels as 0, 1, 2 and so on. The rows of one subject
        repeat its age and its arm, and count once as evidence about those.
    """

    def __init__(self, rows: pd.DataFrame, factors: Collection[str], groups: list[np.ndarray]):
        self._columns = {name: Column(name, rows[name], name in factors) for name in rows}
        self._groups = sorted(groups, key=np.max)
        self._of_one, self._of_two = cache(self._find_one), cache(self._find_two)

    def related(self, one: str, other: str) -> bool:
        """Say whether either column is a function of the other."""
        known = {one, other} <= set(self._columns)
        return known and bool(self._of_one(one, other) or self._of_one(other, one))

    def twins(self, moved: Collection[str], pinned: Collection[str] = ()) -> Twins:
        """Find the columns that must change with those `moved`, apart from the `pinned` ones."""
        moving = [name for name in self._columns if name in moved]
        rules: dict[str, Rule] = {}
        held = set(pinned)  # When time moves trt * time, trt must stay as it is.
        while True:
            free = [name for name in self._columns if name not in moving and name not in held]
            found = self._single_rules(free, moving) or self._product_rules(free, moving)
            if not found:
                break
            for name, rule in found:
                if name not in rules and name not in held:
                    rules[name] = rule
                    moving.append(name)
                    held.update(rule.parents)
        self._refuse_hidden_products(free, moving)
        factors = (column for column in self._columns.values() if column.factor)
        return Twins(rules, {column.name: column.values.dtype for column in factors})

    def _single_rules(self, free: list[str], moving: list[str]) -> list[tuple[str, Rule]]:
        return [(name, rule) for name in free for x in moving if (rule := self._of_one(name, x))]

    def _product_rules(self, free: list[str], moving: list[str]) -> list[tuple[str, Rule]]:
        """Find product rules, likeliest first: with sex as 1 and 2, age * sex gives age too."""

        def likeliness(found: tuple[str, Rule]) -> tuple[bool, int]:
            column, x, z = (self._columns[name] for name in (found[0], *found[1].parents))
            plain = x.numeric and z.numeric and np.allclose(column.numbers, x.numbers * z.numbers)
            return plain, len(column.distinct)

        found = [
            (name, rule)
            for name in reversed(free)
            for x in moving
            for z in self._columns
            if z not in (name, x) and (rule := self._of_two(name, x, z))
        ]
        return sorted(found, key=likeliness, reverse=True)

    def _find_one(self, name: str, parent: str) -> Rule | None:
        column, x = self._columns[name], self._columns[parent]
        rule = fit_one(column, x)
        return rule if rule and self._convincing(rule, column, x.codes) else None

    def _find_two(self, name: str, first: str, second: str) -> Rule | None:
        """Find a rule that gives the column as a product of two others.

        Other rules do not count, since in a crossover trial arm and sequence determine the period.
        """
        column, x, z = (self._columns[one] for one in (name, first, second))
        rule: Rule | None = fit_formula(column, [x, z])
        if not (rule and self._convincing(rule, column, joint_codes([x, z]))):
            rule = self._switched(column, x, z) or self._switched(column, z, x)
        return None if rule is None or self._of_one(name, second) else rule

    def _switched(self, column: Column, switch: Column, x: Column) -> Rule | None:
        few = switch.factor or len(switch.distinct) <= FEW_LEVELS
        if not (few and (table := fit_switch(column, switch))):
            return None
        on = table.values.to_numpy()[switch.codes]
        if not (inner := fit_one(column[on], x[on])):
            return None
        rule, cells = Switched(table, inner), np.where(on, x.codes + 1, 0)
        return rule if self._convincing(rule, column, cells) else None

    def _convincing(self, rule: Rule, column: Column, cells: np.ndarray) -> bool:
        """Say whether a rule is unlikely to be a coincidence.

        This allows for the chance that independent units in one cell all share the column's value.
        """
        codes = column.codes
        for group in self._groups:
            if determines(group, cells) and determines(group, codes):
                first = ~pd.Index(group).duplicated()
                cells, codes = cells[first], codes[first]
                break
        shares = np.bincount(codes)[codes] / len(codes)
        repeats = pd.Series(cells).duplicated().to_numpy()
        return bool(rule.chance + np.log(shares[repeats]).sum() < _COINCIDENCE)

    def _refuse_hidden_products(self, free: list[str], moving: list[str]) -> None:
        """Refuse a column like trt * time without trt, where a zero does not tell a row's arm."""
        for column in (self._columns[name] for name in free if self._columns[name].numeric):
            on = column.numbers != 0
            if on.all() or len(column.distinct) <= 3:
                continue
            for name in moving:
                rule = fit_formula(column[on], [self._columns[name][on]])
                if rule and rule.chance < _COINCIDENCE:
                    raise InputError(
                        f"In the data, '{column.name}' follows '{name}' on some rows and is zero "
                        "on the others, and no covariate says which. Write the product in the "
                        f"formula, as in trt:{name}, or give '{column.name}' a value in at=."
                    )


def dependence_in(fit: Fitted, frame: pd.DataFrame, names: list[str]) -> Dependence:
    """Build a `Dependence` of the named columns that the frame has, on their complete rows."""
    chosen = columns.select(frame, [name for name in names if name in frame])
    if not chosen.notna().all(axis=1).any():
        return Dependence(pd.DataFrame(), (), [])
    used, rows = columns.complete(chosen)
    groups = [pd.factorize(level_codes(f, frame)[used])[0] for f in fit.specification.factors]
    factors = [name for name in rows if coded_levels(fit, name)]
    return Dependence(rows.reset_index(drop=True), factors, groups)
