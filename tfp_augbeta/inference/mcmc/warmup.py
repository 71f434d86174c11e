"""Tune the chains' pace. The variational fit has already given them their metric."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil, prod
from statistics import NormalDist

import numpy as np

from tfp_augbeta.inference.mcmc.chains import Chains, StepSettings
from tfp_augbeta.inference.progress import Report
from tfp_augbeta.inference.reparam.surrogate import Surrogate, skewed

_ROUND = 10
_FAR = 4.5  # In the site's sds: a subject that stays out there has a second mode.
_WINDOWS = (80, 120, 200, 200)


def settings_for_step(step: float, dimension: int) -> StepSettings:
    """Space a tree's nodes about 0.68 apart, with a step no longer than this one.

    A standard normal turns back at pi, so seven nodes then end a tree at about 1.5 pi: well clear
    of 2 pi, where TFP's check misses the U-turn, and where successive draws are anticorrelated.
    The kernel's bookkeeping is paid for each node and not for each step.
    """
    if step < 0.1 * dimension**-0.25:
        # A step this short has collapsed. Long trees would only delay the report of it.
        return StepSettings(step, 4, depth=6)
    stride = ceil(0.62 / step)
    return StepSettings(min(step, 0.72 / stride), stride)


def _energy_error(acceptance: float) -> float:
    """Grows as the square of the step, in many dimensions."""
    return -NormalDist().inv_cdf(min(max(acceptance, 1e-3), 0.999) / 2)


@dataclass
class Tuning:
    """How far a warm-up has come.

    Attributes
    ----------
    farthest
        How far out a subject has stayed for a round.
    ceiling, estimates, draws
        For this window: a limit on the step, each round's estimate of it, and the population's
        draws from the third round on.
    """

    step: float
    window: int = 0
    farthest: float = 0.0
    ceiling: float = 0.72
    estimates: list[float] = field(default_factory=list)
    draws: list[np.ndarray] = field(default_factory=list)


def warm_up(
    chains: Chains,
    length: int | None,
    report: Report,
    tuning: Tuning | None,
    save: Callable[[Tuning], None],
) -> tuple[StepSettings, int]:
    """The pace to sample at, and the warm-up's length. It goes on from any `tuning` given.

    Mostly one window is enough. If its draws show that the variational fit missed the posterior,
    they correct the metric and a longer window follows.
    """
    problem, windows = chains.problem, _WINDOWS if length is None else _split(length)
    tuning, chains.jumping = tuning or Tuning(min(0.4, 0.7 * problem.dimension**-0.25)), True
    while True:
        window = windows[tuning.window]
        rounds = np.diff(np.linspace(0, window, max(window // _ROUND, 5) + 1).round()).astype(int)
        for number in range(len(tuning.estimates), len(rounds)):
            report(
                "Warming up" + " further" * bool(tuning.window), int(rounds[:number].sum()), window
            )
            _tune(chains, rounds[number], tuning)
            save(tuning)
        if tuning.window == len(windows) - 1:
            break
        x = np.concatenate(tuning.draws, axis=1).reshape(-1, problem.structure.size)
        if _missed(x):
            chains.reshape(_corrected(chains.geometry.surrogate, x))
        elif length is None:
            break
        tuning = Tuning(tuning.step, tuning.window + 1, tuning.farthest)
    chains.jumping = tuning.farthest > _FAR
    return settings_for_step(tuning.step, problem.dimension), sum(windows[: tuning.window + 1])


def _split(length: int) -> tuple[int, ...]:
    return (length,) if length < 200 else (length // 3, length - length // 3)


def _tune(chains: Chains, count: int, tuning: Tuning) -> None:
    """Make one round of transitions, and correct the step."""
    problem, estimates = chains.problem, tuning.estimates
    # Where a gradient costs little beside start-up, shorter steps are free insurance.
    target = _energy_error(float(np.interp(problem.work, [3_000, 20_000], [0.93, 0.8])))
    subjects = problem.dimension - (prod(problem.noise_shapes[-1]) if problem.noise_shapes else 0)
    stepping = settings_for_step(tuning.step, problem.dimension)
    positions, statistics = chains.advance(count, stepping)
    change = (target / _energy_error(statistics["acceptance_rate"].mean())) ** 0.5
    estimates.append(stepping.step * np.clip(change, 0.4, 1.6))
    step = float(np.exp(np.mean(np.log(estimates[len(estimates) // 2 :]))))
    if len(estimates) > 2:
        tuning.draws.append(positions[..., : problem.structure.size].astype(float, order="C"))
        far = np.abs(positions[..., subjects:].mean(axis=1)).max(initial=0)
        tuning.farthest = max(tuning.farthest, float(far))
        if statistics["diverging"].any():
            tuning.ceiling = max(0.7 * stepping.step, 0.15 * step)
    tuning.step = min(step, tuning.ceiling)


def _missed(x: np.ndarray) -> bool:
    squares = np.square(x).mean(axis=0)
    return bool(squares.max() > 3 or squares.min() < 0.2)


def _corrected(surrogate: Surrogate, x: np.ndarray) -> Surrogate:
    """Match the draws' mean and covariance, with correlations shrunk if the draws are few."""
    parts = skewed(x, surrogate.skew)[0]
    covariance = np.atleast_2d(np.cov(parts.T))
    belief = len(x) / (len(x) + 20 * x.shape[1])
    covariance = belief * covariance + np.diag((1 - belief) * np.diag(covariance) + 0.01)
    root = np.linalg.cholesky(covariance)
    return surrogate._replace(
        mean=surrogate.mean + surrogate.scale @ parts.mean(axis=0), scale=surrogate.scale @ root
    )
