"""A set of chains that advance together, each on a core of its own."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tfp_augbeta.errors import FitError
from tfp_augbeta.inference.kernel import MOST_DEPTH, RUN, STATISTICS, State, run_chain
from tfp_augbeta.inference.problem import Problem, on_all_cores
from tfp_augbeta.inference.sites import first_sites
from tfp_augbeta.inference.surrogate import normal_surrogate
from tfp_augbeta.inference.target import Geometry
from tfp_augbeta.joint.arrays import Arrays
from tfp_augbeta.runtime import tf

_FAR_BELOW = -1e30


class Pace(NamedTuple):
    """The leapfrog's step, and how many steps lie between the nodes of a tree."""

    step: float
    stride: int


class Stretch(NamedTuple):
    """Consecutive transitions: `[chains, count, dimension]`, and `[chains, count]` for each name."""

    positions: np.ndarray
    statistics: dict[str, np.ndarray]


def compile_kernel(problem: Problem, dtype: str) -> Callable[..., Any]:
    """Trace and compile the kernel. It needs only shapes, so this can overlap the variational fit."""
    theta, nothing = problem.start(), np.zeros(problem.dimension)
    surrogate = normal_surrogate(theta, np.eye(len(theta)))
    geometry = Geometry(surrogate, first_sites(problem, theta), np.zeros(len(problem.noise_shapes)))
    example = problem.arrays, geometry, State(nothing, 0.0, nothing), 0.0
    arguments = problem.tensors((*example, np.int32([0, 1, 1]), np.zeros(RUN, np.uint64)), dtype)
    kernel = problem.bind(run_chain, *arguments)
    kernel(*arguments)
    return kernel


class Chains:
    """The chains' states. Each has its own random stream, so the cores' timing changes nothing."""

    def __init__(
        self,
        problem: Problem,
        kernel: Callable[..., Any],
        dtype: str,
        arrays: Arrays,
        geometry: Geometry,
        randoms: list[np.random.Generator],
    ):
        self.problem, self.geometry = problem, geometry
        self._kernel, self._dtype, self._randoms = kernel, dtype, randoms
        self._arrays, self._geometry = problem.tensors((arrays, geometry), dtype)
        self.states = on_all_cores(self._overdispersed, randoms)

    def _run(
        self, state: State, random: np.random.Generator, pace: Pace, count: int, depth: int
    ) -> tuple[State, Any, Any]:
        step = tf.constant(pace.step, self._dtype)
        seeds = tf.constant(random.integers(2**64, size=RUN, dtype=np.uint64))
        plan = tf.constant([count, pace.stride, depth])
        return self._kernel(self._arrays, self._geometry, state, step, plan, seeds)

    def _state_at(self, position: np.ndarray, random: np.random.Generator) -> State:
        """A step of length zero from a very low density is sure to be accepted, unless NaN."""
        blank = State(position, _FAR_BELOW, np.zeros_like(position))
        return self._run(self.problem.tensors(blank, self._dtype), random, Pace(0.0, 1), 1, 1)[0]

    def _overdispersed(self, random: np.random.Generator) -> State:
        """The population parameters start twice as spread as the variational fit has them."""
        for spread in (2, 2, 2, 1, 1, 0.5, 0.1, 0):
            position = random.standard_normal(self.problem.dimension) * min(spread, 1)
            position[: self.problem.structure.size] *= max(spread, 1)
            state = self._state_at(position, random)
            if float(state.log_density) > _FAR_BELOW / 2:
                return state
        raise FitError("The log density is not finite anywhere near the variational fit.")

    def advance(self, count: int, pace: Pace) -> Stretch:
        """Make up to `RUN` transitions in every chain."""

        def one(chain: int) -> tuple[State, np.ndarray, np.ndarray]:
            state, *records = self._run(
                self.states[chain], self._randoms[chain], pace, count, MOST_DEPTH
            )
            return state, records[0].numpy()[:count], records[1].numpy()[:count]

        states, positions, rows = zip(*on_all_cores(one, range(len(self.states))), strict=True)
        self.states = list(states)
        return Stretch(
            np.stack(positions), dict(zip(STATISTICS, np.moveaxis(rows, -1, 0), strict=True))
        )
