"""The parts of the methods that can be checked against a known answer."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from support import count_data, count_model

import tfp_augbeta as ab
from tfp_augbeta.backend import splitmix
from tfp_augbeta.backend.runtime import tf, tfp
from tfp_augbeta.inference.marginal.quadrature import balanced_draws, spherical_rule
from tfp_augbeta.inference.mcmc import chains, warmup
from tfp_augbeta.inference.reparam.surrogate import Surrogate, normal_surrogate


def test_splitmix_gives_the_published_stream():
    found = [int(seed) for seed in splitmix.split_seed(tf.constant(0, tf.uint64), 3)]
    assert found == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert tfp.mcmc.NoUTurnSampler.one_step.__globals__["samplers"] is not splitmix


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64])
def test_splitmix_draws(dtype):
    seeds, shape = splitmix.split_seed(tf.constant(7, tf.uint64), 3), tf.constant([50_000])
    normal, uniform = (
        splitmix.normal(shape, dtype, seeds[0]),
        splitmix.uniform(shape, dtype, seeds[1]),
    )
    assert stats.kstest(normal, "norm").pvalue > 0.01
    assert stats.kstest(uniform, "uniform").pvalue > 0.01
    assert abs(np.corrcoef(normal, uniform)[0, 1]) < 0.015
    assert np.bincount(splitmix.uniform(shape, tf.int32, seeds[2], 0, 2)) == pytest.approx(
        [25_000] * 2, abs=400
    )


@pytest.mark.parametrize("dimension", [1, 3, 6])
def test_the_rule_has_a_normals_moments_for_every_subject(dimension):
    nodes, masses = spherical_rule(dimension, 3, 5, np.random.default_rng(0))
    weights = masses / (2 * dimension)
    second = np.einsum("r,rmki,rmli->ikl", weights, nodes, nodes)
    np.testing.assert_allclose(second, [np.eye(dimension)] * 5, atol=1e-12)
    fourth = np.einsum("r,rmi->i", weights, np.square(nodes).sum(2) ** 2)
    np.testing.assert_allclose(fourth, dimension * (dimension + 2))


def test_the_surrogate_finds_a_member_of_its_own_family():
    truth = Surrogate(np.array([1.0, -2]), np.array([[0.5, 0], [0.3, 2]]), np.array([0.5, -0.3]))

    def log_density(theta):
        x = truth.inverse(theta)
        return -x @ x / 2 - truth.forward(x)[1]

    fit, random = normal_surrogate(np.zeros(2), np.eye(2)), np.random.default_rng(0)
    for _ in range(80):
        x = balanced_draws(20, 2, random)
        gradients = [
            [log_density(t + e) - log_density(t - e) for e in 1e-5 * np.eye(2)]
            for t in fit.forward(x)[0]
        ]
        fit = fit.improved(x, np.array(gradients) / 2e-5, 0.5)[0]
    for found, expected in zip(fit, truth, strict=True):
        np.testing.assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize("step", np.geomspace(0.02, 2, 25))
def test_a_pace_ends_its_tree_between_the_turn_and_the_full_circle(step):
    stepping = warmup.settings_for_step(step, 10_000)
    assert stepping.step <= step
    assert (
        3 * stepping.step * stepping.stride
        < np.pi
        < 7 * stepping.step * stepping.stride
        < 1.7 * np.pi
    )


def test_jumps_alone_leave_the_posterior_unchanged(monkeypatch):
    """With a jump after every transition, the subjects' effects are mostly the jumps' doing."""
    plain = count_model(count_data(each=1)).fit(seed=1).summary()
    monkeypatch.setattr(warmup, "_FAR", 0)
    monkeypatch.setattr("tfp_augbeta.inference.mcmc.nuts._run_length", lambda *_: 1)
    jumping = count_model(count_data(each=1)).fit(seed=1, chains=2, thin=1)
    assert jumping.diagnostics.jumps
    summary = jumping.summary()
    error = plain.sd * np.sqrt(1 / plain.ess_bulk + 1 / summary.ess_bulk)
    assert ((summary.estimate - plain.estimate).abs() < 4 * error).all()


def test_a_missed_metric_is_corrected_in_warm_up(monkeypatch):
    start = chains.Chains.__init__

    def misled(self, marginal, kernel, arrays, geometry, randoms):
        mean, scale, skew = geometry.surrogate
        poor = Surrogate(mean + 3 * np.diag(scale), scale / 6, skew)
        start(self, marginal, kernel, arrays, geometry._replace(surrogate=poor), randoms)

    monkeypatch.setattr(chains.Chains, "__init__", misled)
    diagnostics = count_model().fit(seed=1, thin=1).diagnostics
    assert diagnostics.warmup > 80
    assert diagnostics.ess_bulk > 2000


@pytest.mark.slow
def test_nuts_matches_a_posterior_found_by_quadrature():
    y = np.array([0, 0, 1, 0, 2, 0])
    model = ab.Model("y ~ 1", pd.DataFrame({"y": y}), "poisson", priors={"b": "normal(0, 3)"})
    grid = np.linspace(-12, 4, 4001)
    density = np.exp(y.sum() * grid - len(y) * np.exp(grid) - grid**2 / 18)
    cdf = integrate.cumulative_trapezoid(density, grid, initial=0)
    draws = model.fit(seed=1, draws=2000, thin=8).draws().iloc[:, 0]
    assert stats.kstest(np.interp(draws, grid, cdf / cdf[-1]), "uniform").pvalue > 0.01
