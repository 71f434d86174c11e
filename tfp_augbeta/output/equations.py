"""A model's equations, in pieces for the report's template to set."""

from copy import replace
from dataclasses import dataclass
from itertools import count

from tfp_augbeta.spec.design import INTERCEPT
from tfp_augbeta.spec.records import Factor, Specification


@dataclass(frozen=True)
class Term:
    """A coefficient or a group effect, and the column that it multiplies, if any.

    An effect is `loaded` where it enters the hazard of dropout.
    """

    number: int
    column: str
    factor: str = ""
    loaded: bool = False


@dataclass(frozen=True)
class Equations:
    """Coefficients are numbered from 0 across all formulas, and effects from 1.

    Attributes
    ----------
    terms
        For each parameter that has a formula.
    numbers
        The number of each coefficient's label.
    blocks
        Each set of correlated effects, with its factor.
    """

    terms: dict[str, list[Term]]
    numbers: dict[str, int]
    blocks: list[tuple[Factor, list[Term]]]


def equations(specification: Specification) -> Equations:
    fixed = {
        p.name: list(zip(p.labels, p.design.columns, strict=True))[: p.design.fixed]
        for p in specification.all_predictors
        if p.design
    }
    numbers = dict(zip((label for own in fixed.values() for label, _ in own), count()))
    terms = {
        name: [Term(numbers[label], _shown(column)) for label, column in own]
        for name, own in fixed.items()
    }
    blocks, effects = [], count(1)
    for factor in specification.factors:
        columns = [column for _, design in factor.designs for column in design.columns]
        own = [Term(next(effects), _shown(column), factor.name) for column in columns]
        for parameter, term in zip(factor.parameters, own, strict=True):
            terms[parameter].append(term)
        if (hazard := specification.hazard) and specification.factors[hazard.factor] is factor:
            terms[hazard.predictor.name] += [replace(t, column="", loaded=True) for t in own]
        blocks += [(factor, [own[k] for k in block]) for block in factor.blocks]
    return Equations(terms, numbers, blocks)


def _shown(column: str) -> str:
    return "" if column == INTERCEPT else column
