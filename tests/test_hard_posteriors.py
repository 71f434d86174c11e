"""Each converges on defaults or says that it has not, and ADVI is right or says so too."""

import warnings

import numpy as np
import pandas as pd
import pytest
from support import count_model, model_of

import tfp_augbeta as ab
from tfp_augbeta.inference import float_precision

pytestmark = pytest.mark.slow


def quietly(model, *arguments, **keywords):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ab.FitWarning)
        return model.fit(*arguments, seed=1, **keywords)


@pytest.mark.parametrize(
    "name", ["tied_scores", "large_counts", "20_subjects", "zero_sd", "two_rows", "outliers_665"]
)
def test_converges(name):
    model = model_of(name)
    nuts, advi = model.fit(seed=1), quietly(model, "advi")
    assert nuts.diagnostics.ok
    shift = (advi.summary().estimate - nuts.summary().estimate) / nuts.summary().sd
    assert advi.diagnostics.ok and shift.abs().max() < 0.5
    assert nuts.diagnostics.jumps or name != "outliers_665"
    assert ("steps of 0.1" in str(model)) == (name == "tied_scores")


def test_poisson_counts_as_nb2_report_a_median_shape():
    fit = model_of("poisson_as_nb2").fit(seed=1)
    row = fit.summary().loc["shape"]
    assert row.estimate == pytest.approx(fit.draws()["shape"].median())
    assert 15 < row.lower < row.estimate < row.upper
    assert "its estimate is the median" in str(fit)


def test_a_posterior_with_many_modes_is_reported():
    model = model_of("outliers_1e4")
    assert not quietly(model, "advi").diagnostics.ok
    assert "R-hat" in str(quietly(model, chains=2, warmup=100, draws=200).diagnostics)


def test_ones_in_one_arm_only_are_a_named_problem():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"trt": np.arange(200) % 2, "y": random.beta(4, 2, 200)})
    data.loc[:40:2, "y"] = 1
    model = ab.Model("y ~ trt", data, "beta", one="~ trt")
    with pytest.warns(ab.FitWarning, match=r"b_one\[trt\]"):
        fit = model.fit("advi", seed=1)
    assert "b_one[trt]" in str(fit).partition("This fit has problems")[2]


def test_poisson_with_one_row_a_group_is_a_fine_model():
    random = np.random.default_rng(0)
    y = random.poisson(np.exp(random.normal(1.5, 0.7, 400)))
    data = pd.DataFrame({"id": range(400), "y": y})
    row = count_model(data, "y ~ (1 | id)").fit(seed=1).summary().iloc[1]
    assert abs(row.estimate - 0.7) < 3 * row.sd < 0.15


@pytest.mark.parametrize("method", ["advi", "nuts"])
def test_float32_is_refused_where_it_is_wrong(method):
    random = np.random.default_rng(0)
    subject = np.repeat(np.arange(40), 5)
    x = random.normal(size=200)
    y = random.poisson(np.exp(25 + 0.3 * x + random.normal(0, 0.6, 40)[subject]))
    model = count_model(pd.DataFrame({"id": subject, "x": x, "y": y}))
    fit = model.fit(method, seed=1)
    slope = fit.summary().loc["b_mean[x]"]
    assert fit.diagnostics.dtype == "float64"
    assert abs(slope.estimate - 0.3) < 4 * slope.sd < 1e-5
    assert "Float32 disagrees" in str(quietly(model, "advi", dtype="float32").diagnostics)


@pytest.mark.parametrize("seed", range(3))
def test_advi_fails_its_check_where_few_carriers_make_a_funnel(seed, monkeypatch):
    """The surrogate alone gives the intercept about half its sd on such data."""
    random, subject = np.random.default_rng(seed), np.repeat(np.arange(100), 4)
    rates = np.exp(6 + random.normal(size=100)) * (random.random(100) < 0.1)
    y = random.poisson(rates[subject] * random.gamma(1, 1, 400))
    data = pd.DataFrame({"id": subject, "trt": subject % 2, "y": y})
    model = ab.Model("y ~ trt + (1 | s | id)", data, "nb2", zero="~ trt + (1 | s | id)")
    monkeypatch.setattr("tfp_augbeta.inference.run.MOST_SAMPLED_WORK", 0)
    assert "failed a check" in str(quietly(model, "advi").diagnostics)


def test_a_score_beside_its_bound_stays_inside_in_either_width(monkeypatch):
    # Float32's check gets random numbers of its own, so that the two fits share all the others.
    check, own = float_precision.holds_at_surrogate, np.random.default_rng(0)
    monkeypatch.setattr(float_precision, "holds_at_surrogate", lambda fit, _: check(fit, own))
    y = np.r_[np.random.default_rng(0).beta(2, 1, 200), 1 - 1e-9, 1, 1]
    model = ab.Model("y ~ 1", pd.DataFrame({"y": 100 * y}), "beta", bounds=(0, 100))
    narrow, wide = (model.fit("advi", seed=1, dtype=dtype) for dtype in ("float32", "float64"))
    assert "occurs in 2 rows" in str(model)
    np.testing.assert_allclose(narrow.summary().estimate, wide.summary().estimate, atol=1e-3)
