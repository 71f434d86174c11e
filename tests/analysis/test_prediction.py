"""Predictions on new rows."""

import numpy as np
import pandas as pd
import pytest
from chosen_fits import chosen_fit, visits, without_data
from pandas.testing import assert_frame_equal
from scipy import special, stats
from support import count_fit

import tfp_augbeta as ab
from tfp_augbeta.analysis.predict import expectation, prediction


def counts(formula="y ~ trt * time + (1 | id)", frame=None, **keywords):
    return chosen_fit(ab.Model(formula, visits() if frame is None else frame, "nb2"), **keywords)


@pytest.mark.parametrize("effects", prediction.EFFECTS)
@pytest.mark.parametrize("family", ["beta", "poisson"])
def test_one_new_row_is_that_row_of_the_full_prediction(effects, family):
    formula = "y ~ scale(age) + poly(time, 2) + bs(x, df=4) + arm + (1 + scale(time) | id)"
    fit = chosen_fit(ab.Model(formula, visits(), family))
    alone = fit.predict(visits().iloc[[17]], effects=effects)
    assert_frame_equal(alone, fit.predict(effects=effects).iloc[[17]], rtol=1e-10)


@pytest.mark.parametrize("term", ["arm", "C(arm)", "visit", "C(time)"])
def test_levels_are_matched_by_label(term):
    frame = visits().assign(visit=lambda f: pd.Categorical(f.time, [2, 0, 1, 3]))
    fit, name = counts(f"y ~ {term}", frame), term.removeprefix("C(").removesuffix(")")
    values = frame[name].tolist()[4:10]
    for new in (values, pd.Categorical(values, sorted(set(values), reverse=True))):
        np.testing.assert_allclose(fit.predict({name: new}), fit.predict()[4:10])
    with pytest.raises(ab.InputError, match=rf"{name}\)?' has the level '?9"):
        fit.predict({name: [9]})


def with_ids(ids):
    return counts("y ~ (1 | id)", pd.DataFrame({"id": list(ids) * 2}))


@pytest.mark.parametrize("trained", [[1, 2, 10], ["1", "2", "10"], [1.0, 2.0, 10.0]])
@pytest.mark.parametrize("asked", [["10"], [10.0], [10], [10.0, "A"], pd.Categorical([10])])
def test_an_id_finds_its_subject_in_any_type(trained, asked):
    fit = with_ids(trained)
    found = fit.predict({"id": asked}, effects="subject")
    np.testing.assert_allclose(found.iloc[0], fit.predict(effects="subject").iloc[2])


def test_ids_are_never_confused():
    with pytest.raises(ab.InputError, match="could be any of '010', '10'"):
        with_ids(["010", "10"]).predict({"id": [10]}, effects="subject")
    fit = with_ids([2**60, 2**60 + 1])
    found = fit.predict({"id": [str(2**60 + 1), None]}, effects="subject")
    np.testing.assert_allclose(found.iloc[0], fit.predict(effects="subject").iloc[1])
    assert found.iloc[1].isna().all()
    fit = with_ids(["10", "A"])
    assert fit.predict({"id": ["010"]}, effects="subject", seed=1).sd[0] > 0.5


def test_a_subjects_prediction_uses_the_effects_of_the_same_draw():
    fit = counts("y ~ time + (1 + time | site/id)", step=4)
    draws, kept = fit.draws()[::4], fit.posterior.effects()
    both = kept["site"][0, :, 1].astype(float) + kept["site:id"][0, :, 5]
    expected = np.exp(draws["b_mean[Intercept]"] + 2 * draws["b_mean[time]"] + both @ [1, 2])
    new = pd.DataFrame({"site": [1, 0], "id": [5, 5], "time": 2})
    found = fit.predict(new, effects="subject", draws=True, seed=1)
    np.testing.assert_allclose(found.iloc[0], expected, rtol=1e-6)
    assert np.log(found.iloc[1]).std() > 1  # Site 0 has no subject 5.


def test_new_ids_draw_new_effects(monkeypatch):
    model = ab.Model("y ~ (1 | s | id)", visits(), "nb2", shape="~ (1 | s | id)")
    values = {"cor_id[mean:Intercept, shape:Intercept]": -0.8}
    fit = chosen_fit(model, values, spread=0, draws=4000)

    def drawn(what, seed=1):
        new = {"id": ["A", "A", "B"]}
        return np.log(fit.predict(new, effects="subject", what=what, draws=True, seed=seed)).values

    mean = drawn("mean")
    np.testing.assert_array_equal(mean[0], mean[1])
    assert abs(np.corrcoef(mean[0], mean[2])[0, 1]) < 0.06
    assert np.corrcoef(mean[0], drawn("shape")[0])[0, 1] == pytest.approx(-0.8, abs=0.025)
    assert mean[0].std() == pytest.approx(0.7, abs=0.03)
    assert not np.array_equal(mean, drawn("mean", seed=2))
    monkeypatch.setattr(expectation, "_CELLS_AT_ONCE", 1)
    np.testing.assert_allclose(drawn("mean"), mean, atol=1e-12)


def test_exposure_scales_the_mean():
    fit = counts("y ~ trt + offset(log(days)) + (1 | id)")
    found = fit.predict({"trt": [1, 1], "days": [1, 2]})
    np.testing.assert_allclose(found.iloc[1], 2 * found.iloc[0])
    with pytest.raises(ab.InputError, match="no column 'days'"):
        fit.predict({"trt": [1]})


def hurdle(rate):
    model = ab.Model("y ~ 1", visits(), "poisson", zero="~ 1", hurdle=True)
    values = {"b_mean[Intercept]": np.log(rate), "b_zero[Intercept]": special.logit(0.4)}
    return chosen_fit(model, values, spread=0)


def test_a_hurdles_mean():
    fit = hurdle(0.5)
    assert round(fit.predict().estimate[0], 5) == 0.76245
    assert fit.predict(what="zero").estimate[0] == pytest.approx(0.4)
    assert fit.predict(what="mean").estimate[0] == pytest.approx(0.5)


def test_draws_at_the_extremes_stay_in_the_support():
    y = hurdle(1e-10).predict(what="response", draws=True, seed=1).to_numpy()
    assert set(y.ravel()) == {0, 1}
    assert y.mean() == pytest.approx(0.6, abs=0.015)
    values = {"b_mean[Intercept]": special.logit(0.99), "precision": 0.05}
    fit = chosen_fit(ab.Model("y ~ 1", visits(), "beta", bounds=(0, 100)), values, spread=0)
    y = fit.predict(what="response", draws=True, seed=1).to_numpy()
    assert ((y > 0) & (y < 100)).all()
    assert y.mean() == pytest.approx(99, abs=0.3)


def test_parameters_and_masses_are_in_the_users_units():
    model = ab.Model("y ~ 1", visits(), "beta", bounds=(10, 50), zero="~ 1", one="~ 1")
    fit = chosen_fit(model, {"b_zero[Intercept]": -1}, spread=0)
    zero, one, inside = special.softmax([-1, 0.3, 0])
    mean = 10 + 40 * special.expit(0.3)
    overall = 10 * zero + 50 * one + inside * mean
    expected = {"zero": zero, "one": one, "mean": mean, "precision": 8, None: overall}
    for what, value in expected.items():
        assert fit.predict(what=what).estimate[0] == pytest.approx(value)


def test_predictive_intervals_are_the_laws_own():
    model = ab.Model("y ~ 1", visits(), "poisson")
    fit = chosen_fit(model, {"b_mean[Intercept]": np.log(9)}, spread=0, draws=20_000)
    row = fit.predict(visits()[:1], what="response", level=0.8, seed=1).iloc[0]
    assert (row.lower, row.upper) == stats.poisson(9).interval(0.8)
    assert (row.estimate, row.sd) == (pytest.approx(9), pytest.approx(3, abs=0.06))


def test_new_responses_of_one_subject_are_correlated():
    fit = counts("y ~ (1 | id)", values={"b_mean[Intercept]": 3, "shape": 100}, draws=2000)
    y = fit.predict({"id": [3, 3, 4, None, None]}, what="response", draws=True, seed=1)
    correlation = y.T.corr(method="spearman").to_numpy()
    assert correlation[0, 1] > 0.8
    assert np.abs(correlation[[0, 3], [2, 4]]).max() < 0.09
    again = fit.predict({"id": [3, 3, 4, None, None]}, what="response", draws=True, seed=1)
    assert_frame_equal(y, again)


@pytest.mark.parametrize("options", [{}, {"what": "response"}, {"draws": True}])
def test_missing_covariates_give_nan_in_place(options):
    new = pd.DataFrame({"trt": [0, None, 1], "time": [1, 2, 3], "y": "?"}, ["b", "a", "b"])
    found = counts().predict(new, **options)
    assert found.index.equals(new.index)
    assert found.isna().all(axis=1).tolist() == found.isna().any(axis=1).tolist() == [0, 1, 0]
    nothing = counts().predict(new[1:2], **options)
    assert nothing.columns.equals(found.columns)
    assert nothing.isna().all(axis=None)
    assert counts().predict(new[:0], **options).empty


def test_dropped_rows_are_predicted_only_when_given():
    frame = visits().assign(y=lambda f: f.time.where(f.index != 5))
    fit = counts(frame=frame)
    assert fit.predict().estimate.isna().tolist() == frame.y.isna().tolist()
    assert fit.predict(frame, effects="subject").notna().all(axis=None)


def test_the_estimate_is_a_median_only_under_a_log_link():
    fit = counts(spread=0.4)
    found, draws = fit.predict(level=0.9), fit.predict(draws=True)
    expected = draws.quantile([0.5, 0.05, 0.95], axis=1).T
    np.testing.assert_allclose(found[["estimate", "lower", "upper"]], expected)
    fit = chosen_fit(ab.Model("y ~ x + (1 | id)", visits(), "beta"), spread=0.4)
    expected = fit.predict(draws=True).T.agg(["mean", "std"]).T
    np.testing.assert_allclose(fit.predict()[["estimate", "sd"]], expected)


def test_maximum_likelihood_predicts_at_its_estimates():
    fit = counts("y ~ trt + (1 | id)", spread=0.5, ml=True)
    assert fit.predict({"trt": [1]}).estimate[0] == pytest.approx(np.exp(0.6 + 0.7**2 / 2))


def test_many_rows_get_fewer_draws_unless_size_is_given(monkeypatch):
    fit = counts(draws=1000)
    assert fit.predict(draws=True).shape == (96, 1000)
    assert fit.predict(what="response", effects="subject", draws=True, size=1).shape == (96, 1)
    monkeypatch.setattr(prediction, "_USUALLY_RETURNED", 96 * 300)
    assert fit.predict(draws=True).shape == (96, 300)
    assert fit.predict(draws=True, size=5000).shape == (96, 1000)
    monkeypatch.setattr(prediction, "MOST_RETURNED", 50_000)
    with pytest.raises(ab.InputError, match="limit of 50,000"):
        fit.predict(draws=True, size=1000)


def test_the_order_of_rows_changes_nothing():
    fit = chosen_fit(ab.Model("y ~ x + (1 + time | id)", visits(), "beta", one="~ (1 | id)"))
    shuffled = visits().sample(frac=1, random_state=1)
    assert_frame_equal(fit.predict(shuffled).sort_index(), fit.predict(), check_exact=True)


def test_a_fit_without_its_data_predicts_new_rows():
    fit = counts()
    assert_frame_equal(without_data(fit).predict(visits()), fit.predict())
    for options in ({}, {"new": visits(), "effects": "subject"}):
        with pytest.raises(ab.InputError, match="data=False"):
            without_data(fit).predict(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effects": "subjects"}, "Did you mean 'subject'"),
        ({"what": "zero"}, "no parameter 'zero'"),
        ({"level": 95}, "level must"),
        ({"size": 0}, "size must"),
        ({"new": [1, 2]}, "DataFrame"),
        ({"new": {"trt": [1], "time": ["x"]}}, "'time' as a number"),
        ({"new": {"trt": [1], "time": [1]}, "effects": "subject"}, "no column 'id'"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ab.InputError, match=message):
        counts().predict(**options)


@pytest.mark.slow
def test_a_real_fit_predicts_its_own_data():
    fit = count_fit("advi")
    y, found = fit.data.y, fit.predict(effects="subject", what="response", seed=1)
    assert found.estimate.mean() == pytest.approx(y.mean(), rel=0.05)
    assert y.between(found.lower, found.upper).mean() > 0.95
    assert found.estimate.corr(y) > fit.predict().estimate.corr(y) + 0.2
