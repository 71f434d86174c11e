"""Shards of the subjects add up to the whole model, under each strategy that a CPU can run."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import assert_same_posterior, count_fit, count_model, moments

import tfp_augbeta as ab
from tfp_augbeta.backend.runtime import HOST, tf
from tfp_augbeta.inference import float_precision
from tfp_augbeta.inference.gradient_check import gradient
from tfp_augbeta.inference.mcmc import shards
from tfp_augbeta.inference.mcmc.chains import first_geometry
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.reparam.target import log_density
from tfp_augbeta.inference.vi.smoothing import roughly_smoothed

TESTS = Path(__file__).parents[1]


def frame(sizes):
    random = np.random.default_rng(0)
    subject = np.repeat(np.arange(len(sizes)), sizes)
    columns = {"id": subject, "site": subject % 3, "item": random.integers(4, size=len(subject))}
    columns |= {"x": random.normal(size=len(subject)), "y": random.poisson(2, len(subject))}
    return pd.DataFrame(columns)


EVEN, UNEVEN = frame([4] * 13), frame([1, 2, 3] * 5 + [70])
SCORES = {"family": "beta_rectangular", "bounds": (0, 7), "zero": "~ (1 | s | id)"}
MODELS = {
    "scores": ("y ~ x + (x | s | id)", EVEN, SCORES),
    "gamma": ("y ~ offset(x) + (1 | id)", UNEVEN, {"group_distribution": {"id": "gamma"}}),
    "nested": ("y ~ x + (1 | site) + (1 | id)", EVEN, {}),
    "crossed": ("y ~ x + (x | item) + (1 | id)", UNEVEN, {}),
    "no groups": ("y ~ x", UNEVEN, {}),
    "extended": (
        "y ~ s(x, k=4) + (1 | id)",
        UNEVEN.assign(visit=UNEVEN.groupby("id").cumcount() % 4),
        {"group_distribution": {"id": "student"}, "dropout": ab.Dropout("~ x", "visit", range(4))},
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_shares_sum_to_the_log_density_and_its_gradient(name):
    formula, data, keywords = MODELS[name]
    model = ab.Model(formula, data, **{"family": "nb2"} | keywords)
    problem = roughly_smoothed(Problem(model.specification, model.dataset, model._capacity, HOST))
    random, (surrogate, sites, _) = np.random.default_rng(1), first_geometry(problem)
    sites = tf.nest.map_structure(
        lambda part: part if part is None else part + 0.05 * random.random(part.shape), sites
    )
    arrays, geometry = float_precision.levelled(problem, surrogate, sites)
    position = 0.3 * random.standard_normal((2, problem.dimension))
    whole = problem.structure, *problem.tensors((arrays, geometry, position), "float64")
    expected, (surrogate, _, origin) = np.c_[log_density(*whole), gradient(*whole)], whole[2]
    for count in (2, 7):
        parts = [shards.shard_of(problem, arrays, sites, index, count) for index in range(count)]
        assert len({repr(tf.nest.map_structure(np.shape, part)) for part in parts}) == 1
        total = sum(
            shards._share(whole[0], problem.tensors(part, "float64"), surrogate, origin, whole[3])
            for part in parts
        )
        np.testing.assert_allclose(total, expected, rtol=1e-10, atol=1e-10)


def test_three_factors_are_refused():
    model = ab.Model("y ~ (1 | site) + (1 | item) + (1 | id)", EVEN, "poisson")
    with pytest.raises(ab.InputError, match="at most two grouping factors"):
        model.fit(strategy=tf.distribute.get_strategy())


@pytest.mark.slow
def test_tensorflows_default_strategy_is_no_strategy():
    fit = count_model().fit(seed=1, strategy=tf.distribute.get_strategy())
    assert fit.draws().equals(count_fit().draws())


def run_together(folder, *jobs):
    """Each job is the script's further arguments, and its further environment."""
    paths = {"PYTHONPATH": os.pathsep.join(map(str, (TESTS, TESTS.parent)))}
    with ExitStack() as stack:
        log, processes = stack.enter_context((folder / "log").open("w")), []
        for arguments, environment in jobs:
            command = [sys.executable, TESTS / "sharded_fit.py", folder, *arguments]
            process = subprocess.Popen(command, env=os.environ | paths | environment, stderr=log)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        for process in processes:
            assert process.wait(600) == 0, (folder / "log").read_text()[-3000:]


def checked(folder, worker, replicas):
    fit, found = ab.load(folder / f"fit{worker}"), dict(np.load(folder / f"found{worker}.npz"))
    np.testing.assert_allclose(found["density"], found["plain_density"], atol=1e-3)
    np.testing.assert_allclose(found["gradient"], found["plain_gradient"], atol=1e-3)
    assert_same_posterior(moments(fit.draws()), moments(count_fit().draws()))
    assert f"{replicas} CPU shards" in fit.describe_method()
    # Chains that shared their random numbers, or subjects on two devices that did, would agree.
    effects = fit.posterior.effects()["id"][..., 0]
    steps = np.diff(effects - effects.mean(axis=-1, keepdims=True), axis=1)
    for series in (steps.reshape(len(steps), -1), steps.reshape(-1, steps.shape[-1]).T):
        assert np.abs(np.corrcoef(series) - np.eye(len(series))).max() < 0.3
    return fit, found


@pytest.mark.slow
def test_mirrored_on_logical_devices(tmp_path):
    run_together(tmp_path, ([], {}))
    found = checked(tmp_path, "", 3)[1]
    for placed in (found["devices"], found["programs"]):
        assert [device[-5:] for device in placed] == ["CPU:0", "CPU:1", "CPU:2"]
    assert found["rows"].sum() == 200 and found["rows"].max() <= 100


@pytest.mark.slow
def test_two_workers_on_loopback(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        cluster = {"worker": [f"127.0.0.1:{free.getsockname()[1]}" for free in (one, two)]}

    def job(index):
        task = {"cluster": cluster, "task": {"type": "worker", "index": index}}
        return [str(index)], {"TF_CONFIG": json.dumps(task), "no_grpc_proxy": "127.0.0.1"}

    run_together(tmp_path, job(0), job(1))
    (first, found), (second, other) = (checked(tmp_path, worker, 2) for worker in (0, 1))
    assert first.seed == second.seed == 5
    assert first.draws().equals(second.draws())
    assert found["rows"].item() + other["rows"].item() == 200
    assert found["devices"].item() != other["devices"].item()
    for refusals in (found["refusals"], other["refusals"]):
        assert "different models, data" in refusals[0] and "one process" in refusals[1]
