"""Compute the Laplace approximation at the effects' joint mode, with the exact curvature.

The density is a sum of terms, one for each row and one for each level, and each reads the effects
through a few linear sums. So one evaluation differences all the terms' scores at once, and gives
the second and third derivatives that the densities themselves do not.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tfp_augbeta.backend.runtime import Tensor, tf
from tfp_augbeta.inference.ml.schur import Schur
from tfp_augbeta.inference.population import constraints_of
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.reparam.elimination import semidefinite
from tfp_augbeta.joint.arrays import Arrays
from tfp_augbeta.joint.structure import Structure
from tfp_augbeta.joint.terms import terms

type Sums = list[np.ndarray]  # `[units, A]` for the cells, then `[levels, K]` for each factor.
_STEP = 1e-4  # The finite difference of the scores that gives second derivatives.
# The one for third derivatives is longer, since its square divides the rounding.
_STEP_IN_SDS = 2e-3
_MOST_STEPS = 50  # Newton's method takes at most this many steps towards the effects' mode.
_KINK = 0.5  # A left and a right second derivative straddle a kink if they differ by this,
_RELATIVE_KINK = 0.1  # plus this share of the smaller.
_TOLERANCE = 1e-15  # The search ends when the squared Newton decrement is under this.
_STEP_REACH = 2  # A step moves no predictor further than this.
_MOST_HALVINGS = 20  # The line search then halves it at most this many times.
_ROUNDING = 1e-12  # A relative fall in the log density under this is taken for rounding.


class Derivatives(NamedTuple):
    """This is the joint log density, with its gradients in θ and in each linear sum of effects."""

    log_prob: Any
    gradient: Any
    scores: Any


def joint_derivatives(
    structure: Structure, arrays: Arrays, theta: Tensor, sums: list[Tensor]
) -> Derivatives:
    """Differentiate the joint log density in θ and in the linear sums of the effects.

    The rows take their effects from the first of `sums`, and each factor's prior from its own.
    """
    natural = constraints_of(structure).constrain(theta)[0]
    population = tf.split(natural, [len(node.free) for node in structure.nodes], -1)
    effects = [tf.transpose(part) for part in sums[1:]]
    nothing = [tf.zeros_like(part) for part in effects]
    model = terms(structure, arrays, population, nothing)
    predictors = dict(model.response.predictors)
    for name, shift in zip(structure.varying, tf.unstack(sums[0], axis=1), strict=True):
        predictors[name] += tf.reshape(shift, arrays.mask.shape)
    log_prob = tf.reduce_sum(model.response.at(predictors).row_terms())
    log_prob += tf.add_n([tf.reduce_sum(model.level_terms(*pair)) for pair in enumerate(effects)])
    gradient, *scores = tf.gradients(log_prob, [theta, *sums], unconnected_gradients="zero")
    return Derivatives(log_prob, gradient, scores)


class Laplace:
    """This gives the Laplace log-likelihood and its gradient as a function of θ.

    `start` has `[K, levels]` for each factor: where the first search for the mode begins.
    """

    def __init__(self, problem: Problem, start: Sequence[np.ndarray]):
        self._problem, self._loadings = problem, _loadings(problem)
        self._mode, self._best = np.concatenate([part.T.ravel() for part in start]), -np.inf
        self._arrays = problem.tensors(problem.arrays, "float64")
        example = problem.tensors((problem.start(), self._sums(self._mode)), "float64")
        self._program = problem.bind(joint_derivatives, self._arrays, *example)

    def _sums(self, effects: np.ndarray) -> Sums:
        return [np.stack([z @ effects for z in block], axis=1) for block in self._loadings]

    def _gathered(self, scores: Sums) -> Any:
        """Convert gradients in the linear sums to the gradient in the effects."""
        pairs = zip(self._loadings, scores, strict=True)
        return sum(
            z.T @ slope for block, part in pairs for z, slope in zip(block, part.T, strict=True)
        )

    def _terms(
        self, theta: np.ndarray, sums: Sums, moves: Sums | None = None, by: float = 1
    ) -> Derivatives:
        if moves:
            sums = [part + by * move for part, move in zip(sums, moves, strict=True)]
        found = self._program(self._arrays, *self._problem.tensors((theta, sums), "float64"))
        return tf.nest.map_structure(np.asarray, found)

    def _curvatures(
        self, theta: np.ndarray, sums: Sums, here: Derivatives
    ) -> tuple[Sums, np.ndarray]:
        """Return each term's negative Hessian `[units, A, A]`, and which cells have no kink."""
        found = [np.zeros((*part.shape, part.shape[1])) for part in sums]
        smooth = np.full(len(sums[0]), True)
        for k in range(max(part.shape[1] for part in sums)):
            moves = [_STEP * (np.arange(part.shape[1]) == k) for part in sums]
            up, down = (self._terms(theta, sums, moves, side).scores for side in (1, -1))
            for block, (matrix, centre) in enumerate(zip(found, here.scores, strict=True)):
                if k < matrix.shape[1]:
                    right, left = (centre - up[block]) / _STEP, (down[block] - centre) / _STEP
                    # Across a kink in the density, the side that does not cross it is taken.
                    sizes = np.linalg.norm([right, left, right - left], axis=2, keepdims=True)
                    kinked = sizes[2] > _KINK + _RELATIVE_KINK * sizes[:2].min(axis=0)
                    lesser = np.where(sizes[0] < sizes[1], right, left)
                    matrix[:, k] = np.where(kinked, lesser, (right + left) / 2)
                    smooth &= ~kinked[:, 0] if block == 0 else True
        return [(matrix + matrix.swapaxes(1, 2)) / 2 for matrix in found], smooth

    def _factorised(self, curvatures: Sums) -> Schur:
        precision = sum(
            left.T @ sum(sparse.diags_array(matrix[:, a, b]) @ z for b, z in enumerate(block))
            for block, matrix in zip(self._loadings, curvatures, strict=True)
            for a, left in enumerate(block)
        )
        return Schur(precision, *self._problem.noise_shapes[-1])

    def _search(self, theta: np.ndarray) -> tuple[np.ndarray, Derivatives, Schur, np.ndarray]:
        """Find the effects' mode by Newton's method, or raise `LinAlgError` if that fails."""
        effects = self._mode
        here = self._terms(theta, self._sums(effects))
        for number in range(_MOST_STEPS):
            curvatures, smooth = self._curvatures(theta, self._sums(effects), here)
            if not all(np.isfinite(matrix).all() for matrix in curvatures):
                break
            try:
                system, concave = self._factorised(curvatures), True
            except np.linalg.LinAlgError:
                system, concave = self._factorised([semidefinite(m) for m in curvatures]), False
            slope = self._gathered(here.scores)
            step = system.solve(slope)
            if concave and (step @ slope < _TOLERANCE or number == _MOST_STEPS - 1):
                return effects, here, system, smooth
            length = 1 / max(np.abs(self._sums(step)[0]).max() / _STEP_REACH, 1)
            for _ in range(_MOST_HALVINGS):
                trial = self._terms(theta, self._sums(effects + length * step))
                if trial.log_prob >= here.log_prob - _ROUNDING * abs(here.log_prob):
                    break
                length /= 2
            effects, here = effects + length * step, trial
        raise np.linalg.LinAlgError

    def __call__(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        try:
            with np.errstate(all="ignore"):
                effects, here, system, smooth = self._search(theta)
        except np.linalg.LinAlgError:
            return -np.inf, np.full(len(theta), np.nan)
        log_prob = float(here.log_prob) - system.log_det / 2 + len(effects) * np.log(2 * np.pi) / 2
        if log_prob > self._best:
            self._mode, self._best = effects, log_prob
        return log_prob, here.gradient + self._determinant_slope(
            theta, effects, here, system, smooth
        )

    def _determinant_slope(
        self,
        theta: np.ndarray,
        effects: np.ndarray,
        here: Derivatives,
        system: Schur,
        smooth: np.ndarray,
    ) -> np.ndarray:
        """Return the gradient of minus half the log determinant, allowing for the mode's move.

        That term's derivative is half the second difference of the density's gradient, summed
        along the columns of a root of each term's covariance.
        """
        sums, roots = self._sums(effects), []
        for block in self._loadings:
            spectrum, axes = np.linalg.eigh(system.covariances(block))
            roots.append(axes * np.sqrt(spectrum.clip(0))[:, None])
        roots[0] *= smooth[:, None, None]
        gradient, scores = np.zeros(len(theta)), [np.zeros_like(part) for part in sums]
        for k in range(max(part.shape[1] for part in sums)):
            moves = [root[..., k] if k < root.shape[2] else 0 * root[..., 0] for root in roots]
            for side in (_STEP_IN_SDS, -_STEP_IN_SDS):
                there = self._terms(theta, sums, moves, side)
                gradient += (there.gradient - here.gradient) / (2 * side**2)
                for total, moved, centre in zip(scores, there.scores, here.scores, strict=True):
                    total += (moved - centre) / (2 * side**2)
        moves = self._sums(system.solve(self._gathered(scores)))
        moves[0] *= smooth[:, None]
        up, down = (self._terms(theta, sums, moves, side).gradient for side in (_STEP, -_STEP))
        return gradient + (up - down) / (2 * _STEP)


def _loadings(problem: Problem) -> list[list[Any]]:
    """Make a sparse `[units, effects]` matrix for each sum: the cells', then each factor's."""
    structure, mask = problem.structure, problem.arrays.mask
    firsts = np.cumsum([0, *(size * count for size, count in problem.noise_shapes)])
    identity = sparse.eye_array(firsts[-1], format="csr")
    cells, levels = (
        {name: sparse.csr_array((mask.size, firsts[-1])) for name in structure.varying},
        [],
    )
    for index, (factor, group) in enumerate(
        zip(structure.factors, problem.arrays.groups, strict=True)
    ):
        size, slots = len(group.loadings), np.broadcast_to(problem.layout.levels[index], mask.shape)
        levels.append([identity[firsts[index] + k : firsts[index + 1] : size] for k in range(size)])
        for name, loading, own in zip(factor.parameters, group.loadings, levels[-1], strict=True):
            weights = mask if loading is None else mask * loading
            cells[name] = cells[name] + sparse.diags_array(weights.ravel()) @ own[slots.ravel()]
    return [list(cells.values()), *levels]
