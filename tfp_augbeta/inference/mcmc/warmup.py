"""Tune the chains' step size. The variational fit has already given them their metric."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil, prod
from statistics import NormalDist

import numpy as np

from tfp_augbeta.inference.mcmc.chains import Chains, StepSettings
from tfp_augbeta.inference.progress import Report
from tfp_augbeta.inference.reparam.surrogate import Surrogate, skewed
from tfp_augbeta.inference.tuning import CHEAP_GRADIENT, COSTLY_GRADIENT

_ROUND = 10  # The step size is corrected after each round of about this many transitions.
_FAR = 4.5  # In the site's sds: a subject that stays out there has a second mode.
_WINDOWS = (80, 120, 200, 200)  # The lengths of the windows. Usually only the first is run.
_COLLAPSED_STEP = 0.1  # A step under this, times dimension ** -0.25, has collapsed.
_COLLAPSED_STRIDE = 4  # Such a step gets this many leapfrog steps between tree nodes,
_COLLAPSED_DEPTH = 6  # and this limit on the tree depth.
_LEAST_SPACING = 0.62  # Tree nodes are at least this far apart,
_MOST_SPACING = 0.72  # and at most this far. `settings_for_step` gives the reason.
_FIRST_STEP = 0.7  # Warm-up starts from this step size, times dimension ** -0.25,
_LONGEST_FIRST_STEP = 0.4  # or from this one if it is shorter.
_FEWEST_ROUNDS = 5  # Even a short window corrects the step size this many times.
_SHORTEST_SPLIT = 200  # A given warm-up this long has two windows, so its metric can be corrected.
_USUAL_ACCEPTANCE = 0.8  # The target acceptance rate, which is also Stan's default.
_HIGH_ACCEPTANCE = 0.93  # The target where gradients are cheap.
_LEAST_CHANGE = 0.4  # One round's noisy estimate is at least this multiple of its step,
_MOST_CHANGE = 1.6  # and at most this one.
_DISCARDED_ROUNDS = 2  # A window's first rounds still depend on where the chains began it.
_AFTER_DIVERGENCE = 0.7  # A divergence caps the step at this share of the one that diverged,
_LOWEST_CAP = 0.15  # but at no less than this share of the step that the acceptance rate suggests.
_MOST_SQUARE = 3  # The metric is corrected if a coordinate's mean square, ideally 1, is over this
_LEAST_SQUARE = 0.2  # or under this.
_SHRINKAGE_DRAWS = 20  # With this many draws a parameter, their correlations are shrunk by half.
_RIDGE = 0.01  # This is added to their variances, in case a coordinate has not moved.


def settings_for_step(step: float, dimension: int) -> StepSettings:
    """Space a tree's nodes about 0.68 apart, with a step no longer than this one.

    A standard normal turns back at pi, so seven nodes then end a tree at about 1.5 pi: well clear
    of 2 pi, where TFP's check misses the U-turn, and where successive draws are anticorrelated.
    The kernel's bookkeeping is paid for each node and not for each step.
    """
    if step < _COLLAPSED_STEP * dimension**-0.25:
        # A step this short has collapsed. Long trees would only delay the report of it.
        return StepSettings(step, _COLLAPSED_STRIDE, depth=_COLLAPSED_DEPTH)
    stride = ceil(_LEAST_SPACING / step)
    return StepSettings(min(step, _MOST_SPACING / stride), stride)


def _energy_error(acceptance: float) -> float:
    """Convert an acceptance rate to the energy error's scale, which grows as the step squared."""
    return -NormalDist().inv_cdf(min(max(acceptance, 1e-3), 0.999) / 2)


@dataclass
class Tuning:
    """This is the state of a warm-up, from which it can resume.

    Attributes
    ----------
    farthest
        The largest mean over a round of any subject's noise, in its site's sds.
    ceiling, estimates, draws
        For this window: a limit on the step, each round's estimate of it, and the population's
        draws from the third round on.
    """

    step: float
    window: int = 0
    farthest: float = 0.0
    ceiling: float = _MOST_SPACING
    estimates: list[float] = field(default_factory=list)
    draws: list[np.ndarray] = field(default_factory=list)


def warm_up(
    chains: Chains,
    length: int | None,
    report: Report,
    tuning: Tuning | None,
    save: Callable[[Tuning], None],
) -> tuple[StepSettings, int]:
    """Return the step settings and the warm-up's length, resuming from any `tuning` given.

    Mostly one window is enough. If its draws show that the variational fit missed the posterior,
    they correct the metric and a longer window follows.
    """
    problem, windows = chains.problem, _WINDOWS if length is None else _split(length)
    tuning, chains.jumping = (
        tuning or Tuning(min(_LONGEST_FIRST_STEP, _FIRST_STEP * problem.dimension**-0.25)),
        True,
    )
    while True:
        window = windows[tuning.window]
        rounds = np.diff(
            np.linspace(0, window, max(window // _ROUND, _FEWEST_ROUNDS) + 1).round()
        ).astype(int)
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
    return (length,) if length < _SHORTEST_SPLIT else (length // 3, length - length // 3)


def _tune(chains: Chains, count: int, tuning: Tuning) -> None:
    """Make one round of transitions, and correct the step."""
    problem, estimates = chains.problem, tuning.estimates
    # Where a gradient costs little beside start-up, shorter steps are free insurance.
    target = _energy_error(
        float(
            np.interp(
                problem.work,
                [CHEAP_GRADIENT, COSTLY_GRADIENT],
                [_HIGH_ACCEPTANCE, _USUAL_ACCEPTANCE],
            )
        )
    )
    subjects = problem.dimension - (prod(problem.noise_shapes[-1]) if problem.noise_shapes else 0)
    stepping = settings_for_step(tuning.step, problem.dimension)
    positions, statistics = chains.advance(count, stepping)
    change = (target / _energy_error(statistics["acceptance_rate"].mean())) ** 0.5
    estimates.append(stepping.step * np.clip(change, _LEAST_CHANGE, _MOST_CHANGE))
    step = float(np.exp(np.mean(np.log(estimates[len(estimates) // 2 :]))))
    if len(estimates) > _DISCARDED_ROUNDS:
        tuning.draws.append(positions[..., : problem.structure.size].astype(float, order="C"))
        far = np.abs(positions[..., subjects:].mean(axis=1)).max(initial=0)
        tuning.farthest = max(tuning.farthest, float(far))
        if statistics["diverging"].any():
            tuning.ceiling = max(_AFTER_DIVERGENCE * stepping.step, _LOWEST_CAP * step)
    tuning.step = min(step, tuning.ceiling)


def _missed(x: np.ndarray) -> bool:
    squares = np.square(x).mean(axis=0)
    return bool(squares.max() > _MOST_SQUARE or squares.min() < _LEAST_SQUARE)


def _corrected(surrogate: Surrogate, x: np.ndarray) -> Surrogate:
    """Match the draws' mean and covariance, with correlations shrunk if the draws are few."""
    parts = skewed(x, surrogate.skew)[0]
    covariance = np.atleast_2d(np.cov(parts.T))
    belief = len(x) / (len(x) + _SHRINKAGE_DRAWS * x.shape[1])
    covariance = belief * covariance + np.diag((1 - belief) * np.diag(covariance) + _RIDGE)
    root = np.linalg.cholesky(covariance)
    return surrogate._replace(
        mean=surrogate.mean + surrogate.scale @ parts.mean(axis=0), scale=surrogate.scale @ root
    )
