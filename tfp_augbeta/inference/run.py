"""Run one fit: choose its device and float type, fit ADVI, and then apply its method."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tfp_augbeta.backend.cores import host_threads
from tfp_augbeta.backend.devices import find_device, kind_of
from tfp_augbeta.backend.runtime import HOST, tf
from tfp_augbeta.errors import FitError, InputError
from tfp_augbeta.inference import float_precision
from tfp_augbeta.inference.marginal.cohort import objective_for
from tfp_augbeta.inference.marginal.objective import Objective
from tfp_augbeta.inference.marginal.posterior import MarginalPosterior
from tfp_augbeta.inference.mcmc.chains import Chains, Jumpless
from tfp_augbeta.inference.mcmc.nuts import sample
from tfp_augbeta.inference.ml.fit import maximum_likelihood
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.progress import Report
from tfp_augbeta.inference.reparam.surrogate import Surrogate
from tfp_augbeta.inference.reparam.target import Geometry
from tfp_augbeta.inference.reparam.transport import Site, Sites
from tfp_augbeta.inference.settings import NO_FLOAT64, Settings
from tfp_augbeta.inference.tuning import GPU_WORK
from tfp_augbeta.inference.vi.fit import VariationalFit, fit_variational
from tfp_augbeta.inference.vi.report import (
    MOST_SAMPLED_WORK,
    report_sampled,
    report_variational,
    sampler_settings,
)
from tfp_augbeta.inference.vi.smoothing import with_measured_smooths
from tfp_augbeta.inference.vi.verification import verify
from tfp_augbeta.joint.arrays import Arrays
from tfp_augbeta.joint.layout import Capacity
from tfp_augbeta.posterior.record import Posterior
from tfp_augbeta.spec.dataset import Dataset
from tfp_augbeta.spec.labelled import without_priors
from tfp_augbeta.spec.records import Specification

if TYPE_CHECKING:
    from tfp_augbeta.inference.mcmc.checkpoint import Checkpoint

_INACCURATE = (
    "Float32 disagrees with float64 on these data, so the estimates may be wrong. "
    "Leave dtype out, or set it to 'float64'."
)


def run(
    specification: Specification,
    dataset: Dataset,
    capacity: Capacity,
    settings: Settings,
    report: Report,
    checkpoint: Checkpoint | None = None,
) -> Posterior:
    """Fit in float32 if that passes its checks, and otherwise start again in float64.

    Only compiled programs run on an accelerator. All else, which needs float64, is the host's.
    """
    if settings.strategy is tf.distribute.get_strategy() and not tf.distribute.has_strategy():
        settings = replace(settings, strategy=None)  # TensorFlow's default has no devices to list.
    dtype = checkpoint.start.get("dtype", settings.dtype) if checkpoint else settings.dtype
    device = HOST if settings.strategy is not None else find_device(settings.device)
    _require_float64(settings, device, settings.method == "ml" or dtype == "float64")
    with tf.device(HOST):
        if settings.strategy is not None:
            from tfp_augbeta.inference.mcmc.checkpoint import fingerprints
            from tfp_augbeta.inference.mcmc.shards import agreed

            digests = fingerprints(specification, dataset, capacity)
            settings = agreed(settings, digests, checkpointed=bool(checkpoint))
        if settings.method == "ml":
            problem = Problem(without_priors(specification), dataset, capacity, device)
            with _breakdown_explained():
                return maximum_likelihood(problem, settings, report)
        problem = Problem(specification, dataset, capacity, device, settings.brisk)
        if settings.method == "nuts" and settings.device is None and settings.strategy is None:
            problem = problem.on(find_device(None, settings.chains * problem.work > GPU_WORK))
        if settings.dtype is None and dtype != "float64":
            try:
                return _attempt(problem, settings, "float32", report, checkpoint)
            except float_precision.Float32Error, FitError:
                report("Changing to float64", 0, None)
                _require_float64(settings, device)
        return _attempt(problem, settings, settings.dtype or "float64", report, checkpoint)


@contextmanager
def _breakdown_explained() -> Iterator[None]:
    try:
        yield
    except np.linalg.LinAlgError as error:
        raise FitError(
            "The search for the estimates broke down. Simplify the model, or fit it by NUTS with "
            "firmer priors."
        ) from error


def _require_float64(settings: Settings, device: str, needed: bool = True) -> None:
    if needed and _kind(settings, device) == "tpu":
        raise InputError(NO_FLOAT64)


def _kind(settings: Settings, device: str) -> str:
    strategy = settings.strategy
    return kind_of(device if strategy is None else strategy.extended.worker_devices[0])


def _chains_for(settings: Settings) -> type[Chains]:
    if settings.strategy is not None:
        from tfp_augbeta.inference.mcmc.shards import Sharded

        return Sharded
    if settings.batched:
        from tfp_augbeta.inference.mcmc.batch import Batch

        return Batch
    return Chains


def _faults(settings: Settings, holds: bool) -> list[str]:
    """Act on a check of float32: change to float64, or report it if float32 was asked for."""
    if not holds and settings.dtype is None:
        raise float_precision.Float32Error
    return [] if holds else [_INACCURATE]


def _attempt(
    problem: Problem,
    settings: Settings,
    dtype: str,
    report: Report,
    checkpoint: Checkpoint | None = None,
) -> Posterior:
    device = _kind(settings, problem.device)
    batched = settings.batched or settings.strategy is not None or device != "cpu"
    settings = replace(settings, batched=batched)
    report("Compiling", 0, None)
    with _breakdown_explained():
        problem = with_measured_smooths(problem, dtype)
    if settings.method == "nuts":
        posterior = _nuts(problem, settings, dtype, report, checkpoint)
    else:
        posterior = _advi(problem, settings, dtype, report)
    details = {"seed": settings.seed, "dtype": dtype, "device": device, **posterior.details}
    if settings.strategy is not None:
        details["shards"] = int(settings.strategy.num_replicas_in_sync)
    return replace(posterior, details=details)


def _with(posterior: Posterior, problems: list[str]) -> Posterior:
    return replace(posterior, problems=tuple(dict.fromkeys([*problems, *posterior.problems])))


def _variational(
    objective: Objective,
    settings: Settings,
    dtype: str,
    random: np.random.Generator,
    report: Report,
) -> tuple[VariationalFit, list[str]]:
    """Return the variational fit, and any problem that float32 has there."""
    report("Variational fit", 0, None)
    with _breakdown_explained():
        fit = fit_variational(objective, random)
    holds = dtype == "float64" or float_precision.holds_at_surrogate(fit, random)
    return fit, _faults(settings, holds)


def _streams(settings: Settings) -> list[np.random.Generator]:
    """Make a random stream for the variational fit, and then one for each chain."""
    return np.random.default_rng(settings.seed).spawn(1 + settings.chains)


def _advi(problem: Problem, settings: Settings, dtype: str, report: Report) -> Posterior:
    """Report the variational fit if it passes its checks, and otherwise go on to NUTS."""
    random = _streams(settings)[0]
    fit, problems = _variational(
        objective_for(problem, dtype, random), settings, dtype, random, report
    )
    verdict = verify(fit, random)
    if verdict.needs_more_nodes and fit.objective.use_more_nodes():
        fit, problems = _variational(fit.objective, settings, dtype, random, report)
        verdict = verify(fit, random)
    if not verdict.doubts or problem.work > MOST_SAMPLED_WORK:
        return _with(report_variational(fit, verdict, settings, random), problems)
    report("ADVI fell short, so compiling NUTS", 0, None)
    sampling = sampler_settings(problem, settings)
    kernel = _chains_for(sampling).compile(problem, dtype, sampling)
    start = float_precision.levelled(problem.on(HOST), fit.surrogate, fit.sites)
    marginal = fit.objective.undivided or Jumpless(problem, dtype)
    sampled = _sampled(marginal, kernel, *start, sampling, report)
    if sampled.details.get("interrupted"):
        raise KeyboardInterrupt
    return _with(report_sampled(fit, verdict, sampled, settings.draws), problems)


def _nuts(
    problem: Problem, settings: Settings, dtype: str, report: Report, checkpoint: Checkpoint | None
) -> Posterior:
    """Sample from a variational fit, or from a checkpoint that has this float type."""
    random = _streams(settings)[0]
    host = problem.on(HOST)
    if checkpoint and checkpoint.start.get("dtype") == dtype:
        start = checkpoint.start
        settings, problems = replace(settings, batched=start["batched"]), start["problems"]
        sites = Sites(start["sites"][0], tuple(Site(*site) for site in start["sites"][1]))
        arrays, geometry = float_precision.levelled(host, Surrogate(*start["surrogate"]), sites)
        jumper = MarginalPosterior(problem, dtype, sites, random) if start["jumps"] else None
        kernel = _chains_for(settings).compile(problem, dtype, settings)
    else:
        objective = objective_for(problem, dtype, random)
        with host_threads(1) as background:
            compiling = background.submit(_chains_for(settings).compile, problem, dtype, settings)
            fit, problems = _variational(objective, settings, dtype, random, report)
            arrays, geometry = float_precision.levelled(host, fit.surrogate, fit.sites)
        kernel, jumper = compiling.result(), fit.objective.undivided
        del fit, objective  # A cohort's chunks are a second copy of its data.
        if checkpoint:
            start = {"surrogate": geometry.surrogate, "sites": geometry.sites, "problems": problems}
            start |= {"dtype": dtype, "batched": settings.batched, "jumps": jumper is not None}
            checkpoint.begin(start)

    marginal = jumper or Jumpless(problem, dtype)
    return _with(
        _sampled(marginal, kernel, arrays, geometry, settings, report, checkpoint), problems
    )


def _sampled(
    marginal: MarginalPosterior | Jumpless,
    kernel: Callable[..., Any],
    arrays: Arrays,
    geometry: Geometry,
    settings: Settings,
    report: Report,
    checkpoint: Checkpoint | None = None,
) -> Posterior:
    """Run the chains, and check float32 again at their warm-up draws."""

    def check(geometry: Geometry, positions: np.ndarray, densities: np.ndarray) -> list[str]:
        given = marginal.problem.on(HOST), arrays, geometry, positions, densities
        return _faults(
            settings, marginal.dtype == "float64" or float_precision.holds_at_draws(*given)
        )

    chains = _chains_for(settings)(marginal, kernel, arrays, geometry, _streams(settings)[1:])
    return sample(chains, settings, check, report, checkpoint)
