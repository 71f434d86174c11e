"""Build the model of dropout, and evaluate it on the visits at which subjects could leave."""

from dataclasses import dataclass
from math import inf

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError, choices, some
from tfp_augbeta.families.links import LINKS
from tfp_augbeta.families.record import Parameter
from tfp_augbeta.spec.formula.parse import Formula, parse
from tfp_augbeta.spec.planned import could_leave
from tfp_augbeta.spec.predictors import Designs, regression_predictor, total_offset
from tfp_augbeta.spec.priors import DEFAULT_LOADING, PriorChoices
from tfp_augbeta.spec.records import Factor, Hazard, Node
from tfp_augbeta.spec.schedule import Dropout, nearest_visit, times_in
from tfp_augbeta.spec.selection import Selection
from tfp_augbeta.spec.subjects import followed_factors

DROPOUT = "dropout"
_PARAMETER = Parameter(DROPOUT, "logit", "P(a visit is the subject's last)", np.mean)


@dataclass(frozen=True, eq=False)
class FollowUp:
    """How long each subject stayed. Nobody can leave at the last visit, so it has no cell.

    Attributes
    ----------
    planned, offset, matrix
        `[subjects, visits - 1]`, and the design with its columns last. A cell is planned from the
        subject's first visit until the end of its follow-up.
    last
        Each subject's last visit.
    """

    planned: np.ndarray
    offset: np.ndarray
    matrix: np.ndarray
    last: np.ndarray

    def __getitem__(self, subjects: np.ndarray) -> FollowUp:
        return FollowUp(*(part[subjects] for part in vars(self).values()))

    @property
    def at_risk(self) -> np.ndarray:
        return self.planned & (np.arange(self.planned.shape[1]) <= self.last[:, None])

    @property
    def left(self) -> np.ndarray:
        return self.planned & (np.arange(self.planned.shape[1]) == self.last[:, None])


def hazard_formula(dropout: object, known: pd.Index) -> Formula:
    """Parse and check the formula of a `dropout=` argument."""
    if not isinstance(dropout, Dropout):
        raise InputError(
            "dropout must be like ab.Dropout('~ trt + time', time='time', visits=[0, 1, 2]), "
            f"not {dropout!r}."
        )
    formula = parse(dropout.formula, DROPOUT, known)
    if formula.groups:
        raise InputError(
            "The dropout formula shares the subjects' effects through its loadings, and has none "
            "of its own. Remove its group terms."
        )
    return formula


def _subject_factor(dropout: Dropout, factors: tuple[Factor, ...], rows: pd.DataFrame) -> int:
    names = [factor.name for factor in factors]
    if not names:
        raise InputError("Dropout shares the subjects' effects. Add a term such as (1 | id).")
    if dropout.subject is None:
        visits = nearest_visit(dropout, times_in(rows, dropout.time))
        found = followed_factors(factors, rows, visits)
        if not found:
            raise InputError(
                f"Dropout needs subjects who are followed over the visits, and the levels of "
                f"{some(map(repr, names))} are single rows or periods. Add a term such as (1 | id)."
            )
        if len(found) > 1:
            raise InputError(
                f"The subjects who leave could be the levels of any of "
                f"{some(repr(names[place]) for place in found)}. Name them, as in "
                f"Dropout(..., subject={names[found[0]]!r})."
            )
        return found[0]
    if dropout.subject not in names:
        raise InputError(
            f"Dropout's subject '{dropout.subject}' groups nothing. "
            + choices(dropout.subject, names)
        )
    return names.index(dropout.subject)


def build_hazard(
    dropout: Dropout, factors: tuple[Factor, ...], selection: Selection, priors: PriorChoices
) -> Hazard:
    """Build the dropout model, with its design frozen on every visit at which one could leave."""
    place = _subject_factor(dropout, factors, selection.rows)
    factor, formula = factors[place], hazard_formula(dropout, selection.data.columns)
    needed = formula.variables(selection.data.columns)
    seen, _, rows = could_leave(dropout, factor, selection, needed)
    leavers, share = int((seen.last < seen.end).sum()), 0.1
    if selection.has_response:
        if not leavers:
            raise InputError(
                "Every subject stays until its last planned visit, so there is no dropout to "
                "model. Check the visits, or remove dropout=."
            )
        if leavers == len(seen.last):
            raise InputError(
                "No subject reaches its last planned visit, so all would count as dropouts. Leave "
                "out the visits that were not due yet, or give each subject's end=."
            )
        share = leavers / (leavers + max((seen.last - seen.first).sum(), 0.5))
    level = LINKS["logit"].apply(share) - total_offset(formula, rows).mean()
    labels = tuple(f"loading_{factor.name}[{effect}]" for effect in factor.effects)
    laws = tuple(priors.find(label, (-inf, inf)) or DEFAULT_LOADING for label in labels)
    centring, first = np.eye(len(labels)), 0
    for _, design in factor.designs:
        span = slice(first, first := first + len(design.columns))
        centring[span, span] = design.triangle
    return Hazard(
        dropout,
        regression_predictor(_PARAMETER, level, formula, Designs(rows), priors, (factor.columns,)),
        place,
        Node("loading", "loading", laws),
        labels,
        centring @ factor.basis,
    )


def read_stays(hazard: Hazard, factor: Factor, selection: Selection) -> FollowUp:
    seen, planned, rows = could_leave(hazard.dropout, factor, selection)
    design, formula = hazard.predictor.design, hazard.predictor.formula
    assert design and formula
    offset, matrix = np.zeros(planned.shape), np.zeros((*planned.shape, len(design.columns)))
    offset[planned], matrix[planned] = total_offset(formula, rows), design.matrix(rows)
    return FollowUp(planned, offset, matrix, seen.last)
