"""Find the parameters that these rows cannot determine, so that the prior would decide them."""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np

from tfp_augbeta.errors import some
from tfp_augbeta.spec.dataset import Dataset, Grouping
from tfp_augbeta.spec.design import INTERCEPT, aliased_columns, triangular_factor
from tfp_augbeta.spec.records import Factor, Predictor, Specification, correlated_pairs
from tfp_augbeta.spec.response import MASSES, TRIALS

# The events that a design could separate, their inverse link, and the words for that.
type Sides = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray], str]
_REMEDY = "Remove the term or merge levels; otherwise, report it with its prior."
_NEWTON_STEPS = 20  # Newton's method converges quadratically, unless an estimate is infinite.
_CONVERGED = 1e-6  # Under separation the standardised steps do not shrink to this.
# A coefficient diverges if its last step passes this share of the largest, and this size.
_DRIFT_SHARE = 1e-3
_LEAST_DRIFT = 1e-4
_EXACT_FIT = 1e-7  # Among values of about 1, a smaller residual is rounding error.
# Below these shares of the largest, a singular value or an eigenvalue is taken for zero.
_ZERO_SINGULAR_VALUE = 1e-14
_ZERO_EIGENVALUE = 1e-12


def weak_spots(specification: Specification, dataset: Dataset) -> list[str]:
    """Describe each parameter that the data identify poorly or not at all, with the remedy."""
    if dataset.y is None:
        return []
    found = [
        sentence
        for predictor in specification.predictors
        for sentence in _weak_coefficients(specification, dataset, predictor, dataset.y)
    ]
    if specification.hazard and (stays := dataset.stays):
        cause = "nobody, or everybody, leaves in part of the design"
        rows, left = stays.matrix[stays.at_risk], stays.left[stays.at_risk]
        found += _undetermined(specification.hazard.predictor, rows, (left, _logistic, cause))
    found += _weak_variances(specification, dataset)
    for factor, grouping in zip(specification.factors, dataset.groupings, strict=True):
        found += _absorbed_effects(specification, dataset, factor, grouping)
        found += _tied_covariances(factor, grouping)
    return found


def _weak_coefficients(
    specification: Specification, dataset: Dataset, predictor: Predictor, y: np.ndarray
) -> Iterator[str]:
    if not predictor.design:
        return
    response, name = specification.response, predictor.name
    informative = response.interior(y) | (response.closed and name != specification.family.rounding)
    if name in response.masses:
        informative |= y == MASSES[name]
    y = y[informative]
    sides: Sides | None = None
    if name in response.masses:
        event = "the bound" if response.bounds else "a count of zero"
        sides = (
            y == MASSES[name],
            _logistic,
            f"{event} occurs never, or always, in part of the design",
        )
    elif name == "mean" and (response.trials or response.closed):
        shares = y / dataset.offsets[TRIALS][informative] if response.trials else y
        sides = shares, _logistic, "every response is at one end of its range in part of the design"
    elif name == "mean" and response.bounds is None:
        least = "above zero is 1" if response.hurdle else "is zero"
        sides = y > int(response.hurdle), np.exp, f"every count {least} in part of the design"
    yield from _undetermined(predictor, dataset.matrices[name][informative], sides)


def _logistic(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def _undetermined(
    predictor: Predictor,
    matrix: np.ndarray,
    sides: Sides | None,
) -> Iterator[str]:
    assert predictor.design
    matrix = matrix[:, : predictor.design.fixed]
    free = [index for index in predictor.node.free if index < matrix.shape[1]]
    if not free:
        return
    triangle = triangular_factor(matrix)
    if aliased := aliased_columns(triangle, predictor.design.columns[: len(triangle)]):
        yield (
            f"The rows that inform {predictor.node.name} cannot tell its columns apart: "
            f"{some(aliased)}. {_REMEDY}"
        )
    elif sides:
        drift = _drift(matrix, triangle, *sides[:2])
        if labels := [predictor.labels[index] for index in free if drift[index]]:
            yield (
                f"The data bound {some(labels)} on one side only, because {sides[2]}; "
                f"the prior sets the estimate. {_REMEDY}"
            )


def _drift(
    matrix: np.ndarray,
    triangle: np.ndarray,
    events: np.ndarray,
    mean_of: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Flag the coefficients that Newton's method leaves diverging in a GLM, as under separation."""
    basis = np.linalg.inv(triangle)
    standard = matrix @ basis
    predictor = np.zeros(len(matrix))
    for _ in range(_NEWTON_STEPS):
        mean = mean_of(predictor)
        weights = (mean_of(predictor + 1e-4) - mean) * 1e4
        information = (standard.T * weights) @ standard + 1e-12 * np.eye(len(basis))
        step = np.linalg.solve(information, standard.T @ (events - mean))
        predictor = np.clip(predictor + standard @ step, -200, 25)
        if np.abs(step).max() < _CONVERGED:
            return np.zeros(len(basis), dtype=bool)
    moves = np.abs(basis @ step) * np.linalg.norm(triangle, axis=0)
    return moves > max(_DRIFT_SHARE * moves.max(), _LEAST_DRIFT)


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
            counts = not specification.response.bounds and MASSES.keys().isdisjoint(
                factor.parameters
            )
            yield (
                f"Each level of '{factor.name}' has one row, so the data cannot separate "
                f"{some(masses_or_mean)} from the variation within a level. Remove the group term"
                + (", or use the poisson family." if counts else ".")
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


def _absorbed_effects(
    specification: Specification, dataset: Dataset, factor: Factor, grouping: Grouping
) -> Iterator[str]:
    """Report group intercepts that the fixed terms already span, as in `site + (1 | site)`."""
    for predictor in specification.predictors:
        effect = f"{predictor.name}:{INTERCEPT}"
        if effect not in factor.effects or factor.effects.index(effect) not in factor.sd.free:
            continue
        matrix = dataset.matrices[predictor.name][:, predictor.node.free]
        if len(grouping.levels) > matrix.shape[1]:
            continue
        # A design that can fit arbitrary values of the levels can fit any.
        contrast = np.random.default_rng(0).normal(size=len(grouping.levels))[grouping.codes]
        matrix = matrix / np.linalg.norm(matrix, axis=0).clip(1e-300)
        if np.abs(matrix @ np.linalg.lstsq(matrix, contrast)[0] - contrast).max() < _EXACT_FIT:
            yield (
                f"The fixed terms of {predictor.name} already give each level of '{factor.name}' "
                f"its own value, so the prior sets sd_{factor.name}[{effect}]. "
                "Keep the fixed term or the group term."
            )


def _tied_covariances(factor: Factor, grouping: Grouping) -> Iterator[str]:
    """Report a covariance of group effects that the design cannot identify.

    With one arm for each subject, `(1 + trt | id)` has two variances for three parameters.
    """
    pairs = correlated_pairs(factor.blocks)
    free = [(k, k) for k in factor.sd.free] + [pairs[k] for k in factor.cor.free]
    loadings = grouping.loadings @ factor.basis
    for parameter in dict.fromkeys(factor.parameters):
        own = [k for k, name in enumerate(factor.parameters) if name == parameter]
        entries = [(own.index(i), own.index(j)) for i, j in free if i in own and j in own]
        if len(entries) > 1 and not _separable(loadings[:, own], grouping.codes, entries):
            yield (
                f"The data cannot separate the sds and correlations of "
                f"{some(factor.effects[k] for k in own)} for '{factor.name}', because a covariate "
                "varies too little within its levels. Remove that slope from the group term."
            )


def _separable(loadings: np.ndarray, codes: np.ndarray, entries: list[tuple[int, int]]) -> bool:
    """Tell whether the levels' matrices Z D Z' identify these entries of the covariance D."""
    # Orthonormal coordinates keep a covariate such as the year from passing for a constant.
    unit = loadings / np.linalg.norm(loadings, axis=0).clip(1e-300)
    white, sizes, axes = np.linalg.svd(unit, full_matrices=False)
    root = sizes[:, None] * axes
    moves = [np.outer(root[:, i], root[:, j]) for i, j in entries]
    directions, lengths, _ = np.linalg.svd(
        np.column_stack([(move + move.T).ravel() for move in moves]), full_matrices=False
    )
    if len(lengths) < len(entries) or lengths[-1] < _ZERO_SINGULAR_VALUE * lengths[0]:
        return False
    moments = np.array([[np.bincount(codes, a * b) for b in white.T] for a in white.T])
    overlap = np.einsum("ikg,jmg->ijkm", moments, moments, optimize=True)
    spectrum = np.linalg.eigvalsh(directions.T @ overlap.reshape(len(directions), -1) @ directions)
    return bool(spectrum[0] > _ZERO_EIGENVALUE * spectrum[-1])
