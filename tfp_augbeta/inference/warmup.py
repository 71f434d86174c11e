"""Tune the chains' pace. The variational fit has already given them their metric."""

from math import ceil
from statistics import NormalDist

import numpy as np

from tfp_augbeta.inference.chains import Chains, Pace, Stretch
from tfp_augbeta.inference.progress import Report

_ROUND = 10
_LENGTH = 100


def pace_for(step: float) -> Pace:
    """Space a tree's nodes about 0.68 apart, with a step no longer than this one.

    A standard normal turns back at pi, so seven nodes then end a tree at about 1.5 pi: well clear
    of 2 pi, where TFP's check misses the U-turn, and where successive draws are anticorrelated.
    The kernel's bookkeeping is paid for each node and not for each step.
    """
    stride = min(ceil(0.62 / step), 16)
    return Pace(min(step, 0.72 / stride), stride)


def _energy_error(acceptance: float) -> float:
    """Grows as the square of the step, in many dimensions."""
    return -NormalDist().inv_cdf(min(max(acceptance, 1e-3), 0.999) / 2)


def warm_up(chains: Chains, length: int | None, report: Report) -> tuple[Pace, list[Stretch], int]:
    """The pace to sample at, the last transitions of the later rounds, and the warm-up's length."""
    problem, length = chains.problem, length or _LENGTH
    # Where a gradient costs little beside start-up, shorter steps are free insurance.
    target = _energy_error(float(np.interp(problem.work, [5_000, 40_000], [0.93, 0.8])))
    rounds = np.diff(np.linspace(0, length, max(length // _ROUND, 5) + 1).round()).astype(int)
    step, ceiling = min(0.4, 0.7 * problem.dimension**-0.25), 0.72
    estimates, ends = [], []
    for number, count in enumerate(rounds):
        report("Warming up", rounds[:number].sum(), length)
        pace = pace_for(step)
        stretch = chains.advance(count, pace)
        acceptance = stretch.statistics["acceptance_rate"].mean()
        estimates.append(pace.step * np.clip((target / _energy_error(acceptance)) ** 0.5, 0.4, 1.6))
        step = float(np.exp(np.mean(np.log(estimates[len(estimates) // 2 :]))))
        if number >= 2:
            ends.append(
                Stretch(
                    stretch.positions[:, -1:], {k: v[:, -1:] for k, v in stretch.statistics.items()}
                )
            )
            if stretch.statistics["diverging"].any():
                ceiling = max(0.7 * pace.step, 0.15 * step)
        step = min(step, ceiling)
    return pace_for(step), ends, length
