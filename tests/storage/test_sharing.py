"""A file for sharing singles out no one, whichever column the person is."""

from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from chosen_fits import chosen_fit
from pandas.testing import assert_frame_equal

import tfp_augbeta as ab


def trial(patients=60):
    """No column's name says who the patients are. Patient 7 is rare, and 7 and 8 are a pair."""
    number, visit = np.divmod(np.arange(6 * patients), 6)
    kind = np.where(number % 2, "mild", "severe")
    return pd.DataFrame(
        {
            "mrn": [f"R{n:06}" for n in number],
            "visit": visit,
            "period": visit // 2,
            "row": np.arange(len(visit)),
            "site": number // 6,
            "trt": number % 2,
            "age": np.random.default_rng(0).normal(60, 9, patients)[number],
            "rare": 1 * (number == 7),
            "coded": 1 + (number == 7),
            "first": np.where(number == 7, "a", kind),
            "last": np.where(number == 7, "z", kind),
            "pair": 1 * np.isin(number, [7, 8]),
            "y": (number + visit) % 5,
        }
    )


def fit_of(terms, data=None, **keywords):
    data = trial() if data is None else data
    return chosen_fit(ab.Model(f"y ~ {terms}", data, "poisson", **keywords), draws=20)


@pytest.fixture
def shared(tmp_path):
    def saved_and_loaded(fit, **keywords):
        fit.save(tmp_path / "shared.fit", data=False, **keywords)
        return ab.load(tmp_path / "shared.fit")

    return saved_and_loaded


@pytest.mark.parametrize("patients", [4, 60])
@pytest.mark.parametrize(
    "terms",
    [
        "mrn + visit",
        "0 + mrn:visit",
        "C(mrn, Sum)",
        "mrn + (1 | visit)",
        "mrn + (1 | row)",
        "mrn + (1 | mrn:period)",
    ],
)
def test_a_level_for_each_patient_is_refused(shared, tmp_path, terms, patients):
    data = trial(patients).query("visit < 4")
    with pytest.raises(ab.InputError, match="single out an individual"):
        shared(fit_of(terms, data))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("term", ["rare", "coded", "first", "last", "I(last == 'z')", "pair * trt"])
@pytest.mark.parametrize(
    "groups", ["(1 | mrn)", "(1 | mrn/visit)", "(1 | mrn) + (1 | row)", "(1 | site/mrn/period)"]
)
def test_a_term_of_one_patient_is_refused(shared, term, groups):
    with pytest.raises(ab.InputError, match="single out an individual"):
        shared(fit_of(f"age + {term} + {groups}"))


@pytest.mark.parametrize("terms", ["rare", "first", "visit + (last | period)"])
def test_a_few_rows_count_as_one_patient_where_no_factor_says_who_they_are(shared, terms):
    with pytest.raises(ab.InputError, match="single out an individual"):
        shared(fit_of(terms))


@pytest.mark.parametrize(
    "terms", ["C(site) + (1 | mrn)", "trt * C(visit) + (1 | mrn/period)", "trt * C(visit) + age"]
)
def test_levels_that_many_patients_have_are_shared(shared, terms):
    fit = fit_of(terms)
    assert_frame_equal(shared(fit).summary(), fit.summary())


@pytest.mark.parametrize("terms", ["C(site)", "I(site == 0) + (1 | site/mrn)"])
def test_the_user_is_asked_whether_sites_are_people(shared, terms):
    fit = fit_of(terms)
    with pytest.raises(ab.InputError, match="subject="):
        shared(fit)
    assert_frame_equal(shared(fit, subject="mrn").summary(), fit.summary())
    with pytest.raises(ab.InputError, match="single out an individual"):
        shared(fit, subject="site")
    with pytest.raises(ab.InputError, match="Did you mean 'mrn'"):
        shared(fit, subject="MRN")


def test_the_file_has_no_cross_products_and_gives_the_same_results(shared, tmp_path):
    fit = fit_of("pair + age + visit + (1 + age | site) + (1 | mrn)")
    loaded, new = shared(fit, subject="mrn"), trial(9)
    with ZipFile(tmp_path / "shared.fit") as archive:
        names = [name for name in archive.namelist() if name.startswith("model/")]
        arrays = [np.load(archive.open(name)) for name in names]
    assert all(np.array_equal(array, array.round(3)) for array in arrays)
    squares = [array for array in arrays if array.ndim == 2]
    assert squares and all(np.array_equal(one, np.diag(np.diag(one))) for one in squares)
    assert_frame_equal(loaded.predict(new), fit.predict(new))
    assert_frame_equal(loaded.model.priors, fit.model.priors)


def test_a_shared_model_simulates_but_does_not_fit_under_other_priors(shared):
    data = trial().query("site > 2 or visit < 4")
    fit = fit_of("age + (1 + visit | mrn)", data, dropout=ab.Dropout("~ age", "visit", range(6)))
    model, truth = shared(fit).model.with_data(data), fit.summary().estimate / 20
    assert len(model.simulate(truth, seed=1)) == 360
    centrings = [
        one.hazard.centring @ np.linalg.inv(one.factors[0].basis)
        for one in (model.specification, fit.specification)
    ]
    np.testing.assert_allclose(*centrings, atol=1e-12)
    for call in (model.fit, model.simulate, lambda: model.joint):
        with pytest.raises(ab.InputError, match="Build a new Model"):
            call()
