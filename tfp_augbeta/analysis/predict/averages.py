"""Average a target over observed covariates, with some of them set for everyone."""

from copy import replace
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.effects import check_weights, subject_factor
from tfp_augbeta.analysis.parameters import Parameters
from tfp_augbeta.analysis.predict.expectation import (
    Expectation,
    affordable,
    blocks,
    centred_draws,
    mixed_blocks,
)
from tfp_augbeta.analysis.predict.slopes import Slope
from tfp_augbeta.analysis.predict.subjects import level_codes
from tfp_augbeta.analysis.predict.targets import Target
from tfp_augbeta.analysis.predict.twins import Twins
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.spec import columns
from tfp_augbeta.spec.dataset import Dataset, read_new
from tfp_augbeta.spec.records import Specification
from tfp_augbeta.spec.subjects import subject_factors

_USUAL_ROWS = 3_000  # Rows are sampled past this total over settings and subgroups, to bound time.
_FEWEST_ROWS = 250  # Each setting and subgroup may keep this many, however many of them there are.


@dataclass(frozen=True, eq=False)
class People:
    """The distinct covariates in each subgroup, in order, with weights that sum to 1 in each."""

    rows: pd.DataFrame
    group: np.ndarray
    weight: np.ndarray
    subgroups: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Scenarios:
    """The `settings` of covariates to apply to everyone, a row each, and the derived columns."""

    settings: pd.DataFrame
    twins: Twins
    slope: Slope | None

    def __len__(self) -> int:
        """Count the settings, twice for a slope, which needs both ends of a short interval."""
        return len(self.settings) * (2 if self.slope else 1)

    def applied(self, specification: Specification, rows: pd.DataFrame) -> Dataset:
        """Evaluate the designs on all rows at each setting; a slope has lower ends, then upper."""
        frame = self.twins.follow(self.settings.merge(rows, how="cross"))
        if self.slope:
            frame = self.slope.ends(specification, frame)
        return read_new(specification, frame)


def gather(
    fit: Fitted,
    frame: pd.DataFrame,
    free: list[str],
    by: list[str],
    subject: str | None,
    by_trial: bool,
) -> People:
    """Collect the rows that have all the `free` covariates, weighted so subjects count equally.

    Rows with no value of a column in `by` form a subgroup of their own. With `by_trial`, a row
    weighs what its trials would if each had a row.
    """
    used, rows = columns.complete(columns.select(frame, free))
    rows, labels = rows.reset_index(drop=True), _labels(frame[used], by)
    places = {name: pd.factorize(labels[name], sort=True, use_na_sentinel=False)[0] for name in by}
    group = columns.numbered(pd.DataFrame(places, labels.index))
    kind = columns.numbered(pd.DataFrame({0: group, 1: columns.numbered(rows)}))
    weight = fit.specification.response.read_trials(rows) if by_trial else np.ones(len(rows))
    subjects = _subjects(fit, frame[used], subject)
    factors = fit.specification.factors
    if subject is not None or any(set(factor.columns) <= set(frame) for factor in factors):
        weight = weight / pd.Series(weight).groupby([group, subjects]).transform("sum").to_numpy()
    weight = weight / np.bincount(group, weight)[group]
    first, leaders = np.unique(kind, return_index=True)[1], np.unique(group, return_index=True)[1]
    subgroups = labels.iloc[leaders].reset_index(drop=True)
    return People(rows.iloc[first], group[first], np.bincount(kind, weight), subgroups)


def _labels(frame: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Return the `by` columns in plain types, with their missing values kept."""
    labels = columns.select(frame, by).reset_index(drop=True)
    for name in by:
        if labels[name].notna().any():
            labels[name] = columns.complete(labels[[name]])[1][name]
    return labels


def _subjects(fit: Fitted, rows: pd.DataFrame, subject: str | None) -> np.ndarray:
    factors, own = fit.specification.factors, -1 - np.arange(len(rows))
    if subject not in rows and (factor := {f.name: f for f in factors}.get(subject or "")):
        return level_codes(factor, rows)
    if subject is not None:
        codes = pd.factorize(columns.select(rows, [subject])[subject])[0]
        return np.where(codes < 0, own, codes)
    if factors and fit.rows is not None:
        return level_codes(factors[subject_factor(fit)], rows)
    # The ids in these rows must say which factor the subjects are.
    named = all(set(factor.columns) <= set(rows) for factor in factors)
    places = subject_factors(fit.specification, rows if named else None)
    codes = {place: level_codes(factors[place], rows) for place in places}
    check_weights(fit, codes)
    return codes[places[0]] if places else own


def average(
    fit: Fitted, target: Target, effects: str, people: People, scenarios: Scenarios
) -> np.ndarray:
    """Return `[1 + S, scenarios, subgroups]` averages in the user's units.

    Draw 0 is the posterior's centre. Past a few thousand distinct rows, the average is exact there,
    and a systematic sample of the rows gives each draw's ratio to that.
    """
    count, groups = len(scenarios), len(people.subgroups)
    most = max(_USUAL_ROWS // (count * groups), _FEWEST_ROWS)
    parameters = centred_draws(
        fit, affordable(count * np.bincount(people.group).clip(0, most).sum())
    )
    centre = None
    if np.bincount(people.group).max() > most:
        centre, sizes = _at_centre(target, parameters[:1], effects, people, scenarios)
        people = _sample(people, sizes, most)
    expectation = Expectation(target, parameters, effects, count * len(people.rows))
    totals = np.zeros((len(parameters), count, groups))
    dataset = scenarios.applied(target.specification, people.rows)
    for rows in mixed_blocks(len(people.rows), len(parameters) * count):
        places = np.arange(count)[:, None] * len(people.rows) + rows
        values = expectation(dataset, places.ravel()).reshape(len(parameters), *places.shape)
        present, starts = np.unique(people.group[rows], return_index=True)
        totals[..., present] += np.add.reduceat(values * people.weight[rows], starts, axis=-1)
    if centre is not None:
        totals *= centre / totals[0].clip(1e-300)
    return target.in_units(totals)


def _at_centre(
    target: Target, centre: Parameters, effects: str, people: People, scenarios: Scenarios
) -> tuple[np.ndarray, np.ndarray]:
    """Return the exact averages at the posterior's centre, and each row's mean ratio to them."""
    expectation, rows = Expectation(target, centre, effects, 0), len(people.rows)
    settings = scenarios.settings
    totals = np.zeros((2 if scenarios.slope else 1, len(settings), len(people.subgroups)))
    sizes = np.zeros(rows)
    for chosen in blocks(len(settings), 20 * rows):
        part = replace(scenarios, settings=settings.iloc[chosen])
        dataset = part.applied(target.specification, people.rows)
        values = expectation(dataset, np.arange(len(dataset))).reshape(len(totals), -1, rows)
        starts = np.unique(people.group, return_index=True)[1]
        totals[:, chosen] = np.add.reduceat(values * people.weight, starts, axis=-1)
        sizes += (values / totals[:, chosen].clip(1e-300)[..., people.group]).mean(axis=0).sum(0)
    return totals.reshape(-1, len(people.subgroups)), sizes / len(settings)


def _sample(people: People, sizes: np.ndarray, most: int) -> People:
    """Sample up to `most` rows of each subgroup systematically, favouring those that add most."""
    weight = people.weight.copy()
    for group in np.flatnonzero(np.bincount(people.group) > most):
        members = np.flatnonzero(people.group == group)
        members = members[np.argsort(sizes[members], kind="stable")]
        chances = weight[members] * (1 + sizes[members])
        expected = most * chances / chances.sum()
        weight[members] *= np.diff(np.round(expected.cumsum()), prepend=0) / expected
    kept = weight > 0
    return People(people.rows[kept], people.group[kept], weight[kept], people.subgroups)
