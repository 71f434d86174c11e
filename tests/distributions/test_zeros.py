"""Zero-inflated and hurdle counts against SciPy and mpmath."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from tests.distributions.test_laws import SEED, assert_follows_cdf, f64
from tfp_augbeta import distributions as laws
from tfp_augbeta.backend.runtime import tf, tfd
from tfp_augbeta.distributions.links import INVERSE_LINKS
from tfp_augbeta.errors import InputError

PARTS = {
    "poisson": (laws.Poisson(f64(1.7)), stats.poisson(1.7)),
    "nb2": (laws.NegativeBinomial2(f64(6), 0.4), stats.nbinom(0.4, 0.4 / 6.4)),
    "nb1": (laws.NegativeBinomial1(f64(0.6), 3), stats.nbinom(0.2, 1 / 4)),
    "stock": (tfd.Geometric(probs=f64(0.05)), stats.nbinom(1, 0.05)),
}
each_kind = pytest.mark.parametrize("kind", [laws.ZeroInflated, laws.Hurdle])


@each_kind
@pytest.mark.parametrize(("part", "reference"), PARTS.values(), ids=PARTS)
def test_against_the_table_of_probabilities(kind, part, reference):
    law, y = kind(part, 0.3), np.arange(800.0)
    table = reference.pmf(y)
    if kind is laws.Hurdle:
        table = np.r_[0, table[1:] / table[1:].sum()]
    table = 0.7 * table + 0.3 * (y == 0)
    assert_allclose(law.prob(y[:40]), table[:40], rtol=1e-11)
    assert_allclose(law.cdf(y[:40] + 0.5), table.cumsum()[:40], rtol=1e-11)
    assert_allclose([law.mean(), law.variance()], [table @ y, table @ (y - table @ y) ** 2])
    assert (law.log_prob([-1, 2.5, np.inf]).numpy() == -np.inf).all()
    assert law.cdf([-np.inf, -1, np.inf]).numpy().tolist() == [0, 0, 1]
    draws = law.sample(20_000, seed=SEED).numpy()
    assert_follows_cdf(draws, lambda points: table.cumsum()[points.astype(int)])


def test_the_mean_of_a_hurdle():
    assert float(laws.Hurdle(laws.Poisson(0.5), 0.4).mean()) == pytest.approx(0.76245, abs=5e-6)


@pytest.mark.parametrize("width", [np.float32, np.float64])
@pytest.mark.parametrize("mean", [1e-10, 1e-25])
def test_a_hurdle_with_a_tiny_mean_gives_ones(mean, width):
    mean = width(mean)
    stock = tfd.Poisson(log_rate=np.log(mean))
    for part in (laws.Poisson(mean), laws.NegativeBinomial2(mean, 2), stock):
        law = laws.Hurdle(part, 0)
        assert (law.sample(500, seed=SEED).numpy() == 1).all()
        assert_allclose([law.mean(), law.cdf(0), law.cdf(1)], [1, 0, 1], atol=1e-6)


@pytest.mark.parametrize("mean", [1e-10, 1e-25])
def test_nb1_with_a_tiny_mean_leaves_the_logarithmic_series(mean):
    law, limit = laws.Hurdle(laws.NegativeBinomial1(f64(mean), 9), 0), stats.logser(0.9)
    y = np.array([1.0, 2, 10, 60])
    assert_allclose(law.prob(y), limit.pmf(y), rtol=1e-8)
    assert_allclose(law.cdf(y), limit.cdf(y), rtol=1e-6)
    assert_allclose([law.mean(), law.variance()], [limit.mean(), limit.var()], rtol=1e-8)
    assert_follows_cdf(law.sample(20_000, seed=SEED).numpy(), limit.cdf)


def test_a_hurdle_on_a_law_with_no_cdf_cannot_be_drawn():
    with pytest.raises(InputError, match="needs a cdf"):
        laws.Hurdle(tfd.BetaBinomial(9.0, 1.0, 2.0), 0.3).sample(seed=SEED)


def test_the_upper_tail_keeps_its_digits():
    y = np.array([-1.0, 0, 3, 40, 150, np.inf])
    for part, reference in list(PARTS.values())[:3]:
        assert_allclose(part.survival_function(y), reference.sf(y), rtol=1e-9)
    near = laws.NegativeBinomial2(f64(5), 1e15).survival_function(y)
    assert_allclose(near, stats.poisson.sf(y, 5), rtol=1e-9)


def exact(kind, y, log_mean, log_shape, odds):
    mean, shape, zero = mp.exp(log_mean), mp.exp(log_shape), 1 / (1 + mp.exp(-odds))
    at_zero = -shape * mp.log1p(mean / shape)
    count = mp.rf(shape, y) / mp.factorial(y) * (mean / (mean + shape)) ** y * mp.exp(at_zero)
    if kind is laws.ZeroInflated:
        return mp.log(zero * (y == 0) + (1 - zero) * count)
    return mp.log((1 - zero) * count / -mp.expm1(at_zero) if y else zero)


@each_kind
@pytest.mark.parametrize(("width", "tolerance"), [("float32", 3e-5), ("float64", 1e-12)])
def test_values_and_gradients_at_the_extremes(kind, width, tolerance):
    grid = list(itertools.product([0, 1, 7], [-40, -23, 0.5, 40], [-30, 1, 30], [-40, 0.25, 40]))
    y, *predictors = tf.unstack(tf.constant(np.array(grid, width)), axis=1)
    with tf.GradientTape() as tape:
        tape.watch(predictors)
        zero, complement = INVERSE_LINKS["logit"](predictors[2])
        part = laws.NegativeBinomial2(tf.exp(predictors[0]), tf.exp(predictors[1]))
        value = kind(part, zero, zero_complement=complement).log_prob(y)
    found = np.array([value, *tape.gradient(value, predictors)]).T
    with mp.workdps(60):
        expected = [
            [
                float(mp.diff(lambda *at, y=y: exact(kind, y, *at), point, order, h=mp.mpf(1e-15)))
                for order in [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)]
            ]
            for y, *point in grid
        ]
    assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@each_kind
def test_probabilities_of_zero_and_one(kind):
    law = kind(laws.Poisson(f64(2000)), np.array([[0.0], [1.0]]))
    none, every = law.log_prob([0, 2000]).numpy()
    assert none[0] == (-np.inf if kind is laws.Hurdle else -2000)
    assert none[1] == pytest.approx(stats.poisson.logpmf(2000, 2000))
    assert every.tolist() == [0, -np.inf]
