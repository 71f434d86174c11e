"""Population averages at chosen covariates, and the differences and ratios between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.averages import Slope, average, gather
from tfp_augbeta.analysis.effects import check_names
from tfp_augbeta.analysis.extrapolation import extrapolation_notes
from tfp_augbeta.analysis.intervals import COLUMNS, sign_probability, summarise
from tfp_augbeta.analysis.settings import (
    check_settings,
    coded_levels,
    factor_levels,
    fitted_covariates,
    listed,
)
from tfp_augbeta.analysis.targets import MEDIAN, Target
from tfp_augbeta.errors import InputError, choices, some
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.posterior.summary import check_level
from tfp_augbeta.spec import columns
from tfp_augbeta.spec.dataset import covariates
from tfp_augbeta.spec.formula import variables
from tfp_augbeta.spec.planned import had_all_stayed
from tfp_augbeta.spec.selection import select_for

KINDS = {"difference": np.subtract, "ratio": np.divide}
MOST_AVERAGES = 10_000
_EFFECTS = ("population", "typical")
_RESULTS = [*COLUMNS, "p_sign", "note"]


def means(
    fit: Fitted,
    at: Mapping[str, Any] | None = None,
    by: str | Sequence[str] | None = None,
    *,
    baseline: Mapping[str, Any] | None = None,
    slope: str | None = None,
    what: str | None = None,
    effects: str = "population",
    data: pd.DataFrame | None = None,
    subject: str | None = None,
    level: float = 0.95,
    draws: bool = False,
) -> pd.DataFrame:
    """The overall mean, averaged over group effects and the observed covariates.

    Parameters
    ----------
    at
        Values that are set for everyone, such as `{"trt": [0, 1], "time": [0, 3, 6]}`. Each
        combination gives a row.
    by
        Columns that split the rows into subgroups, each averaged over its own covariates.
    baseline
        Such as `{"time": 0}`: give the change from that value.
    slope
        A covariate: give the rate of change for each unit of it.
    what, effects
        As for `predict`, without "response" and "subject".
    data
        The rows to average over; if left out, those that the model used, and with dropout the
        planned visits after each subject left.
    subject
        The column whose values weigh equally, however many rows they have. If left out, the
        grouping factor with the most levels.
    draws
        Return a column for each draw instead, indexed by the variables.

    Returns
    -------
    DataFrame
        The variables of `at` and `by`; `estimate`, `sd`, `lower` and `upper` as in `predict`;
        `p_sign`, the probability of the likelier sign; and a `note` on any extrapolation, on a
        median given for an infinite mean, or on coefficients whose error the interval leaves out.
    """
    level, target = check_level(level), Target(fit.specification, what)
    found = _averages(fit, target, at, by, baseline, slope, effects, data, subject, "difference")
    return found.table(fit, target, level, 0, draws)


def contrast(
    fit: Fitted,
    variable: str,
    levels: Sequence[Any] | None = None,
    reference: Any = None,
    at: Mapping[str, Any] | None = None,
    by: str | Sequence[str] | None = None,
    kind: str = "difference",
    *,
    baseline: Mapping[str, Any] | None = None,
    slope: str | None = None,
    what: str | None = None,
    effects: str = "population",
    data: pd.DataFrame | None = None,
    subject: str | None = None,
    level: float = 0.95,
    draws: bool = False,
) -> pd.DataFrame:
    """Compare the `means` with `variable` set, for everyone, to each level and to a reference.

    The other arguments are those of `means`. With `baseline` the arms' changes are compared, and
    with `slope` their slopes.

    Parameters
    ----------
    levels
        If left out, all those of a factor or of a column with two values.
    reference
        If left out, the first of the levels.
    kind
        "difference" or "ratio". A ratio takes changes from baseline as ratios too.

    Returns
    -------
    DataFrame
        As for `means`, with the level under the variable's name, and a column `reference`.
        A ratio's `p_sign` is the probability of the likelier side of 1.
    """
    level, target = check_level(level), Target(fit.specification, what)
    if kind not in list(KINDS):
        raise InputError(f"Unknown kind {kind!r}. {choices(kind, KINDS)}")
    if not isinstance(variable, str):
        raise InputError(f"A contrast needs one column's name, such as 'trt', not {variable!r}.")
    fixed = check_settings(fit, at, "at")
    if variable in fixed:
        raise InputError(f"'{variable}' is the contrast's variable. Give its values as levels=.")
    check_names([variable, *fixed, *listed(by)], ["reference"])
    given = factor_levels(fit, variable, data) if levels is None else listed(levels)
    compared = list(dict.fromkeys([*listed(reference), *given]))
    if len(compared) < 2 or len(listed(reference)) > 1:
        raise InputError(
            f"A contrast needs one reference and another value of '{variable}'. Give levels."
        )
    settings = fixed | {variable: compared}
    found = _averages(fit, target, settings, by, baseline, slope, effects, data, subject, kind)
    places = np.arange(len(found.cells)).reshape(prod(map(len, fixed.values())), len(compared), -1)
    others = places[:, 1:].ravel()
    against = np.broadcast_to(places[:, :1], places[:, 1:].shape).ravel()
    result = found.compared(others, against, kind).table(fit, target, level, kind == "ratio", draws)
    if not draws:
        first = found.cells[variable].iloc[against].reset_index(drop=True)
        result.insert(result.shape[1] - 1, "reference", first)
    return result


@dataclass(frozen=True, eq=False)
class _Averages:
    """`values` is `[1 + S, cells]`, with the posterior's centre first."""

    cells: pd.DataFrame
    values: np.ndarray
    notes: np.ndarray
    remark: str

    def compared(self, these: np.ndarray, those: np.ndarray, kind: str) -> _Averages:
        pairs = zip(self.notes[these], self.notes[those], strict=True)
        notes = np.array([" ".join(dict.fromkeys(pair)).strip() for pair in pairs], object)
        with np.errstate(divide="ignore", invalid="ignore"):
            values = KINDS[kind](self.values[:, these], self.values[:, those])
        return _Averages(self.cells.iloc[these].reset_index(drop=True), values, notes, self.remark)

    def table(
        self, fit: Fitted, target: Target, level: float, null: float, draws: bool
    ) -> pd.DataFrame:
        if draws:
            index = self.cells.set_index(list(self.cells)).index if self.cells.shape[1] else None
            return pd.DataFrame(self.values[1:].T, index).rename_axis(columns="draw")
        table = self.cells.copy()
        table[COLUMNS] = summarise(self.values[1:], level, median=target.exponential)
        if fit.posterior.point:
            table["estimate"] = self.values[0]
        caveat = f"{self.remark} {_caveat(fit)}".strip()
        notes = np.array([f"{note} {caveat}".strip() for note in self.notes], object)
        return table.assign(p_sign=sign_probability(self.values[1:], null), note=notes)


def _caveat(fit: Fitted) -> str:
    """The draws of a maximum likelihood fit leave out the error that it could not measure."""
    errors = fit.posterior.details.get("standard_errors", {})
    coefficients = [label for p in fit.specification.predictors if p.design for label in p.labels]
    unknown = [label for label in coefficients if errors.get(label, 0) is None]
    return f"Too narrow: {some(unknown)} had no standard error." if unknown else ""


def _averages(
    fit: Fitted,
    target: Target,
    at: object,
    by: object,
    baseline: object,
    slope: str | None,
    effects: str,
    data: pd.DataFrame | None,
    subject: str | None,
    kind: str,
) -> _Averages:
    """A cell for each setting and, within it, each subgroup."""
    fixed, start = check_settings(fit, at, "at"), check_settings(fit, baseline, "baseline")
    split = list(dict.fromkeys(listed(by)))
    _check_choices(fixed, split, start, effects)
    frame = _frame(fit, data, fixed, split)
    free = [name for name in covariates(fit.specification, [*frame, *fixed]) if name not in fixed]
    people = gather(fit, frame, free, split, subject)
    if (count := prod(map(len, fixed.values())) * len(people.subgroups)) > MOST_AVERAGES:
        raise InputError(
            f"That is {count:,} averages, and the limit is {MOST_AVERAGES:,}. Give at= fewer "
            "values, and by= only columns with a few levels."
        )
    grid = list(product(*fixed.values()))
    starts = [[start.get(n, [v])[0] for n, v in zip(fixed, row, strict=True)] for row in grid]
    asked = pd.DataFrame(grid + starts * bool(start), columns=list(fixed))
    settings = columns.complete(columns.select(asked, list(fixed)))[1]
    rate = None if slope is None else _slope(fit, slope, [settings, people.rows])
    # Many settings share their baseline.
    codes = pd.factorize(pd.Series(map(tuple, settings.to_numpy(object))))[0]
    distinct = settings.iloc[np.unique(codes, return_index=True)[1]]
    values = average(fit, target, effects, people, distinct, rate)[:, codes]

    cells = settings.merge(people.subgroups, how="cross")
    notes = extrapolation_notes(
        cells, people, fitted_covariates(fit, _in_designs(fit, [*cells, *free]))
    )
    median = MEDIAN if target.heavy and effects == "population" else ""
    found = _Averages(cells, values.reshape(len(values), -1), notes, median)
    return found.compared(np.arange(count), count + np.arange(count), kind) if start else found


def _in_designs(fit: Fitted, names: list[str]) -> list[str]:
    """An exposure has no coefficient, so no value of it lies past what the data can estimate."""
    formulas = fit.specification.formulas
    codes = [f.fixed for f in formulas] + [term.effects for f in formulas for term in f.groups]
    read = {name for code in codes for name in variables(code, names)}
    return [name for name in names if name in read]


def _check_choices(
    fixed: dict[str, list[Any]], split: list[str], start: dict[str, list[Any]], effects: str
) -> None:
    if effects not in _EFFECTS:
        raise InputError(f"Averages cannot have effects={effects!r}. {choices(effects, _EFFECTS)}")
    check_names([*fixed, *split], _RESULTS)
    for name in split:
        if name in fixed:
            raise InputError(
                f"'{name}' is set for everyone, so it cannot split them. Remove it from by."
            )
    for name, values in start.items():
        if name not in fixed or len(values) > 1:
            raise InputError(
                f"baseline takes one value of '{name}', and at= the values to compare with it, "
                f"as in at={{'{name}': [3, 6]}}, baseline={{'{name}': 0}}."
            )


def _frame(
    fit: Fitted, data: pd.DataFrame | None, fixed: dict[str, list[Any]], split: list[str]
) -> pd.DataFrame:
    if data is not None:
        return columns.as_frame(data)
    if fit.rows is not None and (hazard := fit.specification.hazard):
        factor = fit.specification.factors[hazard.factor]
        return had_all_stayed(hazard, factor, select_for(fit.specification, fit.data))[0]
    if fit.rows is not None:
        return fit.data[fit.dataset.used]
    if unset := [n for n in covariates(fit.specification, fixed) if n not in fixed] + split:
        raise InputError(
            f"The fit was saved without its data, so it has no values of '{unset[0]}'. "
            "Give rows to average over as data=, or set every covariate with at=."
        )
    return pd.DataFrame(index=[0])


def _slope(fit: Fitted, name: str, sources: list[pd.DataFrame]) -> Slope:
    check_settings(fit, {name: 0}, "slope")
    values = [rows[name] for rows in [*sources, fitted_covariates(fit, [name])] if name in rows]
    if any(part.dtype.kind not in "iuf" for part in values) or coded_levels(fit, name):
        raise InputError(f"'{name}' is a factor, which has no slope. Use contrast('{name}').")
    return Slope(name, min(part.min() for part in values), max(part.max() for part in values))
