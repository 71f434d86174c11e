"""Report the variational fit, with the checks that say whether to trust it."""

from collections.abc import Callable
from functools import cache

import numpy as np

from tfp_augbeta.errors import some
from tfp_augbeta.inference.cohort import Cohort
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.quadrature import balanced_draws, log_normal_density
from tfp_augbeta.inference.settings import Settings
from tfp_augbeta.inference.surrogate import Surrogate
from tfp_augbeta.inference.target import Geometry, effects_at
from tfp_augbeta.inference.tilt import Tilted
from tfp_augbeta.inference.variational import VariationalFit
from tfp_augbeta.posterior import psis
from tfp_augbeta.posterior.record import Posterior

_REMEDY = "Do not rely on these estimates; fit with method='nuts'."
_FEWEST = 30  # Draws to weigh against the posterior, however large the data.
_UNEVEN = 0.3  # If the weights keep less than this share of the draws, milder signs count.


def report_variational(
    fit: VariationalFit, settings: Settings, random: np.random.Generator
) -> Posterior:
    """Draw from the surrogate, and weigh some draws against the posterior."""
    problem, size = fit.bound.problem, len(fit.surrogate.mean)
    cohort = isinstance(fit.bound, Cohort)
    least = _FEWEST if cohort else int(np.clip(4 * size, 50, 100))
    count = problem.affordable(6_000_000 * problem.work // fit.bound.work, least, 1000)
    checked = random.standard_normal((count, size))
    ratios, gradients = _log_ratios(fit.tilted, fit.surrogate, checked)
    problems = []
    if not fit.drift < 0.5:
        problems.append(f"The variational fit did not converge. {_REMEDY}")
    pareto_k, efficiency, moved = _importance_check(fit, checked, ratios)
    if efficiency < 0.05 or (pareto_k > 0.7 and efficiency < _UNEVEN) or moved:
        where = f" of {some(moved)}" if moved else ""
        problems.append(
            f"The variational fit is a poor match to the posterior{where}: "
            f"its importance weights have Pareto k {pareto_k:.2f} and keep {efficiency:.0%} of "
            f"the draws. {_REMEDY}"
        )
    node_error = float(np.linalg.norm(fit.surrogate.scale.T @ fit.tilted.gap))
    if isinstance(fit.bound, Cohort):
        node_error = float(np.abs(fit.surrogate.scale.T @ fit.bound.last_change).max())
    if node_error > (0.5 if cohort else 1.5) and (noise := _node_noise(fit)) > 0.5:
        problems.append(
            "The subjects' effects are too far from normal for the variational fit: another set "
            f"of nodes moves it by {noise:.1f} sds. {_REMEDY}"
        )
    surrogate = fit.surrogate
    if np.isfinite(gradients).all() and count > 3 * size:
        if np.linalg.norm(surrogate.excess(checked, gradients), 2) > 1:
            problems.append(
                "The posterior has a funnel or a bend that the variational fit cannot follow, so "
                f"some intervals are much too narrow. {_REMEDY}"
            )
        surrogate = surrogate.widened(checked, gradients)
    geometry = Geometry(surrogate, fit.sites, np.zeros(len(fit.sites.factors)))
    x, values, effects, step = surrogate_draws(problem, geometry, settings, random)

    weighed = int(np.clip(50_000_000 // fit.bound.work, _FEWEST, 500))

    @cache
    def log_weights() -> np.ndarray:
        return _log_ratios(fit.tilted, surrogate, x[:weighed])[0]

    details = {
        "elbo": fit.elbo,
        "pareto_k": pareto_k,
        "efficiency": efficiency,
        "node_error": node_error,
        "drift": fit.drift,
    }
    return Posterior("advi", values, effects, step, {}, details, tuple(problems), {}, log_weights)


def is_nearly_exact(posterior: Posterior) -> bool:
    """Whether the checks leave more nodes and draws nothing to improve."""
    details = posterior.details
    return not posterior.problems and details["efficiency"] > 0.75 and details["node_error"] < 0.75


def surrogate_draws(
    problem: Problem, geometry: Geometry, settings: Settings, random: np.random.Generator
) -> tuple[np.ndarray, dict[str, np.ndarray], Callable[[], dict[str, np.ndarray]], int]:
    """Standard normal draws, the labels' values at them, and the effects at every few of them."""
    size = problem.structure.size
    step, noise_seed = settings.effect_step(problem.dimension), random.integers(2**63)
    # The draws that keep their effects come in opposite pairs, which makes their means exact.
    pairs = max(-(-settings.draws // 2), size)
    order = np.argsort(np.arange(settings.draws) % step, kind="stable")
    x = _paired(balanced_draws(pairs, size, random)[:pairs], settings.draws)[np.argsort(order)]

    @cache
    def effects() -> dict[str, np.ndarray]:
        shape = -(-len(x[::step]) // 2), problem.dimension - size
        half = np.random.default_rng(noise_seed).standard_normal(shape, np.float32)
        noise = _paired(half, len(x[::step]))
        return effects_at(problem, geometry, np.hstack([x[::step], noise], dtype="float32")[None])

    return x, problem.labelled(geometry.surrogate.at(x)[None]), effects, step


def _paired(half: np.ndarray, count: int) -> np.ndarray:
    return np.stack([half, -half], axis=1).reshape(2 * len(half), -1)[:count]


def _log_ratios(
    tilted: Tilted, surrogate: Surrogate, x: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of the posterior to the surrogate, and the posterior's gradients."""
    thetas, log_dets = surrogate.push(x)
    # A few at a time, since each value holds its subjects' noise.
    parts = np.array_split(thetas, 1 + len(thetas) * tilted.problem.dimension // 20_000_000)
    heights, gradients = zip(*(v[:2] for part in parts for v in tilted.at_each(part)), strict=True)
    return np.array(heights) + log_dets - log_normal_density(x), np.array(gradients)


def _node_noise(fit: VariationalFit) -> float:
    """How far two independent corrections of the bound disagree, in sds."""
    first, second = (Tilted(fit.bound, fit.surrogate.mean, seed).gap for seed in (0, 1))
    return float(np.abs(fit.surrogate.scale.T @ (first - second)).max() / np.sqrt(2))


def _importance_check(
    fit: VariationalFit, x: np.ndarray, ratios: np.ndarray
) -> tuple[float, float, list[str]]:
    """Pareto k, the effective share of the draws, and the labels that the weights move."""
    problem, count = fit.bound.problem, len(x)
    if not np.isfinite(ratios).all():
        return np.inf, 0.0, []
    (weights,), (pareto_k,) = psis.smoothed(ratios[None])
    efficiency = float(1 / (count * weights @ weights))
    limit = max(0.5, 3 * np.linalg.norm(weights - 1 / count))

    def is_moved(values: np.ndarray) -> bool:
        mean, sd = weights @ values, values.std()
        wider = efficiency < _UNEVEN and weights @ np.square(values - mean) > (1.3 * sd) ** 2
        return wider or abs(mean - values.mean()) > limit * sd

    labelled = problem.labelled(fit.surrogate.at(x))
    moved = [label for label, values in labelled.items() if np.ptp(values) and is_moved(values)]
    return float(pareto_k), efficiency, moved
