"""The probability of a subject's counts, by quadrature and by the series."""

import numpy as np
import pandas as pd
import pytest
from count_models import ROWS, drawn_fit, model_for
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import gammaln

import tfp_augbeta as ab
from tfp_augbeta.analysis.counts.probability import probability

COUNTS = ROWS.assign(y=[0, 2, 1])


def at(case, new=COUNTS, changes=(), **options):
    model, values = model_for(case)
    return probability(model, new, parameters=values | dict(changes), **options)


@pytest.mark.parametrize("method", ["series", "quadrature"])
def test_the_worked_value(method):
    changes = {"b_mean[Intercept]": np.log(0.2), "shape": 2, "sd_id[mean:Intercept]": 0.05**0.5}
    found = at("combined", ROWS[:1].assign(y=1), changes, method=method).iloc[0]
    assert found["estimate"] == pytest.approx(0.151270230156, abs=5e-13)
    assert found["error"] < 1e-11


def test_given_the_normal_effects_each_count_is_negative_binomial():
    found = at("combined", effects={"id": [0.3, -0.1]}, joint=False)
    mean = np.exp(0.8 + 0.1 * ROWS["t"])
    assert_allclose(found["estimate"], stats.nbinom.pmf(COUNTS["y"], 2.5, 2.5 / (2.5 + mean)))
    assert found.index.equals(ROWS.index)
    assert at("combined", effects="typical").equals(at("nb2"))


@pytest.mark.parametrize("sd", [0.01, 0.5, 2])
@pytest.mark.parametrize("y", [[0, 0, 0], [0, 2, 1], [90_000, 110_000, 135_000]])
def test_a_gamma_effect_gives_the_negative_multinomial(sd, y):
    found = at("gamma", ROWS.assign(y=y), {"sd_id[mean:Intercept]": sd}).iloc[0]
    mean, shape, y = np.exp(0.5 + 0.2 * ROWS["t"]), sd**-2, np.array(y)
    expected = gammaln(shape + y.sum()) - gammaln(shape) - gammaln(y + 1).sum() + y @ np.log(mean)
    expected += shape * np.log(shape) - (shape + y.sum()) * np.log(shape + mean.sum())
    assert abs(found["log_estimate"] - expected) < found["error"] + 1e-8 < 1e-4


@pytest.mark.parametrize("case", ["combined", "inflated", "hurdle", "own hurdle", "two factors"])
def test_against_the_share_of_simulated_subjects(case):
    model, values = model_for(case, 40_000)
    y = model.simulate(values, seed=2)["y"].to_numpy().reshape(-1, 3)
    expected = probability(model, ROWS.assign(y=[0, 1, 1]), parameters=values)["estimate"].item()
    assert abs((y == [0, 1, 1]).all(axis=1).mean() - expected) < 4 * np.sqrt(expected / len(y))


def test_many_effects_against_nested_integrals():
    rows = pd.DataFrame({"t": np.arange(5.0), "y": [0, 2, 1, 7, 3]})
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)

    def given(factor):
        mean = factor * np.exp(0.5 + 0.2 * rows["t"].to_numpy() + 0.5 * nodes[:, None])
        each = weights @ stats.nbinom.pmf(rows["y"], 2.5, 2.5 / (2.5 + mean)) / weights.sum()
        return each.prod() * stats.gamma.pdf(factor, 4, scale=0.25)

    found, expected = at("two factors", rows).iloc[0], integrate.quad(given, 0, 30, epsabs=0)[0]
    assert abs(found["estimate"] / expected - 1) < found["error"] < 1e-3


def test_rows_of_different_subjects_multiply():
    each = at("combined", joint=False)["estimate"]
    assert at("combined", COUNTS.assign(id=[1, 2, 3]))["estimate"].item() == pytest.approx(
        each.prod()
    )


def test_the_series_matches_quadrature_wherever_it_answers():
    random, answered = np.random.default_rng(0), []
    for case in ["poisson", "nb2", "poisson-normal", "combined", "gamma", "lognormal"] * 6:
        model, values = model_for(case)
        shrink = 10 ** random.uniform(-1, 0.3)
        values = {k: v * shrink if k.startswith("sd") else v for k, v in values.items()}
        values["b_mean[Intercept]"] = random.uniform(-4.5, 1)
        new = ROWS.assign(y=random.poisson(1, 3))[: random.integers(1, 4)]
        try:
            series = probability(model, new, parameters=values, method="series").iloc[0]
        except ab.InputError as error:
            assert "do not shrink" in str(error)
            continue
        exact = probability(model, new, parameters=values).iloc[0]
        answered.append(series["error"])
        gap = abs(series["estimate"] / exact["estimate"] - 1)
        assert gap < series["error"] + exact["error"] + 1e-14
    assert 15 < len(answered) < 36


def test_near_its_limit_the_series_has_an_error_of_about_its_bound():
    row, changes = ROWS[:1].assign(y=1), {"b_mean[Intercept]": -2.4, "shape": 2}
    series, exact = (
        at("combined", row, changes, method=m).iloc[0] for m in ("series", "quadrature")
    )
    assert (
        1e-7
        < series["error"] / 5
        < abs(series["estimate"] / exact["estimate"] - 1)
        < series["error"]
    )


def test_a_fit_averages_over_its_draws():
    fit, values = drawn_fit("combined")
    each = [
        at("combined", changes={"b_mean[Intercept]": b})["estimate"].item()
        for b in np.linspace(0.3, 0.7, 5)
    ]
    found = fit.probability(COUNTS, level=0.5).iloc[0]
    expected = [np.mean(each), *np.quantile(each, [0.25, 0.75])]
    assert_allclose(found[["estimate", "lower", "upper"]], expected, rtol=1e-6)
    ml = drawn_fit("combined", point=values)[0].probability(COUNTS, level=0.5).iloc[0]
    assert_allclose(ml[["estimate", "lower"]], [each[2], found["lower"]])


@pytest.mark.parametrize(
    ("case", "new", "options", "message"),
    [
        ("nb2", ROWS, {}, "needs a count in 'y'"),
        ("nb2", ROWS.assign(y=[1, None, 2]), {}, "needs a count in 'y'"),
        ("nb2", ROWS.assign(y=0.5), {}, "not a count"),
        ("nb2", COUNTS, {"method": "serie"}, "Did you mean 'series'"),
        ("combined", COUNTS, {"effects": "subject"}, "effects must be"),
        ("combined", COUNTS, {"effects": {"ID": [0, 0]}}, "Did you mean 'id'"),
        ("combined", COUNTS, {"effects": {"id": 0.3}}, "mean:Intercept, mean:t"),
        ("combined", COUNTS, {"method": "series"}, "do not shrink"),
        ("nb1", COUNTS, {"method": "series"}, "Poisson and NB2"),
        ("plain inflated", COUNTS, {"method": "series"}, "no mass at zero"),
        ("nb2", ROWS.assign(y=1e9), {"method": "series"}, "total 1,000"),
        ("two factors", pd.DataFrame({"t": range(12), "y": 1}), {}, "13 effects"),
    ],
)
def test_refusals(case, new, options, message):
    with pytest.raises(ab.InputError, match=message):
        at(case, new, **options)
