"""Changes to the input that must not change the fit, or must change it in a known way."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same_posterior, count_data, count_fit, count_model, moments

import tfp_augbeta as ab
from experiments.shapes import SHAPES

few = settings(max_examples=4, derandomize=True, deadline=None, database=None)


def assert_within(found, expected, sds):
    assert ((found.estimate - expected.estimate).abs() / expected.sd).max() < sds
    assert (found.sd / expected.sd - 1).abs().max() < sds


@few
@given(st.integers(0, 99), st.sampled_from([str, float, lambda i: 10**17 - 3 * i]))
def test_row_order_group_labels_and_index(seed, rename):
    data = count_data().sample(frac=1, random_state=seed).set_axis(np.arange(200) % 7)
    data["id"] = [rename(int(value)) for value in data["id"]]
    fit, plain = count_model(data).fit("advi", seed=1), count_fit("advi")
    assert_within(fit.summary(), plain.summary(), 1e-3)
    ours, theirs = (
        f.to_arviz()["group_effects"]["u_id"].mean(["chain", "draw"]) for f in (fit, plain)
    )
    renamed = [rename(int(level)) for level in theirs["u_id_level"]]
    np.testing.assert_allclose(ours.sel(u_id_level=renamed), theirs, atol=1e-3)


@few
@given(st.sampled_from([0, 2010, 50_000]), st.sampled_from([1e-3, 1, 3000]))
def test_covariate_units(origin, unit):
    draws = (
        count_model(count_data().assign(x=lambda d: origin + unit * d.x))
        .fit("advi", seed=1)
        .draws()
    )
    draws["b_mean[Intercept]"] += origin * draws["b_mean[x]"]
    draws["b_mean[x]"] *= unit
    found = pd.DataFrame({"estimate": draws.mean(), "sd": draws.std()})
    assert_within(found, count_fit("advi").summary(), 0.02)


def test_a_constant_offset_moves_only_the_intercept():
    model = count_model(count_data().assign(days=10), "y ~ x + offset(log(days)) + (1 | id)")
    found = model.fit("advi", seed=1).summary()
    found.loc["b_mean[Intercept]", "estimate"] += np.log(10)
    assert_within(found, count_fit("advi").summary(), 0.02)


@pytest.mark.slow
def test_an_offset_in_the_shape_leaves_the_mean():
    data = count_data().assign(w=3.0)
    plain, offset = (
        ab.Model("y ~ x", data, "nb2", shape=shape).fit("advi", seed=1).summary()
        for shape in ("~ 1", "~ offset(w)")
    )
    offset.loc["b_shape[Intercept]", "estimate"] += 3
    assert_within(offset, plain, 0.02)


@pytest.mark.slow
def test_a_calendar_year_as_a_subjects_slope():
    data = SHAPES["five_effects"].frame().query("y < 1 and id < 100")
    plain, dated = (
        ab.Model("y ~ trt * time + (time | id)", frame, "beta").fit(seed=1).draws()
        for frame in (data, data.assign(time=data.time + 2010))
    )
    slopes = ["b_mean[time]", "b_mean[trt:time]", "sd_id[mean:time]", "precision"]
    assert_same_posterior(moments(dated[slopes]), moments(plain[slopes]))


@pytest.mark.slow
def test_labels_follow_the_values():
    design = pd.DataFrame({"id": np.repeat(np.arange(1500), 10)})
    formulas = {"one": "~ (1 | s | id)", "precision": "~ (1 | s | id)", "family": "beta"}
    model = ab.Model(
        "y ~ (1 | s | id)", design, links={"mean": "probit", "one": "cloglog"}, **formulas
    )
    truth = pd.Series([0.3, 3, -1.5, 0.4, 0.6, 0.9, 0.8, -0.5, -0.2], model.labels)
    assert truth["cor_id[mean:Intercept, one:Intercept]"] == -0.5
    summary = model.with_data(model.simulate(truth, seed=1)).fit("advi", seed=1).summary()
    assert ((summary.estimate - truth).abs() / summary.sd).max() < 3.5
    assert summary.sd.max() < 0.06
