"""Means, contrasts, ratios and group effects."""

import numpy as np
import pandas as pd
import pytest
from chosen_fits import chosen_fit, visits, without_data
from pandas.testing import assert_frame_equal

import tfp_augbeta as ab
from tfp_augbeta.analysis.predict import averages
from tfp_augbeta.cli.demo import MODEL, TABLE_3

RESULTS = ["estimate", "sd", "lower", "upper"]


def uneven():
    """The old leave after one visit, so weighing rows would differ from weighing subjects."""
    return visits().query("age < 0 or time == 0")


def scores(formula="y ~ trt * time + age + (1 | id)", frame=None, **keywords):
    frame = uneven() if frame is None else frame
    return chosen_fit(ab.Model(formula, frame, "beta", bounds=(10, 50), one="~ trt"), **keywords)


def counts(formula="y ~ trt * time + age + (1 | id)", frame=None, **keywords):
    frame = uneven() if frame is None else frame
    return chosen_fit(ab.Model(formula, frame, "poisson"), **keywords)


def by_hand(fit, rows, **values):
    return fit.predict(rows.assign(**values), draws=True).groupby(rows.id).mean().mean()


def test_means_average_predictions_over_subjects():
    fit, at = scores(), {"trt": [0, 1], "time": [0, 2]}
    table, draws = fit.means(at=at), fit.means(at=at, draws=True)
    assert list(table) == ["trt", "time", *RESULTS, "p_sign", "note"]
    assert table[["trt", "time"]].values.tolist() == [[0, 0], [0, 2], [1, 0], [1, 2]]
    np.testing.assert_allclose(draws.loc[1, 2], by_hand(fit, uneven(), trt=1, time=2))
    np.testing.assert_allclose(table.estimate, draws.mean(axis=1))
    np.testing.assert_allclose(fit.means(draws=True).iloc[0], by_hand(fit, uneven()))


def test_by_splits_and_at_sets():
    fit = scores()
    draws = fit.contrast("trt", at={"time": 3}, by="arm", draws=True)
    rows = uneven().query("arm == 'low'")
    expected = by_hand(fit, rows, trt=1, time=3) - by_hand(fit, rows, trt=0, time=3)
    np.testing.assert_allclose(draws.loc[3, 1, "low"], expected)
    table = fit.contrast("trt", at={"time": 3}, by="arm")
    assert list(table) == ["time", "trt", "arm", *RESULTS, "p_sign", "reference", "note"]
    late = uneven().query("time == 2")
    np.testing.assert_allclose(fit.means(by="time", draws=True).loc[2], by_hand(fit, late))


def test_the_subjects_are_the_finest_factor_short_of_the_rows():
    frame = uneven().assign(row=lambda f: range(len(f)))
    fit = counts("y ~ age + (1 | site) + (1 | id) + (1 | row)", frame)
    assert_frame_equal(fit.means(), fit.means(subject="id"))
    rows = fit.means(subject="row", draws=True).iloc[0]
    np.testing.assert_allclose(rows, fit.predict(draws=True).mean())
    assert rows.median() < fit.means().estimate[0] * 0.95


def test_a_rate_ratio_is_the_exponential_of_its_coefficient():
    fit = counts("y ~ trt + age + offset(log(days)) + (1 | id)", values={"b_mean[trt]": -0.04})
    ratio, row = np.exp(fit.draws()["b_mean[trt]"]), fit.contrast("trt", kind="ratio").iloc[0]
    expected = ratio.quantile([0.5, 0.025, 0.975])
    np.testing.assert_allclose(row[["estimate", "lower", "upper"]].tolist(), expected)
    assert row.p_sign == pytest.approx((ratio < 1).mean()) == fit.contrast("trt").p_sign[0]


@pytest.mark.parametrize("term", ["arm", "C(arm)", "C(arm, Treatment('high'))"])
def test_levels_and_reference(term):
    fit = scores(f"y ~ {term} + age")
    table = fit.contrast("arm")
    assert table[["arm", "reference"]].values.tolist() == [["low", "high"], ["placebo", "high"]]
    turned = fit.contrast("arm", reference="placebo")
    assert turned.arm.tolist() == ["high", "low"]
    assert turned.estimate[0] == pytest.approx(-table.estimate[1])
    chosen = fit.contrast("arm", levels=["placebo", "low"])
    assert chosen.estimate[0] == pytest.approx(turned.estimate[1])


@pytest.mark.parametrize(
    "term",
    [
        "C(arm, Treatment('placebo'))",
        "0 + C(arm, Treatment('placebo'))",
        "C(arm, contr.treatment(base='placebo'))",
        "C(arm, contr.SAS)",
        "relevel(arm, 'placebo')",
        "relevel(factor(arm), ref='placebo')",
        "factor(arm, c('placebo', 'high', 'low'))",
        "factor(arm, c('placebo', 'high', 'low'), c('P', 'H', 'L'))",
        "C(arm, levels=['placebo', 'high', 'low'])",
    ],
)
def test_the_reference_is_the_formulas(term):
    fit = counts(f"y ~ {term}")
    table = fit.contrast("arm")
    assert table[["arm", "reference"]].values.tolist() == [["high", "placebo"], ["low", "placebo"]]
    assert_frame_equal(without_data(fit).contrast("arm", data=uneven()), table)


@pytest.mark.parametrize(
    "term", ["relevel(factor(days), ref='2')", "factor(days, c(2, 1, 3), c('b', 'a', 'c'))"]
)
def test_numbers_that_code_makes_a_factor_are_levels(term):
    table = counts(f"y ~ {term}").contrast("days")
    assert table[["days", "reference"]].values.tolist() == [[1, 2], [3, 2]]


@pytest.mark.parametrize("term", ["band", "C(band)"])
@pytest.mark.parametrize("cut", [lambda age: pd.cut(age, [-9, -1, 0, 9]), lambda a: pd.qcut(a, 3)])
def test_bands_are_levels(term, cut):
    frame = visits().assign(band=lambda f: cut(f.age))
    fit, bands = counts(f"y ~ {term} + (1 | id)", frame), list(frame.band.cat.categories)
    table = fit.contrast("band", kind="ratio")
    assert table[["band", "reference"]].values.tolist() == [[b, bands[0]] for b in bands[1:]]
    np.testing.assert_allclose(table.estimate, np.exp(fit.draws().iloc[:, 1:3]).median())
    turned = fit.contrast("band", reference=str(bands[2]), kind="ratio")
    assert turned.band.tolist() == bands[:2]
    assert turned.estimate[0] == pytest.approx(1 / table.estimate[1], rel=1e-5)
    with pytest.raises(ab.InputError, match="does not know"):
        fit.means(at={"band": "(1, 2]"})


@pytest.mark.parametrize("make", [lambda fit: fit, without_data])
def test_an_ordered_category_keeps_its_order(make):
    doses = pd.Categorical(["low", "mid", "high"], ["low", "mid", "high"], ordered=True)
    frame = visits().assign(dose=lambda f: doses[f.id % 3])
    fit = make(counts("y ~ I(dose >= 'mid') + age + (1 | id)", frame))
    table = fit.contrast("dose", data=frame.astype({"dose": str}), kind="ratio")
    assert table[["dose", "reference"]].values.tolist() == [["mid", "low"], ["high", "low"]]
    np.testing.assert_allclose(table.estimate, np.exp(fit.draws().iloc[:, 1]).median())


def test_changes_from_baseline():
    fit = scores()
    cells = fit.means(at={"trt": [0, 1], "time": [0, 3]}, draws=True)
    options = {"at": {"time": [0, 3]}, "baseline": {"time": 0}}
    change = fit.means(at={"trt": 1, "time": 3}, baseline={"time": 0}, draws=True)
    np.testing.assert_allclose(change.iloc[0], cells.loc[1, 3] - cells.loc[1, 0])
    between = fit.contrast("trt", **options, draws=True)
    np.testing.assert_allclose(between.iloc[1], [1, -1, -1, 1] @ cells.to_numpy())
    assert fit.contrast("trt", **options).loc[0, ["estimate", "p_sign"]].tolist() == [0, 0.5]
    fit = counts()
    ratio = fit.contrast("trt", **options, kind="ratio", draws=True).iloc[1]
    np.testing.assert_allclose(ratio, np.exp(3 * fit.draws()["b_mean[trt:time]"]))


@pytest.mark.parametrize("at", [{}, {"time": [0, 1.5, 3]}])
def test_slopes_are_derivatives(at):
    fit = counts()
    b = fit.draws()
    level = fit.means(at=at | {"trt": 1}, draws=True)
    expected = level * (b["b_mean[time]"] + b["b_mean[trt:time]"]).to_numpy()
    found = fit.means(at=at | {"trt": 1}, slope="time", draws=True)
    np.testing.assert_allclose(found, expected, rtol=2e-4)
    control = fit.means(at=at | {"trt": 0}, slope="time", draws=True).to_numpy()
    difference = fit.contrast("trt", at=at, slope="time", draws=True)
    np.testing.assert_allclose(difference, found - control)


def test_a_spline_has_a_slope_at_its_ends():
    fit = scores("y ~ bs(time, df=3)")
    slopes = fit.means(at={"time": [0, 3]}, slope="time").estimate
    near = fit.means(at={"time": [0, 0.001, 2.999, 3]}).estimate
    np.testing.assert_allclose(slopes, near.diff()[1::2] / 0.001, rtol=0.01, atol=1e-3)


def test_an_arm_past_its_data_gets_a_note():
    fit = scores("y ~ trt * time + (1 | id)", visits(times=8).query("trt == 0 or time < 3"))
    short = "Extrapolated: the data with trt = 1 have time from 0 to 2."
    assert fit.means(at={"trt": [0, 1], "time": [1.5, 5]}).note.tolist() == ["", "", "", short]
    assert fit.contrast("trt", at={"time": [2, 5]}).note.tolist() == ["", short]
    assert fit.contrast("trt", by="time").note.tolist() == [""] * 3 + [short] * 5
    assert fit.contrast("trt").note[0] == short
    assert fit.means(at={"time": 9}).note[0] == "Extrapolated: the data have time from 0 to 7."
    assert not any(scores(frame=visits(100)).contrast("trt", at={"time": [0, 3]}).note)


def test_an_empty_cell_gets_a_note():
    frame = visits().query("arm != 'low' or time < 3").astype({"time": "category"})
    notes = scores("y ~ arm + time", frame).means(at={"arm": "low", "time": [2, 3]}).note
    assert notes.tolist() == ["", "Extrapolated: the data have no row with arm = low and time = 3."]


@pytest.mark.parametrize("make", [scores, counts])
@pytest.mark.parametrize("options", [{"at": {"time": [0, 3]}}, {"by": "arm", "slope": "x"}])
def test_a_sample_of_many_rows_gives_the_same_intervals(monkeypatch, make, options):
    frame = visits(400).assign(age=lambda f: np.exp(f.age))
    fit = make("y ~ trt * time + age + x + (1 | id)", frame, ml=True)
    monkeypatch.setattr(averages, "_USUAL_ROWS", 10**9)
    exact = fit.contrast("trt", **options)
    monkeypatch.setattr(averages, "_USUAL_ROWS", 0)
    found = fit.contrast("trt", **options)
    np.testing.assert_allclose(found.estimate, exact.estimate, rtol=1e-8)
    assert 0 < (found[RESULTS] - exact[RESULTS]).abs().div(exact.sd, axis=0).max(axis=None) < 0.1
    shuffled = fit.contrast("trt", **options, data=frame.sample(frac=1, random_state=1))
    assert_frame_equal(shuffled, found)


def test_a_fit_without_its_data_averages_over_other_rows():
    fit, options = scores(), {"at": {"time": [0, 2]}, "by": "arm"}
    bare = without_data(fit)
    found = bare.contrast("trt", **options, data=uneven())
    assert_frame_equal(found[RESULTS], fit.contrast("trt", **options)[RESULTS])
    one = {"trt": [1], "time": [2], "age": [0.5]}
    np.testing.assert_allclose(bare.means(at=one)[RESULTS], fit.predict(one))
    with pytest.raises(ab.InputError, match=r"no values of 'age'.*data="):
        bare.means(at={"trt": 1, "time": 2})


@pytest.mark.parametrize(
    ("variable", "options", "message"),
    [
        ("age", {}, "levels="),
        ("Trt", {}, "Did you mean 'trt'"),
        ("id", {}, "not a covariate"),
        (["trt"], {}, "one column's name"),
        ("trt", {"levels": [1]}, "another value"),
        ("trt", {"kind": "odds"}, "Unknown kind"),
        ("trt", {"at": {"trt": 1}}, "levels="),
        ("trt", {"at": [0, 1]}, "mapping"),
        ("trt", {"at": {"time": [0, None]}}, "missing"),
        ("trt", {"at": {"arm": "other"}}, "level 'other'"),
        ("trt", {"by": "trt"}, "Remove it from by"),
        ("trt", {"by": "sex"}, "no column 'sex'"),
        ("trt", {"by": "sd"}, "Rename"),
        ("trt", {"baseline": {"time": 0}}, "at="),
        ("trt", {"slope": "arm"}, "no slope"),
        ("trt", {"slope": ["time"]}, "one column's name"),
        ("trt", {"effects": "subject"}, "cannot have"),
        ("trt", {"at": {"time": range(10**4), "age": range(10**4)}}, "limit is 10,000"),
    ],
)
def test_bad_input(variable, options, message):
    with pytest.raises(ab.InputError, match=message):
        counts("y ~ trt + time + age + arm + (1 | id)").contrast(variable, **options)


def test_the_papers_odds_ratios():
    fit = chosen_fit(ab.Model(data=visits(), **MODEL), TABLE_3, spread=0)
    table = fit.ratios()
    assert table.estimate[["b_one[trt]", "b_mean[trt]"]].round(3).tolist() == [0.607, 0.941]
    assert round(100 * (1 - table.estimate["b_mean[time]"]), 1) == 7.5
    assert table.loc["b_one[trt]", ["kind", "of"]].tolist() == ["odds ratio", "y = 100"]
    assert table.of["b_mean[trt]"] == "mean / (100 - mean), inside the bounds"
    assert table.loc["b_precision[trt]", ["kind", "of"]].tolist() == ["ratio", "precision"]
    assert len(table) == 7


def test_ratios_follow_the_link():
    fit, ends = counts(), ["estimate", "lower", "upper"]
    assert set(fit.ratios().kind) == {"rate ratio"}
    assert_frame_equal(fit.ratios(0.8)[ends], np.exp(fit.summary(0.8)[ends][1:5]))
    links = {"mean": "probit", "one": "cloglog"}
    table = chosen_fit(ab.Model("y ~ trt", visits(), "beta", one="~ trt", links=links)).ratios()
    assert table[["kind", "of"]].values.tolist() == [["hazard ratio", "-log(1 - P(y = 1))"]]
    assert counts("y ~ 1").ratios().empty


@pytest.mark.parametrize(
    ("terms", "kept"),
    [
        ("trt + s(age)", ["trt"]),
        ("trt * time + s(time, k=4)", ["trt", "trt:time"]),
        ("x + s(age, by=arm, k=4)", ["x"]),
        ("x + s(age, by=trt, k=4)", ["x"]),
        ("trt * bs(age, df=3) + poly(x, 2) + C(time > 1)", ["trt", "C(time > 1)[T.True]"]),
    ],
)
def test_no_part_of_a_curve_has_a_ratio(terms, kept):
    fit = counts(f"y ~ {terms}", visits())
    assert list(fit.ratios().index) == [f"b_mean[{name}]" for name in kept]


@pytest.mark.parametrize(
    ("terms", "kept"),
    [
        ("smoker", []),
        ("arm + smoker + age", ["smoker", "age"]),
        ("arm:smoker + time", ["time"]),
        ("C(trt) + C(trt):time", ["C(trt)[0]:time", "C(trt)[1]:time"]),
        ("trt + I(1 - trt) + I(1e9 * x)", ["I(1000000000.0 * x)"]),
        ("age + time", ["age", "time"]),
    ],
)
def test_columns_in_place_of_an_intercept_have_no_ratio(terms, kept):
    fit = counts(f"y ~ 0 + {terms}", visits().assign(smoker=lambda d: d.id > 9))
    assert set(fit.ratios().index) == {f"b_mean[{name}]" for name in kept}


def test_group_effects_carry_their_ids():
    frame = visits().assign(site=lambda f: "site " + f.site.astype(str)).iloc[::-1]
    fit = counts("y ~ (1 | site) + (1 + time | site:id)", frame)
    table = fit.group_effects(level=0.5)
    assert list(table) == ["site", "id", "effect", *RESULTS]
    row = table.set_index(["site", "id", "effect"]).loc["site 1", 6, "mean:time"]
    draws = pd.Series(fit.posterior.effects()["site:id"][0, :, 6, 1], dtype=float)
    np.testing.assert_allclose(row, [draws.mean(), draws.std(), *draws.quantile([0.25, 0.75])])
    assert fit.group_effects("site").site.tolist() == [f"site {n}" for n in range(6)]
    with pytest.raises(ab.InputError, match="no factor 'rater'"):
        fit.group_effects("rater")
    with pytest.raises(ab.InputError, match="no group effects"):
        counts("y ~ trt").group_effects()
    with pytest.raises(ab.InputError, match="data=False"):
        without_data(fit).group_effects()


def test_models_with_few_parts():
    fit = counts("y ~ 1")
    np.testing.assert_allclose(fit.means()[RESULTS], fit.predict()[:1])
    assert_frame_equal(without_data(fit).means(), fit.means())
    fit = counts("y ~ trt", visits().astype({"trt": bool}))
    row = fit.contrast("trt", kind="ratio").iloc[0]
    assert [row.trt, row.reference, row.note] == [True, False, ""]
    assert row.estimate == pytest.approx(np.exp(fit.draws()["b_mean[trt]"]).median())


def test_a_loaded_fit_gives_the_same_answers(tmp_path):
    fit = scores(
        "y ~ arm + bs(age, df=4) + (1 | id)", visits().assign(y=lambda f: 20 + 10 * f.time)
    )
    fit.save(tmp_path / "fit")
    loaded = ab.load(tmp_path / "fit")
    assert_frame_equal(loaded.contrast("arm"), fit.contrast("arm"))
    assert_frame_equal(loaded.predict(visits(), effects="subject"), fit.predict(effects="subject"))
