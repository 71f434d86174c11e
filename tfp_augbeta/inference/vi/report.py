"""Report the variational fit, or the draws of NUTS that took its place."""

from copy import replace
from functools import cache
from math import ceil

import numpy as np

from tfp_augbeta.inference.marginal.draws import surrogate_draws
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.reparam.target import Geometry
from tfp_augbeta.inference.settings import Settings
from tfp_augbeta.inference.tuning import WEIGHTS_BUDGET
from tfp_augbeta.inference.vi.fit import VariationalFit
from tfp_augbeta.inference.vi.verification import FEWEST_DRAWS, Verdict, log_ratios
from tfp_augbeta.posterior.diagnostics import diagnose
from tfp_augbeta.posterior.record import Posterior
from tfp_augbeta.posterior.summary import convergence
from tfp_augbeta.spec.labelled import constants

MOST_SAMPLED_WORK = 400_000  # In `Problem.work`: about 100,000 rows, and some minutes of NUTS.
_LEAST_SAMPLED = 2000  # Fewer draws would often miss the ESS that a fit needs to be ok.
_MOST_WEIGHTED = 500  # Each importance weight costs an evaluation of the marginal log posterior.


def report_variational(
    fit: VariationalFit, verdict: Verdict, settings: Settings, random: np.random.Generator
) -> Posterior:
    """Draw from the surrogate, and report each failed check as a problem of the fit."""
    problem, surrogate = fit.objective.problem, verdict.surrogate
    geometry = Geometry(surrogate, fit.sites, np.zeros(len(fit.sites.factors)))
    x, values, effects, step = surrogate_draws(problem, geometry, settings, random)
    weighed = int(np.clip(WEIGHTS_BUDGET // fit.objective.work, FEWEST_DRAWS, _MOST_WEIGHTED))

    @cache
    def log_weights() -> np.ndarray:
        return log_ratios(fit.corrected, surrogate, x[:weighed])[0]

    details = {"elbo": fit.elbo, **verdict.figures, "sampled": False}
    problems = tuple(
        f"The variational fit failed a check: {doubt}. Do not rely on these estimates; fit with "
        "method='nuts'."
        for doubt in verdict.doubts
    )
    return Posterior("advi", values, effects, step, {}, details, problems, {}, log_weights)


def sampler_settings(problem: Problem, settings: Settings) -> Settings:
    """Choose a run of NUTS that gives the draws asked of ADVI, or for a screen just enough."""
    chains, least = (2, 0) if settings.brisk else (4, settings.draws)
    wanted = replace(settings, draws=max(least, _LEAST_SAMPLED))
    # `report_sampled` cuts each chain to a whole number of the steps between kept effects.
    draws = ceil(wanted.draws / chains) + 2 * wanted.effect_step(problem.dimension)
    return replace(settings, chains=chains, draws=draws)


def report_sampled(
    fit: VariationalFit, verdict: Verdict, sampled: Posterior, count: int
) -> Posterior:
    """Join NUTS's chains into ADVI's one run of `count` draws, with the problems of the chains."""
    table = convergence(sampled.values, set(constants(fit.objective.problem.specification)))
    found, step = diagnose(sampled, table), sampled.effect_step
    kept = sampled.statistics["diverging"].shape[1] // step

    def joined(chains: np.ndarray, each: int, total: int) -> np.ndarray:
        return np.concatenate(chains[:, :each])[None, :total]

    @cache
    def effects() -> dict[str, np.ndarray]:
        each = sampled.effects().items()
        return {name: joined(draws, kept, ceil(count / step)) for name, draws in each}

    values = {label: joined(draws, kept * step, count) for label, draws in sampled.values.items()}
    details = {"elbo": fit.elbo, **verdict.figures, **found.details}
    details |= {"sampled": True, "doubts": verdict.doubts}
    return Posterior("advi", values, effects, step, {}, details, tuple(found.problems))
