"""The default priors leave the answer to the data, over the ranges that real data have."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tfp_augbeta as ab
from tfp_augbeta.backend.runtime import tf
from tfp_augbeta.joint.priors import Prior
from tfp_augbeta.spec.laws import read_law
from tfp_augbeta.spec.records import Node


def prior_of(law):
    return Prior(Node("x", "natural", (read_law(law, "x"),)), tf.float64)


@pytest.mark.parametrize(
    ("family", "label", "low", "high", "spread"),
    [
        ("nb2", "shape", 0.005, 1e5, 0.7),
        ("nb1", "dispersion", 0.01, 1e6, 0.5),
        ("beta", "precision", 0.5, 1e6, 0.4),
        ("poisson", "sd_id[mean:Intercept]", 0.01, 6, 0.3),
    ],
)
def test_a_prior_moves_an_estimate_by_under_half_its_sd(family, label, low, high, spread):
    """If a logarithm has the sd `spread`, the prior moves it by its slope times that many sds."""
    design = pd.DataFrame({"id": np.arange(20) // 2})
    prior = prior_of(ab.Model("y ~ (1 | id)", design, family).priors.loc[label, "prior"])
    logs = np.linspace(np.log(low), np.log(high), 200)
    slopes = np.gradient(prior.log_prob(np.exp(logs)[:, None]).numpy() + logs, logs)
    assert np.abs(slopes).max() * spread < 0.5


@pytest.mark.parametrize(("a", "b"), [(0.5, 0.5), (1, 0.5), (3, 2)])
def test_the_beta_prime_law_is_scipys(a, b):
    prior, law, x = prior_of(f"beta_prime({a}, {b})"), stats.betaprime(a, b), np.logspace(-8, 8)
    np.testing.assert_allclose(prior.log_prob(x[:, None]), law.logpdf(x), rtol=1e-10)
    draws = prior.sample(2000, seed=tf.constant([1, 2])).numpy().ravel()
    assert stats.kstest(draws, law.cdf).pvalue > 0.01


def test_a_saved_fit_keeps_the_priors_that_it_was_fitted_with():
    fit = ab.load(Path(__file__).parents[1] / "storage" / "version_1.fit")
    for model in (fit.model, fit.model.with_data(fit.data)):
        assert model.priors.loc["sd_id[mean:Intercept]", "prior"] == "half_normal(2.5)"
