"""The distribution of the observed rows at joint draws of parameters and effects, in blocks."""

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
_USUAL_CELLS = 2_000_000  # The default number of draws aims at this many draws times rows.


def observed(fit: Fitted) -> np.ndarray:
    """Return the responses of the rows used, with scores on the scale from 0 to 1."""
    return np.asarray(fit.dataset.y)


def joint_draws(fit: Fitted, most: int | None = None) -> Parameters:
    """Return joint draws of the parameters and the group effects.

    Maximum likelihood holds the coefficients at their estimates, except in formulas with group
    effects. The effects were drawn given those coefficients' draws, and make up for their errors.
    """
    specification, drawn = fit.specification, take_draws(fit, most, effects=True)
    if not fit.posterior.point:
        return drawn
    point = parameters_from(specification, fit.posterior.point)[np.zeros(len(drawn), int)]
    grouped = {name for factor in specification.factors for name in factor.parameters}
    kept = {name: drawn.coefficients[name] for name in grouped}
    return replace(drawn, coefficients=point.coefficients | kept)


def row_law(fit: Fitted, parameters: Parameters) -> Any:
    """Return the distribution of the rows used, with the batch shape `[S, rows]`."""
    return law_at(fit.specification, row_predictors(fit.specification, fit.dataset, parameters))


def usual_draws(fit: Fitted) -> int:
    """Return the default number of draws, fewer for large data since each then costs more."""
    return min(max(_USUAL_CELLS // len(fit.dataset), 50), 1000)


def row_laws(fit: Fitted, draws: int | None) -> Iterator[Any]:
    """Yield the distribution of the rows used for successive blocks of draws."""
    most = usual_draws(fit) if draws is None else whole_number("draws", draws, 1)
    parameters, size = joint_draws(fit, most), max(_BLOCK // len(fit.dataset), 1)
    for first in range(0, len(parameters), size):
        yield row_law(fit, parameters[first : first + size])


def replicates(
    fit: Fitted, draws: int | None, seed: int | None
) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield each block's distribution, with `[S, rows]` replicates for the same subjects."""
    random = np.random.default_rng(check_seed(seed))
    for law in row_laws(fit, draws):
        yield law, law.sample(seed=random.integers(2**31, size=2, dtype="int32")).numpy()


def inside_bounds(fit: Fitted, law: Any) -> Any:
    """Return a score's distribution without its point masses, or a count's unchanged."""
    response = fit.specification.response
    return getattr(law, "distribution", law) if response.bounds and response.atoms else law


@contextmanager
def needing(fit: Fitted, methods: str) -> Iterator[None]:
    """Raise a clear error if the distribution of a user's own family lacks a needed method."""
    try:
        yield
    except NotImplementedError:
        raise InputError(
            f"This needs the {methods} of the {fit.specification.family.name} family's "
            "distribution. Build the family on a distribution that has that."
        ) from None
