"""The law of the observed rows at joint draws of parameters and effects, a few draws at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import replace
from typing import Any

import numpy as np

from tfp_augbeta.analysis.parameters import (
    Parameters,
    law_at,
    parameters_from,
    row_predictors,
    take_draws,
)
from tfp_augbeta.errors import InputError
from tfp_augbeta.inference.settings import check_seed, whole_number
from tfp_augbeta.posterior.fitted import Fitted

_BLOCK = 250_000  # Draws times rows held at once, unless one draw has more rows.


def observed(fit: Fitted) -> np.ndarray:
    """The responses of the rows used; scores run from 0 to 1."""
    return np.asarray(fit.dataset.y)


def joint_draws(fit: Fitted, most: int | None = None) -> Parameters:
    """Draws with their effects. Maximum likelihood holds what it can at the estimates.

    Its effects were drawn given the draws of their formulas' coefficients, and make up for those
    draws' errors, so the two stay together.
    """
    specification, drawn = fit.specification, take_draws(fit, most, effects=True)
    if not fit.posterior.point:
        return drawn
    point = parameters_from(specification, fit.posterior.point)[np.zeros(len(drawn), int)]
    grouped = {name for factor in specification.factors for name in factor.parameters}
    kept = {name: drawn.coefficients[name] for name in grouped}
    return replace(drawn, coefficients=point.coefficients | kept)


def row_law(fit: Fitted, parameters: Parameters) -> Any:
    """The distribution of the rows used, with the batch shape `[S, rows]`."""
    return law_at(fit.specification, row_predictors(fit.specification, fit.dataset, parameters))


def usual_draws(fit: Fitted) -> int:
    """Large data get fewer draws, as each one costs more."""
    return min(max(2_000_000 // len(fit.dataset), 50), 1000)


def row_laws(fit: Fitted, draws: int | None) -> Iterator[Any]:
    """`row_law` for successive blocks of draws."""
    most = usual_draws(fit) if draws is None else whole_number("draws", draws, 1)
    parameters, size = joint_draws(fit, most), max(_BLOCK // len(fit.dataset), 1)
    for first in range(0, len(parameters), size):
        yield row_law(fit, parameters[first : first + size])


def replicates(
    fit: Fitted, draws: int | None, seed: int | None
) -> Iterator[tuple[Any, np.ndarray]]:
    """Each of `row_laws`, with `[S, rows]` new responses of the same subjects."""
    random = np.random.default_rng(check_seed(seed))
    for law in row_laws(fit, draws):
        yield law, law.sample(seed=random.integers(2**31, size=2, dtype="int32")).numpy()


def inside_bounds(fit: Fitted, law: Any) -> Any:
    """A score's law without its masses. A count's law stays whole."""
    response = fit.specification.response
    return getattr(law, "distribution", law) if response.bounds and response.atoms else law


@contextmanager
def needing(fit: Fitted, methods: str) -> Iterator[None]:
    """Explain a method that the distribution of a user's own family lacks."""
    try:
        yield
    except NotImplementedError:
        raise InputError(
            f"This needs the {methods} of the {fit.specification.family.name} family's "
            "distribution. Build the family on a distribution that has that."
        ) from None
