"""Slopes at a jump or a corner, and ratios of slopes."""

import numpy as np
import pytest
from chosen_fits import chosen_fit, visits, without_data

import tfp_augbeta as ab


def counts(terms, frame=None):
    frame = visits(times=6) if frame is None else frame
    return chosen_fit(ab.Model(f"y ~ {terms} + (1 | id)", frame, "poisson"))


@pytest.mark.parametrize("at", [{}, {"time": [0, 2.99998, 3, 3.00002, 5]}])
@pytest.mark.parametrize(
    "jump",
    [
        "I(time >= 3)",
        "I(time > 3)",
        "C(time < 3)",
        "trt:I(time >= 3)",
        "offset(0.5 * (time >= 3))",
        "(0 + I(1 * (time >= 3)) | site)",
    ],
)
def test_a_jump_is_no_part_of_a_slope(jump, at):
    fit = counts(f"time + {jump}")
    expected = fit.means(at=at, draws=True) * fit.draws()["b_mean[time]"].to_numpy()
    np.testing.assert_allclose(fit.means(at=at, slope="time", draws=True), expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("jump", "time", "beside"),
    [("time > 0", 0, 0.001), ("time == 3", 3, 3.001), ("time == 5", 5, 4.999)],
)
def test_a_lone_value_takes_the_slope_beside_it(jump, time, beside):
    slopes = counts(f"time + I({jump})").means(at={"time": [time, beside]}, slope="time").estimate
    assert slopes[0] == pytest.approx(slopes[1], rel=1e-3)


def test_a_fit_without_its_data_finds_the_jump():
    fit, options = counts("time + I(time >= 3)"), {"at": {"time": 3}, "slope": "time"}
    found = without_data(fit).means(**options).estimate
    np.testing.assert_allclose(found, fit.means(**options).estimate, rtol=1e-3)


def test_the_slope_at_a_corner_is_the_mean_of_its_two_sides():
    slopes = counts("time + abs(time - 3)").means(
        at={"time": [2.999, 3, 3.001]}, slope="time", draws=True
    )
    np.testing.assert_allclose(slopes.iloc[1], slopes.iloc[[0, 2]].mean(), rtol=2e-3)


@pytest.mark.parametrize("at", [{}, {"time": [0, 4]}])
def test_a_ratio_of_slopes_compares_the_rate_ratios_of_one_unit(at):
    fit = counts("trt * time + age")
    found = fit.contrast("trt", at=at, slope="time", kind="ratio", draws=True)
    for _, draws in found.iterrows():
        np.testing.assert_allclose(draws, np.exp(fit.draws()["b_mean[trt:time]"]), rtol=1e-8)
