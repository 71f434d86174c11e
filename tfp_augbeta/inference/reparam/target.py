"""Compute the joint density in the sampler's coordinates, where it is nearly standard normal."""

from typing import NamedTuple

import numpy as np

from tfp_augbeta.backend.runtime import HOST, Tensor, tf
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.reparam.surrogate import Surrogate, skewed
from tfp_augbeta.inference.reparam.transport import Point, Sites, transport
from tfp_augbeta.joint.arrays import Arrays, as_tensors
from tfp_augbeta.joint.structure import Structure
from tfp_augbeta.joint.terms import joint_log_prob, terms
from tfp_augbeta.spec.covariance import total


class Geometry(NamedTuple):
    """This maps the sampler's coordinates to the joint's values. `origin` is as in `Arrays`."""

    surrogate: Surrogate
    sites: Sites
    origin: Tensor


def _located(
    structure: Structure, arrays: Arrays, geometry: Geometry, position: Tensor
) -> tuple[Point, list[Tensor]]:
    """Return the joint's values, and the log Jacobian's terms for the skew and each factor."""
    shapes = [site.pull.shape for site in geometry.sites.factors]
    x, *flat = tf.split(position, [structure.size, *(s.num_elements() for s in shapes)], -1)
    noise = [tf.reshape(z, [*x.shape[:-1], *shape]) for z, shape in zip(flat, shapes, strict=True)]
    parts, slopes = skewed(x, geometry.surrogate.skew)
    theta = geometry.surrogate.mean + tf.linalg.matvec(geometry.surrogate.scale, parts)
    point = transport(structure, arrays, geometry.sites, theta, noise)
    levels = [part - geometry.origin[f] for f, part in enumerate(point.level_log_dets)]
    return point, [tf.math.log(slopes), *levels]


def _log_det(point: Point, parts: list[Tensor]) -> Tensor:
    return total([point.log_det, *(tf.reduce_sum(part, -1) for part in parts)])


def locate(
    structure: Structure, arrays: Arrays, geometry: Geometry, position: Tensor
) -> tuple[Point, Tensor]:
    """Return the joint's values at a position, and the log Jacobian up to a constant."""
    point, log_dets = _located(structure, arrays, geometry, position)
    return point, _log_det(point, log_dets)


def log_density(
    structure: Structure, arrays: Arrays, geometry: Geometry, position: Tensor
) -> Tensor:
    """Return the log density that NUTS samples: the joint's, plus the log Jacobian."""
    point, log_det = locate(structure, arrays, geometry, position)
    return joint_log_prob(structure, arrays, [*point.population, *point.effects]) + log_det


def log_density_share(
    structure: Structure,
    arrays: Arrays,
    geometry: Geometry,
    position: Tensor,
    counted: Tensor,
    common: Tensor,
) -> Tensor:
    """Sum the terms of `log_density` for these rows and for the subjects whose `counted` is 1.

    The terms that belong to no subject, such as the priors, are weighted by `common`.
    """
    point, log_dets = _located(structure, arrays, geometry, position)
    model = terms(structure, arrays, point.population, point.effects)
    own = tf.reduce_sum(model.response.row_terms(), [-2, -1])
    levels = [
        model.level_terms(factor, effects) - group.origin
        for factor, (effects, group) in enumerate(zip(point.effects, arrays.groups, strict=True))
    ]
    if levels:
        own += tf.reduce_sum(counted * (levels.pop() + log_dets.pop()), -1)
    return own + common * total([_log_det(point, log_dets + levels), *model.prior_terms()])


def effects_at(
    problem: Problem, geometry: Geometry, positions: np.ndarray
) -> dict[str, np.ndarray]:
    """Map `[..., dimension]` to each factor's effects `[..., levels, K]` in the user's units."""
    with tf.device(HOST):
        arrays, geometry = as_tensors((problem.arrays, geometry), "float64")
    flat = positions.reshape(-1, positions.shape[-1])
    found: list[list[np.ndarray]] = [[] for _ in problem.noise_shapes]
    order = problem.layout.capacity.order
    for batch in problem.batches(flat):
        with tf.device(HOST):
            point = locate(problem.structure, arrays, geometry, tf.constant(batch, tf.float64))[0]
        for place, (index, values) in enumerate(zip(order, point.effects, strict=True)):
            own = values.numpy()[..., problem.layout.slots[place]].swapaxes(-1, -2)
            found[place].append(
                (own @ problem.specification.factors[index].basis.T).astype("float32")
            )
    joined = dict(zip(order, map(np.concatenate, found), strict=True))
    return {
        factor.name: joined[index].reshape(*positions.shape[:-1], *joined[index].shape[1:])
        for index, factor in enumerate(problem.specification.factors)
    }
