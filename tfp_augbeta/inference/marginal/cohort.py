"""Sum a large cohort's marginal log posterior over chunks of subjects that share a program."""

from copy import copy
from functools import partial

import numpy as np

from tfp_augbeta.backend.cores import on_all_cores
from tfp_augbeta.inference.marginal.log_prob import Nodes
from tfp_augbeta.inference.marginal.mode import find_mode, rescaled
from tfp_augbeta.inference.marginal.objective import Objective, WholeData
from tfp_augbeta.inference.marginal.optimize import Mode, bfgs
from tfp_augbeta.inference.marginal.posterior import Value
from tfp_augbeta.inference.marginal.quadrature import lattice_rule
from tfp_augbeta.inference.marginal.site_fitter import TRUST, SiteFitter
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.reparam.sites import first_sites
from tfp_augbeta.inference.reparam.transport import Site, Sites
from tfp_augbeta.joint.layout import common_capacity
from tfp_augbeta.spec.dataset import Dataset
from tfp_augbeta.spec.design import triangular_factor

_LEAST_WORK = 250_000  # Data are cut into chunks only past this `Problem.work`,
_LEAST_SUBJECTS = 4000  # and past this many subjects, when the posterior is nearly normal.
_CHUNK_WORK = 120_000  # Each chunk's work. Smaller chunks need less memory and more calls.
NODES = 16  # Lattice nodes for one effect. They double with each further effect, up to four.
_MINIBATCH = 12  # Chunks that give the curvature with which the search starts.
# In a minibatch, each combination of columns must keep this share of its root mean square.
_LEAST_SINGULAR_VALUE = 0.7
_MINIBATCH_TOLERANCE = 3.0  # In posterior sds. It is loose, since this search only gives a start.
_TOLERANCE = 0.3  # The search on all the chunks stops this many posterior sds from the mode.


def objective_for(problem: Problem, dtype: str, random: np.random.Generator) -> Objective:
    """Use chunks if there are many subjects, and no other factor ties them together."""
    shapes = problem.noise_shapes
    large = len(shapes) == 1 and shapes[0][1] > _LEAST_SUBJECTS and problem.work > _LEAST_WORK
    return (Cohort if large else WholeData)(problem, dtype, random)


class Cohort(Objective):
    """This objective sums over chunks, each of which is a random sample of the subjects.

    Attributes
    ----------
    nodes
        The number of lattice nodes for each subject in an accurate evaluation.
    """

    nearly_normal = True

    def __init__(self, problem: Problem, dtype: str, random: np.random.Generator):
        self.problem, self.dtype, self.work = problem, dtype, problem.work
        codes, (slots,) = problem.dataset.groupings[0].codes, problem.layout.slots
        # The slots are in the order of a hash of each subject's rows.
        chunks = slots[codes] % -(-problem.work // _CHUNK_WORK)
        members = np.split(np.argsort(chunks, kind="stable"), np.cumsum(np.bincount(chunks))[:-1])
        parts = [problem.dataset.take(rows) for rows in members]
        capacity = common_capacity(parts, problem.layout.capacity)
        self._slots = [slots[np.unique(codes[rows])] for rows in members]

        def start(pair: tuple[Dataset, np.random.Generator]) -> SiteFitter:
            return SiteFitter.starting(problem.of_part(pair[0], capacity), dtype, pair[1])

        first, *rest = zip(parts, random.spawn(len(parts)), strict=True)
        self.fitters, self._weight = [start(first), *on_all_cores(start, rest)], 1.0
        self.nodes = NODES * 2 ** min(problem.noise_shapes[0][0] - 1, 3)
        # With several effects, the spheres' error in the curvature is the same for every subject
        # and so adds up. A lattice's cancels. With one effect the spheres are Gauss-Hermite.
        self._usual_nodes = max(NODES, self.nodes // 4) if self.nodes > NODES else None

    def minibatch(self) -> Cohort:
        """Return the first few chunks, weighted to stand for all, or all if a column is rare."""
        batch, some = copy(self), self.fitters[:_MINIBATCH]
        for name, whole in self.problem.dataset.matrices.items():
            part = np.concatenate(
                [fitter.marginal.problem.dataset.matrices[name] for fitter in some]
            )
            units = triangular_factor(part) @ np.linalg.pinv(triangular_factor(whole))
            if np.linalg.svd(units, compute_uv=False).min(initial=1) < _LEAST_SINGULAR_VALUE:
                return batch
        batch.fitters, batch._weight = some, len(self.fitters) / len(some)
        return batch

    def use_more_nodes(self) -> bool:
        before, self._usual_nodes = self._usual_nodes, self.nodes
        return before != self.nodes

    def finer_gradient(self, theta: np.ndarray, seed: int) -> np.ndarray:
        return self.accurately(theta, seed, 2 * self.nodes)[1]

    def _gathered(self, parts: list[np.ndarray]) -> np.ndarray:
        """Merge the chunks' `[..., slots]` arrays into one in the whole problem's layout."""
        whole = np.zeros((*parts[0].shape[:-1], self.problem.noise_shapes[0][1]), self.dtype)
        for fitter, slots, part in zip(self.fitters, self._slots, parts, strict=False):
            whole[..., slots] = part[..., fitter.marginal.problem.layout.slots[0]]
        return whole

    @property
    def sites(self) -> Sites:
        """Return the chunks' sites, merged into the whole problem's layout."""
        own, size = (
            [fitter.sites.factors[0] for fitter in self.fitters],
            self.problem.structure.size,
        )
        site = Site(
            self._gathered([part.curvature for part in own]),
            self._gathered([part.pull for part in own]),
            self._gathered([p.response.reshape(size, *p.pull.shape) for p in own]).reshape(
                size, -1
            ),
            (),
        )
        if excess := [part.share - 1 for part in own if part.share is not None]:
            # Spare slots have no other precision.
            site = site._replace(share=1 + self._gathered(excess))
        return Sites(self.fitters[0].sites.anchor, (site,))

    def _total(self, theta: np.ndarray, values: list[Value]) -> Value:
        """Sum the chunks' values. Each includes the prior, which must count only once."""
        marginal = self.fitters[0].marginal
        prior = marginal.read(theta, marginal.draws[0], np.zeros(marginal.inner.shape[-1]))
        log_prob, gradient = float(prior.rest), np.array(prior.gradient, float)
        return Value(
            log_prob + self._weight * sum(value.log_prob - log_prob for value in values),
            gradient + self._weight * np.sum([value.gradient - gradient for value in values], 0),
        )

    def at(self, theta: np.ndarray) -> Value:
        if self._usual_nodes:
            values = self._on_lattices(theta, 0, self._usual_nodes)
        else:
            values = on_all_cores(
                lambda fitter: fitter.marginal.at_each(theta[None])[0], self.fitters
            )
        noise = self._gathered([value.noise for value in values])
        return self._total(theta, values)._replace(noise=noise)

    def at_each(self, thetas: np.ndarray) -> list[Value]:
        return [self.at(theta) for theta in thetas]

    def _on_lattices(self, theta: np.ndarray, seed: int, nodes: int) -> list[Value]:
        """Evaluate each chunk on a lattice with this many nodes for each subject."""

        def evaluate(index: int) -> Value:
            marginal = self.fitters[index].marginal
            shifts = np.random.default_rng([seed, index]).random(marginal.inner.shape[:0:-1])
            noise, log_weights = lattice_rule(nodes, shifts.astype(self.dtype))
            rule = Nodes((np.moveaxis(noise, 0, -1),), log_weights.T)
            return marginal.under(theta[None], [marginal.problem.tensors(rule, self.dtype)])[0]

        return [evaluate(0), *on_all_cores(evaluate, range(1, len(self.fitters)))]

    def accurately(self, theta: np.ndarray, seed: int, nodes: int) -> tuple[float, np.ndarray]:
        """Return the log posterior and its gradient, with `nodes` lattice nodes a subject."""
        total = self._total(theta, self._on_lattices(theta, seed, nodes))
        return total.log_prob, total.gradient

    def find_mode(self) -> Mode:
        """Start at one chunk's mode, then run BFGS on a minibatch and on all the chunks."""
        first, *others = self.fitters
        mode = find_mode(first, self.problem.start())

        def settle(fitter: SiteFitter) -> None:
            fitter.use(first_sites(fitter.marginal.problem, mode.theta))
            fitter.settle(mode.theta)
            fitter.refit(mode.theta, TRUST)
            fitter.recover(mode.theta)

        on_all_cores(settle, others)
        to_units, batch = np.linalg.inv(self.problem.unit_steps()), self.minibatch()
        theta, scale = mode.theta, mode.scale / np.sqrt(len(self.fitters))
        for part, close in ((batch, _MINIBATCH_TOLERANCE), (self, _TOLERANCE)):
            scale = rescaled(batch, theta, batch.at(theta), scale, to_units)
            density = partial(part.accurately, seed=0, nodes=part.nodes)
            optimum = bfgs(density, Mode(theta, scale), to_units, close)
            theta, scale = optimum.theta, optimum.scale
            if part is batch:
                self.refit(theta)
        return Mode(theta, scale)
