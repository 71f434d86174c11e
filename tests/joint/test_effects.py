"""The laws of group effects."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from tfp_augbeta.backend.runtime import tf
from tfp_augbeta.joint.effects import Effects


def gamma(sd, levels):
    return Effects("gamma", "u", [[sd]], tf.zeros(levels, sd.dtype))


def exact(log_sd, u):
    shape = mp.exp(-2 * log_sd)
    return shape * (mp.log(shape) + u - mp.exp(u)) - mp.loggamma(shape)


@pytest.mark.parametrize(("width", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])
@pytest.mark.parametrize("size", [1e-12, 1e-4, 0.1, 0.6, 4])
def test_the_gamma_density_and_its_gradients(size, width, tolerance):
    sd = tf.constant([[size]] * 6, width)
    u = tf.constant(size * np.array([-5, -2.4, -0.3, 0, 0.45, 2.6]).reshape(6, 1, 1), width)
    with tf.GradientTape() as tape:
        tape.watch([sd, u])
        value = gamma(sd, 1).log_prob(u)
    by_sd, by_u = (size * slope.numpy().ravel() for slope in tape.gradient(value, [sd, u]))
    with mp.workdps(80):
        points = [(mp.log(float(sd[0, 0])), mp.mpf(float(x))) for x in u.numpy().ravel()]
        expected = [[float(mp.diff(exact, p, n)) for p in points] for n in [(0, 0), (1, 0), (0, 1)]]
    expected = np.array(expected) * [[1], [1], [size]]
    assert_allclose([value, by_sd, by_u], expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("width", ["float32", "float64"])
def test_gamma_draws(width):
    sds = np.array([0, 1e-9, 1e-4, 0.5, 3])
    draws = gamma(tf.constant(sds[:, None], width), 5000).sample(seed=[1, 2]).numpy()[:, 0]
    assert not draws[0].any()
    assert stats.kstest(draws[1] / 1e-9, "norm").pvalue > 0.001
    for sd, u in zip(sds[2:], draws[2:].astype(float), strict=True):
        assert stats.kstest(np.exp(u), stats.gamma(sd**-2, scale=sd**2).cdf).pvalue > 0.001


@pytest.mark.parametrize("df", [0.7, 4, 1e6])
def test_student_effects_match_scipy(df):
    root, effects = np.array([[0.8, 0], [-0.3, 0.5]]), np.array([[0, 1.5, -40], [0.2, -1, 3]])
    reference = stats.multivariate_t(shape=root @ root.T, df=df)
    for width, tolerance in ((tf.float32, 2e-5), (tf.float64, 1e-8)):
        scale = [[tf.constant([entry], width) for entry in row] for row in root]
        law = Effects("student", "u", scale, tf.zeros(3, width), tf.constant([df], width))
        found = law.level_log_prob(tf.constant(effects, width))
        np.testing.assert_allclose(found, reference.logpdf(effects.T), tolerance, tolerance)
    draws = np.moveaxis(law.sample(2000, seed=[1, 2]), 1, 0).reshape(2, -1)
    squares = np.square(np.linalg.solve(root, draws)).sum(axis=0)
    assert stats.kstest(squares / 2, stats.f(2, df).cdf).pvalue > 1e-3
