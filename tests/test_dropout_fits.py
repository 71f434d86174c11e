"""A model with dropout, a smooth and Student effects: its density, its draws and its criteria."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from chosen_fits import chosen_fit
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, log_expit, logsumexp
from support import assert_close_fits, in_chunks

import tfp_augbeta as ab
from tfp_augbeta.analysis.parameters import take_draws
from tfp_augbeta.backend.runtime import HOST, tf
from tfp_augbeta.inference.population import constrained
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.vi.smoothing import roughly_smoothed

DROPOUT = ab.Dropout("~ trt", "time", range(5))
TRUTH = {"b_mean[Intercept]": 0.5, "b_mean[trt]": -0.3, "b_mean[time]": -0.1, "df_id": 3}
TRUTH |= {"b_dropout[Intercept]": -2, "b_dropout[trt]": 0.4, "loading_id[mean:Intercept]": -0.8}
TRUTH |= {"sd_id[mean:Intercept]": 0.6, "sds_mean[s(time)]": 0.3, "w_mean[s(time), 1]": 0.3}


def model_of(data, formula="y ~ trt + s(time, k=3) + (1 | id)"):
    laws = {"id": "student"}
    return ab.Model(formula, data, "binomial", trials=20, dropout=DROPOUT, group_distribution=laws)


def design(subjects):
    subject, time = np.divmod(np.arange(5 * subjects), 5)
    return pd.DataFrame({"id": subject, "trt": subject % 2, "time": time})


@cache
def model():
    return model_of(model_of(design(150)).simulate(TRUTH, seed=1))


@cache
def fit(method="nuts"):
    return model().fit(method, seed=1, chains=2)


def log_stay(odds, last):
    """Of a subject's last visit, under a hazard that is the same at all four."""
    return last * log_expit(-odds) + (last < 4) * log_expit(odds)


def test_simulated_subjects_leave_at_the_hazard_and_can_be_simulated_again():
    source = model_of(design(4000))
    sample = source.simulate(TRUTH, seed=2)
    odds = -2 - 0.8 * stats.t(3).ppf(np.linspace(0, 1, 2001)[1:-1, None]) + [0, 0.4]
    for frame in (sample, source.with_data(sample.dropna()).simulate(TRUTH, seed=3)):
        stayed = frame.y.notna().groupby([frame.time, frame.trt]).mean().unstack()
        expected = [(expit(-odds) ** visit).mean(axis=0) for visit in range(5)]
        assert len(frame) == 20_000
        assert_allclose(stayed, expected, atol=0.04)


def test_loadings_are_for_each_sd_of_the_centred_effects():
    data = model().data.assign(year=lambda d: d.time + 2000)
    slopes = model_of(data, "y ~ trt + (1 + year | id)")
    drawn = slopes.joint.sample(seed=[1, 2])
    laws, theta = slopes.joint.sample_distributions(value=drawn)[0], slopes.unpack(drawn).iloc[0]
    effects = slopes.specification.factors[0].basis @ drawn.u_id.numpy()
    sds, rho = theta.filter(like="sd_id").to_numpy(), theta.filter(like="cor_id").item()
    centring = np.array([[1, data.dropna().year.mean()], [0, 1]])
    covariance = centring @ (np.outer(sds, sds) * [[1, rho], [rho, 1]]) @ centring.T
    shared = theta.filter(like="loading") / np.sqrt(np.diag(covariance)) @ centring @ effects
    odds = theta["b_dropout[Intercept]"] + theta["b_dropout[trt]"] * (np.arange(150) % 2) + shared
    last = data.dropna().groupby("id").time.max().to_numpy(float)
    assert_allclose(laws.dropout.log_prob(last), log_stay(odds, last).sum(), rtol=1e-6)


def test_the_smooths_coordinates_have_the_true_log_determinant():
    curved = model_of(model().data, "y ~ s(time) + s(time, by=trt) + (1 | id)")
    problem = roughly_smoothed(
        Problem(curved.specification, curved.dataset, curved._capacity, HOST)
    )
    random = np.random.default_rng(0)
    sites = [site._replace(pull=random.normal(0, 9, 6)) for site in problem.arrays.smoothing]
    problem, theta = (
        problem.with_smoothing(tuple(sites)),
        random.normal(-2, 1, problem.structure.size),
    )
    steps = 1e-6 * np.eye(len(theta))
    jacobian = (problem.natural(theta + steps) - problem.natural(theta - steps)) / 2e-6
    given = problem.tensors(sites, "float64"), tf.constant(theta)
    log_det = constrained(problem.structure, problem.constraints, *given)[2]
    assert_allclose(log_det, np.linalg.slogdet(jacobian)[1], rtol=1e-6)


def assert_near_nuts(advi):
    """A smooth's sd and the degrees of freedom have tails too long for their own sds to settle."""
    logs = ["sds_mean[s(time)]", "df_id"]
    ours, theirs = (
        d.assign(**{n: np.log(d[n]) for n in logs}) for d in (advi.draws(), fit().draws())
    )
    assert ((ours.mean() - theirs.mean()) / theirs.std()).abs().max() < 0.3
    assert (ours.std() / theirs.std() - 1).abs().max() < 0.35


@pytest.mark.slow
def test_both_methods_recover_the_truth(monkeypatch):
    table = fit().summary()
    assert ((table.estimate - pd.Series(TRUTH)) / table.sd).abs().max() < 3
    assert_near_nuts(fit("advi"))
    in_chunks(monkeypatch, 700)
    assert_near_nuts(model().fit("advi", seed=1))


@pytest.mark.slow
def test_criteria_score_the_outcome_given_the_dropout():
    draws, rows = take_draws(fit(), 50), model().data.dropna()
    predictors = draws.coefficients["mean"] @ model().dataset.matrices["mean"].T
    scores = np.sinh(np.linspace(-5, 5, 801))[:, None]
    weights = stats.t.logpdf(scores, draws.dfs["id"]) + np.log(np.hypot(1, scores))
    by_row, by_subject = (pd.concat(fit().log_likelihoods(u, draws=50)) for u in (None, "id"))
    order = fit().group_effects().estimate.abs().argsort()
    for subject in [*order.iloc[:4], *order.iloc[-4:]]:
        own = (rows.id == subject).to_numpy()
        odds = (
            draws.coefficients["dropout"] @ [1, subject % 2]
            + draws.coefficients["loading"].T * scores
        )
        prior = weights + log_stay(odds, rows.time[own].max())
        logits = predictors[:, own] + (draws.roots["id"][:, 0, 0] * scores)[..., None]
        each = stats.binom.logpmf(rows.y[own].to_numpy(), 20, expit(logits.clip(-30, 30)))
        whole = logsumexp(prior + each.sum(axis=-1), axis=0)
        without = logsumexp(prior + each[..., 1:].sum(axis=-1), axis=0)
        assert abs((by_subject.loc[subject] - whole + logsumexp(prior, axis=0)).mean()) < 0.02
        assert abs((by_row.loc[rows.index[own][0]] - whole + without).mean()) < 0.02


@pytest.mark.slow
def test_patients_leave_by_their_own_effect_when_their_periods_have_one_too():
    random, data = np.random.default_rng(1), design(300).assign(period=lambda d: d.time // 2)
    patient, period = random.normal(size=300), random.normal(0, 0.4, (300, 3))
    effects = 0.7 * patient[data.id] + period[data.id, data.period]
    data["y"] = random.poisson(np.exp(1.5 - 0.1 * data.time + effects))
    last = random.geometric(expit(-2 - patient)) - 1
    formula, stayed = "y ~ time + (1 | id) + (1 | id:period)", data[data.time <= last[data.id]]
    source = ab.Model(formula, stayed, "poisson", dropout=ab.Dropout("~ 1", "time", range(5)))
    nuts = source.fit(seed=1, chains=2)
    table = nuts.summary()
    assert ((table.estimate - [1.5, -0.1, -2, 0.7, 0.4, -1]) / table.sd).abs().max() < 3
    assert_close_fits(source.fit("advi", seed=2), nuts, mean=0.3, sd=0.15)


def test_likelihoods_with_and_without_dropout_are_not_compared():
    fits = [chosen_fit(m, ml=True) for m in (model(), ab.Model("y ~ 1", model().data, "poisson"))]
    for count, one in enumerate(fits):
        one.posterior.details["parameters"] = count
    with pytest.raises(ab.InputError, match="the same dropout="):
        ab.likelihood_ratio(*fits)


@pytest.mark.slow
def test_a_refit_keeps_the_dropout_and_the_report_has_every_part(tmp_path):
    last_row = model().data.dropna().query("time == 4").index[0]
    both = [fit().criteria(refit=r).pointwise.log_cpo[last_row] for r in (False, [last_row])]
    assert both[0] == pytest.approx(both[1], abs=0.03)
    fit().save(tmp_path / "a.fit")
    ab.load(tmp_path / "a.fit").report(tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    for words in ("logit(dropout)", "The smooth s(time)", "~ Student", "in 20 trials", "who left"):
        assert words in page
    assert "w_mean" not in page
