"""Take out of a model the levels that no row of its fit has. They could be anything, even ids."""

import ast
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from tfp_augbeta.spec.column_types import ColumnTypes, conform
from tfp_augbeta.spec.design import Design
from tfp_augbeta.spec.formula.code import Code
from tfp_augbeta.spec.formula.expressions import learning_calls
from tfp_augbeta.spec.formula.terms import factors_of, read_terms
from tfp_augbeta.spec.levels import places
from tfp_augbeta.spec.records import Predictor, Specification
from tfp_augbeta.storage.allowed import all_code
from tfp_augbeta.storage.individuals import Individuals

_BLANK = ""  # It holds a level's position for `as.numeric`. In data it is a missing value.


def without_unused_levels(people: Individuals) -> Specification:
    """Drop unused levels, except those with a coefficient or named as in `dose >= 'mid'`."""
    specification, trim = people.specification, _Trimmer(people)
    response, hazard = specification.response, specification.hazard
    return replace(
        specification,
        response=replace(response, types=trim.types(response.types)),
        predictors=tuple(map(trim.predictor, specification.predictors)),
        factors=tuple(
            replace(factor, designs=tuple((name, trim.design(one)) for name, one in factor.designs))
            for factor in specification.factors
        ),
        hazard=hazard and replace(hazard, predictor=trim.predictor(hazard.predictor)),
    )


@dataclass(frozen=True, eq=False)
class _Trimmer:
    people: Individuals

    def predictor(self, predictor: Predictor) -> Predictor:
        formula, design = predictor.formula, predictor.design
        return replace(
            predictor,
            formula=formula and replace(formula, types=self.types(formula.types)),
            design=design and self.design(design),
        )

    def design(self, design: Design) -> Design:
        rows, state = conform(self.people.rows_of(design)[0], design.types), dict(design.state)
        for code in factors_of(read_terms(design.terms), "python"):
            for node, learned, values in learning_calls(code, rows, design.state):
                if "levels" in learned:
                    levels = self._blanked(learned["levels"], values[0])
                    state[ast.unparse(node)] = learned | {"levels": levels}
        return replace(design, state=state, types=self.types(design.types))

    def types(self, types: ColumnTypes) -> ColumnTypes:
        rows, found = self.people.rows_of()[0], dict(types)
        for name, kind in types.items():
            if "order" in kind:
                levels = self._blanked(kind["order"], rows.get(name, []))
                found[name] = {"order": [level for level in levels if level != _BLANK]}
        return found

    def _blanked(self, levels: list[Any], values: Any) -> list[Any]:
        shown = pd.Series(self._shown, dtype=object)
        kept = {*pd.unique(places(values, levels)), *places(shown, levels)}
        return [level if place in kept else _BLANK for place, level in enumerate(levels)]

    @cached_property
    def _shown(self) -> list[Any]:
        """List the values that the formulas and the labels show anyway."""
        trees = (Code(code).tree for code in all_code(self.people.specification))
        nodes = (node for tree in trees for node in ast.walk(tree))
        written = [node.value for node in nodes if isinstance(node, ast.Constant)]
        written += [-value for value in written if isinstance(value, int | float)]
        coded = (levels for design in self.people.designs for levels in design.levels.values())
        return [*written, *(level for levels in coded for level in levels)]
