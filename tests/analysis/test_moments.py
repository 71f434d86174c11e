"""One subject's marginal moments, against the closed forms and against simulation."""

import numpy as np
import pandas as pd
import pytest
from count_models import CASES, ROWS, drawn_fit, model_for
from numpy.testing import assert_allclose

import tfp_augbeta as ab
from tfp_augbeta.analysis.counts.moments import moments

SUBJECTS = 30_000


@pytest.mark.parametrize("case", CASES)
def test_moments_match_simulation(case):
    model, values = model_for(case, SUBJECTS)
    y = model.simulate(values, seed=1)["y"].to_numpy().reshape(SUBJECTS, 3)
    found = moments(model, ROWS, parameters=values)
    moves = y - found.mean.to_numpy()
    products = moves[:, None] * moves[..., None] - found.covariance.to_numpy()
    for errors in (moves, products):
        assert np.abs(errors.mean(axis=0) / errors.std(axis=0)).max() < 4 / np.sqrt(SUBJECTS)
    assert_allclose(found.correlation, np.corrcoef(y.T), atol=0.03)


def slope_products():
    z = np.c_[np.ones(3), ROWS["t"]]
    return z @ np.array([[0.25, -0.04], [-0.04, 0.04]]) @ z.T


def test_the_combined_model_with_any_covariance_of_the_gamma_effects():
    model, values = model_for("combined")
    products = slope_products()
    mean = np.exp(0.5 + 0.2 * ROWS["t"].to_numpy() + products.diagonal() / 2)
    serial = 0.3 * 0.5 ** np.abs(np.subtract.outer(range(3), range(3)))
    for given, gammas in ((None, np.eye(3) / 2.5), (serial, serial)):
        found = moments(model, ROWS, parameters=values, gamma_covariance=given)
        expected = np.diag(mean) + np.outer(mean, mean) * ((1 + gammas) * np.exp(products) - 1)
        assert_allclose(found.mean, mean, rtol=1e-12)
        assert_allclose(found.covariance, expected, rtol=1e-12)
        assert found.lower is None


def test_the_variance_of_nb1():
    model, values = model_for("nb1")
    found = moments(model, ROWS, parameters=values)
    expected = found.mean * 2.5 + found.mean**2 * np.expm1(slope_products().diagonal())
    assert_allclose(found.variance, expected, rtol=1e-12)


def test_quadrature_agrees_with_a_closed_form():
    model, values = model_for("inflated")
    values |= {"sd_id[zero:Intercept]": 0}
    plain, own = model_for("poisson-normal")
    own |= {"sd_id[mean:t]": 0}
    kept, counts = 1 / (1 + np.exp(-0.5)), moments(plain, ROWS, parameters=own)
    expected = kept**2 * counts.covariance.to_numpy()
    np.fill_diagonal(expected, kept * (counts.variance + (1 - kept) * counts.mean**2))
    assert_allclose(moments(model, ROWS, parameters=values).covariance, expected, rtol=1e-10)


def test_the_ids_say_which_rows_share_an_effect():
    model, values = model_for("combined")
    together = moments(model, ROWS, parameters=values).covariance
    apart = moments(model, ROWS.assign(id=["a", "b", "a"]), parameters=values).covariance
    assert_allclose(apart, together * np.array([[1, 0, 1], [0, 1, 0], [1, 0, 1]]))
    backwards = moments(model, ROWS[::-1], parameters=values).covariance
    pd.testing.assert_frame_equal(backwards.loc[ROWS.index, ROWS.index], together)


@pytest.mark.parametrize("case", ["combined", "hurdle"])
def test_intervals_are_quantiles_of_the_draws(case):
    fit, values = drawn_fit(case)
    found = fit.moments(ROWS, level=0.5)
    for end, intercept in ((found.lower, 0.4), (found, 0.5), (found.upper, 0.6)):
        at = fit.moments(ROWS, parameters=values | {"b_mean[Intercept]": intercept})
        assert_allclose(end.mean, at.mean, rtol=1e-6)
        assert_allclose(end.covariance, at.covariance, rtol=1e-5)


def test_maximum_likelihood_gives_the_value_at_its_estimates():
    fit, _ = drawn_fit("combined", point={"shape": 1.0})
    at = fit.moments(ROWS, parameters=fit.posterior.point)
    assert_allclose(fit.moments(ROWS).correlation, at.correlation)


def test_a_fit_without_its_data_needs_the_ids():
    fit, _ = drawn_fit("combined")
    bare = ab.Fit(ab.Model._of(fit.specification, None), fit.posterior)
    assert_allclose(bare.moments(ROWS.assign(id=1)).covariance, fit.moments(ROWS).covariance)
    with pytest.raises(ab.InputError, match="needs the column id"):
        bare.moments(ROWS)


@pytest.mark.parametrize(
    ("case", "new", "options", "message"),
    [
        ("nb2", ROWS.assign(t=[0, np.nan, 1]), {}, "missing values in 't'"),
        ("nb2", ROWS.drop(columns="t"), {}, "no column 't'"),
        ("nb2", ROWS[:0], {}, "0 rows"),
        ("nb2", pd.DataFrame({"t": range(201)}), {}, "from 1 to 200"),
        ("nb2", ROWS, {"gamma_covariance": np.eye(2)}, "3 by 3"),
        ("nb2", ROWS, {"gamma_covariance": 1 - np.eye(3)}, "semi-definite"),
        ("hurdle", ROWS, {"gamma_covariance": np.eye(3)}, "no mass at zero"),
        ("nb2", ROWS, {"parameters": {"shape": 1}}, "no value for"),
        ("nb2", ROWS, {"parameters": None}, "not fitted"),
    ],
)
def test_refusals(case, new, options, message):
    model, values = model_for(case)
    with pytest.raises(ab.InputError, match=message):
        moments(model, new, **{"parameters": values} | options)


def test_scores_are_refused():
    with pytest.raises(ab.InputError, match="for counts"):
        moments(ab.Model("y ~ t", ROWS, "beta"), ROWS)
