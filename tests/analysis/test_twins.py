"""A covariate that was computed from another moves with it, and no other covariate does."""

import numpy as np
import pandas as pd
import pytest
from chosen_fits import chosen_fit, without_data

import tfp_augbeta as ab
from tfp_augbeta.analysis.predict import averages


def study(subjects=60, times=6):
    """Ages repeat after 50 subjects, so age determines both the arm and smoking."""
    subject, time = np.divmod(np.arange(subjects * times), times)
    frame = pd.DataFrame({"id": subject, "time": time, "trt": subject % 2})
    return frame.assign(
        age=30 + subject * 17 % 50,
        smoker=subject % 5 < 2,
        sex=1 + subject // 2 % 2,
        arm=np.array(["placebo", "low", "high"])[subject % 3],
        x=np.random.default_rng(0).normal(size=len(frame)),
    )


def fitted(terms, frame, **keywords):
    """Each coefficient is small beside its column's size, whatever its label."""
    model = ab.Model(f"y ~ {terms}", frame, "poisson", **keywords)
    sizes = np.abs(model.dataset.matrices["mean"]).max(axis=0)
    labels = model.specification.predictors[0].labels
    return chosen_fit(model, dict(zip(labels, 0.5 / sizes, strict=True)), spread=0, draws=4)


def by_hand(fit, frame, made, **values):
    return fit.predict(frame.assign(**values).assign(**made)).estimate.mean()


def check(terms, made, at, frame=None, rtol=1e-9):
    """Compare the means with predictions for rows whose columns were made again."""
    frame = (study() if frame is None else frame).assign(**made)
    fit = fitted(terms, frame)
    table = fit.means(at=at)
    expected = [by_hand(fit, frame, made, **row) for row in table[list(at)].to_dict("records")]
    np.testing.assert_allclose(table.estimate, expected, rtol=rtol)
    return fit


AGES, TIMES = {"age": [35, 47.5, 70]}, {"trt": [0, 1], "time": [0, 2, 5]}


@pytest.mark.parametrize("groups", ["", " + (1 | id)"])
@pytest.mark.parametrize(
    ("twin", "at"),
    [
        (lambda f: f.age**2, {"age": [20, 47.5, 90]}),
        (lambda f: (f.age - 54.5) ** 2 / 100, AGES),
        (lambda f: (f.age - 50) ** 3, AGES),
        (lambda f: np.log(f.age), AGES),
        (lambda f: 100 / f.age, AGES),
        (lambda f: (f.age - 50).clip(lower=0), AGES),
        (lambda f: abs(f.age - 50), AGES),
        (lambda f: f.age >= 65, {"age": [35, 47.5, 65, 90]}),
        (lambda f: pd.cut(f.age, [0, 45, 60, 99], labels=["young", "middle", "old"]), AGES),
        (lambda f: f.time**2, TIMES),
        (lambda f: (f.time >= 3) * 1, TIMES),
        (lambda f: f.trt * f.time, TIMES),
        (lambda f: f.trt * f.time, {"trt": [0, 1]}),
        (lambda f: f.trt * f.time, {"time": [0.5, 9]}),
        (lambda f: (2 * f.trt - 1) * (f.time - 2.5), TIMES),
        (lambda f: f.trt * f.time**2, TIMES),
        (lambda f: f.trt * (f.time == 2), TIMES),
        (lambda f: f.trt * f.smoker, {"trt": [0, 1]}),
        (lambda f: f.trt * f.x, {"trt": [0, 1]}),
        (lambda f: f.age * f.x, AGES),
        (lambda f: f.sex * f.x, {"sex": [1, 2]}),
        (lambda f: (f.arm == "high") * f.time, {"arm": ["placebo", "high"]}),
    ],
)
def test_a_computed_column_moves_with_its_parents(twin, at, groups):
    terms = f"twin + trt + time + age + smoker + sex + arm + x{groups}"
    assert "twin moves with" in check(terms, {"twin": twin}, at).means(at=at).note[0]


def test_a_contrast_of_ages_is_the_same_with_the_square_as_a_column():
    frame, options = study().assign(age2=lambda f: f.age**2), {"levels": [40, 60]}
    column, code = (fitted(f"age + {t} + (1 | id)", frame) for t in ("age2", "I(age**2)"))
    found, expected = column.contrast("age", **options), code.contrast("age", **options)
    np.testing.assert_allclose(found.estimate, expected.estimate)
    assert found.note[0] == "age2 moves with age."
    np.testing.assert_allclose(column.means(slope="age").estimate, code.means(slope="age").estimate)
    bare = without_data(column).contrast("age", **options, data=frame)
    np.testing.assert_allclose(bare.estimate, expected.estimate)
    with pytest.raises(ab.InputError, match="not known at age = old"):
        column.means(at={"age": "old"})
    held = column.contrast("age", **options, at={"age2": 2500}, kind="ratio")
    assert held.estimate[0] == pytest.approx(np.exp(20 * 0.5 / 79))


def test_a_rounded_column_is_still_a_twin():
    made = {"twin": lambda f: np.log(f.age).round(3)}
    check("age + twin + (1 | id)", made, AGES, rtol=1e-4)


def test_twins_of_twins_move_in_turn():
    made = {
        "three": lambda f: f.trt * f.smoker * f.time,
        "trt_time": lambda f: f.trt * f.time,
        "smoker_time": lambda f: f.smoker * f.time,
        "trt_smoker": lambda f: f.trt * f.smoker,
    }
    terms = " + ".join(["trt", "smoker", "time", *made, "(1 | id)"])
    for at in (TIMES, {"trt": [0, 1]}, {"time": [0, 4]}):
        check(terms, made, at, study().query("time > 0"))


@pytest.mark.parametrize("label", [lambda c: c, lambda c: "cycle " + c.astype(str)])
def test_a_visit_and_its_time_move_together(label):
    frame = study().assign(cycle=lambda f: label(f.time), time=lambda f: f.time / 10)
    fit, third = fitted("C(cycle) + trt + I(trt * time) + (1 | id)", frame), frame.cycle[3]
    expected = by_hand(fit, frame, {}, cycle=third, time=0.3)
    assert fit.means(at={"cycle": third}).estimate[0] == pytest.approx(expected)
    assert fit.means(at={"time": 3 * 0.1}).estimate[0] == pytest.approx(expected)
    with pytest.raises(ab.InputError, match=r"'cycle' follows .* not known at time = 0.25"):
        fit.means(at={"time": 0.25})
    with pytest.raises(ab.InputError, match=r"'cycle' follows .* which a slope needs"):
        fit.contrast("trt", slope="time")
    slope = fit.means(at={"cycle": third, "trt": 1}, slope="time").estimate[0]
    assert slope == pytest.approx(by_hand(fit, frame, {}, cycle=third, time=0.3, trt=1))


def test_a_slope_moves_a_product_and_leaves_a_step():
    frame = study().assign(both=lambda f: f.trt * f.time, late=lambda f: f.time >= 3)
    fit = fitted("trt + time + both + late + (1 | id)", frame)
    ratios = fit.contrast("trt", at={"time": [0, 2, 3]}, slope="time", kind="ratio")
    np.testing.assert_allclose(ratios.estimate, np.exp(0.1))
    assert ratios.note[0].count("both moves with") == 1
    at = {"trt": 0, "time": [2, 3]}
    np.testing.assert_allclose(
        fit.means(at=at, slope="time").estimate, 0.1 * fit.means(at=at).estimate
    )


def test_a_product_with_a_column_outside_the_model_is_refused():
    fit = fitted("time + both + (1 | id)", study().assign(both=lambda f: f.trt * f.time))
    with pytest.raises(ab.InputError, match=r"'both' follows 'time' on some rows.*trt:time"):
        fit.means(at={"time": 3})


def test_twins_move_in_a_sample_of_many_rows(monkeypatch):
    monkeypatch.setattr(averages, "_USUAL_ROWS", 0)
    check("trt + x + twin", {"twin": lambda f: f.trt * f.x}, {"trt": [0, 1]})


@pytest.mark.parametrize("subjects", [8, 60, 600])
@pytest.mark.parametrize("groups", ["", " + (1 | id)"])
def test_a_subjects_age_does_not_move_its_other_columns(subjects, groups):
    check(f"trt + smoker + age + time{groups}", {}, AGES, study(subjects))


def test_unrelated_columns_of_few_subjects_never_move():
    random = np.random.default_rng(1)
    for subjects in np.repeat([8, 12, 30], 10):
        order = {name: random.permutation(subjects) for name in ("trt", "flag", "region")}
        age = random.normal(50, 10, subjects)
        own = {"trt": order["trt"] % 2, "flag": order["flag"] < 2, "region": order["region"] % 3}
        own |= {"age": age, "weight": age + random.normal(0, 3, subjects)}
        frame = study(subjects)[["id", "time"]].join(pd.DataFrame(own), on="id")
        fit = fitted("trt + flag + C(region) + age + weight + time + (1 | id)", frame)
        assert "moves" not in fit.contrast("trt", at={"age": 50, "time": 1}).note[0]


def test_a_sites_size_does_not_move_its_arm():
    frame = study().assign(site=lambda f: f.id // 10)
    frame = frame.assign(size=10 + frame.site**2, trt=(frame.site > 2) * 1)
    check("trt + size + (1 | site) + (1 | id)", {}, {"size": [10, 35]}, frame)


@pytest.mark.parametrize("codes", [(0, 1), (1, 2), (-1, 1)])
def test_the_arm_of_a_crossover_moves_neither_period_nor_sequence(codes):
    frame = study(times=2).rename(columns={"trt": "sequence", "time": "period"})
    frame["trt"] = frame.sequence ^ frame.period
    for name in ("trt", "sequence", "period"):
        frame[name] = np.array(codes)[frame[name]]
    check("trt + period + sequence + (1 | id)", {}, {"trt": codes}, frame)


def test_an_exposure_is_no_twin():
    frame = study().assign(late=lambda f: (f.time > 0) * 1, weeks=lambda f: 8 - 6 * f.late)
    fit = fitted("late + offset(log(weeks)) + (1 | id)", frame)
    assert fit.contrast("late", kind="ratio").estimate[0] == pytest.approx(np.exp(0.5))
    check("late + offset(log(weeks)) + (1 | id)", {}, {"weeks": [1, 8]}, frame)
