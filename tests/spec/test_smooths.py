"""The columns, labels and priors of penalised splines."""

import numpy as np
import pandas as pd
import pytest
from chosen_fits import chosen_fit, visits
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tfp_augbeta as ab
from experiments.twin_designs import penalised

DATA = visits(30, 12).assign(y=lambda d: np.arange(len(d)) % 5)


def model(formula, data=DATA, **keywords):
    return ab.Model(f"y ~ {formula}", data, "poisson", **keywords)


def bends(found):
    return found.dataset.matrices["mean"][:, found.specification.predictors[0].design.fixed :]


@pytest.mark.parametrize("by", [None, "trt"])
def test_the_prior_is_the_penalty_on_the_second_derivative(by):
    data = DATA.assign(x=DATA.x.clip(-1.2, 1.2))  # Many rows hold each end, so it is a knot.
    ours, theirs = bends(model(f"s(x, by={by})" if by else "s(x)", data)), penalised(data, "x", by)
    assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=1e-8)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(1e-6, 1e6), st.floats(-2000, 2000), st.integers(0, 100))
def test_units_origin_and_order_change_nothing(unit, origin, seed):
    moved = DATA.assign(time=(DATA.time + origin) * unit).sample(frac=1, random_state=seed)
    assert_allclose(bends(model("s(time)", moved)), bends(model("s(time)"))[moved.index], atol=1e-7)


def outer_knots(formula, data):
    return (
        model(formula, data).specification.predictors[0].design.splines[0].knots[[0, -1]].tolist()
    )


@pytest.mark.parametrize(
    ("ages", "ends"),
    [
        (np.linspace(31.27, 84.61, 30), [30, 85]),
        (np.r_[40, 42:70, 96], [35, 100]),
        (np.r_[40, 40, 42:69, 97], [40, 100]),
    ],
)
def test_an_end_that_one_subject_has_gives_way_to_a_round_number(ages, ends):
    assert outer_knots("s(age) + (1 | id)", DATA.assign(age=ages[DATA.id])) == ends


@pytest.mark.parametrize("terms", ["s(time)", "s(time) + (1 | id)"])
def test_the_times_of_visits_stay_even_in_a_small_study(terms):
    data = DATA.query("id < 5 and time < 4").assign(time=lambda d: (d.time + 1) / 7)
    assert outer_knots(terms, data) == [1 / 7, 4 / 7]


@pytest.mark.parametrize(
    ("unit", "origin", "gap"), [(1e-3, 0, 1e-7), (12, 0, 0.02), (1.8, 32, 0.02)]
)
def test_rounded_ends_leave_the_prior_nearly_free_of_units(unit, origin, gap):
    ours, theirs = (bends(model("s(x)", d)) for d in (DATA, DATA.assign(x=DATA.x * unit + origin)))
    assert np.linalg.norm(ours @ ours.T - theirs @ theirs.T) < gap * np.linalg.norm(ours @ ours.T)


def test_labels_and_priors():
    found = model("s(time, k=4) + s(time, by=arm, k=3)", priors={"sds": "exponential(2)"})
    assert found.labels[6:8] == ["sds_mean[s(time)]", "sds_mean[s(time, by=arm)[high]]"]
    assert found.labels[10:12] == ["w_mean[s(time), 1]", "w_mean[s(time), 2]"]
    assert len(found.labels) == 15 and found.priors.prior.iloc[6] == "exponential(2)"
    assert "w_mean" not in repr(fit := chosen_fit(found)) and len(fit.summary()) == 15
    assert "add s(time)" in repr(model("s(time, by=trt)"))


def test_few_values_take_fewer_knots_and_new_rows_run_on_straight():
    found = model("s(time)", DATA[DATA.time < 4])
    new = pd.DataFrame({"time": [3, 5, 7, 9]})
    logs = np.log(chosen_fit(found).predict(new, draws=True).to_numpy())
    assert len(found.specification.weights) == 2
    assert_allclose(np.diff(logs, 2, axis=0), 0, atol=1e-9)


def test_curves_are_differences_of_predictions():
    fit = chosen_fit(model("age + s(time) + s(time, by=trt) + s(x, by=arm) + s(x)"))
    curves = dict(list(fit.smooths(5).groupby("smooth")))

    def logs(**values):
        new = pd.DataFrame({"age": 0, "time": 0, "trt": 0, "x": 0, "arm": "low"} | values)
        return np.log(fit.predict(new, draws=True)).mean(axis=1).to_numpy()

    times, low = curves["s(time)"].x, curves["s(x, by=arm)[low]"]
    assert_allclose(curves["s(time, by=trt)"].estimate, logs(time=times, trt=1) - logs(time=times))
    assert_allclose(np.diff(curves["s(time)"].estimate), np.diff(logs(time=times)))
    assert_allclose(np.diff(low.estimate), np.diff(logs(x=low.x)))
    assert abs(fit.smooths(12).query("smooth == 's(time)'").estimate.mean()) < 1e-9
    assert len(ab.plots.smooth(fit, "s(x,by=arm)").get_legend().get_texts()) == 3


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("s(trt)", "at least 3 values"),
        ("s(arm)", "one number for each row"),
        ("s(poly(x, 2))", "one number for each row"),
        ("s(time, x)", "one variable"),
        ("s(time, bs='tp')", "one variable"),
        ("s(time, k=2)", "from 3 to 50"),
        ("s(time) + s(time, k=5)", "twice"),
        ("trt * s(time)", "term of its own"),
        ("(s(time) | id)", "term of its own"),
        ("s(x, by=C(id))", "limit of 200"),
        ("s(tmie)", "Did you mean 'time'"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(ab.InputError, match=message):
        model(formula)


def test_weights_take_no_prior_and_no_maximum_likelihood():
    with pytest.raises(ab.InputError, match="names nothing"):
        model("s(time)", priors={"w_mean": "normal(0, 1)"})
    with pytest.raises(ab.InputError, match=r"bs\(time"):
        model("s(time)").fit("ml")


def test_a_penalised_weight_is_not_a_whole_degree_of_freedom():
    table = chosen_fit(model("s(x, k=50)"), spread=0.01).overdispersion()
    assert set(table.df_kind) == {"effective"} and table.df.min() > len(DATA) - 10
