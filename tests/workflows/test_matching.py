"""Fits are compared only if their trials are the same."""

import numpy as np
import pytest
from chosen_fits import chosen_fit, visits

import tfp_augbeta as ab
from tfp_augbeta.workflows.matching import matched_rows

DATA = visits().assign(y=lambda f: f.id % 3, n=lambda f: 5 + f.time, other=lambda f: 8 - f.time)


def successes(trials, frame=DATA):
    return chosen_fit(ab.Model("y ~ time", frame, "binomial", trials=trials))


@pytest.mark.parametrize("trials", [20, "other"])
def test_fits_with_other_trials_are_refused(trials):
    fits = {"one": successes("n"), "other": successes(trials)}
    poisson = {"poisson": chosen_fit(ab.Model("y ~ time", DATA, "poisson"))}
    for compared in (fits, poisson | fits):
        with pytest.raises(ab.InputError, match=r"'one' and 'other' .* trials"):
            ab.compare(compared)


def test_the_same_trials_match_under_any_name_and_in_any_order():
    frame = DATA.assign(n=5 + DATA.rater)
    shuffled = frame.sample(frac=1, random_state=0).reset_index(drop=True)
    moved = shuffled.rename(columns={"n": "total"})
    places = matched_rows({"one": successes("n", frame), "other": successes("total", moved)})
    columns = ["y", "n", "time"]
    np.testing.assert_array_equal(shuffled[columns].iloc[places["other"]], frame[columns])
