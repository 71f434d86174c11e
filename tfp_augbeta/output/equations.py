"""Break a model's equations into pieces for the report's template to set."""

from collections.abc import Collection
from copy import replace
from dataclasses import dataclass
from itertools import count

from tfp_augbeta.output.privacy import LEFT_OUT
from tfp_augbeta.spec.design import INTERCEPT
from tfp_augbeta.spec.records import Factor, Specification


@dataclass(frozen=True)
class Term:
    """A term is a coefficient or a group effect, with the column that it multiplies, if any.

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
    short
        The parameters whose terms are not all shown.
    """

    terms: dict[str, list[Term]]
    numbers: dict[str, int]
    blocks: list[tuple[Factor, list[Term]]]
    short: set[str]


def equations(specification: Specification, hidden: Collection[str]) -> Equations:
    """List each formula's terms. A formula that loses a `hidden` label is marked `short`."""
    fixed = {
        p.name: [
            (label, column)
            for label, column in zip(p.labels[: p.design.fixed], p.design.columns, strict=False)
            if label not in hidden
        ]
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
        columns = [
            LEFT_OUT if at in hidden else name
            for at, name in zip(factor.labels, columns, strict=False)
        ]
        own = [Term(next(effects), _shown(column), factor.name) for column in columns]
        for parameter, term in zip(factor.parameters, own, strict=True):
            terms[parameter].append(term)
        if (hazard := specification.hazard) and specification.factors[hazard.factor] is factor:
            terms[hazard.predictor.name] += [replace(t, column="", loaded=True) for t in own]
        blocks += [(factor, [own[k] for k in block]) for block in factor.blocks]
    short = {p.name for p in specification.all_predictors if any(at in hidden for at in p.labels)}
    return Equations(terms, numbers, blocks, short)


def _shown(column: str) -> str:
    return "" if column == INTERCEPT else column
