"""Map the unconstrained vector θ to the population parameters."""

from collections.abc import Sequence

import numpy as np

from tfp_augbeta.backend.runtime import Tensor, tf
from tfp_augbeta.joint.arrays import Smoothing
from tfp_augbeta.joint.constraints import Constraints
from tfp_augbeta.joint.priors import spread_sds, with_constants
from tfp_augbeta.joint.structure import Structure


def constraints_of(structure: Structure) -> Constraints:
    """Make the bijector from θ to the supports of all the population parameters."""
    return Constraints(
        [node.laws[index].support for node in structure.nodes for index in node.free]
    )


def coefficient_mask(structure: Structure) -> np.ndarray:
    """Mark the coefficients in θ, whose sites respond to their constrained values.

    Predictors are linear in those values. For other parameters the sites respond to θ itself.
    """
    return np.array([node.kind == "b" for node in structure.nodes for _ in node.free])


def _replaced(vector: Tensor, span: slice, part: Tensor) -> Tensor:
    return tf.concat([vector[..., : span.start], part, vector[..., span.stop :]], -1)


def constrained(
    structure: Structure, constraints: Constraints, smoothing: Sequence[Smoothing], theta: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the nodes' free entries, the features that sites respond to, and the log Jacobian.

    The weights of smooths go through their own site, as a level's effects do.
    """
    smooths, warped, log_dets = list(zip(structure.smoothed, smoothing, strict=True)), theta, []
    for node, site in smooths:
        if node.sds and node.sds.free:
            # Below its knee a log sd has an exponential tail, which this makes a normal one.
            span, laws = structure.spans[node.sds.name], node.sds.laws
            from_zero = [float(laws[index].support == (0, np.inf)) for index in node.sds.free]
            below = site.knees - theta[..., span]
            depth = tf.math.softplus(below) * from_zero
            warped = _replaced(warped, span, theta[..., span] - depth * depth)
            log_dets.append(tf.math.log1p(2 * depth * tf.sigmoid(below)))
    natural, log_det = constraints.constrain(warped)
    values = natural
    for node, site in smooths:
        assert node.sds
        span, size = structure.weights(node), sum(node.sizes)
        free = natural[..., structure.spans[node.sds.name]] if node.sds.free else None
        sds = spread_sds(node.owners[:, -size:], with_constants(node.sds, free, theta.dtype))
        precision = sds[..., None] * site.curvature * sds[..., None, :]
        root = tf.linalg.cholesky(precision + tf.eye(size, dtype=theta.dtype))
        centre = tf.linalg.triangular_solve(root, (sds * site.pull)[..., None])
        moved = tf.linalg.triangular_solve(root, centre + theta[..., span, None], adjoint=True)
        natural = _replaced(natural, span, moved[..., 0])
        values = _replaced(values, span, moved[..., 0] * sds)
        log_dets.append(-tf.math.log(tf.linalg.diag_part(root)))
    log_det = sum((tf.reduce_sum(part, -1) for part in log_dets), log_det)
    return natural, tf.where(coefficient_mask(structure), values, theta), log_det
