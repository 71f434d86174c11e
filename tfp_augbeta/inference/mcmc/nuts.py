"""Warm the chains up, then draw for as long as the posterior needs and a budget allows."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from tfp_augbeta.inference.mcmc.chains import Chains, StepSettings
from tfp_augbeta.inference.mcmc.draws import Draws
from tfp_augbeta.inference.mcmc.kernel import MOST_DEPTH, RUN
from tfp_augbeta.inference.mcmc.warmup import Tuning, settings_for_step, warm_up
from tfp_augbeta.inference.progress import Report
from tfp_augbeta.inference.reparam.target import Geometry, effects_at
from tfp_augbeta.inference.settings import Settings
from tfp_augbeta.inference.tuning import CHAIN_BUDGET, CHEAP_CHAIN, LEAPFROG_OVERHEAD, RUN_BUDGET
from tfp_augbeta.posterior.diagnostics import MOST_R_HAT
from tfp_augbeta.posterior.record import Posterior
from tfp_augbeta.posterior.summary import convergence
from tfp_augbeta.spec.labelled import constants

if TYPE_CHECKING:
    from tfp_augbeta.inference.mcmc.checkpoint import Checkpoint

type Check = Callable[[Geometry, np.ndarray, np.ndarray], list[str]]

_MOST_RESTARTS = 3  # Divergences restart the sampling with a shorter step at most this many times.
_MOST_THIN = 8  # A chain is extended to at most this many times the length that was asked for.
_RESTART_STEP = 0.6  # A restart multiplies the step size by this. Less is safer but slower.
_FEWEST_KEPT = 4  # Split R-hat needs this many draws a chain, so Ctrl-C keeps no fewer.
_JUMP_EVERY = 4  # Subjects that need jumps are offered one after at most this many transitions.
_FEWEST_TO_EXTEND = 250  # A run with fewer draws a chain than this is never extended.
_HOPELESS_ESS = 0.01  # Nor is one with a lower ESS for each transition than this.
_LEAST_ESS = 0.2  # A run with a lower bulk or tail ESS for each draw is extended.
_GOOD_ESS = 0.6  # A cheap run is extended until its bulk ESS for each draw reaches this.


def sample(
    chains: Chains,
    settings: Settings,
    check: Check,
    report: Report,
    checkpoint: Checkpoint | None = None,
) -> Posterior:
    """Run NUTS, and save any checkpoint after each run of transitions.

    `check` sees some warm-up positions and their log densities, and gives the problems it finds.
    """
    problem = chains.problem
    saved, pieces = _begin(chains, settings, checkpoint)

    def save(pieces: list[Any], **stage: Any) -> None:
        if checkpoint:
            checkpoint.save({"chains": chains.snapshot("tuning" in stage), **stage}, pieces)

    def save_tuning(tuning: Tuning) -> None:
        save(tuning.draws, tuning={k: v for k, v in vars(tuning).items() if k != "draws"})

    draws, problems = Draws(problem, settings), list(saved.get("problems", ()))
    restarts: list[dict[str, Any]] = list(saved.get("restarts", ()))
    details: dict[str, Any] = {}
    if "stepping" in saved:
        stepping, warmup = StepSettings(*saved["stepping"]), saved["warmup"]
        draws.restore(pieces, saved["thin"])
    else:
        tuning = Tuning(**saved["tuning"], draws=pieces) if saved else None
        stepping, warmup = warm_up(chains, settings.warmup, report, tuning, save_tuning)
        problems += check(chains.geometry, *chains.recent())
    try:
        while len(draws) < settings.draws or _wants_more(chains, draws, settings):
            if len(draws) == settings.draws:
                draws.halve()
            report(_stage(len(restarts), draws.thin), len(draws), settings.draws)
            left = settings.draws * draws.thin - draws.transitions
            count = min(_run_length(chains, stepping, settings.batched), left)
            stretch = chains.advance(count, stepping)
            draws.extend(stretch)
            adapting = settings.warmup is None and len(restarts) < _MOST_RESTARTS
            divergences = int(stretch.statistics["diverging"].sum())
            if adapting and stepping.depth == MOST_DEPTH and divergences:
                # The step was too long for some region, so all of this was still warm-up.
                warmup += draws.transitions
                restarts.append(
                    {
                        "transitions": draws.transitions,
                        "divergences": divergences,
                        "step_size": stepping.step,
                    }
                )
                stepping, draws = (
                    settings_for_step(_RESTART_STEP * stepping.step, problem.dimension),
                    Draws(problem, settings),
                )
            course = {
                "stepping": stepping,
                "warmup": warmup,
                "restarts": restarts,
                "thin": draws.thin,
            }
            save(draws.pieces, **course, problems=problems)
    except KeyboardInterrupt:
        if len(draws) < _FEWEST_KEPT:
            raise
        details["interrupted"] = True
        problems.append(
            f"Sampling was interrupted after {len(draws):,} of {settings.draws:,} draws a chain. "
            f"Those draws are kept; {'resume' if checkpoint else 'fit again'} for the rest."
        )
    geometry, kept = chains.geometry, draws.positions()
    details |= {"warmup": warmup, "thin": draws.thin, "jumps": chains.jumping, "restarts": restarts}
    if settings.superchains:
        details["superchains"] = settings.superchains
    return Posterior(
        "nuts",
        _labelled(chains, draws),
        cache(lambda: effects_at(problem, geometry, kept)),
        draws.effect_step,
        draws.statistics(),
        details | {"step_size": stepping.step, "stride": stepping.stride},
        tuple(problems),
    )


def _begin(
    chains: Chains, settings: Settings, checkpoint: Checkpoint | None
) -> tuple[dict[str, Any], list[Any]]:
    """Start the chains or restore them, and return any saved state and recorded pieces."""
    if not (checkpoint and checkpoint.state):
        chains.start(settings.superchains)
        return {}, []
    if not chains.restore(checkpoint.state["chains"]):
        raise checkpoint.refusal("was made with another log density, as of another family or prior")
    return checkpoint.state, checkpoint.pieces


def _stage(restarts: int, thin: int) -> str:
    return "Sampling" + " with a shorter step" * (restarts > 0) + f", 1 in {thin}" * (thin > 1)


def _run_length(chains: Chains, stepping: StepSettings, batched: bool) -> int:
    """Choose the transitions for one call. On a CPU, few keep progress and Ctrl-C prompt."""
    most = _JUMP_EVERY if chains.jumping else RUN
    return (
        most
        if batched
        else int(np.clip(RUN_BUDGET / (chains.problem.work * stepping.stride), 1, most))
    )


def _labelled(chains: Chains, draws: Draws) -> dict[str, np.ndarray]:
    return chains.problem.labelled(chains.geometry.surrogate.at(draws.population()))


def _wants_more(chains: Chains, draws: Draws, settings: Settings) -> bool:
    """Say whether to run as long again: to converge, or to gain much ESS at little cost."""
    problem = chains.problem
    cost = draws.statistics()["n_steps"].sum(axis=1).mean() * (problem.work + LEAPFROG_OVERHEAD)
    if (
        settings.thin
        or draws.thin == _MOST_THIN
        or cost > CHAIN_BUDGET
        or settings.draws < _FEWEST_TO_EXTEND
    ):
        return False
    fixed = set(constants(problem.specification))
    table = convergence(_labelled(chains, draws), fixed, settings.superchains)
    share = table[["ess_bulk", "ess_tail"]].min() / (settings.chains * settings.draws)
    if share.min() < _HOPELESS_ESS * draws.thin:
        return False  # Chains this far from agreeing need another remedy.
    unconverged = share.min() < _LEAST_ESS or table["r_hat"].max() > MOST_R_HAT
    cheap = settings.method == "nuts" and cost < CHEAP_CHAIN  # ADVI's caller would rather not wait.
    return bool(unconverged or (cheap and share["ess_bulk"] < _GOOD_ESS))
