"""Advance a set of NUTS chains together, each on a core of its own."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tfp_augbeta.backend.cores import on_all_cores
from tfp_augbeta.backend.runtime import tf
from tfp_augbeta.errors import FitError
from tfp_augbeta.inference.marginal.posterior import MarginalPosterior
from tfp_augbeta.inference.mcmc.jumps import Jumps
from tfp_augbeta.inference.mcmc.kernel import MOST_DEPTH, RUN, STATISTICS, State, run_chain
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.reparam.sites import first_sites
from tfp_augbeta.inference.reparam.surrogate import Surrogate, normal_surrogate
from tfp_augbeta.inference.reparam.target import Geometry
from tfp_augbeta.inference.settings import Settings
from tfp_augbeta.joint.arrays import Arrays

# A chain tries starting points with these spreads until one is finite.
SPREADS = (2, 2, 2, 1, 1, 0.5, 0.1, 0)
NOWHERE_FINITE = "The log density is not finite anywhere near the variational fit."
_FAR_BELOW = -1e30  # A state has this log density until a finite one is computed.
_ROUNDING = 1e-4  # A restored log density may be off by this, times the root of the work.


class StepSettings(NamedTuple):
    """These are the step size, the leapfrog steps between tree nodes, and the tree depth limit."""

    step: float
    stride: int
    depth: int = MOST_DEPTH


class Stretch(NamedTuple):
    """This holds a run's positions `[chains, count, dimension]` and stats `[chains, count]`."""

    positions: np.ndarray
    statistics: dict[str, np.ndarray]


class Jumpless(NamedTuple):
    """This stands in for a `MarginalPosterior` when the chains make no `Jumps` between modes."""

    problem: Problem
    dtype: str


def first_geometry(problem: Problem) -> Geometry:
    """Make a geometry that has the right shapes for compiling, and needs no fit."""
    theta = problem.start()
    surrogate = normal_surrogate(theta, np.eye(len(theta)))
    return Geometry(surrogate, first_sites(problem, theta), np.zeros(len(problem.noise_shapes)))


def kernel_arguments(
    problem: Problem, dtype: str, batch: tuple[int, ...], seeds: np.ndarray
) -> Any:
    """Make example arguments for compiling a kernel, with which it makes no transition."""
    nothing = np.zeros((*batch, problem.dimension))
    example = problem.arrays, first_geometry(problem), State(nothing, np.zeros(batch), nothing), 0.0
    return problem.tensors((*example, np.array([0, 1, 1], np.int32), seeds), dtype)


class Chains:
    """This runs the chains. Each has its own random stream, so thread timing changes nothing.

    While `jumping` is set, the subjects are offered jumps after each run of transitions.
    """

    RECENT = 12  # The check of float32 sees this many of the chains' latest states.

    def __init__(
        self,
        marginal: MarginalPosterior | Jumpless,
        kernel: Callable[..., Any],
        arrays: Arrays,
        geometry: Geometry,
        randoms: list[np.random.Generator],
    ):
        self.problem, self.geometry = marginal.problem, geometry
        self._kernel, self._dtype, self._randoms = kernel, marginal.dtype, randoms
        self._arrays, self._geometry = self._placed(arrays, geometry)
        self._jumps = None
        if isinstance(marginal, MarginalPosterior) and geometry.sites.factors:
            self._jumps = Jumps(marginal, geometry)
        self.jumping = False
        self._states: list[State] = []
        self._recent: deque[tuple[Any, Any]] = deque(maxlen=self.RECENT)

    @staticmethod
    def compile(problem: Problem, dtype: str, settings: Settings) -> Callable[..., Any]:
        """Trace and compile. This needs only shapes, so it overlaps the variational fit."""
        arguments = kernel_arguments(problem, dtype, (), np.zeros(RUN, np.uint64))
        kernel = problem.bind(run_chain, *arguments)
        kernel(*arguments)
        return kernel

    def _placed(self, arrays: Arrays, geometry: Geometry) -> tuple[Any, Geometry]:
        return self.problem.tensors((arrays, geometry), self._dtype)

    def _seeds(self, random: np.random.Generator) -> np.ndarray:
        return random.integers(2**64, size=RUN, dtype=np.uint64)

    def _run(
        self, state: State, random: np.random.Generator, stepping: StepSettings, count: int
    ) -> tuple[State, Any, Any]:
        step, seeds = tf.constant(stepping.step, self._dtype), tf.constant(self._seeds(random))
        plan = tf.constant([count, stepping.stride, stepping.depth])
        return self._kernel(self._arrays, self._geometry, state, step, plan, seeds)

    def _state_at(self, position: np.ndarray, random: np.random.Generator) -> State:
        """Compute the log density and gradient at a position, by a transition of step size zero.

        The transition starts from a very low log density, so it is accepted unless it finds NaN.
        """
        blank = State(position, np.full(position.shape[:-1], _FAR_BELOW), np.zeros_like(position))
        return self._run(
            self.problem.tensors(blank, self._dtype), random, StepSettings(0.0, 1, 1), 1
        )[0]

    def start(self, superchains: int | None = None) -> None:
        """Start the chains, with θ twice as dispersed as in the variational fit."""
        self._states = on_all_cores(self._overdispersed, self._randoms)

    def _point(self, random: np.random.Generator, spread: float) -> np.ndarray:
        position = random.standard_normal(self.problem.dimension) * min(spread, 1)
        position[: self.problem.structure.size] *= max(spread, 1)
        return position

    def _overdispersed(self, random: np.random.Generator) -> State:
        for spread in SPREADS:
            state = self._state_at(self._point(random, spread), random)
            if is_finite(state):
                return state
        raise FitError(NOWHERE_FINITE)

    def advance(self, count: int, stepping: StepSettings) -> Stretch:
        """Make up to `RUN` transitions in every chain."""
        positions, rows = self._moved(count, stepping)
        self._recent.extend(self._ends())
        statistics = np.ascontiguousarray(rows).transpose(2, 0, 1)
        return Stretch(positions, dict(zip(STATISTICS, statistics, strict=True)))

    def _moved(self, count: int, stepping: StepSettings) -> tuple[np.ndarray, np.ndarray]:
        positions = np.empty((len(self._states), count, self.problem.dimension), self._dtype)

        def one(chain: int) -> tuple[State, np.ndarray]:
            random = self._randoms[chain]
            state, visited, rows = self._run(self._states[chain], random, stepping, count)
            positions[chain] = np.asarray(visited)[:count]
            if self.jumping and self._jumps:
                moved = self._state_at(self._jumped(state.position.numpy(), random), random)
                state = moved if is_finite(moved) else state
            return state, np.asarray(rows)[:count]

        states, rows = zip(*on_all_cores(one, range(len(self._states))), strict=True)
        self._states = list(states)
        return positions, np.stack(rows)

    def _jumped(self, position: np.ndarray, random: np.random.Generator) -> np.ndarray:
        assert self._jumps
        return self._jumps.move(self.geometry.surrogate, position, random)

    def _ends(self) -> list[tuple[Any, Any]]:
        return [(state.position, state.log_density) for state in self._states]

    def _use(self, surrogate: Surrogate) -> None:
        self.geometry = self.geometry._replace(surrogate=surrogate)
        tensors = self.problem.tensors(surrogate, self._dtype)
        self._geometry = self._geometry._replace(surrogate=tensors)

    def reshape(self, surrogate: Surrogate) -> None:
        """Use a new surrogate as the metric for θ, leaving each chain at the same θ."""
        old = self.geometry.surrogate
        self._use(surrogate)
        self._recent.clear()
        self._follow(old)

    def _in_new_metric(self, old: Surrogate, position: np.ndarray) -> np.ndarray:
        position, size = position.astype(float), self.problem.structure.size
        position[:size] = self.geometry.surrogate.inverse(old.at(position[:size]))
        return position

    def _follow(self, old: Surrogate) -> None:
        for chain, random in enumerate(self._randoms):
            position = self._in_new_metric(old, self._states[chain].position.numpy())
            state = self._state_at(position, random)
            self._states[chain] = state if is_finite(state) else self._overdispersed(random)

    def recent(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions at which the last few runs ended, and their log densities."""
        positions, densities = zip(*self._recent, strict=True)
        return np.array(positions), np.array(densities)

    def snapshot(self, with_recent: bool) -> dict[str, Any]:
        """Return all that the next transitions depend on, as plain values."""
        recent = list(self._recent) if with_recent else []
        return {
            **tf.nest.map_structure(np.asarray, {"states": self._states, "recent": recent}),
            "surrogate": self.geometry.surrogate,
            "jumping": self.jumping,
            "randoms": [random.bit_generator.state for random in self._randoms],
        }

    def restore(self, snapshot: dict[str, Any]) -> bool:
        """Go back to a snapshot, and say whether its log densities match this model's."""
        self._use(Surrogate(*snapshot["surrogate"]))
        self._states = [self.problem.tensors(State(*s), self._dtype) for s in snapshot["states"]]
        self._recent.extend(snapshot["recent"])
        self.jumping = snapshot["jumping"]
        for random, state in zip(self._randoms, snapshot["randoms"], strict=True):
            random.bit_generator.state = state
        spare = np.random.default_rng(0)
        found = [self._state_at(position, spare)[1] for position, _, _ in snapshot["states"]]
        saved = [state.log_density for state in self._states]
        rounding = _ROUNDING * self.problem.work**0.5  # Another machine may sum in another order.
        return np.allclose(found, saved, rtol=0, atol=rounding)


def is_finite(state: State) -> Any:
    """Say, for each chain of the state, whether its log density is finite."""
    return np.asarray(state.log_density) > _FAR_BELOW / 2
