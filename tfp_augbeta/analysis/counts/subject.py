"""One subject's new rows, as a function of standardised group effects."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from copy import replace
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.checks.replicates import needing
from tfp_augbeta.analysis.parameters import (
    Parameters,
    add_effects,
    fixed_predictors,
    law_at,
    parameters_from,
    take_draws,
)
from tfp_augbeta.analysis.predict.subjects import level_codes
from tfp_augbeta.effect_laws.base import SingleEffect
from tfp_augbeta.errors import InputError, some
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.spec import columns
from tfp_augbeta.spec.dataset import Dataset, covariates, read_new
from tfp_augbeta.spec.labelled import constants, from_labels
from tfp_augbeta.spec.records import Factor, Specification

MOST_ROWS = 200  # Each draw has a covariance matrix, which grows as the square of the rows.
_CELLS_AT_ONCE = 500_000  # This many draws times nodes times rows are held, to bound memory.


class Source(Protocol):
    """A fit, or a model with no fit."""

    @property
    def specification(self) -> Specification: ...

    @property
    def dataset(self) -> Dataset: ...


def require_counts(specification: Specification, call: str) -> None:
    """Refuse a model of scores."""
    if specification.response.bounds:
        raise InputError(
            f"{call} is for counts, and {specification.family.name} is a family of scores. "
            "Use predict or predictive_check."
        )


def needing_moments(source: Any) -> AbstractContextManager[None]:
    """Raise a clear error if a user's own family has no mean or variance."""
    return needing(source, "mean and variance")


@dataclass(frozen=True, eq=False)
class Term:
    """One factor's `[S, K, K]` roots and `[rows, K]` loadings; `codes` count its levels from 0."""

    factor: Factor
    root: np.ndarray
    loadings: np.ndarray
    codes: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        """Return the number of levels, and the number of effects in each."""
        return int(self.codes.max()) + 1, self.loadings.shape[1]

    @property
    def shared(self) -> np.ndarray:
        """Return a `[rows, rows]` matrix that is True where two rows have the same level."""
        return self.codes[:, None] == self.codes

    def log_density(self, noise: np.ndarray) -> np.ndarray:
        """Return the log density of `[S, nodes, levels, K]` effects, standardised by their root."""
        from tfp_augbeta.backend.runtime import tf
        from tfp_augbeta.inference.marginal.quadrature import log_normal_density
        from tfp_augbeta.joint.effects import Effects

        if self.factor.law == "normal":
            return log_normal_density(noise).sum(-1)
        # Only a single effect's standardised distribution depends on its sd.
        single, size = isinstance(self.factor.effect_law, SingleEffect), self.shape[1]
        sd = np.maximum(self.root, 1e-12) if single else np.ones((1, 1, 1))
        scale = [[tf.constant(sd * (i == j)) for j in range(size)] for i in range(size)]
        law = Effects(self.factor.law, "u", scale, tf.zeros(noise.shape[2], tf.float64))
        terms = law.level_log_prob(tf.constant(sd[..., None] * noise.swapaxes(-1, -2)))
        return (terms.numpy() + np.log(sd)).sum(-1)


@dataclass(frozen=True, eq=False)
class Subject:
    """One subject's rows. `fixed` has each `[S, rows]` predictor without the `terms`' effects."""

    specification: Specification
    fixed: dict[str, np.ndarray]
    terms: tuple[Term, ...]

    def __len__(self) -> int:
        return len(self.fixed["mean"])

    def __getitem__(self, draws: slice) -> Subject:
        fixed = {name: values[draws] for name, values in self.fixed.items()}
        terms = tuple(replace(term, root=term.root[draws]) for term in self.terms)
        return replace(self, fixed=fixed, terms=terms)

    @property
    def rows(self) -> int:
        return int(self.fixed["mean"].shape[1])

    @property
    def dimension(self) -> int:
        """Count the effects that the rows have in all."""
        return sum(term.shape[0] * term.shape[1] for term in self.terms)

    def take(self, rows: np.ndarray) -> Subject:
        """Keep these rows, with only the levels that they have."""
        terms = tuple(
            replace(term, loadings=term.loadings[rows], codes=pd.factorize(term.codes[rows])[0])
            for term in self.terms
        )
        return replace(self, fixed={k: v[:, rows] for k, v in self.fixed.items()}, terms=terms)

    def independent_rows(self) -> list[np.ndarray]:
        """Split the rows into sets that share no effect. Rows with no effects make one set."""
        from scipy.sparse.csgraph import connected_components

        if not self.terms:
            return [np.arange(self.rows)]
        count, labels = connected_components(sum(term.shared for term in self.terms))
        return [np.flatnonzero(labels == label) for label in range(count)]

    def blocks(self, nodes: int) -> Iterator[slice]:
        """Split the draws into slices that fit in memory with this many nodes each."""
        step = max(_CELLS_AT_ONCE // (nodes * self.rows), 1)
        return (slice(first, first + step) for first in range(0, len(self), step))

    def at(self, noise: np.ndarray) -> tuple[Any, np.ndarray]:
        """Return the `[S, nodes, rows]` distribution, and the log density of `noise`.

        `noise` holds the standardised effects, as `[S, nodes, dimension]`.
        """
        predictors = {name: values[:, None] for name, values in self.fixed.items()}
        log_density, first = np.zeros(noise.shape[:2]), 0
        for term in self.terms:
            own = noise[..., first : (first := first + term.shape[0] * term.shape[1])]
            own = own.reshape(*noise.shape[:2], *term.shape)
            effects = np.einsum("skl,smgl->smgk", term.root, own)[:, :, term.codes]
            predictors = add_effects(predictors, term.factor, term.loadings, effects)
            log_density += term.log_density(own)
        return law_at(self.specification, predictors), log_density

    def law_with_mean(self, predictor: np.ndarray) -> Any:
        """Return the distribution with no effects, at a `[..., S, rows]` predictor of the mean."""
        return law_at(self.specification, self.fixed | {"mean": predictor})

    def is_log_linear(self) -> bool:
        """Say whether effects only multiply the mean, with the variance a quadratic in it.

        The closed forms need that. It is tested numerically, so a user's family has them too.
        """
        if self.specification.predictors[0].link != "log":
            return False
        if any(term.factor.law not in ("normal", "gamma") for term in self.terms):
            return False
        if any(name != "mean" for term in self.terms for name in term.factor.parameters):
            return False
        factors = np.array([1e-3, 0.1, 1, 30, 1e3])[:, None, None]
        law = self[:2].law_with_mean(np.log(factors) + np.zeros(self.rows))
        mean, variance = law.mean().numpy() / factors, law.variance().numpy() / factors
        share = (factors - factors[0]) / (factors[-1] - factors[0])
        line = variance[0] + share * (variance[-1] - variance[0])
        return np.allclose(mean, mean[2], 1e-9, 0) and np.allclose(variance, line, 1e-9, 0)

    def log_products(self) -> np.ndarray:
        """Return `[S, rows, rows]` z'Dz, summed over a log-linear model's shared normal effects."""
        total = np.zeros((len(self), self.rows, self.rows))
        for term in self.terms:
            if term.factor.law == "normal":
                whitened = term.loadings @ term.root
                total += term.shared * (whitened @ whitened.swapaxes(1, 2))
        return total

    @property
    def gamma_terms(self) -> list[Term]:
        return [term for term in self.terms if term.factor.law == "gamma"]


def read_subject(source: Source, new: object) -> tuple[pd.DataFrame, Dataset, list[np.ndarray]]:
    """Return the caller's rows, their designs, and their levels of each factor."""
    specification, frame = source.specification, columns.as_frame(new)
    if not 0 < len(frame) <= MOST_ROWS:
        raise InputError(f"new has {len(frame):,} rows. Give one subject's, from 1 to {MOST_ROWS}.")
    names = covariates(specification, frame.columns)
    ids = [name for factor in specification.factors for name in factor.columns if name in frame]
    chosen = columns.select(frame, list(dict.fromkeys(names + ids)))
    if gaps := [f"'{name}'" for name in chosen if chosen[name].isna().any()]:
        raise InputError(f"new has missing values in {some(gaps)}. Fill or drop those rows.")
    dataset = read_new(specification, columns.complete(chosen)[1][names])
    return frame, dataset, [_levels(source, frame, n) for n in range(len(specification.factors))]


def _levels(source: Source, frame: pd.DataFrame, number: int) -> np.ndarray:
    """Return each row's level of a factor, counted from 0.

    Without an id column the rows share a level, unless each fitted row had a level of its own.
    """
    factor = source.specification.factors[number]
    absent = [name for name in factor.columns if name not in frame]
    if absent and len(frame) > 1:
        if isinstance(source, Fitted) and source.rows is None:
            raise InputError(
                f"This fit was saved without its data, so new needs the column {some(absent)} "
                "to say which rows share an effect."
            )
        if len(source.dataset.groupings[number].levels) == len(source.dataset):
            return np.arange(len(frame))
    return -1 - level_codes(factor, frame.assign(**dict.fromkeys(absent, 0)))


def subject_at(
    specification: Specification,
    dataset: Dataset,
    codes: list[np.ndarray],
    parameters: Parameters,
    given: Mapping[str, np.ndarray],
) -> Subject:
    """Build the `Subject` at these draws, holding the factors in `given` at those `[K]` effects."""
    fixed, terms = fixed_predictors(specification, dataset, parameters), []
    for factor, grouping, own in zip(specification.factors, dataset.groupings, codes, strict=True):
        if factor.name in given:
            fixed = add_effects(fixed, factor, grouping.loadings, given[factor.name])
        elif factor.df or factor.effect_law.heavy_tailed:
            raise InputError(
                f"This cannot integrate the {factor.law.title()} effects of '{factor.name}', "
                "under which a count may have no moments. Use predict with what='response' and "
                "draws=True."
            )
        else:
            terms.append(Term(factor, parameters.roots[factor.name], grouping.loadings, own))
    shape = len(parameters), len(dataset)
    fixed = {name: np.broadcast_to(values, shape) for name, values in fixed.items()}
    return Subject(specification, fixed, tuple(terms))


def point_and_draws(
    source: Source, chosen: Any, most: int
) -> tuple[Parameters | None, Parameters | None]:
    """Return any point estimate of the parameters, and any draws from which to take an interval."""
    specification = source.specification
    if chosen is not None:
        from_labels(specification, chosen)  # Refuses what a simulation would.
        return parameters_from(specification, constants(specification) | dict(chosen.items())), None
    if not isinstance(source, Fitted):
        raise InputError("The model is not fitted. Give parameters, with a value for every label.")
    point = source.posterior.point
    return parameters_from(specification, point) if point else None, take_draws(source, most)
