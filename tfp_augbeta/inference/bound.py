"""The log posterior of the population parameters, with the group effects integrated out.

Subjects are integrated by importance weights on the transport's nodes. Outer factors are averaged
over fixed draws, which makes the result a lower bound. A plain ELBO for the subjects as well
would shrink the standard deviations of weakly informed effects by several posterior sds.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfp_augbeta.inference.cores import on_all_cores
from tfp_augbeta.inference.probe import Nodes, Reading, probe
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.quadrature import log_normal_density, spherical_rule
from tfp_augbeta.inference.transport import Sites
from tfp_augbeta.runtime import tf

_NODE_BUDGET = 400_000  # Units of Problem.work that cost next to nothing.


class Value(NamedTuple):
    """The bound and its gradient.

    `readings` has one evaluation for each outer draw. `noise` is the subjects' `[K, subjects]` mean
    noise, which is zero if the transport has their means right.
    """

    height: float
    gradient: np.ndarray
    readings: Sequence[Reading] = ()
    noise: Any = None

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.height) and np.isfinite(self.gradient).all())


class Bound:
    """Evaluates the bound under the sites that it was last given."""

    def __init__(self, problem: Problem, dtype: str, sites: Sites, random: np.random.Generator):
        self.problem, self.dtype, self._random = problem, dtype, random
        self.arrays = problem.tensors(problem.arrays, dtype)
        self.use(sites)
        shapes = problem.noise_shapes
        self._dimension, self._subjects = shapes[-1] if shapes else (0, problem.layout.mask.size)
        least = {1: 4, 2: 3, 3: 3}.get(self._dimension, 2)
        self._radii = problem.affordable(_NODE_BUDGET // (2 * max(self._dimension, 1)), least, 8)
        self.inner, self.probabilities = self._rule(random)
        self.draws = self.outer_draws(1 if problem.work > 50_000 else 2)
        self._ones = problem.tensors(np.ones(self._subjects), dtype)
        self._probe = self._program(self.draws[0])

    def _program(self, nodes: Nodes) -> Callable[..., Reading]:
        """The probe for as many nodes as these."""
        theta = self.problem.tensors(np.zeros(self.problem.structure.size), self.dtype)
        return self.problem.bind(probe, self.arrays, self.sites, nodes, theta, self._ones)

    @property
    def work(self) -> int:
        """A rough cost of one evaluation."""
        return self.problem.work * len(self.draws)

    def use(self, sites: Sites) -> None:
        self.sites = self.problem.tensors(sites, self.dtype)

    def _rule(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Nodes `[nodes, K, subjects]`, and their probabilities."""
        if not self._dimension:
            return np.zeros((1, 0, self._subjects), self.dtype), np.ones(1)
        nodes, masses = spherical_rule(self._dimension, self._radii, self._subjects, random)
        each = nodes.shape[1]
        return nodes.reshape(-1, *nodes.shape[2:]).astype(self.dtype), masses.repeat(each) / each

    def _nodes(
        self, outer: Sequence[np.ndarray], inner: np.ndarray, probabilities: np.ndarray
    ) -> Nodes:
        log_weights = np.log(probabilities)[:, None] - log_normal_density(inner, 1)
        noise = (*outer, inner) if self._dimension else ()
        return self.problem.tensors(Nodes(noise, log_weights), self.dtype)

    def outer_draws(self, pairs: int, random: np.random.Generator | None = None) -> list[Nodes]:
        """Opposite pairs of random signs, which are exact for a quadratic with no cross terms."""
        shapes, random = self.problem.noise_shapes[:-1], random or self._random
        signs = [[random.choice([-1.0, 1.0], shape) for shape in shapes] for _ in range(pairs)]
        draws = [[side * part for part in draw] for draw in signs for side in (1, -1)]
        return [
            self._nodes(draw, self.inner, self.probabilities)
            for draw in (draws if shapes else [[]])
        ]

    def read(self, theta: np.ndarray, nodes: Nodes, share: np.ndarray | None = None) -> Reading:
        """One evaluation, as tensors."""
        shares = self._ones if share is None else tf.constant(share, self.dtype)
        usual = nodes.log_weights.shape[0] == len(self.inner)
        program = self._probe if usual else self._program(nodes)
        return program(self.arrays, self.sites, nodes, tf.constant(theta, self.dtype), shares)

    def at(self, theta: np.ndarray) -> Value:
        return self.under(theta, self.draws)

    def under(self, theta: np.ndarray, draws: Sequence[Nodes]) -> Value:
        """The average over these draws of the outer factors, each with its nodes."""
        readings = [self.read(theta, nodes) for nodes in draws]
        with np.errstate(invalid="ignore", over="ignore"):
            heights = [r.subjects.numpy().sum(dtype=float) + float(r.rest) for r in readings]
            gradient = np.sum([r.gradient.numpy() for r in readings], axis=0, dtype=float)
            return Value(float(sum(heights)) / len(readings), gradient / len(readings), readings)

    def at_each(self, thetas: np.ndarray) -> list[Value]:
        """With the subjects' mean noise in place of the readings."""

        def evaluate(theta: np.ndarray) -> Value:
            value = self.at(theta)
            weights = sum(reading.weights.numpy() for reading in value.readings) / len(self.draws)
            return value._replace(readings=(), noise=np.einsum("mi,mki->ki", weights, self.inner))

        return on_all_cores(evaluate, thetas)
