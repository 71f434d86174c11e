"""Fit one design to many outcomes."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from copy import replace
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.intervals import COLUMNS
from tfp_augbeta.analysis.predict.settings import listed
from tfp_augbeta.errors import InputError, choices, some
from tfp_augbeta.inference.settings import Settings, check_settings
from tfp_augbeta.model import Model
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.posterior.summary import check_level
from tfp_augbeta.spec.recipe import PLACEHOLDER, STAND_IN
from tfp_augbeta.workflows.discovery import false_discovery_rates
from tfp_augbeta.workflows.fingerprint import fingerprint
from tfp_augbeta.workflows.journal import Journal
from tfp_augbeta.workflows.outcomes import SharedDesign, general_recipe
from tfp_augbeta.workflows.runner import FAILURES, Runner, reason
from tfp_augbeta.workflows.screened_rows import (
    FIELDS,
    checked_contrast,
    contrast_rows,
    parameter_rows,
)

type Task = tuple[str, pd.DataFrame]


def screen(
    model: Model,
    outcomes: Iterable[str],
    contrast: str | Mapping[str, Any] | None = None,
    seed: int | None = None,
    executor: Executor | None = None,
    *,
    level: float = 0.95,
    device: str = "cpu",
    workers: int | None = None,
    resume: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Fit the model to each outcome by ADVI, with the outcome's own missing values and masses.

    Parameters
    ----------
    model
        Each outcome replaces its response, and `{outcome}` anywhere in its formulas, as in
        `"{outcome} ~ {outcome}_base + trt * time + (1 | id)"`.
    outcomes
        Names of columns in the model's data.
    contrast
        Report this in place of the parameters: a column's name, or the keywords of `fit.contrast`,
        such as `{"variable": "trt", "at": {"time": 6}}`.
    seed
        An outcome's estimates depend on the seed, and not on the other outcomes.
    executor, workers
        Any `concurrent.futures` executor; if left out, `workers` local processes, or one a core.
    device
        As for `Model.fit`. Any but the CPU needs an executor.
    resume
        A file that keeps each outcome as it ends. The same call, with any outcomes, carries on.

    Returns
    -------
    DataFrame
        `outcome`, `label`, the summary's columns, `p_sign`, `fdr` (across the outcomes, for each
        label), `ok` and `note`. An outcome that fails has one row, with no label and its reason.
        `attrs["seed"]` repeats the screen.
    """
    recipe, runner = general_recipe(model), Runner(executor, workers, progress, device)
    keywords, extra = None, []
    if contrast is not None:
        everyone = replace(model.dataset, used=np.full(len(model.data), True))
        posterior: Any = None
        keywords = checked_contrast(
            contrast, Fitted(model.specification, posterior, (model.data, everyone)), recipe
        )
        extra = [*listed(keywords.get("by")), *listed(keywords.get("subject"))]
    design = SharedDesign(recipe, model.data, extra)
    places = _places(model.data)
    names = _checked_outcomes(outcomes, design, places)
    inputs = {"model": recipe, "data": design.data, "contrast": keywords}
    unset = dict.fromkeys(["chains", "draws", "warmup", "thin", "nodes", "dtype"])
    settings = check_settings(model.specification, "advi", seed=seed, device=device, **unset)
    journal = Journal(resume, seed, inputs | {"settings": (level := check_level(level), device)})
    settings = replace(settings, seed=journal.seed, brisk=True)
    job = _Outcome(design, model.specification.response.masses, keywords, level, settings)
    task_of = partial(_task, model.data, places, design.own)
    table = _gathered(names, runner.run("Outcomes", job, names, task_of, journal))
    table.attrs["seed"] = journal.seed
    return table


def _places(data: pd.DataFrame) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for place, name in enumerate(data.columns):
        places.setdefault(str(name), []).append(place)
    return places


def _checked_outcomes(
    outcomes: Any, design: SharedDesign, places: dict[str, list[int]]
) -> list[str]:
    names = [] if isinstance(outcomes, pd.DataFrame) else [str(name) for name in listed(outcomes)]
    if not names:
        raise InputError("outcomes must name one or more columns of the model's data.")
    if isinstance(outcomes, set | frozenset):
        names.sort()
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"outcomes names {some(repeated)} more than once. Name each once.")
    for column in (pattern.replace(STAND_IN, n) for n in names for pattern in design.responses):
        if column not in places:
            raise InputError(f"The data have no column '{column}'. {choices(column, places)}")
    return names


def _task(data: pd.DataFrame, places: dict[str, list[int]], own: list[str], name: str) -> Task:
    """Return an outcome's name, and all its own columns, duplicates too, under stand-in names."""
    found = [(mine, at) for mine in own for at in places.get(mine.replace(STAND_IN, name), [])]
    frame = data.iloc[:, [at for _, at in found]].reset_index(drop=True)
    return name, frame.set_axis([mine for mine, _ in found], axis=1)


@dataclass(frozen=True, eq=False)
class _Outcome:
    """The work for one outcome. `masses` are those of the model that was given."""

    design: SharedDesign
    masses: tuple[str, ...]
    contrast: dict[str, Any] | None
    level: float
    settings: Settings

    def __call__(self, task: Task) -> list[list[Any]]:
        """Fit one outcome, and return each row's `FIELDS` followed by `ok`."""
        name, own = task
        seed = int(fingerprint((self.settings.seed, name))[:15], 16)
        try:
            self._check(name, own)
            fit, absent = self.design.fit(own, replace(self.settings, seed=seed))
            if self.contrast:
                rows = contrast_rows(fit, self.contrast, self.level)
            else:
                rows = parameter_rows(fit, self.level)
        except FAILURES as error:
            return [[None, *[np.nan] * 5, reason(error).replace(STAND_IN, name), False]]
        notes = list(fit.diagnostics.problems) + [
            f"No value is on the bound of the mass '{mass}', so that mass was left out."
            for mass in dict.fromkeys([*self.masses, *absent])
            if mass not in fit.specification.response.masses
        ]
        return [
            [
                label.replace(STAND_IN, PLACEHOLDER),
                *numbers,
                " ".join([*notes, note]).strip().replace(STAND_IN, name),
                fit.diagnostics.ok,
            ]
            for label, *numbers, note in rows
        ]

    def _check(self, name: str, own: pd.DataFrame) -> None:
        for column in self.design.own:
            if (count := list(own.columns).count(column)) != 1:
                how_many = "several columns" if count else "no column"
                raise InputError(f"The data have {how_many} named '{column}'.")
        for column in self.design.responses:
            if column.replace(STAND_IN, name) in self.design.covariates:
                raise InputError(f"The response '{column}' is also a covariate or group.")


def _gathered(names: list[str], results: list[list[list[Any]]]) -> pd.DataFrame:
    rows = [[name, *row] for name, found in zip(names, results, strict=True) for row in found]
    table = pd.DataFrame(rows, columns=["outcome", *FIELDS, "ok"])
    table["p_sign"], table["fdr"] = 1 - table["tail"], np.nan
    # A fit that is not ok is no discovery, but it still counts among the outcomes tried.
    p_values = (2 * table["tail"]).where(table["ok"], 1.0)
    for _, own in p_values.groupby(table["label"]):
        table.loc[own.index, "fdr"] = false_discovery_rates(own)
    table["fdr"] = table["fdr"].where(table["ok"] & table["tail"].notna())
    return table[["outcome", "label", *COLUMNS, "p_sign", "fdr", "ok", "note"]]
