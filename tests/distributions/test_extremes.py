"""Values and gradients against mpmath, where the textbook formulas lose their digits."""

from itertools import product

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tfp_augbeta import distributions as laws
from tfp_augbeta.backend.runtime import tf
from tfp_augbeta.distributions.links import INVERSE_LINKS, two_masses


def exact(function, points):
    """`[points, 1 + parameters]`: the value and the gradient. Each point starts with its y."""
    rows, step = [], mp.mpf(10) ** -30
    with mp.workdps(120):
        for point in points:
            y, *at = map(mp.mpf, map(float, point))
            value = function(y, *at)
            moved = ([x + step * (i == k) for i, x in enumerate(at)] for k in range(len(at)))
            rows.append([value, *((function(y, *there) - value) / step for there in moved)])
    return np.array(rows, dtype=float)


def computed(make, points, dtype="float64"):
    """The same, as a fit does it: the response is prepared in float64."""
    y, *at = np.array(points, dtype=float).T
    prepared = make(*map(tf.constant, at)).prepare(tf.constant(y))
    at = [tf.constant(values, dtype) for values in at]
    with tf.GradientTape() as tape:
        tape.watch(at)
        value = make(*at).prepared_log_prob(tuple(tf.cast(part, dtype) for part in prepared))
    return np.column_stack([value, *tape.gradient(value, at)])


def nb2(log_mean, log_shape):
    return laws.NegativeBinomial2(tf.exp(log_mean), tf.exp(log_shape))


def exact_nb2(y, log_mean, log_shape):
    mean, shape = mp.exp(log_mean), mp.exp(log_shape)
    ways = mp.loggamma(y + shape) - mp.loggamma(shape) - mp.loggamma(y + 1)
    return ways + shape * log_shape + y * log_mean - (y + shape) * mp.log(mean + shape)


def beta(predictor, log_precision, *alpha):
    mean, complement = INVERSE_LINKS["logit"](predictor)
    maker = laws.BetaRectangular if alpha else laws.Beta
    return maker(mean, tf.exp(log_precision), *alpha, mean_complement=complement)


def exact_beta(y, predictor, log_precision, alpha=0):
    mean = mp.sigmoid(predictor)
    q = alpha * (1 - abs(2 * mean - 1))
    mu = (mean - q / 2) / (1 - q)
    a, b = mu * mp.exp(log_precision), (1 - mu) * mp.exp(log_precision)
    normaliser = mp.loggamma(a + b) - mp.loggamma(a) - mp.loggamma(b)
    return mp.log(q + (1 - q) * mp.exp(normaliser + (a - 1) * mp.log(y) + (b - 1) * mp.log1p(-y)))


def augmented(zero, one, *rest):
    return laws.BoundaryAugmented(beta(*rest), **two_masses(zero, one))


def exact_augmented(y, zero, one, *rest):
    odds = zero if y == 0 else one if y == 1 else exact_beta(y, *rest)
    return odds - mp.log(1 + mp.exp(zero) + mp.exp(one))


def test_nb2_at_the_pinned_values():
    law = laws.NegativeBinomial2(np.array([np.exp(4), 13]), np.array([6e16, 1e5]))
    assert_allclose(law.log_prob([39, 181]), [-5.229910, -312.050658], rtol=0, atol=5e-7)


def test_nb2_from_tiny_shapes_to_the_poisson_limit():
    shapes = np.log([1e-6, 0.3, 7.9, 8.1, 1e5, 1e9, 6e16])
    points = list(product([0, 1, 39, 181], [-40, np.log(13), 4, 40], shapes))
    assert_allclose(computed(nb2, points), exact(exact_nb2, points), rtol=1e-9, atol=1e-10)


def test_nb2_at_three_billion():
    points = list(product([3e9], np.log([10, 2.9e9, 3.0001e9]), np.log([0.5, 1e5, 6e16])))
    # One rounding of exp(log mean) moves the slope by y * 1e-16.
    assert_allclose(computed(nb2, points), exact(exact_nb2, points), rtol=1e-9, atol=3e9 * 1e-15)


def test_counts_near_1e5_and_large_shapes_in_float32():
    points = np.float32(
        list(product([99_700, 100_400], [np.log(1e5)], np.log([2, 1e2, 1e4, 1e6, 1e12])))
        + list(product([0, 3, 12], [np.log(5)], np.log([1e4, 1e6, 1e12])))
    )
    error = np.abs(computed(nb2, points, "float32") - exact(exact_nb2, points))
    # The textbook form is off by y log(y) * 6e-8, or 0.07; the mean's own rounding moves its slope.
    assert (error.max(axis=0) < [1e-3, 0.03, 1e-3]).all()
    assert error[10:].max() < 1e-5


@pytest.mark.parametrize("alpha", [(), (0.2,)], ids=["beta", "rectangular"])
def test_extreme_predictors_with_boundary_rows(alpha):
    grid = product([0, 1e-9, 0.3, 1 - 1e-9, 1], [-40, 0.7, 40], [-30, 2, 30])
    points = [(y, -1.0, 0.5, mean, precision, *alpha) for y, mean, precision in grid]
    found, expected = computed(augmented, points), exact(exact_augmented, points)
    allowed = 1e-9 * np.abs(expected) + 1e-11
    assert (np.abs(found - expected) <= allowed).all()


def test_extreme_masses():
    points = list(product([0, 0.3, 1], [-40, 40], [-40, 0, 40], [0.7], [2]))
    assert_allclose(
        computed(augmented, points), exact(exact_augmented, points), rtol=1e-9, atol=1e-12
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-10), ("float32", 1e-4)])
def test_a_hair_from_the_bound_is_interior(dtype, tolerance):
    points = [(y, -1.0, 0.5, 1.5, 2.0) for y in (1 - 1e-9, 1, 1e-9)]
    assert_allclose(computed(augmented, points, dtype), exact(exact_augmented, points), tolerance)


@pytest.mark.parametrize(
    ("link", "upper_tail", "predictors"),
    [
        ("logit", lambda x: mp.sigmoid(-x), [-40, 0, 0.3, 40]),
        ("probit", lambda x: mp.ncdf(-x), [-15, 0, 0.3, 15]),
        ("cloglog", lambda x: mp.exp(-mp.exp(x)), [-40, 0, 0.3, 5]),
    ],
)
def test_links_keep_both_tails(link, upper_tail, predictors):
    at, points = tf.constant(predictors, tf.float64), [(0, x) for x in predictors]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(at)
        logs = [tf.math.log(tail) for tail in INVERSE_LINKS[link](at)]
    tails = (lambda _, x: mp.log1p(-upper_tail(x)), lambda _, x: mp.log(upper_tail(x)))
    for value, tail in zip(logs, tails, strict=True):
        found = np.column_stack([value, tape.gradient(value, at)])
        assert_allclose(found, exact(tail, points), rtol=1e-10, atol=1e-15)


def test_gradients_sum_over_broadcast_parameters():
    y, at = [0.2, 0.5, 0.9], [tf.constant([0.7], tf.float64), tf.constant(2.0, tf.float64)]
    with tf.GradientTape() as tape:
        tape.watch(at)
        value = beta(*at).log_prob(y)
    expected = exact(exact_beta, [(value, 0.7, 2.0) for value in y]).sum(axis=0)[1:]
    assert_allclose(np.hstack(tape.gradient(value, at)), expected, rtol=1e-10)
