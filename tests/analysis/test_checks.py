"""Predictive checks."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from true_fits import trial, true_fit

import tfp_augbeta as ab
from tfp_augbeta.analysis.checks import replicates
from tfp_augbeta.analysis.checks.predictive import bin_edges, frequencies
from tfp_augbeta.spec.response import Response


@pytest.mark.parametrize("family", ["beta", "beta_rectangular", "poisson", "nb1", "nb2"])
def test_a_right_model_passes(family):
    table = true_fit(family).predictive_check(level=0.98, seed=1)
    assert list(table.index) == ["zeros", "ones", "dispersion", "lower_tail", "upper_tail"]
    assert not table.flag.any()
    assert table.predicted["dispersion"] == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(
    ("family", "source", "changes", "failed"),
    [
        ("poisson", "nb2", {}, {"zeros", "dispersion", "upper_tail"}),
        ("nb2", "poisson", {}, {"zeros", "dispersion"}),
        ("beta", "beta_rectangular", {"precision": 10}, {"lower_tail"}),
        ("beta", "beta", {"b_one[Intercept]": -2}, {"ones"}),
    ],
)
def test_a_wrong_model_is_flagged_where_it_is_wrong(family, source, changes, failed):
    table = true_fit(family, trial(source), changes).predictive_check(seed=1)
    assert failed <= set(table.index[table.flag])


def test_the_zeros_have_their_binomial_interval():
    fit = true_fit("beta")
    row, law = fit.predictive_check(seed=1).loc["zeros"], stats.binom(len(fit.data), 0.3)
    assert row.observed == (fit.data.y == 0).sum()
    np.testing.assert_allclose([row.lower, row.upper], law.interval(0.95), atol=0.7 * law.std())


def test_a_bound_with_no_mass_is_not_checked():
    frame, effects = trial("beta", 40)
    table = true_fit("beta", (frame[frame.y > 0], effects)).predictive_check(seed=1)
    assert list(table.index[:2]) == ["ones", "dispersion"]


def test_draws_are_streamed_and_the_seed_repeats(monkeypatch):
    fit = true_fit("poisson")
    monkeypatch.setattr(replicates, "_BLOCK", 3 * len(fit.data))
    assert [len(new) for _, new in replicates.replicates(fit, 8, 1)] == [3, 3, 2]
    first, again, other = (fit.predictive_check(draws=50, seed=seed) for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first, again)
    assert not first.equals(other)


@pytest.mark.parametrize(
    "bad",
    [{"level": 95}, {"level": 0.999}, {"draws": 0}, {"draws": 2.5}, {"draws": 30}, {"seed": -1}],
)
def test_bad_settings_are_named(bad):
    with pytest.raises(ab.InputError, match=next(iter(bad))):
        true_fit("poisson").predictive_check(**bad)


@pytest.mark.parametrize("steps", [4, 10, 20, 100, 101, 1000])
def test_classes_hold_equally_many_steps_of_a_grid(steps):
    y = np.tile(np.arange(steps + 1) / steps, 2)
    counts = frequencies(y, bin_edges(Response("y", (0, 1)), y, 25))
    assert counts[0] == counts[-1] == 2
    assert np.ptp(counts[1:-2]) == 0
    assert 0 < counts[-2] <= counts[1]
