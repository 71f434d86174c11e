"""Warm the chains up, draw, and keep what the fit needs."""

from collections.abc import Callable
from functools import cache

import numpy as np

from tfp_augbeta.inference.chains import Chains, Pace
from tfp_augbeta.inference.kernel import RUN
from tfp_augbeta.inference.progress import Report
from tfp_augbeta.inference.settings import EFFECT_BUDGET, Settings
from tfp_augbeta.inference.target import effects_at
from tfp_augbeta.inference.warmup import warm_up
from tfp_augbeta.posterior.record import Posterior

Check = Callable[[np.ndarray, np.ndarray], None]


class _Draws:
    """The population's coordinates and the statistics of every draw; whole positions of some."""

    def __init__(self, chains: Chains, settings: Settings):
        problem = chains.problem
        self.every = -(-settings.chains * settings.draws * problem.dimension // EFFECT_BUDGET)
        self.count, self._size = 0, problem.structure.size
        self._parts: list[tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]] = []

    def extend(self, chains: Chains, pace: Pace, count: int) -> None:
        positions, statistics = chains.advance(count, pace)
        kept = positions[:, -self.count % self.every :: self.every].astype("float32")
        self._parts.append((positions[..., : self._size].astype(float), kept, statistics))
        self.count += count

    def joined(self, part: int) -> np.ndarray:
        return np.concatenate([parts[part] for parts in self._parts], axis=1)

    def statistics(self) -> dict[str, np.ndarray]:
        rows = [parts[2] for parts in self._parts]
        found = {name: np.concatenate([row[name] for row in rows], axis=1) for name in rows[0]}
        kinds = {"n_steps": int, "diverging": bool, "reached_max_treedepth": bool}
        return {name: values.astype(kinds.get(name, float)) for name, values in found.items()}


def sample(chains: Chains, settings: Settings, check: Check, report: Report) -> Posterior:
    """Run NUTS. `check` sees some warm-up positions and their log densities before the draws."""
    problem = chains.problem
    pace, ends, length = warm_up(chains, settings.warmup, report)
    positions = np.concatenate([end.positions[:, 0] for end in ends])[-12:]
    check(positions, np.concatenate([end.statistics["lp"][:, 0] for end in ends])[-12:])
    # Short runs on large data keep the progress live and Ctrl-C prompt.
    run = int(np.clip(2e7 / (problem.work * pace.stride), 1, RUN))
    draws, problems = _Draws(chains, settings), []
    try:
        while draws.count < settings.draws:
            report("Sampling", draws.count, settings.draws)
            draws.extend(chains, pace, min(run, settings.draws - draws.count))
    except KeyboardInterrupt:
        if draws.count < 4:
            raise
        problems.append(
            f"Sampling was interrupted after {draws.count:,} of {settings.draws:,} draws a chain. "
            "Those draws are kept; fit again for the rest."
        )
    geometry, kept = chains.geometry, draws.joined(1)
    values = problem.labelled(geometry.surrogate.push(draws.joined(0))[0])
    effects = cache(lambda: effects_at(problem, geometry, kept))
    details = {"warmup": length, "step_size": pace.step, "stride": pace.stride}
    return Posterior(
        "nuts", values, effects, draws.every, draws.statistics(), details, tuple(problems)
    )
