"""Evaluate the log posterior of the population parameters, with the effects integrated out.

Subjects are integrated by importance weights on the transport's nodes. Outer factors are averaged
over fixed draws, which makes the result a lower bound. A plain ELBO for the subjects as well
would shrink the standard deviations of weakly informed effects by several posterior sds.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfp_augbeta.backend.cores import on_all_cores
from tfp_augbeta.backend.runtime import tf
from tfp_augbeta.inference.marginal.batched import BatchedTerms, batched_marginal_log_prob
from tfp_augbeta.inference.marginal.log_prob import MarginalTerms, Nodes
from tfp_augbeta.inference.marginal.quadrature import log_normal_density, spherical_rule
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.reparam.transport import Sites
from tfp_augbeta.inference.tuning import NODE_BUDGET, SMALL_WORK, TWO_PAIRS_WORK

_POINTS = 16  # A small model is evaluated at up to this many values of θ in one call.
_FEWEST_RADII_BY_EFFECTS = {1: 4, 2: 3, 3: 3}  # Fewer effects give fewer nodes on each radius.
_FEWEST_RADII = 2  # With four or more effects a subject, this gives at least 16 nodes.
_MOST_RADII = 8  # For one effect, this is Gauss-Hermite quadrature with 16 nodes.


class Value(NamedTuple):
    """This is the marginal log posterior and its gradient at one θ.

    `noise` is the `[K, subjects]` mean noise: zero if the transport has the means right.
    """

    log_prob: float
    gradient: np.ndarray
    noise: Any = None

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.log_prob) and np.isfinite(self.gradient).all())


class MarginalPosterior:
    """This evaluates the marginal log posterior, using the sites that it was last given."""

    def __init__(self, problem: Problem, dtype: str, sites: Sites, random: np.random.Generator):
        self.problem, self.dtype, self._random = problem, dtype, random
        self.arrays = problem.tensors(problem.arrays, dtype)
        self.use(sites)
        shapes = problem.noise_shapes
        self._dimension, self._subjects = shapes[-1] if shapes else (0, problem.layout.mask.size)
        least = _FEWEST_RADII_BY_EFFECTS.get(self._dimension, _FEWEST_RADII)
        self._radii = problem.affordable(
            NODE_BUDGET // (2 * max(self._dimension, 1)), least, _MOST_RADII
        )
        self.inner, self.probabilities = self._rule(random)
        log_weights = np.log(self.probabilities)[:, None] - log_normal_density(self.inner, 1)
        self._usual = problem.tensors(Nodes((self.inner,) if shapes else (), log_weights), dtype)
        self.draws = self.outer_draws(1 if problem.work > TWO_PAIRS_WORK else 2)
        self._ones = problem.tensors(np.ones(self._subjects), dtype)
        self._points = _POINTS if problem.work < SMALL_WORK else 1
        self._batched = self._program(self.draws[0])

    def _arguments(
        self, thetas: np.ndarray, nodes: Nodes, share: np.ndarray | None = None
    ) -> tuple[Any, ...]:
        padded = np.zeros((self._points, self.problem.structure.size), self.dtype)
        padded[: len(thetas)] = thetas
        shares = self._ones if share is None else tf.constant(share, self.dtype)
        return self.arrays, self.sites, nodes, tf.constant(padded), tf.constant(len(thetas)), shares

    def _program(self, nodes: Nodes) -> Callable[..., tuple[BatchedTerms, MarginalTerms]]:
        """Return the compiled program for rules with as many nodes as this one."""
        return self.problem.bind(
            batched_marginal_log_prob, *self._arguments(np.zeros((1, 1)), nodes)
        )

    @property
    def work(self) -> int:
        """Return the rough cost of one evaluation, in the units of `Problem.work`."""
        return self.problem.work * len(self.draws)

    def use(self, sites: Sites) -> None:
        self.sites = self.problem.tensors(sites, self.dtype)

    def _rule(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Make the usual rule's nodes `[nodes, K, subjects]` and their probabilities."""
        if not self._dimension:
            return np.zeros((1, 0, self._subjects), self.dtype), np.ones(1)
        nodes, masses = spherical_rule(self._dimension, self._radii, self._subjects, random)
        each = nodes.shape[1]
        return nodes.reshape(-1, *nodes.shape[2:]).astype(self.dtype), masses.repeat(each) / each

    def at_outer(self, outer: Sequence[np.ndarray]) -> Nodes:
        """Join a draw of each outer factor's noise to the subjects' usual nodes."""
        return self.problem.tensors(
            self._usual._replace(noise=(*outer, *self._usual.noise)), self.dtype
        )

    def outer_draws(self, pairs: int, random: np.random.Generator | None = None) -> list[Nodes]:
        """Draw the outer factors' noise as antithetic pairs of random signs.

        Their average is exact for a quadratic with no cross terms.
        """
        shapes, random = self.problem.noise_shapes[:-1], random or self._random
        signs = [[random.choice([-1.0, 1.0], shape) for shape in shapes] for _ in range(pairs)]
        draws = [[side * part for part in draw] for draw in signs for side in (1, -1)]
        return [self.at_outer(draw) for draw in (draws if shapes else [[]])]

    def _run(
        self, thetas: np.ndarray, nodes: Nodes, share: np.ndarray | None = None
    ) -> tuple[BatchedTerms, MarginalTerms]:
        usual = nodes.log_weights.shape[0] == len(self.inner)
        program = self._batched if usual else self._program(nodes)
        return program(*self._arguments(thetas, nodes, share))

    def read(
        self, theta: np.ndarray, nodes: Nodes, share: np.ndarray | None = None
    ) -> MarginalTerms:
        """Evaluate at one θ on these nodes, and return all the terms as tensors."""
        return self._run(theta[None], nodes, share)[1]

    def at(self, theta: np.ndarray) -> Value:
        return self.under(theta[None], self.draws)[0]

    def under(self, thetas: np.ndarray, draws: Sequence[Nodes]) -> list[Value]:
        """Evaluate at a few values of θ, averaging over these outer draws and their nodes."""
        batches = [self._run(thetas, nodes)[0] for nodes in draws]
        with np.errstate(invalid="ignore", over="ignore"):
            terms, gradients, noise = (
                np.array([part.numpy()[: len(thetas)] for part in parts])
                for parts in zip(*batches, strict=True)
            )
            log_probs = terms.sum(axis=-1, dtype=float).mean(axis=0).tolist()
            means = gradients.mean(axis=0, dtype=float), noise.mean(axis=0)
            return list(map(Value, log_probs, *means, strict=True))

    def at_each(self, thetas: np.ndarray) -> list[Value]:
        parts = np.array_split(thetas, -(-len(thetas) // self._points))
        found = on_all_cores(lambda part: self.under(part, self.draws), parts)
        return [value for values in found for value in values]
