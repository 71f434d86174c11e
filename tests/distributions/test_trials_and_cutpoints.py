"""What the binomial and ordered laws have beyond the tests that all the laws share."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

from tfp_augbeta import distributions as laws
from tfp_augbeta.backend.runtime import tf
from tfp_augbeta.distributions import binomial

f64 = np.float64


def exact(y, mean, precision, trials):
    with mpmath.workdps(60):
        a, b = mpmath.mpf(mean) * precision, (1 - mpmath.mpf(mean)) * precision
        ratio = mpmath.beta(y + a, trials - y + b) / mpmath.beta(a, b)
        return float(mpmath.log(mpmath.binomial(trials, y) * ratio))


@pytest.mark.parametrize(
    "case",
    [(0, 0.25, 1e9, 10), (1, 0.5, 2**-10, 1), (250_300, 0.25, 1e7, 10**6), (3, 2**-20, 50, 10**6)],
)
def test_the_beta_binomial_keeps_its_digits_in_both_widths(case):
    y, mean, precision, trials = case
    for width, tolerance in ((np.float64, 1e-9), (np.float32, 2e-3)):
        law = laws.BetaBinomial(width(mean), precision, trials)
        assert law.log_prob(y).numpy() == pytest.approx(exact(*case), abs=tolerance)


def test_tails_are_summed_across_chunks_and_batches(monkeypatch):
    monkeypatch.setattr(binomial, "_TERMS_AT_ONCE", 7)
    mean, trials, y = np.array([[0.2], [0.7]]), np.array([1, 9, 30, 30]), np.array([0, 8, 3, 22])
    law, reference = (
        laws.BetaBinomial(mean, 5, trials),
        stats.betabinom(trials, 5 * mean, 5 - 5 * mean),
    )
    assert_allclose(law.cdf(y), reference.cdf(y), rtol=1e-10)
    assert_allclose(law.survival_function(y), reference.sf(y), rtol=1e-9)


@pytest.mark.parametrize("law", [laws.Binomial(f64(0.05), 12), laws.BetaBinomial(f64(0.1), 3, 12)])
def test_a_hurdle_on_trials(law):
    hurdle, counts = laws.Hurdle(law, 0.3), np.arange(13.0)
    chances = hurdle.prob(counts).numpy()
    assert chances.sum() == pytest.approx(1) and chances[0] == pytest.approx(0.3)
    assert hurdle.mean().numpy() == pytest.approx(chances @ counts)
    draws = hurdle.sample(4000, seed=[1, 2]).numpy()
    assert abs(draws.mean() - chances @ counts) < 4 * draws.std() / np.sqrt(len(draws))


def test_the_ordered_beta_law_is_kubinecs():
    law, y = laws.OrderedBeta(f64(0.7), 9, -1.5, 2), np.array([0, 0.2, 0.9, 1])
    above = expit(logit(0.7) - np.array([-1.5, 2]))
    zero, inside, one = 1 - above[0], above[0] - above[1], above[1]
    between = stats.beta(6.3, 2.7)
    assert_allclose(law.prob(y), [zero, *(inside * between.pdf(y[1:3])), one])
    assert_allclose(law.cdf(y), [zero, *(zero + inside * between.cdf(y[1:3])), 1])
    assert law.mean().numpy() == pytest.approx(one + 0.7 * inside)
    draws = law.sample(20_000, seed=[1, 2]).numpy()
    assert_allclose([(draws == 0).mean(), (draws == 1).mean()], [zero, one], atol=0.012)
    assert draws.var() == pytest.approx(law.variance().numpy(), rel=0.05)


def test_cutpoints_out_of_order_leave_nothing_inside():
    law = laws.OrderedBeta(f64(0.5), 9, 1, -1)
    assert law.prob(0.5) == 0 and tf.reduce_sum(law.prob([0, 1])).numpy() == pytest.approx(1)
