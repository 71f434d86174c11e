"""The table behind means and contrasts: an average for each setting in each subgroup."""

from copy import replace
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.intervals import COLUMNS, sign_probability, summarise
from tfp_augbeta.analysis.predict.averages import Scenarios, average, gather
from tfp_augbeta.analysis.predict.extrapolation import extrapolation_notes
from tfp_augbeta.analysis.predict.interactions import imposed_note
from tfp_augbeta.analysis.predict.request import Request
from tfp_augbeta.analysis.predict.settings import (
    coded_levels,
    fitted_covariates,
    listed,
    settings_table,
)
from tfp_augbeta.analysis.predict.slopes import Slope
from tfp_augbeta.analysis.predict.targets import MEDIAN, Target
from tfp_augbeta.analysis.predict.twins import Twins, dependence_in
from tfp_augbeta.errors import InputError, choices, some
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.spec import columns
from tfp_augbeta.spec.dataset import covariates
from tfp_augbeta.spec.formula.parse import variables
from tfp_augbeta.spec.planned import had_all_stayed
from tfp_augbeta.spec.selection import select_for

KINDS = {"difference": np.subtract, "ratio": np.divide}
MOST_AVERAGES = 10_000  # All are held at every draw, so this bounds memory.
_EFFECTS = ("population", "typical")


@dataclass(frozen=True, eq=False)
class Cells:
    """The draws of each cell: one setting in one subgroup, or in a contrast one comparison.

    Attributes
    ----------
    values
        `[1 + S, cells]`, with the posterior's centre first.
    notes, remark
        A sentence or "" for each cell, and what holds for them all.
    null
        The value that means no effect.
    references
        In a contrast, the level that each cell is compared with.
    """

    fit: Fitted
    target: Target
    cells: pd.DataFrame
    values: np.ndarray
    notes: np.ndarray
    remark: str
    null: float = 0
    references: pd.Series | None = None

    def compared(self, these: np.ndarray, those: np.ndarray, kind: str) -> Cells:
        """Return the differences or ratios between the cells at two sets of positions."""
        pairs = zip(self.notes[these], self.notes[those], strict=True)
        notes = np.array([" ".join(dict.fromkeys(pair)).strip() for pair in pairs], object)
        with np.errstate(divide="ignore", invalid="ignore"):
            values = KINDS[kind](self.values[:, these], self.values[:, those])
        cells = self.cells.iloc[these].reset_index(drop=True)
        return replace(self, cells=cells, values=values, notes=notes, null=int(kind == "ratio"))

    def draws(self) -> pd.DataFrame:
        index = self.cells.set_index(list(self.cells)).index if self.cells.shape[1] else None
        return pd.DataFrame(self.values[1:].T, index).rename_axis(columns="draw")

    def table(self, level: float) -> pd.DataFrame:
        table = self.cells.copy()
        table[COLUMNS] = summarise(self.values[1:], level, median=self.target.exponential)
        if self.fit.posterior.point:
            table["estimate"] = self.values[0]
        table["p_sign"] = sign_probability(self.values[1:], self.null)
        if self.references is not None:
            table["reference"] = self.references
        caveat = f"{self.remark} {_caveat(self.fit)}".strip()
        notes = np.array([f"{note} {caveat}".strip() for note in self.notes], object)
        return table.assign(note=notes)


def _caveat(fit: Fitted) -> str:
    """Warn of maximum likelihood coefficients with no standard error, which intervals leave out."""
    errors = fit.posterior.details.get("standard_errors", {})
    coefficients = [label for p in fit.specification.predictors if p.design for label in p.labels]
    unknown = [label for label in coefficients if errors.get(label, 0) is None]
    return f"Too narrow: {some(unknown)} had no standard error." if unknown else ""


def averaged(
    fit: Fitted,
    request: Request,
    what: str | None = None,
    effects: str = "population",
    data: pd.DataFrame | None = None,
    subject: str | None = None,
) -> Cells:
    """Compute a cell for each setting and, within it, each subgroup."""
    if effects not in _EFFECTS:
        raise InputError(f"Averages cannot have effects={effects!r}. {choices(effects, _EFFECTS)}")
    target, fixed, by = Target(fit.specification, what), request.at, request.by
    frame = _frame(fit, data, fixed, by)
    names = covariates(fit.specification, [*frame, *fixed])
    modelled = _in_designs(fit, names)
    known = frame if fit.rows is None else fit.data[fit.dataset.used]
    dependence = dependence_in(fit, known, modelled)
    twins, along = dependence.twins(fixed), dependence.twins(listed(request.slope), fixed)
    free = [name for name in names if name not in fixed and name not in twins.rules]
    people = gather(fit, frame, free, by, subject, _by_trial(target, free))
    if (count := prod(map(len, fixed.values())) * len(people.subgroups)) > MOST_AVERAGES:
        raise InputError(
            f"That is {count:,} averages, and the limit is {MOST_AVERAGES:,}. Give at= fewer "
            "values, and by= only columns with a few levels."
        )
    settings = settings_table(list(fixed), request.grid)
    slope = None
    if request.slope is not None:
        slope = _slope(fit, request.slope, [settings, people.rows, known], along)
    # Many settings share their baseline.
    codes = pd.factorize(pd.Series(map(tuple, settings.to_numpy(object))))[0]
    distinct = settings.iloc[np.unique(codes, return_index=True)[1]]
    values = average(fit, target, effects, people, Scenarios(distinct, twins, slope))
    values = (_rates(values, slope.step, request.kind) if slope else values)[:, codes]

    def related(name: str, other: str) -> bool:
        return dependence_in(fit, known, [name, other]).related(name, other)

    cells = settings.merge(people.subgroups, how="cross")
    seen = fitted_covariates(fit, [n for n in [*cells, *free] if n in {*modelled} - {*twins.rules}])
    remarks = [
        MEDIAN if target.heavy and effects == "population" else "",
        *dict.fromkeys(twins.notes + along.notes),
        imposed_note(target, request.compared, by, modelled, [twins, along], related),
    ]
    found = Cells(
        fit,
        target,
        cells,
        values.reshape(len(values), -1),
        extrapolation_notes(cells, people, seen),
        " ".join(filter(None, remarks)),
    )
    if not request.baseline:
        return found
    return found.compared(np.arange(count), count + np.arange(count), request.kind)


def _by_trial(target: Target, free: list[str]) -> bool:
    """Say whether to weight rows by their trials, as for P(success) when trials are not set."""
    trials = target.specification.response.trials
    return bool(trials and target.what == "mean" and set(variables(trials, free)) <= set(free))


def _rates(values: np.ndarray, step: float, kind: str) -> np.ndarray:
    """Return the change per unit, as a difference or a ratio, from averages a `step` apart."""
    lower, upper = np.split(values, 2, axis=1)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return (upper / lower) ** (1 / step) if kind == "ratio" else (upper - lower) / step


def _in_designs(fit: Fitted, names: list[str]) -> list[str]:
    """Keep the covariates in the designs. An offset has no coefficient, so cannot extrapolate."""
    formulas = fit.specification.formulas
    codes = [f.fixed for f in formulas] + [term.effects for f in formulas for term in f.groups]
    read = {name for code in codes for name in variables(code, names)}
    return [name for name in names if name in read]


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


def _slope(fit: Fitted, name: str, sources: list[pd.DataFrame], twins: Twins) -> Slope:
    parts = (columns.select(rows, [name]) for rows in sources if name in rows)
    values = [columns.complete(part)[1][name] for part in parts if part[name].notna().any()]
    if any(part.dtype.kind not in "iuf" for part in values) or coded_levels(fit, name):
        raise InputError(f"'{name}' is a factor, which has no slope. Use contrast('{name}').")
    low, high = min(part.min() for part in values), max(part.max() for part in values)
    return Slope(name, low, high, twins)
