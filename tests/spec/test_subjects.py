"""One rule says which grouping factor's levels are the subjects."""

import numpy as np
import pandas as pd
import pytest
from chosen_fits import chosen_fit
from pandas.testing import assert_frame_equal

import tfp_augbeta as ab


def trial():
    """Of 60 patients, 15 leave in the second of three periods. `mrn` is `id` by another name."""
    data = pd.DataFrame(dict(zip(("id", "time"), np.divmod(np.arange(360), 6), strict=True)))
    data = data[(data.id % 4 > 0) | (data.time < 4)]
    random = np.random.default_rng(0)
    return data.assign(
        mrn=data.id + 1000,
        site=data.id // 10,
        bed=data.id % 10,
        period=data.time // 2,
        episode=3 * data.id + data.time // 2,
        row=data.index,
        rater=random.integers(80, size=len(data)),
        y=random.poisson(3, len(data)),
    )


def with_dropout(terms, data=None, **keywords):
    dropout = ab.Dropout("~ 1", "time", range(6), **keywords)
    data = trial() if data is None else data
    return ab.Model(f"y ~ time + {terms}", data, "poisson", dropout=dropout)


@pytest.mark.parametrize("person", ["id", "mrn"])
@pytest.mark.parametrize(
    "terms",
    [
        "(1 | {0}) + (1 | {0}:period)",
        "(1 | {0}) + (1 | episode)",
        "(1 | {0}/time)",
        "(1 | {0}) + (1 | row)",
        "(1 | site/{0})",
        "(1 | site/{0}/period)",
        "(1 | period) + (1 | {0})",
    ],
)
def test_patients_leave_and_count_equally(terms, person):
    model = with_dropout(terms.format(person))
    assert "15 of 60 subjects left" in repr(model)
    fit = chosen_fit(model)
    assert len(fit.group_effects()) == 60
    assert_frame_equal(fit.means(), fit.means(subject="id"))


def test_the_eyes_of_a_patient_do_not_leave_one_by_one():
    eyes = pd.concat([trial().assign(eye=lambda d, side=side: 2 * d.id + side) for side in (0, 1)])
    assert "15 of 60 subjects left" in repr(with_dropout("(1 | mrn) + (1 | eye)", eyes))


@pytest.mark.parametrize(
    ("terms", "subject"), [("(1 | mrn) + (1 | rater)", "mrn"), ("(1 | site/bed)", "site:bed")]
)
def test_dropout_asks_where_the_subject_is_unclear(terms, subject):
    with pytest.raises(ab.InputError, match=r"Dropout\(\.\.\., subject="):
        with_dropout(terms)
    assert "15 of 60 subjects left" in repr(with_dropout(terms, subject=subject))


@pytest.mark.parametrize("terms", ["(1 | id:period)", "(1 | row)"])
def test_periods_and_rows_cannot_leave(terms):
    with pytest.raises(ab.InputError, match="single rows or periods"):
        with_dropout(terms)


@pytest.mark.parametrize(
    "terms",
    [
        "(1 | id) + (1 | id:period)",
        "(1 | id) + (1 | episode)",
        "(1 | id) + (1 | rater)",
        "(1 | site/id/period)",
        "(1 | site/mrn)",
        "(1 | mrn/time)",
    ],
)
def test_patients_count_equally_without_dropout(terms):
    fit = chosen_fit(ab.Model(f"y ~ time + {terms}", trial(), "poisson"))
    assert_frame_equal(fit.means(), fit.means(subject="id"))
    assert not fit.means().equals(fit.means(subject="row"))


def test_an_average_asks_only_if_the_answer_matters():
    formula, data = "y ~ time + (1 | mrn/period)", trial()
    with pytest.raises(ab.InputError, match=r"'mrn:period', 'mrn'.*subject="):
        chosen_fit(ab.Model(formula, data, "poisson")).means()
    balanced = chosen_fit(ab.Model(formula, data[data.time < 4], "poisson"))
    assert_frame_equal(balanced.means(), balanced.means(subject="id"))
