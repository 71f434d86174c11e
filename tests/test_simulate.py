"""Simulation, and the joint distribution under stock TFP calls."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import tfp_augbeta as ab
from tfp_augbeta.backend.runtime import tf, tfd

SEED = [1, 2]


def design(subjects, visits):
    rows = np.arange(subjects * visits)
    return pd.DataFrame({"id": rows // visits, "t": rows % visits})


def small(formula="y ~ t + (t | id)", family="beta_rectangular", **options):
    data = design(6, 3).assign(y=np.r_[1, np.linspace(0.1, 0.9, 17)])
    return ab.Model(formula, data, family, **options)


def test_with_no_variation_the_scores_are_the_means():
    data = design(4, 3).assign(year=lambda d: 2020 + d.t).set_axis(list("aabbccddeeff"))
    data["year"] = data["year"].mask(np.arange(12) == 5)
    model = ab.Model("y ~ year + offset(t) + (1 | id)", data, "beta_rectangular", bounds=(10, 60))
    values = dict(zip(model.labels, [1010.5, -0.5, 0, 1e12, 0], strict=True))
    simulated = model.simulate(values, seed=1)
    pd.testing.assert_frame_equal(simulated.drop(columns="y"), data)
    expected = 10 + 50 * special.expit(1010.5 - 0.5 * data.year + data.t)
    assert_allclose(simulated.y, expected, rtol=1e-5)


def test_correlations_follow_their_labels_whatever_the_order_of_formulas():
    tagged, size = "~ (1 | s | id)", 1000
    model = ab.Model("y " + tagged, design(size, 400), "beta", one=tagged, precision=tagged)
    values = dict(zip(model.labels, [0, 8, 0, 0.3, 1, 1.2, 0.8, -0.5, -0.2], strict=True))
    assert values["cor_id[mean:Intercept, one:Intercept]"] == -0.5
    y = model.simulate(values, seed=1).y.to_numpy().reshape(size, -1)
    inside = np.ma.masked_equal(y, 1)
    mean = inside.mean(1)
    effects = [
        special.logit(mean.data),
        np.log(mean * (1 - mean) / inside.var(1) - 1).data,
        special.logit((y == 1).mean(1).clip(0.001, 0.999)),
    ]
    assert_allclose(np.std(effects, axis=1), [0.3, 1, 1.2], rtol=4 / np.sqrt(2 * size))
    found = np.corrcoef(effects)[np.triu_indices(3, 1)]
    assert_allclose(np.arctanh(found), np.arctanh([0.8, -0.5, -0.2]), atol=4 / np.sqrt(size))


@pytest.mark.parametrize("priors", [None, "paper"])
def test_slopes_vary_in_the_users_units(priors):
    data = design(4000, 2).assign(t=lambda d: 100 + 50 * d.t)
    model = ab.Model("y ~ 0 + (t | id)", data, "beta", priors=priors)
    values = dict(zip(model.labels, [0.5, 0.01, -0.6, 1e12], strict=True))
    early, late = special.logit(model.simulate(values, seed=1).y).to_numpy().reshape(-1, 2).T
    slope = (late - early) / 50
    intercept = early - 100 * slope
    assert_allclose([intercept.std(), slope.std()], [0.5, 0.01], rtol=4 / np.sqrt(8000))
    assert np.corrcoef(intercept, slope)[0, 1] == pytest.approx(-0.6, abs=4 * 0.64 / np.sqrt(4000))


def test_nested_and_crossed_factors():
    cells = pd.MultiIndex.from_product([range(200), range(3), range(100)])
    data = cells.to_frame(index=False, name=["site", "id", "rater"])
    model = ab.Model("y ~ 0 + (1 | rater) + (1 | site/id)", data, "beta")
    values = dict(zip(model.labels, [0.1, 1, 0.3, 1e12], strict=True))
    y = special.logit(model.simulate(values, seed=1).y).to_numpy().reshape(200, 3, 100)
    rater, subject = y.mean((0, 1)), y.mean(2)
    assert_allclose(y, subject[..., None] + rater - y.mean(), atol=1e-3)
    assert rater.std() == pytest.approx(0.1, rel=4 / np.sqrt(200))
    assert subject.var(1, ddof=1).mean() ** 0.5 == pytest.approx(0.3, rel=4 / np.sqrt(800))
    assert subject.mean(1).std() == pytest.approx(np.sqrt(1.03), rel=4 / np.sqrt(400))


def test_both_masses_are_odds_against_the_inside():
    model = ab.Model("y ~ 1", design(10_000, 1), "beta", bounds=(0, 100), zero="~ 1", one="~ 1")
    values = dict(zip(model.labels, [4.6, np.log(0.6), np.log(0.4), 0.05], strict=True))
    y = model.simulate(values, seed=1).y
    assert_allclose([(y == 0).mean(), (y == 100).mean()], [0.3, 0.2], atol=4 * 0.46 / 100)


def test_counts_are_integers_with_the_right_moments():
    model = ab.Model("k ~ offset(log(10))", design(20_000, 1), "nb2")
    k = model.simulate({"b_mean[Intercept]": 0, "shape": 5}, seed=1).k
    assert k.dtype == "int64"
    assert stats.ttest_1samp(k, 10).pvalue > 1e-4 < stats.ttest_1samp((k - 10) ** 2, 30).pvalue


def test_a_seed_repeats_a_draw_from_the_prior():
    model = small()
    first, again, other = (model.simulate(seed=seed).y for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other) and first.between(0, 1).all()
    assert pickle.loads(pickle.dumps(model)).simulate(seed=1).y.equals(first)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"alfa": 0.1}, "no parameter 'alfa'"),
        ({"alpha": 1}, "between 0 and 1"),
        ({"precision": 0}, "between 0 and inf"),
        ({"precision": np.nan}, "finite"),
        ({"precision": [1, 2]}, "one number"),
        ({"sd_id[mean:t]": -1}, "not negative"),
        ({"cor_id[mean:Intercept, mean:t]": 1.2}, "correlation matrix"),
    ],
)
def test_bad_parameters(changes, message):
    model = small()
    with pytest.raises(ab.InputError, match=message):
        model.simulate(dict.fromkeys(model.labels, 0.5) | changes)


def test_counts_that_overflow_are_refused():
    with pytest.raises(ab.InputError, match="overflow"):
        ab.Model("k ~ 1", design(3, 1), "poisson").simulate({"b_mean[Intercept]": 60}, seed=1)


def test_the_joint_matches_scipy_on_a_batch():
    priors = {"b": "normal(0, 1)", "sd": "half_normal(1)", "precision": tfd.Gamma(np.float64(9), 1)}
    model = small("y ~ t + (1 | id)", "beta", priors=priors)
    draws, data = model.pinned.sample_unpinned(3, seed=SEED), model.data
    rows = zip(model.unpack(draws).to_numpy(), draws.u_id.numpy()[:, 0], strict=True)
    expected = []
    for (intercept, slope, one, sd, precision), effects in rows:
        mean = special.expit(intercept + slope * data.t + effects[data.id])[1:]
        expected.append(
            stats.norm.logpdf([intercept, slope, one]).sum()
            + stats.halfnorm.logpdf(sd)
            + stats.gamma.logpdf(precision, 9)
            + stats.norm.logpdf(effects, 0, sd).sum()
            + special.log_expit([one] + [-one] * 17).sum()
            + stats.beta.logpdf(data.y[1:], mean * precision, (1 - mean) * precision).sum()
        )
    assert_allclose(model.pinned.unnormalized_log_prob(draws), expected, rtol=1e-10)
    assert_allclose(model.joint.log_prob(*draws, data.y.to_numpy()), expected, rtol=1e-10)


def test_the_default_bijector_gives_finite_gradients():
    model = small()
    bijector = model.pinned.experimental_default_event_space_bijector()
    draws = model.pinned.sample_unpinned(2, seed=SEED)
    free = tf.nest.map_structure(lambda part: part * 0 - 0.7, bijector.inverse(draws))
    with tf.GradientTape() as tape:
        tape.watch(free)
        values = bijector.forward(free)
        density = model.pinned.unnormalized_log_prob(values)
        density += bijector.forward_log_det_jacobian(
            free, [len(s) for s in model.pinned.event_shape]
        )
    assert all(np.isfinite(slope).all() for slope in tape.gradient(density, free))
    labelled = model.unpack(list(values))
    assert list(labelled) == model.labels
    assert_allclose(labelled[["precision", "alpha"]], [[np.exp(-0.7), special.expit(-0.7)]] * 2)


@pytest.mark.parametrize("values", [5, {}, {"b_mean": np.zeros(1)}])
def test_unpack_refuses_values_of_another_shape(values):
    with pytest.raises(ab.InputError, match="node 'b_mean' whose last axis has length 2"):
        small().unpack(values)


def test_the_lkj_prior_in_three_dimensions():
    model = small("y ~ (1 | s | id)", precision="~ (1 | s | id)", one="~ (1 | s | id)")
    correlations = model.unpack(model.joint.sample((2, 4000), seed=SEED)).filter(like="cor_")
    assert correlations.shape == (8000, 3)
    # Each is Beta(1.5, 1.5) on (-1, 1), so its square has sd 0.25.
    assert_allclose(correlations.mean(), 0, atol=4 * 0.5 / np.sqrt(8000))
    assert_allclose(correlations.var(), 0.25, atol=4 * 0.25 / np.sqrt(8000))


def stock_beta(spread="spread", start=lambda y: 2.0):
    parameters = (
        ab.Parameter("mean", "logit", "the mean", np.mean),
        ab.Parameter(spread, "log", "the precision", start, "lognormal(3, 3)"),
    )
    return ab.Family(
        "stock",
        "proportion",
        parameters,
        lambda mean, spread: tfd.Beta(mean * spread, (1 - mean) * spread),
    )


def test_a_users_family_has_the_density_of_the_one_it_copies():
    theirs, ours = small(family=stock_beta()), small(family="beta")
    draws = [part * 0 + 0.4 for part in ours.pinned.sample_unpinned(seed=SEED)]
    assert_allclose(
        theirs.pinned.unnormalized_log_prob(draws), ours.pinned.unnormalized_log_prob(draws)
    )


def test_a_users_family_simulates_inside_the_bounds():
    model = ab.Model("y ~ 1", design(500, 1), stock_beta())
    y = model.simulate({"b_mean[Intercept]": 4.6, "spread": 0.05}, seed=1).y
    assert y.between(0, 1, inclusive="neither").all()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"spread": "sd"}, "cannot be named 'sd'"), ({"start": lambda y: 0}, "start of 'spread'")],
)
def test_bad_families(options, message):
    with pytest.raises(ab.InputError, match=message):
        small(family=stock_beta(**options))
