"""Prepare a model for a file without data, or refuse it if it would single out a person."""

from copy import replace
from itertools import chain

import numpy as np

from tfp_augbeta.errors import InputError, some
from tfp_augbeta.posterior.fitted import Rows
from tfp_augbeta.spec.design import Design
from tfp_augbeta.spec.records import Factor, Predictor, Specification
from tfp_augbeta.spec.subjects import subject_factors
from tfp_augbeta.storage.individuals import EACH_ROW, Individuals
from tfp_augbeta.storage.unused_levels import without_unused_levels


def check_shareable(specification: Specification, rows: Rows, subject: str | None = None) -> None:
    """Refuse a term that keeps one person's value, and a coefficient that is their effect."""
    people = Individuals(specification, rows, subject)
    doubt = (
        " If those are not one person's, name the people in save, as in subject='id', or "
        f"subject='{EACH_ROW}' if each row is another person."
    ) * (subject is None)
    if kept := next(chain.from_iterable(people.values.values()), None):
        raise InputError(
            f"A file for sharing could single out an individual through '{kept.term}', which keeps "
            f"values of single rows. {kept.remedy} and fit again, or save with the data.{doubt}"
        )
    if labels := people.labels:
        raise InputError(
            f"A file for sharing could single out an individual through {some(labels, 3)}. Merge "
            f"rare levels, give ids a group term such as (1 | id), or save with the data.{doubt}"
        )


def for_sharing(specification: Specification, rows: Rows | None) -> Specification:
    """Remove the model's notes, which quote cells, and its columns' cross products.

    Cross products give the exact covariates of a few people who share a level. Only the default
    priors need them, since the draws are in the user's units.
    """
    if rows:
        specification = without_unused_levels(Individuals(specification, rows))
    factors, hazard = tuple(map(_factor, specification.factors)), specification.hazard
    if hazard:
        old, new = specification.factors[hazard.factor].basis, factors[hazard.factor].basis
        centring = hazard.centring @ np.linalg.solve(old, new)
        hazard = replace(hazard, predictor=_predictor(hazard.predictor), centring=centring)
    shared = replace(
        specification,
        predictors=tuple(map(_predictor, specification.predictors)),
        factors=factors,
        hazard=hazard,
        notes=(),
    )
    if rows:
        shared = replace(shared, subjects=subject_factors(shared, rows[0][rows[1].used]))
    whole = all(map(np.array_equal, _coordinates(specification), _coordinates(shared), strict=True))
    return replace(shared, has_priors=specification.has_priors and whole)


def _coordinates(specification: Specification) -> list[np.ndarray]:
    """List the arrays that set the location and scale of the default priors."""
    found = [part for p in specification.all_predictors for part in (p.basis, p.location)]
    return found + [factor.basis for factor in specification.factors]


def _predictor(predictor: Predictor) -> Predictor:
    if not predictor.design:
        return predictor
    return replace(
        predictor,
        design=_design(predictor.design),
        basis=_rough_scales(predictor.basis),
        location=predictor.location.round(2) + 0,  # As the table of priors shows it.
        start=np.zeros_like(predictor.start),
    )


def _factor(factor: Factor) -> Factor:
    designs = tuple((parameter, _design(design)) for parameter, design in factor.designs)
    return replace(factor, designs=designs, basis=_rough_scales(factor.basis))


def _design(design: Design) -> Design:
    return replace(design, triangle=_rough_scales(design.triangle))


def _rough_scales(triangle: np.ndarray) -> np.ndarray:
    """Keep only the diagonal, rounded to one significant digit."""
    return np.diag([float(f"{scale:.1g}") for scale in np.diag(triangle)])
