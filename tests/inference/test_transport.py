"""The sampler's density is the public joint's, seen through a bijection."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import tfp_augbeta as ab
from tfp_augbeta.backend.runtime import tf
from tfp_augbeta.inference.marginal.posterior import MarginalPosterior
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.reparam.sites import Linearisation, first_sites, fit_sites
from tfp_augbeta.inference.reparam.surrogate import Surrogate
from tfp_augbeta.inference.reparam.target import Geometry, locate, log_density
from tfp_augbeta.inference.reparam.transport import transport


@cache
def setting(nested):
    """Three factors, a slope, both masses, and sites fitted to a made-up Gaussian likelihood."""
    random = np.random.default_rng(0)
    subject = random.integers(12, size=90)
    data = pd.DataFrame({"id": subject, "t": random.normal(size=90), "y": random.beta(2, 2, 90)})
    data["site"] = subject // 2 if nested else random.integers(6, size=90)
    data["region"] = subject // 4 if nested else random.integers(3, size=90)
    data.loc[:5, "y"] = [0, 1] * 3
    formula = "y ~ t + (t | s | id) + (1 | site) + (1 | region)"
    model = ab.Model(formula, data, "beta", precision="~ (1 | s | id) + (1 | site)")
    problem = Problem(model.specification, model.dataset, model._capacity, "/CPU:0")
    theta = random.normal(0, 0.3, problem.structure.size)
    roots = random.normal(size=(2, 2, *problem.layout.mask.shape))
    rows = Linearisation(
        0.1 * random.normal(size=roots.shape[1:]),
        np.einsum("ac...,bc...->ab...", roots, roots),
        [np.zeros(shape) for shape in problem.noise_shapes],
        [np.zeros(shape) for shape in problem.noise_shapes],
    )
    sites = fit_sites(problem, theta, first_sites(problem, theta), rows, 1.0, np.inf)[0]
    return model, problem, theta, rows, sites


def sampler_inputs(nested):
    _, problem, theta, _, sites = setting(nested)
    surrogate = Surrogate(theta, 0.1 * np.tri(len(theta)), np.full(len(theta), 0.4))
    return problem.tensors((problem.arrays, Geometry(surrogate, sites, np.zeros(3))), "float64")


def jacobian(function, at):
    steps = 1e-6 * np.eye(len(at))
    return (function(at + steps) - function(at - steps)).T / 2e-6


def flat(parts):
    return np.hstack([np.reshape(part, (len(part), -1)) for part in parts])


@pytest.mark.parametrize("nested", [True, False])
def test_the_target_is_the_public_joint_and_the_true_log_determinant(nested):
    model, problem, *_ = setting(nested)
    arrays, geometry = sampler_inputs(nested)
    position = np.random.default_rng(1).normal(size=problem.dimension)

    def values(positions):
        point = locate(problem.structure, arrays, geometry, tf.constant(positions))[0]
        return flat([point.natural, *point.effects])

    point = locate(problem.structure, arrays, geometry, tf.constant(position))[0]
    real = [
        u.numpy()[:, slots] for u, slots in zip(point.effects, problem.layout.slots, strict=True)
    ]
    # The layout's spare levels have no rows, so their effects add only their own law's density.
    spare = 0
    theta = geometry.surrogate._make(map(np.array, geometry.surrogate)).forward(
        position[: problem.structure.size]
    )[0]
    for u, slots, precision in zip(
        point.effects, problem.layout.slots, problem.effect_precisions(theta), strict=True
    ):
        u = np.delete(u, slots, axis=1)
        spare += (
            u.shape[1] * np.linalg.slogdet(precision / 2 / np.pi)[1] - (u * (precision @ u)).sum()
        ) / 2
    expected = model.pinned.unnormalized_log_prob(*point.population, *real) + spare
    expected += np.linalg.slogdet(jacobian(values, position))[1] - len(theta) * np.log(0.1)
    found = log_density(problem.structure, arrays, geometry, tf.constant(position))
    assert float(found) == pytest.approx(float(expected), abs=1e-5)


def test_the_gradient_matches_finite_differences():
    problem = setting(False)[1]
    inputs = problem.structure, *sampler_inputs(False)
    position = tf.constant(np.random.default_rng(2).normal(0, 0.5, problem.dimension))
    with tf.GradientTape() as tape:
        tape.watch(position)
        value = log_density(*inputs, position)
    expected = jacobian(lambda x: log_density(*inputs, tf.constant(x)).numpy(), position.numpy())
    np.testing.assert_allclose(tape.gradient(value, position), expected, atol=1e-5)


@pytest.mark.parametrize("nested", [True, False])
def test_sites_whiten_a_gaussian_model_exactly_if_nested(nested):
    _, problem, theta, rows, sites = setting(nested)
    arrays, tensors = problem.tensors((problem.arrays, sites), "float64")
    sizes = [size * count for size, count in problem.noise_shapes]

    def effects(noise):
        parts = np.split(noise, np.cumsum(sizes)[:-1], axis=1)
        parts = [
            tf.constant(z.reshape(-1, *s)) for z, s in zip(parts, problem.noise_shapes, strict=True)
        ]
        thetas = tf.constant(np.tile(theta, (len(noise), 1)))
        return flat(transport(problem.structure, arrays, tensors, thetas, parts).effects)

    # Each effect's loading on each cell's two predictors.
    columns, precision = [], np.zeros((sum(sizes),) * 2)
    factors = problem.structure.factors, problem.arrays.groups, problem.layout.levels
    for factor, group, levels, prior in zip(
        *factors, problem.effect_precisions(theta), strict=True
    ):
        span = slice(len(columns), len(columns) + len(prior) * group.count)
        precision[span, span] = np.kron(prior, np.eye(group.count))
        for name, z in zip(factor.parameters, group.loadings, strict=True):
            enters = np.equal(problem.structure.varying, name)[:, None, None] * problem.layout.mask
            columns += [
                enters * (levels == j) * (1 if z is None else z) for j in range(group.count)
            ]
    precision += np.einsum("iats,abts,jbts->ij", columns, rows.weights, columns, optimize=True)
    mean = np.linalg.solve(precision, np.einsum("iats,ats->i", columns, rows.scores))
    np.testing.assert_allclose(effects(np.zeros((1, sum(sizes))))[0], mean, atol=1e-5)
    scale = jacobian(effects, np.zeros(sum(sizes)))
    spectrum = np.linalg.eigvalsh(scale.T @ precision @ scale)
    assert np.allclose(spectrum, 1, atol=1e-6) == nested
    sizes = np.sqrt(np.diag(precision))
    assert spectrum[-1] / spectrum[0] < np.linalg.cond(precision / np.outer(sizes, sizes))


def test_the_marginal_gradient_matches_finite_differences():
    _, problem, theta, _, sites = setting(False)
    marginal = MarginalPosterior(problem, "float64", sites, np.random.default_rng(0))
    expected = jacobian(
        lambda thetas: np.array([v.log_prob for v in marginal.at_each(thetas)]), theta
    )
    np.testing.assert_allclose(marginal.at(theta).gradient, expected, atol=1e-5)
