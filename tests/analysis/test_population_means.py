"""Population means against simulation, closed forms and adaptive quadrature."""

import numpy as np
import pandas as pd
import pytest
from chosen_fits import chosen_fit, visits
from scipy import integrate, special, stats

import tfp_augbeta as ab
from tfp_augbeta.analysis.predict import expectation, skeleton
from tfp_augbeta.cli.demo import MODEL, TABLE_3

TERMS = "y ~ trt + time + (1 + time | s | id) + (1 | site) + (1 | rater)"
MASS = "~ trt + (1 | s | id) + (1 | rater)"
GAMMA = {"formula": "y ~ time + (1 | id) + (1 | site)", "group_distribution": {"id": "gamma"}}
MODELS = {
    "beta": {"family": "beta", "bounds": (10, 50), "links": {"mean": "probit"}},
    "one": {"family": "beta", "one": MASS, "links": {"one": "cloglog"}},
    "both": {"family": "beta_rectangular", "zero": MASS, "one": "~ time + (1 | s | id)"},
    "nested": {"family": "poisson", "formula": "y ~ trt + (1 + time | site/id)"},
    "nb1": {"family": "nb1", "dispersion": "~ (1 | s | id)"},
    "nb2": {"family": "nb2"},
    "inflated": {"family": "nb2", "zero": MASS},
    "hurdle": {"family": "nb2", "zero": MASS, "hurdle": True, "shape": "~ (1 | s | id)"},
    "gamma": {"family": "poisson", **GAMMA},
    "gamma hurdle": {"family": "nb1", "zero": "~ 1", "hurdle": True, **GAMMA},
}


@pytest.mark.parametrize("name", MODELS)
def test_population_means_match_simulation(name):
    """Each simulated row has its own subject, site and rater, so the rows are independent."""
    model = ab.Model(data=visits(), **{"formula": TERMS} | MODELS[name])
    slopes = {label: 0.15 for label in model.labels if label.endswith("time]") and "sd_" in label}
    fit = chosen_fit(model, slopes | {"b_mean[Intercept]": -0.5}, spread=0, draws=2)
    cells = pd.DataFrame({"trt": [0, 1], "time": [0, 3]})
    many = cells.loc[np.tile([0, 1], 50_000)].assign(id=range(100_000))
    many = many.assign(site=many.id, rater=many.id)
    y = model.with_data(many).simulate(fit.draws().iloc[0], seed=1).y.groupby(level=0)
    z = (fit.predict(cells).estimate - y.mean()) / y.sem()
    assert z.abs().max() < 4
    assert ((fit.predict(cells, effects="typical").estimate - y.mean()) / y.sem()).abs().max() > 4
    own = fit.predict(many[["trt", "time"]][:8000], what="response", draws=True, seed=1)
    own = own.stack().groupby(level=0)
    assert ((own.mean() - y.mean()) / np.hypot(own.sem(), y.sem())).abs().max() < 4


def test_the_papers_chance_of_a_perfect_score():
    fit = chosen_fit(ab.Model(data=visits(), **MODEL), TABLE_3, spread=0, draws=2)
    placebo = pd.DataFrame({"trt": [0], "time": [0]})
    assert round(100 * fit.predict(placebo, what="one").estimate[0], 2) == 2.36
    assert round(100 * fit.predict(placebo, what="one", effects="typical").estimate[0], 2) == 0.17
    assert round(100 * fit.means(at={"trt": 0}, what="one").estimate[0], 2) == 2.36


def over_normal(function, centre=0):
    def integrand(z):
        return function(z) * stats.norm.pdf(z)

    points = np.arange(-8, 9) + centre
    return integrate.quad(integrand, -12, 12 + centre, points=points, epsabs=0, limit=200)[0]


INVERSES = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda x: -np.expm1(-np.exp(x)),
}


@pytest.mark.parametrize("link", INVERSES)
@pytest.mark.parametrize("sd", [0.2, 0.49, 0.99, 1.7, 3, 8])
def test_rare_events_with_wide_effects(link, sd):
    model = ab.Model("y ~ 1", visits(), "beta", one="~ 0 + x + (1 | id)", links={"one": link})
    fit = chosen_fit(model, {"b_one[x]": 1, "sd_id[one:Intercept]": sd}, spread=0, draws=2)
    centres = np.array([-2.2, -1, 0.3, 1]) * np.hypot(sd, 1 if link == "probit" else 2)
    found = fit.predict(pd.DataFrame({"x": centres}), what="one").estimate
    exact = [over_normal(lambda z, m=m: INVERSES[link](m + sd * z)) for m in centres]
    np.testing.assert_allclose(found, exact, rtol=1e-4)


@pytest.mark.parametrize("sd", [0.5, 3, 7])
def test_a_log_link_is_right_far_into_the_tail(sd):
    values = {"b_mean[Intercept]": -2, "sd_id[mean:Intercept]": sd, "b_zero[Intercept]": 0}

    def mean(**keywords):
        model = ab.Model("y ~ (1 | id)", visits(), "poisson", **keywords)
        return chosen_fit(model, values, spread=0, draws=2).predict().estimate[0]

    assert mean() == pytest.approx(np.exp(-2 + sd**2 / 2), rel=1e-12)
    assert mean(zero="~ 1") == pytest.approx(np.exp(-2 + sd**2 / 2) / 2, rel=1e-12)
    kept = over_normal(lambda z: 1 / special.exprel(-np.exp(-2 + sd * z)), sd)
    assert mean(zero="~ 1", hurdle=True) == pytest.approx(kept / 2, rel=1e-5)


def test_a_slope_alone_has_no_variance_at_zero():
    model = ab.Model("y ~ (0 + time | s | id)", visits(), "beta", one="~ (0 + time | s | id)")
    fit, start = chosen_fit(model), pd.DataFrame({"time": [0]})
    pd.testing.assert_frame_equal(fit.predict(start), fit.predict(start, effects="typical"))


def test_a_users_family_may_have_a_mean_that_is_not_its_parameter():
    from tfp_augbeta.backend.runtime import tfd

    first = ab.Parameter("mean", "log", "mean of one kind", np.mean)
    extra = ab.Parameter("extra", "log", "mean of the other", np.mean)
    family = ab.Family(
        "sum", "count", (first, extra), lambda mean, extra: tfd.Poisson(mean + extra)
    )
    fit = chosen_fit(ab.Model("y ~ (1 | id)", visits(), family, extra="~ (1 | id)"), spread=0)
    assert fit.predict().estimate[0] == pytest.approx(2 * np.exp(0.3 + 0.7**2 / 2), rel=1e-5)


def test_a_law_with_no_mean_is_named():
    from tfp_augbeta.backend.runtime import tfd, tfp

    def law(mean):
        return tfp.bijectors.Sigmoid()(tfd.Normal(mean, 1))

    family = ab.Family("odd", "proportion", (ab.Parameter("mean", "logit", "", np.mean),), law)
    fit = chosen_fit(ab.Model("y ~ trt", visits(), family))
    with pytest.raises(ab.InputError, match="what='mean'"):
        fit.predict()
    assert fit.predict(what="mean").estimate.between(0, 1).all()


@pytest.mark.parametrize("spread", [0.02, 0.4])
def test_interpolated_draws_are_within_a_fiftieth_of_an_sd(monkeypatch, spread):
    frame = visits(75)
    frame.loc[7, "x"] = 12
    model = ab.Model("y ~ trt + x + (1 + time | s | id)", frame, "beta", one="~ age + (1 | s | id)")
    fit = chosen_fit(model, {"sd_id[mean:time]": 0.1}, spread, draws=400)
    monkeypatch.setattr(expectation, "_MOST_NODES", np.inf)
    exact, slope = fit.predict(draws=True), fit.means(slope="x")
    monkeypatch.setattr(expectation, "_MOST_NODES", 0)
    error = (fit.predict(draws=True) - exact).abs().max(axis=1) / exact.std(axis=1)
    assert 0 < error.max() < 0.02
    columns = ["estimate", "lower", "upper"]
    np.testing.assert_allclose(fit.means(slope="x")[columns], slope[columns], atol=slope.sd[0] / 50)


def test_a_table_with_no_pattern_is_computed_in_full():
    table = np.random.default_rng(0).uniform(1, 2, (300, 400))
    found = skeleton.Skeleton(300, 1e-5).fill(
        lambda draws, rows: table[draws][:, rows], np.arange(400)
    )
    np.testing.assert_array_equal(found, table)
