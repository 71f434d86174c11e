"""Find the parameters that these rows cannot determine, so that the prior would decide them."""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np

from tfp_augbeta.errors import some
from tfp_augbeta.spec.dataset import Dataset
from tfp_augbeta.spec.design import aliased_columns, triangular_factor
from tfp_augbeta.spec.records import Predictor, Specification
from tfp_augbeta.spec.response import MASSES

_REMEDY = "Remove the term, merge levels, or give it a prior that you believe."


def weak_spots(specification: Specification, dataset: Dataset) -> list[str]:
    """A sentence for each, with the remedy."""
    if dataset.y is None:
        return []
    found = [
        sentence
        for predictor in specification.predictors
        for sentence in _weak_coefficients(specification, dataset, predictor, dataset.y)
    ]
    return found + list(_weak_variances(specification, dataset))


def _weak_coefficients(
    specification: Specification, dataset: Dataset, predictor: Predictor, y: np.ndarray
) -> Iterator[str]:
    design, response = predictor.design, specification.response
    if not design or not predictor.node.free:
        return
    matrix, inside = dataset.matrices[predictor.name], response.interior(y)
    is_mass = predictor.name in response.masses
    informative = inside | (y == MASSES[predictor.name]) if is_mass else inside
    matrix, y = matrix[informative], y[informative]
    triangle = triangular_factor(matrix)
    if aliased := aliased_columns(triangle, design.columns):
        yield (
            f"The rows that inform {predictor.node.name} cannot tell its columns apart: "
            f"{some(aliased)}. {_REMEDY}"
        )
        return
    if is_mass:
        cause = "the bound occurs never, or always, in part of the design"
        drift = _drift(
            matrix, triangle, y == MASSES[predictor.name], lambda x: 1 / (1 + np.exp(-x))
        )
    elif response.bounds is None and predictor.name == "mean":
        cause = "every count is zero in part of the design"
        drift = _drift(matrix, triangle, y > 0, np.exp)
    else:
        return
    labels = [predictor.labels[index] for index in predictor.node.free if drift[index]]
    if labels:
        yield (
            f"The data bound {some(labels)} on one side only, because {cause}; "
            f"the prior sets the estimate. {_REMEDY}"
        )


def _drift(
    matrix: np.ndarray,
    triangle: np.ndarray,
    events: np.ndarray,
    mean_of: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Which coefficients of a plain regression keep moving, as they do under separation."""
    basis = np.linalg.inv(triangle)
    standard = matrix @ basis
    predictor = np.zeros(len(matrix))
    for _ in range(20):
        mean = mean_of(predictor)
        weights = (mean_of(predictor + 1e-4) - mean) * 1e4
        information = (standard.T * weights) @ standard + 1e-12 * np.eye(len(basis))
        step = np.linalg.solve(information, standard.T @ (events - mean))
        predictor = np.clip(predictor + standard @ step, -200, 25)
        if np.abs(step).max() < 1e-6:
            return np.zeros(len(basis), dtype=bool)
    moves = np.abs(basis @ step) * np.linalg.norm(triangle, axis=0)
    return moves > max(1e-3 * moves.max(), 1e-4)


def _weak_variances(specification: Specification, dataset: Dataset) -> Iterator[str]:
    grouped = list(zip(specification.factors, dataset.groupings, strict=True))
    spreads = [p for p in specification.predictors[1:] if p.name not in MASSES and p.node.free]
    for factor, grouping in grouped:
        masses_or_mean = [
            label
            for label, parameter in zip(factor.labels, factor.parameters, strict=False)
            if parameter in MASSES or (parameter == "mean" and spreads)
        ]
        if len(grouping.levels) == len(dataset) and masses_or_mean:
            yield (
                f"Each level of '{factor.name}' has one row, so the data cannot separate "
                f"{some(masses_or_mean)} from the variation within a level. Remove the group term"
                + ("." if specification.response.bounds else ", or use the poisson family.")
            )
    for (one, first), (other, second) in combinations(grouped, 2):
        cells = len(np.unique(first.codes * len(second.levels) + second.codes))
        if cells == len(first.levels) == len(second.levels) and set(one.effects) & set(
            other.effects
        ):
            yield (
                f"'{one.name}' and '{other.name}' group the rows in the same way, so the data "
                f"cannot split sd_{one.name} from sd_{other.name}. Keep one of the two terms."
            )
