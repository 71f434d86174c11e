"""Predictions for the fitted rows or for new ones."""

from collections.abc import Callable, Iterable
from copy import replace
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.intervals import COLUMNS, summarise
from tfp_augbeta.analysis.parameters import Parameters, law_at, take_draws
from tfp_augbeta.analysis.predict.expectation import (
    Expectation,
    affordable,
    blocks,
    centred_draws,
    mixed_blocks,
)
from tfp_augbeta.analysis.predict.subjects import level_codes, subject_predictors
from tfp_augbeta.analysis.predict.targets import MEDIAN, Target
from tfp_augbeta.errors import InputError, choices
from tfp_augbeta.inference.settings import check_seed, whole_number
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.posterior.summary import check_level
from tfp_augbeta.spec import columns
from tfp_augbeta.spec.dataset import Dataset, covariates, read_new

EFFECTS = ("population", "subject", "typical")
MOST_RETURNED = 500_000_000  # This many float64 values take 4 GB.
_USUALLY_RETURNED = 20_000_000  # Draws are thinned by default to about this many values, or 160 MB.
# Simulated responses cost more than means, so the default is smaller.
_USUALLY_SIMULATED = 1_000_000


def predict(
    fit: Fitted,
    new: pd.DataFrame | None = None,
    *,
    effects: str = "population",
    what: str | None = None,
    level: float = 0.95,
    draws: bool = False,
    size: int | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """Predict each row, giving `estimate`, `sd`, `lower` and `upper`, indexed like `new`.

    The estimate is the posterior mean, or under a log link the median. For maximum likelihood it
    is the value at the estimates. Where Student effects make the population's mean infinite, its
    median is given, and a column `note` says so.

    Parameters
    ----------
    new
        Rows with the model's covariates; those with a missing one give NaN. If left out, the
        fitted data, where the rows that the model dropped give NaN.
    effects
        "population" averages over all group effects, and "typical" sets them to zero; neither
        needs ids. "subject" uses each level's own effects, and draws them for an unknown id.
    what
        If left out, the overall mean E[y], masses included, in the response's units. A
        parameter's name gives that parameter, and a mass is a probability. "response" gives the
        sd and interval of a new observation, beside the estimate of E[y].
    draws
        Return a column for each draw instead.
    size
        The most draws to use. If left out, all of them, or fewer for many rows.
    seed
        Repeats the draws of responses and of new levels' effects. Nothing else is random.
    """
    level, seed, simulate = check_level(level), check_seed(seed), what == "response"
    target = Target(fit.specification, None if simulate else what)
    if effects not in EFFECTS:
        raise InputError(f"Unknown effects {effects!r}. {choices(effects, EFFECTS)}")
    size = None if size is None else whole_number("size", size, 1)
    frame = fit.data if new is None else columns.as_frame(new)
    used, dataset, codes = _read(fit, frame, new is None, effects, what)
    if dataset is None:
        kept = take_draws(fit, size or affordable(len(frame), _USUALLY_RETURNED))
        table = np.zeros((0, len(kept if draws else COLUMNS)))
    else:
        job = _Job(fit, target, dataset, codes, effects, size, seed)
        table = job.draws(simulate) if draws else job.estimates(level)
        if simulate and not draws:
            table[:, 1:] = job.response_intervals(level)
    if not used.all():
        table, complete = np.full((len(frame), table.shape[1]), np.nan), table
        table[used] = complete
    result = pd.DataFrame(table, frame.index, None if draws else COLUMNS, copy=False)
    if draws:
        return result.rename_axis(columns="draw")
    return result.assign(note=MEDIAN) if target.heavy and effects == "population" else result


def _read(
    fit: Fitted, frame: pd.DataFrame, fitted: bool, effects: str, what: str | None
) -> tuple[np.ndarray, Dataset | None, list[np.ndarray]]:
    """Return which rows can be predicted, their designs, and the levels whose effects are drawn."""
    specification, factors = fit.specification, fit.specification.factors
    simulate = what == "response"
    if specification.response.trials and what and not simulate:  # No parameter reads them.
        specification = replace(specification, response=replace(specification.response, trials="1"))
    if fitted:
        used, dataset = fit.dataset.used, fit.dataset
    else:
        names = covariates(specification, frame.columns)
        ids = [name for factor in factors for name in factor.columns if effects == "subject"]
        chosen = columns.select(frame, list(dict.fromkeys(names + ids)))
        if not chosen.notna().all(axis=1).any():
            return np.full(len(frame), False), None, []
        used, rows = columns.complete(chosen)
        dataset = read_new(specification, rows[names])
    if effects == "population" and simulate:
        return used, dataset, [level_codes(factor, frame[used]) for factor in factors]
    if effects != "subject" or not factors:
        return used, dataset, []
    pairs = zip(factors, fit.dataset.groupings, strict=True)
    codes = [own.codes if fitted else level_codes(f, frame[used], own.levels) for f, own in pairs]
    return used, dataset, codes


@dataclass(frozen=True, eq=False)
class _Job:
    """One call's complete rows and settings. Its tables have a row for each of those rows."""

    fit: Fitted
    target: Target
    dataset: Dataset
    codes: list[np.ndarray]
    effects: str
    size: int | None
    seed: int

    def estimates(self, level: float) -> np.ndarray:
        def reduce(values: np.ndarray) -> np.ndarray:
            table = summarise(values[1:], level, median=self.target.exponential)
            if self.fit.posterior.point:
                table[:, 0] = values[0]
            return table

        return self._expected(reduce, None)

    def response_intervals(self, level: float) -> np.ndarray:
        parameters = self._parameters(affordable(len(self.dataset), _USUALLY_SIMULATED))
        return self._simulated(parameters, lambda y: summarise(y[1:], level, observed=True)[:, 1:])

    def draws(self, simulate: bool) -> np.ndarray:
        rows = len(self.dataset)
        budget = _USUALLY_SIMULATED if simulate else _USUALLY_RETURNED
        parameters = self._parameters(affordable(rows, budget))
        if rows * (len(parameters) - 1) > MOST_RETURNED:
            raise InputError(
                f"{len(parameters) - 1:,} draws of {rows:,} rows are past the limit of "
                f"{MOST_RETURNED:,} numbers. Give a smaller size, or fewer rows at a time."
            )
        if simulate:
            return self._simulated(parameters, lambda y: y[1:].T)
        return self._expected(lambda values: values[1:].T, parameters)

    def _parameters(self, usual: int) -> Parameters:
        return centred_draws(self.fit, self.size or usual, self.effects == "subject")

    def _predictors(self, parameters: Parameters, rows: np.ndarray) -> dict[str, np.ndarray]:
        specification = self.fit.specification
        return subject_predictors(
            specification, self.dataset, parameters, self.codes, rows, self.seed
        )

    def _expected(
        self, reduce: Callable[[np.ndarray], np.ndarray], given: Parameters | None
    ) -> np.ndarray:
        own = self.effects == "subject"
        distinct, places = (np.arange(len(self.dataset)), None) if own else _distinct(self.dataset)
        parameters = given or self._parameters(affordable(len(distinct)))
        split = blocks if own else mixed_blocks
        expectation = Expectation(self.target, parameters, self.effects, len(distinct))

        def block(chosen: np.ndarray) -> np.ndarray:
            rows = distinct[chosen]
            values = (
                self.target(self._predictors(parameters, rows))
                if own
                else expectation(self.dataset, rows)
            )
            shape = len(parameters), len(rows)
            return reduce(self.target.in_units(np.broadcast_to(values, shape)))

        table = _by_block(block, len(distinct), split(len(distinct), len(parameters)))
        return table if places is None else table[places]

    def _simulated(
        self, parameters: Parameters, reduce: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        from tfp_augbeta.backend.runtime import tf
        from tfp_augbeta.distributions.base import off_the_bounds

        specification, response = self.fit.specification, self.fit.specification.response
        random = np.random.default_rng(np.random.SeedSequence(self.seed).spawn(1)[0])

        def block(rows: np.ndarray) -> np.ndarray:
            law = law_at(specification, self._predictors(parameters, rows))
            y = law.sample(seed=tf.constant(random.integers(2**31, size=2), tf.int32))
            if response.bounds and not response.atoms:
                y = off_the_bounds(y)  # A user's own law may round onto one.
            return reduce(response.write(np.asarray(y, float)))

        return _by_block(block, len(self.dataset), blocks(len(self.dataset), len(parameters)))


def _by_block(
    block: Callable[[np.ndarray], np.ndarray], rows: int, parts: Iterable[np.ndarray]
) -> np.ndarray:
    table = np.zeros(0)
    for chosen in parts:
        part = block(chosen)
        if not len(table):
            table = np.empty((rows, part.shape[1]))
        table[chosen] = part
    return table


def _distinct(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each distinct row, sorted by content, and every row's place there."""
    parts = [*dataset.matrices.values(), *dataset.offsets.values()]
    parts += [grouping.loadings for grouping in dataset.groupings]
    table = np.ascontiguousarray(np.column_stack([np.zeros(len(dataset)), *parts]))
    whole = table.view(np.dtype((np.void, table.shape[1] * table.itemsize))).ravel()
    return np.unique(whole, return_index=True, return_inverse=True)[1:]
