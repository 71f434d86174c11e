"""Compute the likelihood of nested or crossed factors, by quadrature over outer effects too.

Levels that are linked through their rows form a cluster: a clinic with its patients, or all the
levels of two crossed factors. Clusters are independent, so each has an integral of its own over its
outer effects. At each node of that integral the subjects' effects are integrated out in turn.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import logsumexp

from tfp_augbeta.backend.cores import on_all_cores
from tfp_augbeta.backend.runtime import tf
from tfp_augbeta.errors import InputError
from tfp_augbeta.inference.marginal.log_prob import MarginalTerms, Nodes, marginal_log_prob
from tfp_augbeta.inference.marginal.posterior import MarginalPosterior
from tfp_augbeta.inference.marginal.quadrature import lattice_rule, log_normal_density
from tfp_augbeta.inference.marginal.rules import Quadrature
from tfp_augbeta.inference.ml.schur import MOST_LINKED

_LATTICE_SIZE = 2  # With more outer effects in a cluster, normal draws do better than a lattice.
_LEAST_CURVATURE = 0.1  # A direction that looks flat is widened by no more than about 3 times.
_MOST_STEPS, _SETTLED = 8, 0.3  # A last step of this many sds leaves an error of about its square.
_NEGLIGIBLE = 1e-12  # A node with less than this share of every cluster adds no gradient.
_REACH = 2  # A step is clipped to this many sds, as the curvature is measured over only one.


class Alike(NamedTuple):
    """This holds a normal approximation for each cluster that has D outer effects.

    Attributes
    ----------
    clusters, places
        Their numbers, and `[clusters, D]` positions in the vector of all the outer noise.
    centre, root
        The mean `[clusters, D]` of that noise given the data, and a root of its covariance.
    """

    clusters: np.ndarray
    places: np.ndarray
    centre: np.ndarray
    root: np.ndarray


class Clusters:
    """This finds each level's cluster, and evaluates the density at given outer effects."""

    def __init__(self, marginal: MarginalPosterior):
        self.marginal, problem = marginal, marginal.problem
        *self.outer, self.subjects = _cluster_numbers(marginal)
        self.count = int(self.subjects.max()) + 1
        self._shapes = problem.noise_shapes[:-1]
        pairs = zip(self.outer, self._shapes, strict=True)
        owners = np.concatenate([np.tile(numbers, size) for numbers, (size, _) in pairs])
        self.size, self.groups = len(owners), _grouped(owners)
        self.widest = max(group.places.shape[1] for group in self.groups)
        self._ones = self.shares(np.ones(self.count))
        example = self._arguments(
            problem.start(), np.zeros(self.size), marginal.draws[0], *self._ones
        )
        self._program = problem.bind(marginal_log_prob, *example)

    def shares(self, weights: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Give each subject and each outer level its cluster's weight, and a spare slot none."""
        weights = np.append(weights, 0)
        return weights[self.subjects], [weights[numbers] for numbers in self.outer]

    def _arguments(
        self,
        theta: np.ndarray,
        noise: np.ndarray,
        inner: Nodes,
        share: np.ndarray,
        outer_shares: Sequence[np.ndarray],
    ) -> tuple[object, ...]:
        marginal, ends = self.marginal, np.cumsum([size * count for size, count in self._shapes])
        parts = zip(np.split(noise, ends[:-1]), self._shapes, strict=True)
        outer = [tf.constant(part.reshape(shape)) for part, shape in parts]
        nodes = Nodes((*outer, inner.noise[-1]), inner.log_weights)
        shares = tf.constant(share), [tf.constant(part) for part in outer_shares]
        return marginal.arrays, marginal.sites, nodes, tf.constant(theta), *shares

    def read(
        self,
        theta: np.ndarray,
        noise: np.ndarray,
        inner: Nodes,
        shares: tuple[np.ndarray, list[np.ndarray]] | None = None,
    ) -> MarginalTerms:
        """Evaluate at this outer noise, on these nodes of the subjects."""
        return self._program(*self._arguments(theta, noise, inner, *(shares or self._ones)))

    def totals(self, subjects: np.ndarray, outer: Sequence[np.ndarray]) -> np.ndarray:
        """Sum the terms of the subjects and of the outer levels within each cluster."""
        pairs = zip([self.subjects, *self.outer], [subjects, *outer], strict=True)
        return np.sum([np.bincount(own + 1, terms, self.count + 1)[1:] for own, terms in pairs], 0)

    def adapt(self, theta: np.ndarray) -> None:
        """Repeat `_step` until no cluster's normal approximation changes by much."""
        for _ in range(_MOST_STEPS):
            if self._step(theta) < _SETTLED:
                break

    def _step(self, theta: np.ndarray) -> float:
        """Take a Newton step towards each cluster's mode, and return the largest change in sds.

        The transport leaves out the correlations among the outer effects, which this puts back.
        All clusters are moved at once, by one sd along each of their axes in turn.
        """

        def slopes(axis: int, side: int) -> np.ndarray:
            noise = np.zeros(self.size)
            for group in self.groups:
                own = group.root[..., axis] if axis < group.root.shape[-1] else 0
                noise[group.places] = group.centre + side * own
            terms = self.read(theta, noise, self.marginal.draws[0])
            return np.concatenate([np.ravel(part) for part in terms.outer_slopes])

        moves = [(axis, side) for side in (1, -1) for axis in range(self.widest)]
        found = np.nan_to_num(on_all_cores(lambda move: slopes(*move), moves), posinf=0, neginf=0)
        up, down = np.split(found, 2)
        groups, changes = zip(*(_adapted(group, up, down) for group in self.groups), strict=True)
        self.groups = list(groups)
        return max(changes)


def _cluster_numbers(marginal: MarginalPosterior) -> list[np.ndarray]:
    """Return, for each factor, the cluster of each slot, or -1 for a slot with no rows."""
    layout = marginal.problem.layout
    ends = np.cumsum(layout.capacity.counts)
    cells = [
        np.broadcast_to(levels, layout.mask.shape)[layout.mask] + end - count
        for levels, end, count in zip(layout.levels, ends, layout.capacity.counts, strict=True)
    ]
    links = np.concatenate(cells[:-1]), np.tile(cells[-1], len(cells) - 1)
    graph = sparse.csr_array((np.ones(len(links[0])), links), shape=(ends[-1], ends[-1]))
    components = connected_components(graph, directed=False)[1]
    used, numbers = np.unique(np.concatenate(cells)), np.full(ends[-1], -1)
    numbers[used] = np.unique(components[used], return_inverse=True)[1]
    return np.split(numbers, ends[:-1])


def _grouped(owners: np.ndarray) -> list[Alike]:
    """Gather the clusters by size, given the cluster of each outer effect."""
    order = np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :]
    sizes, groups = np.bincount(owners[order]), []
    if sizes.max() > MOST_LINKED:
        raise InputError(
            f"{sizes.max():,} effects of the outer factors are linked to one another, and the "
            f"limit for maximum likelihood is {MOST_LINKED:,}. Use method='advi' or 'nuts'."
        )
    for size in np.unique(sizes):
        places = order[sizes[owners[order]] == size].reshape(-1, size)
        roots = np.broadcast_to(np.eye(size), (len(places), size, size))
        groups.append(Alike(owners[places[:, 0]], places, np.zeros(places.shape), roots))
    return groups


def _adapted(group: Alike, up: np.ndarray, down: np.ndarray) -> tuple[Alike, float]:
    """Update the normal approximations from the gradients one sd up and down each axis."""
    size = group.places.shape[1]
    up, down = (side[:size, group.places].swapaxes(0, 1) @ group.root for side in (up, down))
    curvature = (down - up) / 2
    spectrum, axes = np.linalg.eigh((curvature + curvature.swapaxes(1, 2)) / 2)
    change = axes / np.sqrt(spectrum.clip(_LEAST_CURVATURE))[:, None]
    step = ((up + down).mean(axis=1, keepdims=True) / 2 @ change).clip(-_REACH, _REACH)
    root = group.root @ change
    moved = max(np.abs(step).max(), np.abs(np.log(spectrum.clip(_LEAST_CURVATURE))).max() / 2)
    return group._replace(centre=group.centre + (root * step).sum(axis=2), root=root), moved


class ClusterRule:
    """This rule has `outer` nodes for each cluster, and the rule `inner` for each subject."""

    def __init__(self, clusters: Clusters, outer: int, inner: Quadrature):
        self.clusters, self.outer, self.inner = clusters, outer, inner
        self.count = outer * inner.count
        self._noise = np.zeros((outer, clusters.size))
        self._log_weights = np.zeros((outer, clusters.count))
        random = np.random.default_rng(outer)
        for group in clusters.groups:
            nodes, log_weights = _standard_nodes(outer, group.places.shape, random)
            moved = group.centre[:, None] + nodes @ group.root.swapaxes(1, 2)
            self._noise[:, group.places] = moved.swapaxes(0, 1)
            self._log_weights[:, group.clusters] = log_weights.T + np.linalg.slogdet(group.root)[1]
        self._last: tuple[bytes, np.ndarray, np.ndarray] | None = None

    def terms(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each cluster's log-likelihood, and the gradient of their sum."""
        if self._last is None or self._last[0] != theta.tobytes():
            with np.errstate(all="ignore"):
                self._last = theta.tobytes(), *self._joined(theta)
        return self._last[1:]

    def _joined(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find each node's share of each cluster's integral, then weight the gradients by it."""
        clusters, sets = self.clusters, list(map(self.inner.set, range(self.inner.sets)))

        def log_probs(noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            evaluations = [clusters.read(theta, noise, nodes) for nodes in sets]
            logs = np.array([found.subjects for found in evaluations])
            subjects = np.logaddexp.reduce(np.where(np.isnan(logs), -np.inf, logs))
            totals = clusters.totals(subjects, [part.numpy() for part in evaluations[0].outer])
            return totals, np.nan_to_num(np.exp(logs - subjects))

        logs, parts = zip(*on_all_cores(log_probs, self._noise), strict=True)
        terms = np.array(logs) + self._log_weights
        totals = logsumexp(terms, axis=0)
        weights = np.exp(terms - totals)

        def gradient(node: int) -> np.ndarray:
            subjects, outer = clusters.shares(weights[node])
            each = [part / len(sets) for part in outer]
            evaluations = [
                clusters.read(theta, self._noise[node], nodes, (subjects * part, each))
                for nodes, part in zip(sets, parts[node], strict=True)
            ]
            return np.sum([found.gradient for found in evaluations], axis=0)

        counted = np.flatnonzero(~(weights.max(axis=1) < _NEGLIGIBLE)).tolist()
        return totals, np.sum(on_all_cores(gradient, counted), axis=0)

    def __call__(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        totals, gradient = self.terms(theta)
        return float(totals.sum()), gradient


def _standard_nodes(
    count: int, shape: tuple[int, ...], random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Make `[clusters, count, D]` nodes that suit a standard normal, and their log weights."""
    if shape[1] <= _LATTICE_SIZE:
        return lattice_rule(count, random.random(shape))
    half = random.standard_normal((shape[0], count // 2, shape[1]))
    nodes = np.concatenate([half, -half], axis=1)
    return nodes, -np.log(count) - log_normal_density(nodes)
