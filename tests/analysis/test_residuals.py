"""Quantile residuals, and the probability of the uniform part."""

from copy import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import count_fit
from true_fits import TRUTH, trial, true_fit

import tfp_augbeta as ab
from tfp_augbeta.backend.runtime import tfd

FAMILIES = ["beta", "beta_rectangular", "poisson", "nb1", "nb2"]


def normality(fit, seed=1):
    return stats.kstest(fit.residuals(seed), "norm").pvalue


@pytest.mark.parametrize("family", FAMILIES)
def test_a_right_model_gives_standard_normal_residuals(family):
    fit = true_fit(family)
    assert normality(fit) > 0.01
    assert fit.residuals(1).std() == pytest.approx(1, abs=4 / np.sqrt(2 * len(fit.data)))


@pytest.mark.parametrize(
    ("family", "source", "changes"),
    [
        ("beta", "beta_rectangular", {"precision": 8}),
        ("beta", "beta", {"b_zero[Intercept]": -1.2}),
        ("beta_rectangular", "beta", {"alpha": 0.8}),
        ("poisson", "nb2", {}),
        ("nb1", "poisson", {}),
        ("nb2", "poisson", {}),
    ],
)
def test_a_wrong_model_does_not(family, source, changes):
    assert normality(true_fit(family, trial(source, 600), changes)) < 1e-4


@pytest.mark.parametrize("hurdle", [False, True])
def test_counts_with_a_mass_at_zero(hurdle):
    (frame, effects), random = trial("poisson"), np.random.default_rng(3)
    law = stats.poisson(np.exp(1 - 0.4 * frame.trt + 0.05 * frame.week + effects[frame.id]))
    counts = law.ppf(random.uniform(hurdle * law.pmf(0), 1))
    data = frame.assign(y=counts * (random.random(len(frame)) > 0.375)), effects
    right, wrong = (true_fit("poisson", data, zero="~ 1", hurdle=h) for h in (hurdle, not hurdle))
    assert normality(right) > 0.01
    checks = right.predictive_check(level=0.98, draws=200, seed=1)
    assert not checks.flag.any()
    assert checks.predicted["dispersion"] == pytest.approx(1, abs=0.03)
    assert wrong.predictive_check(draws=200, seed=1).flag["zeros"]


def test_a_row_on_a_bound_is_spread_over_its_mass():
    fit = true_fit("beta")
    shares, y = stats.norm.cdf(fit.residuals(1)), fit.data.y
    assert stats.kstest(shares[y == 0], stats.uniform(0, 0.3).cdf).pvalue > 0.01
    assert stats.kstest(shares[y == 1], stats.uniform(0.8, 0.2).cdf).pvalue > 0.01


@pytest.mark.parametrize("point", [{}, TRUTH])
def test_parameters_and_effects_come_from_the_same_draw(point):
    fit = true_fit("poisson")
    posterior, shift = fit.posterior, np.random.default_rng(0).normal(0, 3, (1, 200))
    values = posterior.values | {"b_mean[Intercept]": 1 + shift}
    effects = partial(dict, id=posterior.effects()["id"] - shift[..., None, None])
    moved = ab.Fit(fit.model, replace(posterior, values=values, effects=effects, point=point))
    assert min(normality(moved, seed) for seed in range(3)) > 0.001


def test_maximum_likelihood_uses_its_estimate_of_a_parameter_with_no_effects():
    fit = true_fit("nb2", changes={"shape": 50})
    point = {label: TRUTH[label] for label in fit.model.labels}
    assert normality(ab.Fit(fit.model, replace(fit.posterior, method="ml", point=point))) > 0.01


def test_residuals_keep_the_callers_index_and_units():
    frame, effects = trial("beta", 20)
    expected = true_fit("beta", (frame.drop(3), effects)).residuals(5)
    frame = frame.assign(y=frame.y.mask(frame.index == 3) * 100).set_axis(list("ab") * 60)
    fit = true_fit("beta", (frame, effects), bounds=(0, 100))
    pd.testing.assert_series_equal(fit.residuals(5), expected.set_axis(frame.dropna().index))
    assert not fit.residuals(5).equals(fit.residuals(6))


def test_an_impossible_row_gets_the_largest_residual():
    frame, effects = trial("poisson", 20)
    frame.loc[7, "y"] = 5000
    assert true_fit("poisson", (frame, effects)).residuals(1)[7] == 8


def own_family(maker):
    return ab.Family("mine", "count", (ab.Parameter("mean", "log", "mean", np.mean),), maker)


def test_a_users_family_has_residuals():
    fit = true_fit(own_family(lambda mean: tfd.Poisson(mean)), trial("poisson"))
    np.testing.assert_allclose(fit.residuals(1), true_fit("poisson").residuals(1), atol=1e-6)


def test_a_family_with_no_cdf_is_told_so():
    fit = true_fit(own_family(lambda mean: tfd.Skellam(mean, mean)), trial("poisson", 20))
    with pytest.raises(ab.InputError, match="cdf of the mine family"):
        fit.residuals()


def test_the_uniform_share_follows_bayes_rule():
    y, mean, precision, alpha = np.array([0.01, 0.5, 0.8, 0, 1]), 0.8, 30, 0.5
    weight = alpha * (1 - abs(2 * mean - 1))
    centre = (mean - weight / 2) / (1 - weight)
    beta = stats.beta.pdf(y[:3], centre * precision, (1 - centre) * precision)
    law = ab.distributions.BetaRectangular(np.float64(mean), precision, alpha)
    expected = [*(weight / (weight + (1 - weight) * beta)), 0, 0]
    np.testing.assert_allclose(law.uniform_probability(y), expected, rtol=1e-10)
    assert not law.copy(alpha=0.0).uniform_probability(y).numpy().any()


def test_uniform_probabilities_are_calibrated():
    fit = true_fit("beta_rectangular")
    share, inside = fit.uniform_probability(), fit.data.y.between(0, 1, "neither")
    assert (share[~inside] == 0).all()
    for part in (inside & (share < 0.5), share >= 0.5):
        error = np.sqrt((share * (1 - share))[part].sum())
        assert share[part].sum() == pytest.approx(fit.data.flat[part].sum(), abs=4 * error)


@pytest.mark.parametrize("family", ["beta", "nb2"])
def test_other_families_have_no_uniform_part(family):
    with pytest.raises(ab.InputError, match="no uniform part"):
        true_fit(family).uniform_probability()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["nuts", "advi", "ml"])
def test_a_real_fit_keeps_the_spread_that_fitted_effects_would_lose(method):
    fit = count_fit(method)
    squares = [np.square(fit.residuals(seed)).mean() for seed in range(20)]
    assert np.mean(squares) == pytest.approx(1, abs=2 * np.sqrt(2 / len(fit.data)))
    assert not fit.predictive_check(seed=1).flag["dispersion"]
