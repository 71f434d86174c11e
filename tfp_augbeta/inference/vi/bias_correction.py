"""Correct the marginal log posterior for the bias of having few quadrature nodes."""

import numpy as np

from tfp_augbeta.inference.marginal.objective import Objective
from tfp_augbeta.inference.marginal.posterior import Value
from tfp_augbeta.inference.marginal.rules import Lattice
from tfp_augbeta.inference.reparam.surrogate import Surrogate
from tfp_augbeta.inference.tuning import NODE_CHECK_BUDGET, REFINEMENT

_DIFFERENCE = 1e-5  # The finite difference in θ for the derivatives of the constrained values.
_MOST_PAIRS = 3  # The check of the nodes costs two gradients on the finer rule for each pair.


class BiasCorrected:
    """This adds a first-order correction, made at one θ and valid until the sites change.

    One accurate gradient costs what a few dozen rough ones do, and corrects them all. The term is
    linear in sds, correlations and proportions themselves, since in their unconstrained
    coordinates it would outweigh the flat tails.
    """

    def __init__(self, objective: Objective, theta: np.ndarray, seed: int):
        self.objective, self.problem, self.gap = objective, objective.problem, np.zeros(len(theta))
        if self.problem.noise_shapes:
            with np.errstate(invalid="ignore"):
                gap = objective.finer_gradient(theta, seed) - objective.at(theta).gradient
            self.gap = np.where(np.isfinite(gap).all(), gap, 0)
        nodes = self.problem.structure.nodes
        self._curved = np.array(
            [n.kind == "sd" or n.laws[i].support[1] < np.inf for n in nodes for i in n.free]
        )
        self._weights = self.gap / self._coordinates(theta)[1]

    def _coordinates(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        here, beside = self.problem.natural(np.stack([thetas, thetas + _DIFFERENCE]))
        slopes = np.where(self._curved & (beside != here), (beside - here) / _DIFFERENCE, 1)
        return np.where(self._curved, here, thetas), slopes

    def term(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the correction, up to a constant, and its gradient."""
        coordinates, slopes = self._coordinates(thetas)
        return coordinates @ self._weights, slopes * self._weights

    def at_each(self, thetas: np.ndarray) -> list[Value]:
        parts = zip(self.objective.at_each(thetas), *self.term(thetas), strict=True)
        return [
            v._replace(log_prob=v.log_prob + up, gradient=v.gradient + slope)
            for v, up, slope in parts
        ]


def node_error(
    corrected: BiasCorrected, surrogate: Surrogate, random: np.random.Generator
) -> float:
    """Measure how far the gradient that the fit followed is from one on finer, fresh nodes.

    The two are compared one sd from the centre in every coordinate, on opposite sides, so a wrong
    curvature shows as well as a wrong slope. The result is the worst case, in posterior sds.
    """
    objective, seed = corrected.objective, int(random.integers(2**62))
    if not objective.problem.noise_shapes:
        return 0.0
    pairs = objective.problem.affordable(NODE_CHECK_BUDGET, 1, _MOST_PAIRS)
    signs = random.choice([-1.0, 1.0], (pairs, len(surrogate.mean)))
    thetas = surrogate.at(np.concatenate([signs, -signs]))
    if (whole := objective.undivided) and len(whole.draws) > 1:
        # The outer effects are held at one draw, since they have a check of their own.
        lattice = Lattice(whole, REFINEMENT * len(whole.inner), seed, whole.draws[0].noise[:-1])
        fine = [lattice(theta)[1] for theta in thetas]
        used = [whole.under(theta[None], whole.draws[:1])[0] for theta in thetas]
    else:
        fine = [objective.finer_gradient(theta, seed) for theta in thetas]
        used = corrected.at_each(thetas)
    with np.errstate(invalid="ignore"):
        errors = np.subtract(fine, [value.gradient for value in used]) @ surrogate.scale
    if not np.isfinite(errors).all():
        return np.inf
    return float(np.linalg.norm(errors, 2) / np.sqrt(len(errors)))
