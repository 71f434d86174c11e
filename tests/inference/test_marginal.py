"""The bound's program, and the check of its float width."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import count_data, count_model, in_chunks

import tfp_augbeta as ab
from tfp_augbeta.backend.runtime import HOST, tf
from tfp_augbeta.inference import float_precision
from tfp_augbeta.inference.marginal import posterior
from tfp_augbeta.inference.marginal.cohort import objective_for
from tfp_augbeta.inference.marginal.site_fitter import SiteFitter
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.vi.fit import fit_variational
from tfp_augbeta.joint.constraints import Constraints
from tfp_augbeta.joint.layout import capacity_for


def problem_of(model, brisk=False):
    return Problem(model.specification, model.dataset, capacity_for(model.dataset), HOST, brisk)


def leaving():
    data = count_data().assign(time=np.tile(range(5), 40))
    return count_model(data[data.time <= data.id % 6], dropout=ab.Dropout("~ 1", "time", range(5)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        lambda: count_model(formula="y ~ x"),
        lambda: count_model(count_data().assign(at=np.arange(200) % 7), "y ~ (x | id) + (1 | at)"),
        leaving,
    ],
)
def test_many_points_in_a_call_give_what_each_gives_alone(model, monkeypatch):
    problem, found = problem_of(model()), []
    thetas = problem.start() + np.random.default_rng(0).normal(0, 0.1, (19, problem.structure.size))
    for points in (posterior._POINTS, 1):
        monkeypatch.setattr(posterior, "_POINTS", points)
        own = SiteFitter.starting(problem, "float64", np.random.default_rng(1)).marginal
        found.append(tf.nest.flatten([own.at_each(thetas), own.read(thetas[3], own.draws[0])]))
    for together, alone in zip(*found, strict=True):
        if together is not None or alone is not None:
            np.testing.assert_allclose(together, alone, rtol=1e-9, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("brisk", [False, True])
@pytest.mark.parametrize("chunked", [False, True])
def test_the_check_of_float32_sees_an_error_in_the_last_subjects(brisk, chunked, monkeypatch):
    if chunked:
        in_chunks(monkeypatch)
    random = np.random.default_rng(0)
    objective = objective_for(
        problem_of(count_model(count_data(subjects=400)), brisk), "float32", random
    )
    fit = fit_variational(objective, random)
    assert float_precision.holds_at_surrogate(fit, random)
    last = objective.fitters[-1].marginal
    designs = {name: 1.2 * design for name, design in last.arrays.designs.items()}
    last.arrays = last.arrays._replace(designs=designs)
    assert not float_precision.holds_at_surrogate(fit, random)


@pytest.mark.slow
def test_a_screen_leaves_float32_for_the_outcome_that_needs_more():
    data, random = count_data(), np.random.default_rng(0)
    data["vast"] = random.poisson(np.exp(25 + 0.3 * data.x + random.normal(0, 0.6, 40)[data.id]))
    with ThreadPoolExecutor(1) as pool:
        table = ab.screen(count_model(data), ["y", "vast"], seed=1, executor=pool)
    slope = table.set_index(["outcome", "label"]).loc["vast", "b_mean[x]"]
    assert table.ok.all()
    assert abs(slope.estimate - 0.3) < 4 * slope.sd < 1e-5


@pytest.mark.parametrize("seed", range(5))
def test_a_chart_gives_the_same_values_in_numpy(seed):
    random = np.random.default_rng(seed)
    ends = np.sort(random.normal(0, 5, (12, 2)))
    constraints = Constraints(
        np.where(random.random((12, 2)) < 0.5, [-np.inf, np.inf], ends).tolist()
    )
    x = random.normal(0, 10, (3, 4, 12))
    np.testing.assert_allclose(constraints.values(x), constraints.forward(x), rtol=1e-12)
