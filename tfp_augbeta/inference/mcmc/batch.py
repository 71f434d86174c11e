"""Run the chains as a batch dimension of one compiled loop, which suits an accelerator."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tfp_augbeta.backend.cores import on_all_cores
from tfp_augbeta.backend.runtime import Tensor, tf
from tfp_augbeta.backend.samplers import StockSampler
from tfp_augbeta.errors import FitError
from tfp_augbeta.inference.mcmc.chains import (
    NOWHERE_FINITE,
    SPREADS,
    Chains,
    StepSettings,
    is_finite,
    kernel_arguments,
)
from tfp_augbeta.inference.mcmc.kernel import RUN, State, transitions
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.reparam.surrogate import Surrogate
from tfp_augbeta.inference.reparam.target import Geometry, log_density
from tfp_augbeta.inference.settings import Settings
from tfp_augbeta.joint.arrays import Arrays
from tfp_augbeta.joint.structure import Structure


def run_batch(
    structure: Structure,
    arrays: Arrays,
    geometry: Geometry,
    state: State,
    step_size: Tensor,
    plan: Tensor,
    seeds: Tensor,
) -> tuple[State, Tensor, Tensor]:
    """Do as `run_chain` does, for positions `[chains, dimension]` and `int32` seeds `[RUN, 2]`."""

    def target(position: Tensor) -> Tensor:
        return log_density(structure, arrays, geometry, position)

    return transitions(StockSampler, target, state, step_size, plan, seeds)


def batch_arguments(problem: Problem, dtype: str, chains: int) -> Any:
    """Make example arguments with the shapes that `run_batch` takes."""
    return kernel_arguments(problem, dtype, (chains,), np.zeros((RUN, 2), np.int32))


class Batch(Chains):
    """These chains advance as one batch, held in `_states`, with one call for each run."""

    @staticmethod
    def compile(problem: Problem, dtype: str, settings: Settings) -> Callable[..., Any]:
        arguments = batch_arguments(problem, dtype, settings.chains)
        kernel = problem.bind(run_batch, *arguments)
        kernel(*arguments)
        return kernel

    def _seeds(self, random: np.random.Generator) -> np.ndarray:
        return random.integers(-(2**31), 2**31, size=(RUN, 2), dtype=np.int32)

    def start(self, superchains: int | None = None) -> None:
        """The chains of a superchain start from one point, as nested R-hat requires."""
        self._states = [self._starts(superchains or len(self._randoms))]

    def _starts(self, distinct: int) -> State:
        each, found = len(self._randoms) // distinct, None
        for spread in SPREADS:
            points = [self._point(random, spread) for random in self._randoms[::each]]
            state = self._state_at(np.repeat(points, each, axis=0), self._randoms[0])
            found = state if found is None else _finite_or(found, state)
            if is_finite(found).all():
                return found
        raise FitError(NOWHERE_FINITE)

    def _moved(self, count: int, stepping: StepSettings) -> tuple[np.ndarray, np.ndarray]:
        state, positions, rows = self._run(self._states[0], self._randoms[0], stepping, count)
        if self.jumping and self._jumps:
            pairs = zip(state.position.numpy(), self._randoms, strict=True)
            jumped = np.stack(on_all_cores(lambda pair: self._jumped(*pair), pairs))
            state = _finite_or(self._state_at(jumped, self._randoms[0]), state)
        self._states = [state]
        return positions[:count].numpy().swapaxes(0, 1), rows[:count].numpy().swapaxes(0, 1)

    def _follow(self, old: Surrogate) -> None:
        positions = [self._in_new_metric(old, row) for row in self._states[0].position.numpy()]
        state = self._state_at(np.stack(positions), self._randoms[0])
        if not is_finite(state).all():
            state = _finite_or(state, self._starts(len(positions)))
        self._states = [state]

    def _ends(self) -> list[tuple[Any, Any]]:
        positions, densities, _ = self._states[0]
        last = slice(-self.RECENT, None)
        return list(zip(positions[last], densities[last], strict=True))


def _finite_or(state: State, other: State) -> State:
    """For each chain, take `state` if its log density is finite, and otherwise `other`."""
    finite = is_finite(state)
    masks = finite[:, None], finite, finite[:, None]
    return State(*map(tf.where, masks, state, other, strict=True))
