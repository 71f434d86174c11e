"""Who is in each subgroup, what each row weighs, and what the subgroups can show."""

import numpy as np
import pandas as pd
import pytest
from chosen_fits import chosen_fit, visits

import tfp_augbeta as ab
from tfp_augbeta.workflows.screened_rows import contrast_rows

DATA = visits(60).assign(
    sex=lambda f: np.array(["f", "m"])[f.id // 2 % 2],
    old=lambda f: f.age > 0,
    trt_age=lambda f: f.trt * f.age,
)


def counts(terms, frame=DATA, **keywords):
    return chosen_fit(ab.Model(f"y ~ {terms} + (1 | id)", frame, "poisson", **keywords))


@pytest.mark.parametrize(
    "values",
    [
        ["f", "m", None],
        ["f", "m", " "],
        [1, 2, np.nan],
        [False, True, None],
        pd.Categorical(["m", "f", None], ["m", "f"]),
        pd.array([1, 2, None], "Int64"),
    ],
)
def test_rows_with_no_subgroup_get_a_row_of_their_own(values):
    frame = DATA.assign(sex=pd.Series(values).array[DATA.id % 3])
    fit = counts("trt + age", frame)
    table = fit.contrast("trt", by="sex")
    assert table.sex[:2].tolist() == list(values[:2])
    assert table.sex.isna().tolist() == [False, False, True]
    expected = [fit.contrast("trt", data=frame[frame.id % 3 == k]).estimate[0] for k in range(3)]
    np.testing.assert_allclose(table.estimate, expected)
    assert len(fit.means(by=["sex", "trt"], draws=True)) == 6


@pytest.mark.parametrize(
    ("terms", "options", "imposed"),
    [
        ("trt + age", {"by": "sex"}, "trt with sex"),
        ("trt * time + sex * time", {"by": "sex"}, "trt with sex"),
        ("trt * sex", {"by": ["sex", "arm"]}, "trt with arm"),
        ("trt * time + trt * sex", {"by": "sex", "slope": "time"}, "trt and time with sex"),
        ("trt * time * sex", {"by": "sex", "slope": "time"}, None),
        ("trt * sex", {"by": "sex"}, None),
        ("trt + s(age, by=trt, k=4)", {"by": "old"}, None),
        ("trt * age", {"by": "old"}, None),
        ("trt + age + trt_age", {"by": "old"}, None),
        ("trt + age", {}, None),
    ],
)
def test_a_note_says_when_the_model_imposes_equal_effects(terms, options, imposed):
    notes = counts(terms).contrast("trt", **options).note
    if imposed:
        assert notes.str.contains(
            f"Imposed by the model: it has no interaction of {imposed},"
        ).all()
    else:
        assert not notes.str.contains("Imposed").any()


def test_only_an_interaction_that_reaches_the_answer_counts():
    fit = chosen_fit(ab.Model("y ~ trt", DATA, "nb2", shape="~ trt * sex"))
    assert "Imposed" in fit.contrast("trt", by="sex").note[0]
    assert "Imposed" not in fit.contrast("trt", by="sex", what="shape").note[0]
    assert not any(fit.means(by="sex").note)


@pytest.mark.parametrize("groups", ["", " + (1 | id)"])
def test_a_probability_is_the_same_from_totals_and_from_single_trials(groups):
    totals = visits().assign(n=lambda f: np.where(f.x > 0, 100, 2))
    single = totals.loc[totals.index.repeat(totals.n)]
    fits = [
        chosen_fit(ab.Model(f"y ~ trt * x{groups}", frame, "binomial", trials=trials))
        for frame, trials in ((totals, "n"), (single, 1))
    ]
    found, expected = (fit.contrast("trt", by="arm", what="mean", draws=True) for fit in fits)
    np.testing.assert_allclose(found, expected)
    equal = fits[0].means(at={"n": 5}, what="mean").estimate[0]
    assert equal == pytest.approx(fits[0].predict(what="mean").estimate.mean())


@pytest.mark.parametrize(
    ("options", "label"),
    [
        ({}, "trt: 1 - 0"),
        ({"slope": "time"}, "trt: 1 - 0, slope in time"),
        ({"slope": "time", "kind": "ratio"}, "trt: 1 / 0, slope in time"),
        (
            {"at": {"time": [3]}, "baseline": {"time": [0]}},
            "trt: 1 - 0, time = 3, change from time = 0",
        ),
        ({"by": "sex"}, "trt: 1 - 0, sex = missing"),
    ],
)
def test_a_screens_label_says_what_is_compared(options, label):
    fit = counts("trt * time", DATA.assign(sex=DATA.sex.mask(DATA.id < 9)))
    keywords = {"variable": "trt", "kind": "difference", "baseline": {}} | options
    assert contrast_rows(fit, keywords, 0.95)[-1][0] == label
