import numpy as np
import pytest
from support import assert_close_fits, count_data, count_model, in_chunks, needs_shared

import tfp_augbeta as ab
from experiments import cases
from tfp_augbeta.inference.marginal import cohort
from tfp_augbeta.inference.marginal.posterior import MarginalPosterior
from tfp_augbeta.inference.marginal.rules import Lattice
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.vi import verification
from tfp_augbeta.joint.layout import capacity_for

pytestmark = pytest.mark.slow


def uneven_model():
    """Subjects have one to five rows, and only two of them have `rare`."""
    data = count_data(subjects=900).sample(frac=0.7, random_state=0)
    return count_model(data.assign(rare=1.0 * (data.id < 2)), "y ~ x + rare + (1 | id)")


@pytest.fixture
def small_chunks(monkeypatch):
    in_chunks(monkeypatch)
    monkeypatch.setattr(cohort, "_MINIBATCH", 2)


def test_chunks_add_up_to_the_whole(small_chunks):
    model, random = uneven_model(), np.random.default_rng(0)
    problem = Problem(model.specification, model.dataset, capacity_for(model.dataset), "/CPU:0")
    chunked = cohort.Cohort(problem, "float32", random)
    theta = chunked.find_mode().theta + 0.05
    assert len(chunked.fitters) > 4
    whole = MarginalPosterior(problem, "float32", chunked.sites, random)
    log_prob, gradient = chunked.accurately(theta, 0, 16)
    subjects, expected = Lattice(whole, 32).terms(theta)
    prior = float(whole.read(theta, whole.draws[0]).rest)
    assert log_prob == pytest.approx(subjects.sum() + prior, abs=0.02)
    np.testing.assert_allclose(gradient, expected, atol=0.05)
    # Sites in the wrong slots would leave the subjects' noise far from zero.
    assert np.abs(whole.at_each(theta[None] - 0.05)[0].noise).max() < 0.5


def test_a_chunked_fit_agrees_with_nuts_even_on_a_rare_column(small_chunks):
    model = uneven_model()
    assert_close_fits(model.fit("advi", seed=1), model.fit(seed=1), mean=0.2, sd=0.15)


def test_few_nodes_that_mislead_the_steps_give_way_to_more(small_chunks, monkeypatch):
    model, find_mode, at_each = (
        uneven_model(),
        cohort.Cohort.find_mode,
        MarginalPosterior.at_each,
    )

    def misled_after_the_mode(fitter):
        mode = find_mode(fitter)

        def wrong(marginal, thetas):
            pairs = zip(at_each(marginal, thetas), np.abs(thetas - mode.theta), strict=True)
            return [value._replace(gradient=value.gradient + 500 * gap) for value, gap in pairs]

        monkeypatch.setattr(MarginalPosterior, "at_each", wrong)
        return mode

    right = model.fit("advi", seed=1)
    monkeypatch.setattr(cohort.Cohort, "find_mode", misled_after_the_mode)
    assert_close_fits(model.fit("advi", seed=1), right, mean=0.2, sd=0.15)


def test_a_failed_check_of_the_nodes_is_met_with_more(small_chunks, monkeypatch):
    model, measure, rules = uneven_model(), verification.node_error, []

    def failing_on_the_spheres(corrected, *rest):
        rules.append(corrected.objective._usual_nodes)
        return measure(corrected, *rest) if rules[-1] else 1.0

    right = model.fit("advi", seed=1)
    monkeypatch.setattr(verification, "node_error", failing_on_the_spheres)
    fit = model.fit("advi", seed=1)
    assert rules == [None, cohort.NODES] and not fit.diagnostics.sampled
    assert_close_fits(fit, right, mean=0.2, sd=0.15)


@needs_shared
def test_chunks_with_three_effects_have_the_right_curvature_on_their_usual_nodes(monkeypatch):
    in_chunks(monkeypatch, work=30_000)
    model = ab.Model(data=cases.frame("ls1", 1), **cases.keywords("ls1"))
    problem = Problem(model.specification, model.dataset, capacity_for(model.dataset), "/CPU:0")
    chunked = cohort.Cohort(problem, "float32", np.random.default_rng(0))
    mode = chunked.find_mode()

    def curvature(gradient):
        slopes = [gradient(mode.theta - step) - gradient(mode.theta + step) for step in steps]
        return (matrix := np.array(slopes) @ steps.T) + matrix.T

    steps = mode.scale.T / 2
    usual = curvature(lambda theta: chunked.at(theta).gradient)
    fine = curvature(lambda theta: chunked.accurately(theta, 1, 256)[1])
    np.testing.assert_allclose(np.linalg.eigvals(np.linalg.solve(fine, usual)).real, 1, atol=0.25)


def test_other_rows_may_leave_a_column_all_zero():
    model = uneven_model()
    data = model.data[model.data.id > 1]
    with pytest.warns(ab.FitWarning, match="'rare' is always zero"):
        table = model.with_data(data).fit("advi", seed=1).summary()
    slope = count_model(data).fit("advi", seed=1).summary().loc["b_mean[x]"]
    assert abs(table.estimate["b_mean[x]"] - slope.estimate) < 0.2 * slope.sd
    assert table.sd["b_mean[rare]"] > 10
