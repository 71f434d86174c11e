"""Who counts as having left, and when."""

import numpy as np
import pandas as pd
import pytest
from chosen_fits import chosen_fit, visits
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import tfp_augbeta as ab

TIMES = {"all": [0, 1, 2, 3], "gap": [0, 3], "late": [1, 2], "left": [0, 1], "short": [0, 1]}
DATA = pd.DataFrame([(i, t) for i, times in TIMES.items() for t in times], columns=["id", "time"])
DATA = DATA.assign(y=np.arange(12) % 4, x=np.arange(12) / 2, end=3 - 1.5 * (DATA.id == "short"))
AT_RISK = [[1, 1, 1], [1, 1, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]]
LEFT = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [0, 1, 0], [0, 0, 0]]


def model(data=DATA, formula="y ~ x + (1 | id)", hazard="~ time", visits=range(4), **keywords):
    dropout = ab.Dropout(hazard, "time", visits, **{"end": "end"} | keywords)
    return ab.Model(formula, data, "poisson", dropout=dropout)


def assert_usual(found):
    assert_array_equal(found.dataset.stays.at_risk, AT_RISK)
    assert_array_equal(found.dataset.stays.left, LEFT)


def test_neither_a_missed_visit_nor_the_planned_end_is_a_dropout():
    assert_usual(model())
    assert "2 of 5 subjects left" in repr(model())
    assert model(end=None).dataset.stays.left.sum() == 3


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([1 / 3, 0.1, 1 / 12, 91.3125]))
def test_order_repeats_and_rounding_change_nothing(seed, step):
    data = pd.concat([DATA, DATA.sample(4, random_state=seed)]).sample(frac=1, random_state=seed)
    data[["time", "end"]] = (data[["time", "end"]] * step).round(2).astype("float32")
    assert_usual(model(data, visits=np.arange(4) * step))


def test_a_visit_is_attended_if_it_has_a_response():
    blanks = pd.DataFrame({"id": ["left", "left", "never"], "time": [2, 3, 0], "x": 1.0})
    assert_usual(model(pd.concat([DATA, blanks])))
    assert_usual(model(DATA.assign(x=DATA.x.mask(DATA.time == 3))))


def test_the_risk_starts_at_the_first_row_used():
    lagged = DATA.assign(x=DATA.groupby("id").x.shift())
    assert_array_equal(model(lagged).dataset.stays.planned.argmax(axis=1), [1, 0, 2, 1, 0])
    assert not model(lagged).dataset.stays.planned[:, 0].any()


def test_a_simulation_keeps_a_last_visit_that_was_dropped():
    source = model(DATA.assign(x=DATA.x.mask(DATA.time == 3)))
    truth = dict.fromkeys(source.labels, 0.5) | {"b_dropout[Intercept]": -30}
    assert not source.with_data(source.simulate(truth, seed=1)).dataset.stays.left.any()


def test_added_visits_share_the_datas_rounding_and_its_clock():
    days = 30 * DATA.time + DATA.y / 2 + 100
    data = DATA.assign(time=(DATA.time / 12).round(2), day=days)
    source = model(data, "y ~ day + (1 | id)", "~ C(time)", np.arange(4) / 12, end=None)
    sample = source.simulate(dict.fromkeys(source.labels, 0.01), seed=1)
    assert sample.time.nunique() == 4 and (sample.day - 100 - 360 * sample.time).abs().max() < 3


def test_covariates_are_carried_forward_unless_the_visit_sets_them():
    found = model(
        DATA.assign(post=1 * (DATA.time > 0), x=DATA.y**2 + 2), hazard="~ x + post + time"
    )
    assert_array_equal(found.dataset.stays.matrix[1], [[1, 2, 0, 0], [1, 2, 1, 1], [1, 2, 1, 2]])


def products(first_exit=0):
    """A trial in full, with ready-made products, and its rows before a third of it leaves."""
    whole = visits(60, 6).assign(
        y=np.arange(360) % 4,
        trt_time=lambda d: d.trt * d.time,
        trt_after=lambda d: (d.trt == 1) & (d.time > 2),
        trt_day=lambda d: d.trt * (30 * d.time + d.days),
        arm_visit=lambda d: d.arm + d.time.astype(str),
        age_now=lambda d: 60 + d.id // 2 % 13 + d.time / 12,
        age_log=lambda d: (d.age * np.log1p(d.time)).round(4),
    )
    return whole, whole[(whole.id % 13 > 3) | (whole.time <= first_exit + whole.id % 4)]


@pytest.mark.parametrize(
    ("terms", "first_exit"),
    [
        ("trt + trt_time", 0),
        ("trt + trt_after", 0),
        ("arm_visit + (1 | arm)", 0),
        ("age + age_log", 0),
        ("time + trt_time", 1),
        ("age_now", 0),
    ],
)
def test_a_ready_made_product_follows_the_time(terms, first_exit):
    whole, data = products(first_exit)
    fixed = terms.split(" + (")[0]
    source = model(data, f"y ~ {terms} + (1 | id)", f"~ {fixed}", range(6), end=None)
    expected = source.specification.hazard.predictor.design.matrix(whole[whole.time < 5])
    found = source.dataset.stays.matrix.reshape(expected.shape)
    np.testing.assert_allclose(found, expected, atol=1e-3)
    fit = chosen_fit(source)
    ours, theirs = (fit.means(effects="typical", data=rows).estimate for rows in (None, whole))
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)


def test_a_product_with_the_actual_day_runs_on_in_its_arm():
    whole, data = products()
    source = model(data, "y ~ trt + (1 | id)", "~ trt_day", range(6), end=None)
    found = source.dataset.stays.matrix[..., 1].ravel()
    np.testing.assert_allclose(found, whole.trt_day[whole.time < 5], atol=2.5)


def test_a_product_that_the_data_do_not_show_is_refused():
    arguments = products()[1], "y ~ time + trt_time + (1 | id)"
    with pytest.raises(ab.InputError, match=r"'trt_time' looks like a product.*trt:time"):
        model(*arguments, "~ trt_time", range(6), end=None)
    with pytest.raises(ab.InputError, match="'trt_time' looks like a product"):
        chosen_fit(model(*arguments, "~ time", range(6), end=None)).means()


def test_averages_are_over_the_visits_that_were_planned():
    fit = chosen_fit(model(DATA.assign(unused=[[1, 2]] * 12), "y ~ time + (1 | id)"))
    planned = TIMES | {"late": [1, 2, 3], "left": [0, 1, 2, 3]}
    each = [fit.predict(pd.DataFrame({"time": t}), draws=True).mean() for t in planned.values()]
    np.testing.assert_allclose(fit.means(draws=True).iloc[0], np.mean(each, axis=0))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"data": DATA.assign(time=DATA.time.replace(2, 2.05))}, r"2 rows \(row 2: 2.05"),
        ({"data": DATA.assign(time=DATA.time.replace(3, np.nan))}, "matches none"),
        ({"data": DATA.assign(time=DATA.time.replace(3, "end"))}, "not a number"),
        ({"visits": [0, 1, 2]}, "matches none of the visits"),
        ({"visits": [0]}, "from 2 to 1,000"),
        ({"visits": "012"}, "from 2 to 1,000"),
        ({"data": DATA.assign(end=2)}, "after the subject's 'end'"),
        ({"data": DATA.assign(end=DATA.x + 3)}, "one value for each subject"),
        ({"data": DATA.assign(end=DATA.end.mask(DATA.id == "gap"))}, "one value for each subject"),
        ({"data": DATA[DATA.id < "h"]}, "no dropout to model"),
        ({"visits": range(5), "end": None}, "all would count as dropouts"),
        ({"end": "ends"}, "no column 'ends'"),
        ({"formula": "y ~ x"}, r"Add a term such as \(1 \| id\)"),
        ({"hazard": "~ (1 | id)"}, "Remove its group terms"),
        ({"hazard": "~ y"}, "also a covariate"),
        ({"subject": "site"}, "groups nothing"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(ab.InputError, match=message):
        model(**keywords)
