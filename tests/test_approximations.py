"""ADVI and maximum likelihood, against something finer, on data that strain them."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit, log_expit, logsumexp
from support import count_data, count_fit, count_model

import tfp_augbeta as ab
from experiments import sweep
from tfp_augbeta.inference import run
from tfp_augbeta.inference.marginal.posterior import MarginalPosterior

pytestmark = pytest.mark.slow
GRID, MASSES = np.polynomial.hermite_e.hermegauss(60)
LOG_MASSES = np.log(MASSES / MASSES.sum())


def assert_right(fit, reference):
    ours, right = fit.summary(), reference.summary()
    assert ((ours.estimate - right.estimate) / right.sd).abs().max() < 0.3
    assert ((ours.upper - ours.lower) / (right.upper - right.lower)).min() > 0.85


def rare_events(subjects):
    """Each subject has two binary rows, and each site has 20 subjects."""
    random = np.random.default_rng(0)
    subject, t = np.divmod(np.arange(2 * subjects), 2)
    effects = 3 * random.normal(size=subjects) + 1.5 * random.normal(size=subjects // 20).repeat(20)
    y = random.binomial(1, expit(-5 + t + effects[subject]))
    data = pd.DataFrame({"id": subject, "site": subject // 20, "t": t, "y": y})
    return ab.Model("y ~ t + (1 | site/id)", data, "binomial", trials=1)


def nested_by_grid(model):
    """The nested likelihood's maximum and standard errors, by plain Gauss-Hermite rules."""
    pairs = model.data.y.to_numpy().reshape(-1, 20, 2) @ [2, 1]
    counts = (pairs[..., None] == np.arange(4)).sum(axis=1)
    signs = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])

    def loss(theta):
        level = theta[0] + theta[2] * GRID[:, None] + theta[3] * GRID
        rows = log_expit(signs[:, None, None] * (level[..., None] + [0, theta[1]]))
        subjects = logsumexp(rows.sum(axis=-1) + LOG_MASSES, axis=-1)
        return -logsumexp(counts @ subjects + LOG_MASSES, axis=-1).sum()

    best, steps = optimize.minimize(loss, [-5, 1, 1.5, 3]), 0.01 * np.eye(4)
    hessian = [
        [sum(s * t * loss(best.x + s * a + t * b) for s in (1, -1) for t in (1, -1)) for a in steps]
        for b in steps
    ]
    return -best.fun, best.x, 0.02 * np.sqrt(np.diag(np.linalg.inv(hessian)))


@pytest.mark.parametrize("nodes", [None, 24])
def test_nested_maximum_likelihood_is_the_exact_one(nodes):
    model = rare_events(600)
    fit, (log_prob, estimates, errors) = model.fit("ml", nodes=nodes), nested_by_grid(model)
    assert fit.log_likelihood == pytest.approx(log_prob, abs=0.03)
    assert np.abs((fit.summary().estimate - estimates) / errors).max() < 0.03
    np.testing.assert_allclose(fit.summary().sd, errors, rtol=0.02)


def test_laplace_is_flagged_where_it_moves_the_estimates():
    with pytest.warns(ab.FitWarning, match="Laplace approximation the estimates are uncertain"):
        fit = rare_events(600).fit("ml", nodes=1)
    assert fit.diagnostics.integration_error > 10


def test_crossed_maximum_likelihood_is_the_exact_one():
    """Three raters' effects take a product grid, given which the subjects are independent."""
    random = np.random.default_rng(3)
    subject, rater = np.divmod(np.arange(180), 3)
    y = random.binomial(2, expit(2 * random.normal(size=60)[subject] + 1.5 * (rater - 1)))
    data = pd.DataFrame({"id": subject, "rater": rater, "y": y})
    fit = ab.Model("y ~ (1 | id) + (1 | rater)", data, "binomial", trials=2).fit("ml")
    intercept, sd_id, sd_rater = fit.summary().estimate
    places = np.linspace(-5, 5, 51)
    chances = expit(intercept + places[:, None] + sd_id * GRID)
    a, b, c = stats.binom.pmf(y.reshape(60, 3).T[..., None, None], 2, chances)
    subjects = np.einsum("iag,ibg,icg,g->iabc", a, b, c, np.exp(LOG_MASSES), optimize=True)
    law = stats.norm.logpdf(places, 0, sd_rater) + np.log(0.2)
    exact = logsumexp(np.log(subjects).sum(axis=0) + law + law[:, None] + law[:, None, None])
    assert fit.log_likelihood == pytest.approx(exact, abs=0.02)


def test_advi_finds_the_sd_of_nested_rare_events():
    model = rare_events(2400)
    fit, (_, estimates, errors) = model.fit("advi", seed=1), nested_by_grid(model)
    assert np.abs((fit.summary().estimate - estimates) / errors).max() < 0.5
    np.testing.assert_allclose(fit.summary().sd, errors, rtol=0.15)


@cache
def five_subjects():
    data = count_data(subjects=5)
    return count_model(data.assign(trt=data.id % 2), "y ~ trt + x + (1 | id)")


def test_advi_on_five_subjects_has_the_width_of_nuts(tmp_path):
    fit = five_subjects().fit("advi", seed=1)
    assert_right(fit, five_subjects().fit(seed=2))
    assert fit.method == "advi" and fit.diagnostics.sampled and len(fit.draws()) == 4000
    assert "finished by NUTS" in str(fit)
    fit.save(tmp_path / "a.fit")
    ab.load(tmp_path / "a.fit").report(tmp_path / "a.html")
    assert "finished by NUTS" in (tmp_path / "a.html").read_text()


@pytest.mark.parametrize("draws", [10, 2001])
def test_joined_chains_keep_each_draw_with_its_effects(monkeypatch, draws):
    monkeypatch.setattr("tfp_augbeta.inference.settings._EFFECT_BUDGET", 15_000)
    posterior = five_subjects().fit("advi", seed=1, draws=draws).posterior
    intercepts = posterior.values["b_mean[Intercept]"][0, :: posterior.effect_step]
    effects = posterior.effects()["id"][0, :, 0, 0]
    assert posterior.effect_step > 1 and posterior.values["b_mean[x]"].shape == (1, draws)
    # The first subject's rows fix the sum of the two far better than either.
    assert np.corrcoef(intercepts, effects)[0, 1] < -0.7


def test_a_fit_too_large_to_sample_is_flagged(monkeypatch):
    monkeypatch.setattr(run, "MOST_SAMPLED_WORK", 0)
    with pytest.warns(ab.FitWarning, match="failed a check.*method='nuts'"):
        assert not five_subjects().fit("advi", seed=1).diagnostics.sampled


def test_a_sound_fit_does_not_go_on_to_nuts():
    assert not count_fit("advi").diagnostics.sampled


def test_nodes_with_the_wrong_curvature_are_noticed(monkeypatch):
    """The error has no slope at the centre and the weights share it, so finer nodes must tell."""
    at_each, centre = MarginalPosterior.at_each, np.log(count_fit().summary().estimate.iloc[2])

    def bent(marginal, thetas):
        gaps = (thetas - centre) * [1, 0, 0]  # The log sd comes first.
        return [
            v._replace(log_prob=v.log_prob - 25 * gap @ gap, gradient=v.gradient - 50 * gap)
            for v, gap in zip(at_each(marginal, thetas), gaps, strict=True)
        ]

    monkeypatch.setattr(MarginalPosterior, "at_each", bent)
    fit = count_model().fit("advi", seed=1)
    assert fit.diagnostics.node_error > 0.3 and fit.diagnostics.efficiency > 0.9
    assert_right(fit, count_fit())


def test_a_few_subjects_with_huge_counts_are_not_lost():
    """Counts in the millions put their modes thousands of sds from where the others settle."""
    _, truth, model, _ = list(sweep.cases(sweep.Plan(seed=1), number=4))[3]
    fit = model.fit("ml")
    assert model.data.y.max() > 1e6 and fit.diagnostics.integration_error < 0.01
    assert ((fit.summary().estimate - pd.Series(truth)) / fit.summary().sd).abs().max() < 3.5


@pytest.mark.parametrize(("index", "doubt"), [(0, "heavy tail"), (4, "outer factors")])
def test_crossed_fits_whose_intervals_were_a_fifth_short_fail_a_check(index, doubt, monkeypatch):
    monkeypatch.setattr(run, "MOST_SAMPLED_WORK", 0)
    *_, model, seed = list(sweep.cases(sweep.Plan(3, index + 1, 3000), number=8))[index]
    with pytest.warns(ab.FitWarning, match=doubt):
        assert not model.fit("advi", seed=seed + 1).diagnostics.ok
