from functools import cache

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import gammaln, logsumexp
from support import count_data, count_fit, count_model, needs_shared

import tfp_augbeta as ab
from experiments import likelihoods

pytestmark = pytest.mark.slow


@cache
def fitted(formula="y ~ x + (1 | id)", nodes=None):
    return count_model(formula=formula).fit("ml", nodes=nodes, seed=1)


def joint_on_a_grid(theta, grid):
    data = count_data()
    rate = np.exp(theta[0] + theta[1] * data.x.to_numpy()[:, None] + grid)
    each = stats.poisson.logpmf(data.y.to_numpy()[:, None], rate).reshape(40, 5, -1)
    return each.sum(axis=1) + stats.norm.logpdf(grid, 0, np.exp(theta[2]))


def test_estimates_errors_and_effects_agree_with_a_grid():
    grid, fit = np.linspace(-4, 4, 161), fitted()

    def loss(theta):
        return -logsumexp(joint_on_a_grid(theta, grid), axis=1, b=0.05).sum()

    best, table = optimize.minimize(loss, [1, 0, -0.5]), fit.summary()
    steps = 0.01 * np.eye(3)
    hessian = [
        [sum(s * t * loss(best.x + s * a + t * b) for s in (1, -1) for t in (1, -1)) for a in steps]
        for b in steps
    ]
    errors = np.sqrt(np.diag(np.linalg.inv(hessian))) * 0.02
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-4)
    assert fit.aic == pytest.approx(2 * best.fun + 6, abs=1e-3)
    assert fit.bic == pytest.approx(2 * best.fun + 3 * np.log(200), abs=1e-3)
    ends = best.x + np.array([[0], [-1.959964], [1.959964]]) * errors
    ends[:, 2] = np.exp(ends[:, 2])
    np.testing.assert_allclose(table[["estimate", "lower", "upper"]], ends.T, atol=5e-4)
    joint = joint_on_a_grid(best.x, grid)
    means = np.exp(joint - logsumexp(joint, axis=1, keepdims=True)) @ grid
    np.testing.assert_allclose(fit.group_effects().estimate, means, atol=0.02)


def test_the_method_is_named_and_its_error_is_honest():
    exact, few, laplace = (fitted(nodes=nodes) for nodes in (None, 2, 1))
    assert "lattice" in str(exact)
    assert "2 Gauss-Hermite" in str(few)
    assert "Laplace" in str(laplace)
    gap = abs(few.log_likelihood - exact.log_likelihood)
    assert gap / 3 < few.diagnostics.integration_error < 0.5
    assert 1e-3 < abs(laplace.log_likelihood - exact.log_likelihood) < 0.5


def test_priors_and_the_seed_move_nothing_but_constants_hold():
    other = count_model(priors={"b": "normal(5, 0.01)", "sd": "uniform(0, 0.1)"}).fit("ml", seed=2)
    np.testing.assert_allclose(other.summary(), fitted().summary(), atol=1e-3)
    held = count_model(priors={"b_mean[x]": "constant(0)"}).fit("ml")
    assert held.log_likelihood == pytest.approx(fitted("y ~ (1 | id)").log_likelihood, abs=1e-4)
    assert list(held.summary().loc["b_mean[x]"]) == [0, 0, 0, 0]
    assert ab.likelihood_ratio(held, fitted()).df == 1


def test_a_zero_variance_is_named_and_leaves_the_rest_right():
    data = count_data().assign(y=np.tile([2, 3, 4, 3, 2], 40))
    with pytest.warns(ab.FitWarning, match=r"flat in sd_id"):
        edge = count_model().with_data(data).fit("ml")
    plain = count_model(data, "y ~ x").fit("ml")
    assert edge.summary().estimate.iloc[2] < 1e-2
    assert edge.summary().sd.isna().tolist() == [False, False, True]
    np.testing.assert_allclose(edge.summary()[:2], plain.summary(), atol=1e-3)
    assert ab.likelihood_ratio(plain, edge).p_value >= 0.49
    assert np.isfinite(edge.predict(data[:3])).all(axis=None)


def test_a_ratio_test_halves_its_p_value_only_on_a_boundary():
    whole = fitted()
    for smaller, boundary in ((fitted("y ~ x"), 1), (fitted("y ~ (1 | id)"), 0)):
        test = ab.likelihood_ratio(whole, smaller)
        assert test.statistic == 2 * (whole.log_likelihood - smaller.log_likelihood)
        assert (test.df, test.boundary) == (1, boundary)
        assert test.p_value == pytest.approx(stats.chi2.sf(test.statistic, 1) / 2**boundary)
    for pair, message in (
        ((fitted("y ~ x"), fitted("y ~ (1 | id)")), "not nested"),
        ((fitted("y ~ I(x^2)"), whole), "a term of the mean"),
        ((fitted("y ~ (1 | id)"), fitted(nodes=1)), "nodes=1"),
        ((whole, count_fit()), "method='ml'"),
    ):
        with pytest.raises(ab.InputError, match=message):
            ab.likelihood_ratio(*pair)


def test_a_gamma_effect_matches_its_closed_form():
    fit, data = count_model(group_distribution={"id": "gamma"}).fit("ml"), count_data()
    intercept, slope, sd = fit.summary().estimate
    rate, shape = np.exp(intercept + slope * data.x), sd**-2
    total, exposure = data.y.groupby(data.id).sum(), rate.groupby(data.id).sum()
    subjects = gammaln(total + shape) - gammaln(shape) + shape * np.log(shape)
    subjects -= (total + shape) * np.log(shape + exposure)
    rows = data.y * np.log(rate) - gammaln(data.y + 1)
    assert fit.log_likelihood == pytest.approx(subjects.sum() + rows.sum(), abs=1e-3)


def test_what_belongs_to_another_method_is_refused():
    for call, message in (
        (lambda: count_fit().aic, "method='ml'"),
        (lambda: fitted().criteria(), "need a posterior"),
        (lambda: count_model().fit(nodes=3), "nodes is for"),
        (lambda: count_model().fit("ml", dtype="float32"), "float64"),
        (lambda: count_model(formula="y ~ (x + I(x^2) | id)").fit("ml", nodes=99), "50,000"),
    ):
        with pytest.raises(ab.InputError, match=message):
            call()


@needs_shared
@pytest.mark.parametrize(
    "name",
    [
        "own_epilepsy_combined",
        "own_epilepsy_poisson_slope",
        "own_neck_zoabr",
        "salamanders_crossed_laplace",
        "ibd_zab_laplace",
    ],
)
@pytest.mark.filterwarnings("ignore::tfp_augbeta.FitWarning")
def test_matches_r(name):
    """R's Laplace fit of the microbiome data is matched, but flagged as far from exact."""
    gaps = likelihoods.gaps(likelihoods.references()[name])
    assert gaps["ok"] == (name != "ibd_zab_laplace")
    assert abs(gaps["log_likelihood"]) < 0.01
    assert gaps["estimates"] < 0.02
    assert gaps["errors"] < 0.02
