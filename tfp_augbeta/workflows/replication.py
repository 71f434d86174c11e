"""Simulation studies: simulate, fit one or more models, and tabulate."""

import os
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from copy import replace
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.intervals import COLUMNS
from tfp_augbeta.errors import FitError, FitWarning, InputError, some
from tfp_augbeta.fit import Fit
from tfp_augbeta.inference.settings import check_settings, whole_number
from tfp_augbeta.model import Model
from tfp_augbeta.posterior.summary import check_level
from tfp_augbeta.spec.labelled import constants, from_labels
from tfp_augbeta.workflows.journal import Journal
from tfp_augbeta.workflows.nulls import RatioKeeper, parameter_nulls
from tfp_augbeta.workflows.runner import FAILURES, Runner, reason
from tfp_augbeta.workflows.study import Study

type Analysis = Model | Callable[[pd.DataFrame], Model | pd.DataFrame]
MOST_REPLICATES = 1_000_000  # Every replicate's results are held in memory.
_NUMBERS = ["truth", *COLUMNS, "rank", "draws", "null"]


def replicate(
    model: Model,
    truth: Any,
    n: int,
    analyse: Analysis | Mapping[str, Analysis] | None = None,
    transform: Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame] | None = None,
    seed: int | None = None,
    executor: Executor | None = None,
    *,
    derive: Callable[[Fit], pd.DataFrame] | None = None,
    method: str = "advi",
    chains: int | None = None,
    draws: int | None = None,
    warmup: int | None = None,
    thin: int | None = None,
    nodes: int | None = None,
    device: str = "cpu",
    dtype: str | None = None,
    level: float = 0.95,
    workers: int | None = None,
    resume: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Study:
    """Simulate `n` samples from a model, and fit each.

    Parameters
    ----------
    truth
        A value for each of the model's labels, and for any other that an analysis reports. None
        draws them from the prior for each sample, as simulation-based calibration needs.
    analyse
        What to fit, or a mapping from names to several; if left out, the model itself. Each is a
        `Model`, or a function from the sample to a `Model` or to a table of its own, which is
        indexed by label and has `estimate`, `sd`, `lower` and `upper`.
    transform
        `transform(sample, random)` gives the sample to analyse; `random` is a NumPy generator.
    seed
        Replicate i depends only on the seed and on i.
    executor, workers
        Any `concurrent.futures` executor; if left out, `workers` local processes, or one a core.
    derive
        A function from a fit to further rows of such a table, as for a contrast. Power is
        counted against 1 for the fit's ratios and against 0 for other rows, unless the table has
        a column `null`.
    method, chains, draws, warmup, thin, nodes, device, dtype
        As for `Model.fit`, but by ADVI on the CPU if left out. Another device needs an executor.
    resume
        A file that keeps each replicate as it ends. The same call, with any `n`, carries on.
    """
    if not isinstance(model, Model):
        raise InputError(f"replicate needs a Model to simulate from, not {type(model).__name__}.")
    n = whole_number("n", n, 1, MOST_REPLICATES)
    runner = Runner(executor, workers, progress, device)
    settings: dict[str, Any] = {"method": method, "chains": chains, "draws": draws}
    settings |= {"warmup": warmup, "thin": thin, "nodes": nodes, "device": device, "dtype": dtype}
    analyses = _checked_analyses(model if analyse is None else analyse)
    for fitted in [one for one in analyses.values() if isinstance(one, Model)] or [model]:
        check_settings(fitted.specification, seed=seed, **settings)
    _check_function(transform, "transform", "sample", "random")
    _check_function(derive, "derive", "fit")
    job = _Replicate(
        model,
        _checked_truth(model, truth),
        analyses,
        transform,
        derive,
        settings,
        check_level(level),
    )
    inputs = {"model": model.specification, "data": model.data, "truth": job.truth}
    inputs |= {"analyse": analyses, "transform": transform, "derive": derive}
    journal = Journal(resume, seed, inputs | {"settings": (settings, job.level)})
    keys = [str(number) for number in range(n)]
    results = runner.run("Replicates", replace(job, seed=journal.seed), keys, int, journal)
    study = _gathered(results, journal.seed)
    for name, fits in study.fits.groupby("analysis", sort=False):
        if fits["failed"].all():
            message = f"Every fit of '{name}' failed. The first: {fits['note'].iloc[0]}"
            warnings.warn(message, FitWarning, stacklevel=2)
    return study


def _checked_truth(model: Model, truth: Any) -> dict[str, float] | None:
    if truth is None:
        return None
    try:
        values = {str(label): float(value) for label, value in truth.items()}
    except AttributeError, TypeError, ValueError:
        raise InputError(
            "truth must map each of model.labels to one number, or be None to draw from the prior."
        ) from None
    values = constants(model.specification) | values
    if absent := [label for label in model.labels if label not in values]:
        raise InputError(f"truth has no value for {some(absent)}. Give every label one.")
    from_labels(model.specification, {label: values[label] for label in model.labels})
    return dict(sorted(values.items()))


def _checked_analyses(analyse: Any) -> dict[str, Analysis]:
    analyses = dict(analyse) if isinstance(analyse, Mapping) else {"model": analyse}
    if not analyses or not all(isinstance(name, str) for name in analyses):
        raise InputError("analyse needs a name for each model, as in {'Beta': a, 'BR': b}.")
    for analysis in analyses.values():
        if not (isinstance(analysis, Model) or callable(analysis)):
            raise InputError(
                "analyse takes a Model, a function of the sample, or a mapping from names to "
                f"those, not {type(analysis).__name__}."
            )
        if not isinstance(analysis, Model):
            _check_function(analysis, "analyse", "sample")
    return analyses


def _check_function(function: Any, name: str, *arguments: str) -> None:
    try:
        if function is not None:
            signature(function).bind(*arguments)
    except TypeError:
        raise InputError(f"{name} must be a function of ({', '.join(arguments)}).") from None


@dataclass(frozen=True, eq=False)
class _Replicate:
    """The work for one sample. An error in the user's own functions stops the study."""

    model: Model
    truth: dict[str, float] | None
    analyses: dict[str, Analysis]
    transform: Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame] | None
    derive: Callable[[Fit], pd.DataFrame] | None
    settings: dict[str, Any]
    level: float
    seed: int = 0

    def __call__(self, number: int) -> dict[str, Any]:
        random = np.random.default_rng([self.seed, number])
        for_truth, for_sample, for_fit = random.integers(2**62, size=3).tolist()
        truth = self.truth or _from_prior(self.model, for_truth)
        try:
            own = {label: truth[label] for label in self.model.labels}
            sample = self.model.simulate(own, seed=for_sample)
        except InputError as error:
            return dict.fromkeys(self.analyses, _failed(error))
        if self.transform:
            sample = self.transform(sample, random)
            if not isinstance(sample, pd.DataFrame):
                raise InputError(f"transform gave {type(sample).__name__}. Return the sample.")
        return {
            name: self._analysed(analysis, sample, truth, for_fit)
            for name, analysis in self.analyses.items()
        }

    def _analysed(
        self, analysis: Analysis, sample: pd.DataFrame, truth: dict[str, float], seed: int
    ) -> dict[str, Any]:
        function = analysis.with_data if isinstance(analysis, Model) else analysis
        try:
            made = function(sample.copy())
        except (InputError, FitError) as error:
            return _failed(error)
        if not isinstance(made, Model):
            return {"rows": _rows(_checked_table(made, "analyse"), 0, truth, {}), "problems": []}
        try:
            fit = made.fit(**self.settings, seed=seed, progress=False)
        except FAILURES as error:
            return _failed(error)
        table = fit.summary(self.level).drop(list(constants(fit.specification)))
        rows = _rows(table, parameter_nulls(fit), truth, fit.posterior.values)
        if self.derive:
            keeper = RatioKeeper(fit, table)
            try:
                derived = _checked_table(self.derive(keeper), "derive")
            except FitError as error:
                return _failed(error)
            rows += _rows(derived, keeper.nulls(derived), truth, {})
        if len({label for label, *_ in rows}) < len(rows):
            raise InputError("derive gave one of the model's own labels. Give its rows new ones.")
        return {"rows": rows, "problems": list(fit.diagnostics.problems)}


def _from_prior(model: Model, seed: int) -> dict[str, float]:
    from tfp_augbeta.backend.runtime import tf

    key = tf.constant(np.random.SeedSequence(seed).generate_state(2).view(np.int32))
    return model.unpack(model.joint.sample(seed=key)).iloc[0].to_dict()


def _failed(error: Exception) -> dict[str, Any]:
    return {"rows": [], "problems": [reason(error)]}


def _checked_table(table: Any, source: str) -> pd.DataFrame:
    if not (
        isinstance(table, pd.DataFrame) and set(COLUMNS) <= set(table) and table.index.is_unique
    ):
        wanted = "a Model, or a table" if source == "analyse" else "a table"
        raise InputError(
            f"{source} must return {wanted} with one row for each label and the columns "
            f"{some(COLUMNS)}."
        )
    if "null" in table and table["null"].dtype.kind not in "iuf":
        raise InputError(
            f"The column 'null' from {source} must hold numbers, such as 1 for a ratio."
        )
    return table


def _rows(
    table: pd.DataFrame, nulls: Any, truth: dict[str, float], draws: Mapping[str, np.ndarray]
) -> list[list[Any]]:
    """List each label with its `_NUMBERS`. The table's own `null` column overrides `nulls`."""
    usual = pd.Series(nulls, table.index, float)
    table = table.assign(null=table.get("null", usual).fillna(usual))
    numbers, rows = table[[*COLUMNS, "null"]].to_numpy(float).tolist(), []
    for label, (*values, null) in zip(map(str, table.index), numbers, strict=True):
        rank = [np.nan, np.nan]
        if label in truth and label in draws:
            rank = [int((draws[label] < truth[label]).sum()), draws[label].size]
        rows.append([label, truth.get(label, np.nan), *values, *rank, null])
    return rows


def _gathered(results: list[dict[str, Any]], seed: int) -> Study:
    estimates, fits = [], []
    for number, result in enumerate(results):
        for name, found in result.items():
            rows, problems = found["rows"], found["problems"]
            ok = bool(rows) and not problems
            estimates += [[number, name, *row, ok] for row in rows]
            fits.append([number, name, not rows, ok, " ".join(problems)])
    table = pd.DataFrame(estimates, columns=["replicate", "analysis", "label", *_NUMBERS, "ok"])
    return Study(
        table.astype(dict.fromkeys(_NUMBERS, float) | {"ok": bool}),
        pd.DataFrame(fits, columns=["replicate", "analysis", "failed", "ok", "note"]),
        seed,
    )
