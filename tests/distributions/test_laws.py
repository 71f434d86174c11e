"""Each law against SciPy, and its draws against its own cdf."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from tfp_augbeta import distributions as laws
from tfp_augbeta.backend.runtime import tf, tfd

f64 = np.float64
SEED = [1, 2]
SCORES = np.array([1e-6, 0.03, 0.3, 0.5, 0.81, 0.999])
COUNTS = np.array([0.0, 1, 2, 7, 30, 200])


class Rectangular(stats.rv_continuous):
    """The paper's mixture, by the weight and the concentrations."""

    def _pdf(self, y, q, a, b):
        return q + (1 - q) * stats.beta.pdf(y, a, b)

    def _cdf(self, y, q, a, b):
        return q * y + (1 - q) * stats.beta.cdf(y, a, b)


def rectangular(mean, precision, alpha):
    q = alpha * (1 - abs(2 * mean - 1))
    mu = (mean - q / 2) / (1 - q)
    return Rectangular(a=0, b=1)(q, mu * precision, (1 - mu) * precision)


def rounded(mean, precision, step):
    precision = 1 / (1 / precision + step**2 / (12 * mean * (1 - mean)))
    return stats.beta(mean * precision, (1 - mean) * precision)


CASES = {
    "beta": (laws.Beta(f64(0.3), 12), stats.beta(3.6, 8.4)),
    "u-shaped": (laws.Beta(f64(0.6), 0.9), stats.beta(0.54, 0.36)),
    "rounded": (laws.Beta(f64(0.3), 500, resolution=0.1), rounded(0.3, 500, 0.1)),
    "high rectangular": (laws.BetaRectangular(f64(0.8), 30, 0.4), rectangular(0.8, 30, 0.4)),
    "low rectangular": (laws.BetaRectangular(f64(0.2), 9, 0.9), rectangular(0.2, 9, 0.9)),
    "no tails": (laws.BetaRectangular(f64(0.3), 400, 0), stats.beta(120, 280)),
    "poisson": (laws.Poisson(f64(4.5)), stats.poisson(4.5)),
    "nb2": (laws.NegativeBinomial2(f64(6), 1.5), stats.nbinom(1.5, 1.5 / 7.5)),
    "sparse nb2": (laws.NegativeBinomial2(f64(2), 0.05), stats.nbinom(0.05, 0.05 / 2.05)),
    "nb1": (laws.NegativeBinomial1(f64(6), 3), stats.nbinom(2, 1 / 4)),
    "binomial": (laws.Binomial(f64(0.15), 30), stats.binom(30, 0.15)),
    "likely": (laws.Binomial(f64(0.9), 7), stats.binom(7, 0.9)),
    "beta binomial": (laws.BetaBinomial(f64(0.25), 6, 40), stats.betabinom(40, 1.5, 4.5)),
    "u-shaped binomial": (laws.BetaBinomial(f64(0.6), 0.5, 200), stats.betabinom(200, 0.3, 0.2)),
}
each_law = pytest.mark.parametrize(("law", "reference"), CASES.values(), ids=CASES)


def assert_follows_cdf(draws, cdf):
    """The Dvoretzky-Kiefer-Wolfowitz band at level 1e-4, which holds with atoms too."""
    points = np.unique(np.quantile(draws, np.linspace(0.01, 0.99, 50), method="lower"))
    observed = (draws[:, None] <= points).mean(axis=0)
    assert np.abs(observed - cdf(points)).max() < np.sqrt(np.log(2e4) / (2 * len(draws)))


@each_law
def test_density_cdf_and_moments_match_scipy(law, reference):
    counts = hasattr(reference.dist, "logpmf")
    y = COUNTS if counts else SCORES
    expected = reference.logpmf(y) if counts else reference.logpdf(y)
    assert_allclose(law.log_prob(y), expected, rtol=1e-11, atol=1e-12)
    assert_allclose(law.cdf(y), reference.cdf(y), rtol=1e-9)
    assert_allclose([law.mean(), law.variance()], [reference.mean(), reference.var()], rtol=1e-7)


@each_law
def test_draws_follow_the_cdf(law, reference):
    assert_follows_cdf(law.sample(20_000, seed=SEED).numpy(), law.cdf)


@each_law
def test_outside_the_support(law, reference):
    outside = [-1, 2.5, np.inf] if hasattr(reference.dist, "logpmf") else [-0.1, 0, 1, 1.5]
    assert (law.log_prob(outside).numpy() == -np.inf).all()
    assert law.cdf([-np.inf, -1, np.inf]).numpy().tolist() == [0, 0, 1]
    assert np.isnan(law.log_prob(np.nan))


def test_rectangular_variance_has_the_corrected_sign():
    mean = 0.2 / 2 + 0.8 * 0.8
    law = laws.BetaRectangular(f64(mean), 10, 0.2 / (1 - abs(2 * mean - 1)))
    assert float(law.variance()) == pytest.approx(0.042703, abs=5e-7)


@pytest.mark.parametrize("inner", [laws.Beta(f64(0.4), 5), tfd.Beta(f64(2), f64(3))])
@pytest.mark.parametrize(("zero", "one"), [(0.3, 0.2), (0.3, None), (None, 0.2)])
def test_boundary_masses(inner, zero, one):
    law, beta = laws.BoundaryAugmented(inner, zero, one), stats.beta(2, 3)
    p0, p1 = zero or 0, one or 0
    inside = 1 - p0 - p1
    assert_allclose(law.prob([0, 0.5, 1]), [p0, inside * beta.pdf(0.5), p1])
    assert_allclose(law.cdf([-1, 0, 0.5, 1]), [0, p0, p0 + inside * beta.cdf(0.5), 1])
    mean = p1 + inside * beta.mean()
    assert_allclose([law.mean(), law.variance()], [mean, p1 + inside * beta.moment(2) - mean**2])
    assert_follows_cdf(law.sample(20_000, seed=SEED).numpy(), law.cdf)


@pytest.mark.parametrize("width", [np.float32, np.float64])
@pytest.mark.parametrize("mean", [0.01, 0.99])
def test_interior_draws_stay_interior(width, mean):
    mean, stock = width(mean), tfd.Beta(width(0.05 * mean), width(0.05 * (1 - mean)))
    for law in (
        laws.Beta(mean, 0.05),
        laws.BetaRectangular(mean, 0.05, 0.1),
        laws.BoundaryAugmented(stock, 0, 0),
    ):
        draws = law.sample(5000, seed=SEED).numpy()
        assert 0 < draws.min() <= draws.max() < 1


@pytest.mark.parametrize("width", [np.float32, np.float64])
def test_cdfs_at_large_parameters(width):
    tolerance = {"atol": 1e-6 if width is np.float32 else 1e-7}
    y = np.array([99_500, 100_000, 100_600], width)
    assert_allclose(laws.Poisson(width(1e5)).cdf(y), stats.poisson.cdf(y, 1e5), **tolerance)
    for shape in (50, 1e6, 2e8, 1e10, 6e16):
        expected = (
            stats.nbinom(shape, shape / (shape + 1e5)) if shape < 1e12 else stats.poisson(1e5)
        )
        assert_allclose(
            laws.NegativeBinomial2(width(1e5), shape).cdf(y), expected.cdf(y), **tolerance
        )
    y = np.array([0.2495, 0.25, 0.2508], width)
    expected = stats.beta.cdf(y.astype(float), 0.25e6, 0.75e6)
    assert_allclose(laws.Beta(width(0.25), 1e6).cdf(y), expected, **tolerance)


def test_a_seed_repeats_under_xla():
    law = laws.NegativeBinomial2(f64(6), 1.5)
    draw = tf.function(lambda seed: law.sample(50, seed=seed), jit_compile=True, autograph=False)
    first, again, other = (draw(tf.constant(seed)).numpy() for seed in (SEED, SEED, [3, 4]))
    assert (first == again).all() and (first != other).any()
