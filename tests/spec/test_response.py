"""Bounds, masses, counts, and the step that scores were rounded to."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfp_augbeta as ab
from tfp_augbeta.spec.response import Response


def model(y, family="beta", **options):
    return ab.Model(
        "y ~ 1", pd.DataFrame({"y": y, "id": np.arange(len(y)) // 2}), family, **options
    )


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([20, 0.5, 95, 40, 60], {}, r"4 rows \(row 0: 20, row 2: 95, row 3: 40, ...\).*bounds="),
        ([0.2, "n.d.", 0.4], {}, r"'y' is not a finite number in 1 row \(row 1: 'n.d.'\)"),
        ([0.2, np.inf, 0.4], {}, r"not a finite number in 1 row \(row 1: inf\)"),
        ([1, -1, 2.5], {"family": "nb2"}, r"not a count .* 2 rows \(row 1: -1, row 2: 2.5\)"),
        ([0.2, 0.4], {"one": "~ 1"}, "never equals 1"),
        ([0.4, 0.4, 1], {}, "0.4 in every row that is not on a bound"),
        ([0, 0, 0], {"family": "poisson"}, "no variation"),
        ([0, 1, 1], {}, "logistic model"),
        ([1, 2], {"family": "nb1", "bounds": (0, 9)}, "count family"),
        ([1, 2], {"family": "nb"}, "Did you mean 'nb"),
    ],
)
def test_bad_responses(y, options, message):
    with pytest.raises(ab.InputError, match=message):
        model(y, **options)


@pytest.mark.parametrize(
    ("y", "bounds", "masses"),
    [
        ([20, 95, 50], (0, 100), ()),
        ([0.5, 1 - 1e-9, 1e-300], None, ()),
        (np.float32([20, 100, 50]), (0, 100), ("one",)),
        (np.float32([0.1, 0.3, 0.4, 0.7]), (0.1, 0.7), ("zero", "one")),
        ([-3, 0, 1], (-3, 3), ("zero",)),
    ],
)
def test_only_the_bounds_that_occur_get_masses(y, bounds, masses):
    assert model(y, bounds=bounds).specification.response.masses == masses


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(
    st.floats(-1e3, 1e3), st.floats(1e-2, 1e3), st.floats(0, 1, exclude_min=True, exclude_max=True)
)
def test_rescaling_moves_nothing_onto_or_off_a_bound(low, width, inside):
    response = Response("y", (low, low + width))
    y = response.read(pd.DataFrame({"y": response.write(np.array([0, inside, 1]))}))
    assert y[0] == 0 < y[1] < 1 == y[2]
    assert y[1] == pytest.approx(inside, abs=1e-10)


SCORES = np.random.default_rng(0).beta(5, 5, 200)


def resolution(y, **options):
    return model(y, **{"precision": "~ (1 | id)"} | options).specification.response.resolution


@pytest.mark.parametrize("stored", [float, np.float32, lambda y: float(np.float32(y))])
@pytest.mark.parametrize(("step", "top"), [(0.01, 1), (0.001, 1), (0.05, 1), (10, 100), (1, 27)])
def test_the_grid_is_read_from_the_data(step, top, stored):
    y = np.array([stored(value) for value in (SCORES * top / step).round() * step])
    assert resolution(y, bounds=(0, top)) == step


def test_a_grid_with_no_neighbours_on_it():
    assert resolution([0.2, 0.2, 0.5, 0.7]) == 0.1


def test_ties_with_no_grid_get_the_least_gap():
    y = np.r_[SCORES[:9], SCORES[0]]
    assert resolution(y) == pytest.approx(np.diff(np.unique(y)).min(), rel=1e-3)


def test_when_no_rounding_is_assumed():
    assert resolution(SCORES) == 0
    assert resolution(SCORES.round(2), resolution=0) == 0
    assert resolution(SCORES.round(2), precision="~ 1") == 0
