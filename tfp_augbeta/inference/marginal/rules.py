"""Integrate out the subjects' effects with more nodes than the usual rule has."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from tfp_augbeta.backend.cores import on_all_cores
from tfp_augbeta.inference.marginal.log_prob import MarginalTerms, Nodes
from tfp_augbeta.inference.marginal.posterior import MarginalPosterior
from tfp_augbeta.inference.marginal.quadrature import lattice_rule, log_normal_density

_KEPT = 20_000_000  # Past this many numbers, the nodes are made anew for each evaluation.


class Quadrature:
    """This gives the marginal log-likelihood and its gradient as a function of θ.

    The nodes are cut into sets of the size that the compiled program takes. `outer` has a draw of
    each outer factor's noise.
    """

    def __init__(self, marginal: MarginalPosterior, count: int, outer: Sequence[Any] = ()):
        self.marginal, self.count, self._outer = marginal, count, outer
        self.sets = -(-count // len(marginal.inner))
        small = self.sets * marginal.inner.size <= _KEPT
        self._kept = [self._set(index) for index in range(self.sets)] if small else None
        self._last: tuple[bytes, np.ndarray, np.ndarray] | None = None

    def _nodes(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return nodes `[nodes, K, subjects or 1]` and log weights `[nodes, subjects or 1]`.

        The weights are for Lebesgue measure.
        """
        raise NotImplementedError

    def set(self, index: int) -> Nodes:
        """Return one of the sets, each of which has as many nodes as the usual rule."""
        return self._kept[index] if self._kept else self._set(index)

    def _set(self, index: int) -> Nodes:
        chosen = np.arange(len(self.marginal.inner)) * self.sets + index
        noise, log_weights = self._nodes(np.where(chosen < self.count, chosen, index))
        log_weights = np.where(chosen[:, None] < self.count, log_weights, -np.inf)
        shape = self.marginal.inner.shape
        nodes = Nodes(
            (*self._outer, np.broadcast_to(noise, shape)) if shape[1] else (),
            np.broadcast_to(log_weights, shape[::2]),
        )
        return self.marginal.problem.tensors(nodes, self.marginal.dtype)

    def terms(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each subject's log-likelihood, and the gradient of the whole log posterior."""
        if self._last is None or self._last[0] != theta.tobytes():
            self._last = theta.tobytes(), *self._joined(theta)
        return self._last[1:]

    def _joined(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find each set's share of each subject's integral, then weight the gradients by it."""

        def read(index: int, share: np.ndarray | None = None) -> MarginalTerms:
            return self.marginal.read(theta, self.set(index), share)

        if self.sets == 1:
            terms = read(0)
            return np.array(terms.subjects, float), np.array(terms.gradient, float)
        logs = np.array(on_all_cores(lambda index: read(index).subjects, range(self.sets)), float)
        with np.errstate(invalid="ignore"):
            shares = np.exp(logs - (top := logs.max(axis=0)))
            shares *= self.sets / (mass := shares.sum(axis=0))
        parts = on_all_cores(lambda index: read(index, shares[index]).gradient, range(self.sets))
        return top + np.log(mass), np.mean(parts, axis=0, dtype=float)

    def __call__(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        subjects, gradient = self.terms(theta)
        return float(subjects.sum()), gradient


class Lattice(Quadrature):
    """This lattice rule is shifted at random for each subject, so that their errors cancel."""

    def __init__(
        self, marginal: MarginalPosterior, count: int, seed: int = 0, outer: Sequence[Any] = ()
    ):
        self._shifts = np.random.default_rng([seed, count]).random(marginal.inner.shape[:0:-1])
        super().__init__(marginal, count, outer)

    def _nodes(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        noise, log_weights = lattice_rule(self.count, self._shifts, chosen)
        return np.moveaxis(noise, 0, -1), log_weights.T


class GaussHermite(Quadrature):
    """This is the product Gauss-Hermite rule, with `each` nodes for every effect."""

    def __init__(self, marginal: MarginalPosterior, each: int):
        from scipy.special import roots_hermitenorm

        roots, weights = roots_hermitenorm(each)
        grid = np.array(
            list(product(np.flatnonzero(weights > 1e-60), repeat=marginal.inner.shape[1])), int
        )
        # The heaviest come first, so that every set has a node that counts.
        grid = grid[np.argsort(-weights[grid].prod(axis=1), kind="stable")]
        self._points = roots[grid]
        masses = np.log(weights[grid] / weights.sum()).sum(axis=1)
        self._log_weights = masses - log_normal_density(self._points)
        super().__init__(marginal, len(grid))

    def _nodes(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._points[chosen, :, None], self._log_weights[chosen, None]
