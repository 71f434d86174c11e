"""The path that an accelerator takes, run on the CPU."""

import re
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from support import (
    assert_close_fits,
    assert_same_posterior,
    count_data,
    count_fit,
    count_model,
    moments,
)

import tfp_augbeta as ab
from tfp_augbeta import cli
from tfp_augbeta.backend import devices, jax_programs, programs
from tfp_augbeta.backend.cores import host_threads
from tfp_augbeta.backend.programs import compiled
from tfp_augbeta.backend.runtime import HOST, tf
from tfp_augbeta.cli.doctor import _trial
from tfp_augbeta.inference import float_precision, gradient_check, run
from tfp_augbeta.inference.marginal import batched
from tfp_augbeta.inference.marginal.posterior import MarginalPosterior
from tfp_augbeta.inference.mcmc import batch, warmup
from tfp_augbeta.inference.mcmc.chains import Chains, first_geometry
from tfp_augbeta.inference.mcmc.kernel import RUN
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.settings import check_settings
from tfp_augbeta.posterior.summary import convergence

from tensorflow.python.eager import context  # isort: skip

MANY = {"batched": True, "chains": 32, "draws": 100, "seed": 2}
quiet = pytest.mark.filterwarnings("ignore::tfp_augbeta.FitWarning")


@cache
def batched_fit():
    return count_model().fit(**MANY)


def pretend(monkeypatch, *kinds):
    def listed(kind):
        return [SimpleNamespace(name=f"/device:{kind}:0")] * (kind in kinds)

    monkeypatch.setattr(tf.config, "list_logical_devices", listed)


@pytest.mark.parametrize(
    ("present", "settings", "expected"),
    [
        (["GPU"], {}, "CPU"),
        (["GPU"], {"device": "gpu"}, "GPU"),
        (["GPU"], {"chains": 1000}, "GPU"),
        (["GPU"], {"chains": 1000, "device": "cpu"}, "CPU"),
        ([], {"chains": 1000}, "CPU"),
    ],
)
def test_only_a_large_job_leaves_the_cpu_unasked(monkeypatch, present, settings, expected):
    def attempt(problem, *_):
        raise KeyError(problem.device)

    pretend(monkeypatch, *present)
    monkeypatch.setattr(run, "_attempt", attempt)
    with pytest.raises(KeyError, match=f"/device:{expected}:0"):
        count_model(count_data(subjects=200)).fit(**settings)


def test_a_fits_threads_keep_their_operations_on_the_cpu():
    with host_threads(1) as pool:
        assert pool.submit(lambda: context.context().device_name).result().endswith(HOST)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"device": "gpu"}, "sees no GPU. Install"),
        ({"device": "tpu"}, "sees no TPU"),
        ({"device": "tpu", "dtype": "float64"}, "a TPU lacks"),
        ({"device": "tpu", "method": "ml"}, "a TPU lacks"),
        ({"batched": "yes"}, "True or False"),
        ({"batched": True, "method": "advi"}, "batched is for method='nuts'"),
        ({"checkpoint": True}, "path of a file"),
        ({"checkpoint": "unused", "method": "ml"}, "checkpoint is for method='nuts'"),
        ({"strategy": "mirrored"}, "tf.distribute"),
        ({"strategy": tf.distribute.get_strategy(), "device": "cpu"}, "its own devices"),
    ],
)
def test_bad_settings_are_refused(monkeypatch, settings, message):
    pretend(monkeypatch)
    with pytest.raises(ab.InputError, match=message):
        count_model().fit(**settings)


@pytest.fixture
def tpu(monkeypatch):
    """JAX's CPU device stands in for a TPU. The list counts the programs that it gets."""
    given, compile_ = [], jax_programs.through_jax
    monkeypatch.setattr(jax_programs, "PLATFORM", "cpu")
    monkeypatch.setattr(programs, "through_jax", lambda *a: given.append(1) or compile_(*a))
    return given


def test_a_tpu_refuses_a_fit_that_turns_out_to_need_float64(monkeypatch, tpu):
    def attempt(*_):
        raise float_precision.Float32Error

    monkeypatch.setattr(run, "_attempt", attempt)
    with pytest.raises(ab.InputError, match="a TPU lacks"):
        count_model().fit(device="tpu")


@pytest.mark.slow
def test_a_whole_fit_through_jax_agrees_with_tensorflows(tpu):
    fit = count_model().fit(device="tpu", seed=2)
    assert fit.diagnostics.ok and fit.diagnostics.device == "tpu" and len(tpu) >= 2
    assert_same_posterior(moments(fit.draws()), moments(count_fit().draws()))
    assert fit.criteria().lpml == pytest.approx(count_fit().criteria().lpml, abs=1)


@quiet
@pytest.mark.slow
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ s(x, k=4) + (1 | id) + (1 | site)"])
def test_advi_through_jax_agrees_with_tensorflows(formula, tpu, monkeypatch):
    monkeypatch.setattr(run, "MOST_SAMPLED_WORK", 0)
    model = count_model(count_data().assign(site=np.arange(200) % 7), formula)
    ours, theirs = (model.fit("advi", device=device, seed=1) for device in ("tpu", "cpu"))
    assert tpu
    assert_close_fits(ours, theirs, mean=0.05, sd=0.05)


def test_a_tensor_crosses_to_the_device_once_and_is_freed_with_it(tpu):
    def doubled(_, values):
        return {"twice": 2 * values, "absent": None}

    values, before = tf.constant([1.0, 2.0]), len(jax_programs._copies)
    program = programs.bound_program(doubled, None, devices.TPU, values)
    for _ in range(2):
        found = program(values)
        assert found["twice"].numpy().tolist() == [2, 4] and found["absent"] is None
        assert len(jax_programs._copies) == before + 1
    del values
    assert len(jax_programs._copies) == before


@pytest.mark.slow
def test_many_short_chains_find_the_posterior():
    fit = batched_fit()
    assert fit.diagnostics.ok
    assert_same_posterior(moments(fit.draws()), moments(count_fit().draws()))
    assert "R-hat is nested, over 4 sets" in str(fit)
    chains = fit.posterior.statistics["lp"]
    assert abs(np.corrcoef(chains)[np.triu_indices(32, 1)].mean()) < 0.02
    effects, plain = (f.posterior.effects()["id"].mean((0, 1)) for f in (fit, count_fit()))
    np.testing.assert_allclose(effects, plain, atol=0.04)


@pytest.mark.slow
def test_an_accelerator_takes_the_batch_and_leaves_it_once_a_run(monkeypatch):
    whole, step, calls = batched_fit(), Chains._run, []

    def counted(self, state, random, stepping, count):
        calls.append((state.position.numpy(), count))
        return step(self, state, random, stepping, count)

    monkeypatch.setattr(Chains, "_run", counted)
    monkeypatch.setattr(run, "kind_of", lambda device: "gpu")
    fit = count_model().fit(**MANY | {"batched": False})
    assert fit.draws().equals(whole.draws())
    assert "float32, GPU" in fit.describe_method()
    assert [count for _, count in calls[-5:]] == [RUN] * 5
    starts = calls[0][0][:, 0].reshape(4, 8)
    assert (starts == starts[:, :1]).all() and len(set(starts[:, 0])) == 4


@quiet
@pytest.mark.slow
def test_a_batch_corrects_its_metric_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(warmup, "_WINDOWS", (30, 30))
    monkeypatch.setattr(warmup, "_missed", lambda x: True)
    whole, advance = count_model().fit(**MANY), Chains.advance
    assert_same_posterior(moments(whole.draws()), moments(count_fit().draws()))
    left = iter(range(12))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(Chains, "advance", lambda *given: (next(left), advance(*given))[1])
        count_model().fit(checkpoint=tmp_path / "run", **MANY)
    monkeypatch.setattr(run, "fit_variational", None)
    assert count_model().fit(checkpoint=tmp_path / "run", **MANY).draws().equals(whole.draws())


def test_a_chain_whose_density_is_not_finite_keeps_its_other_state():
    state = batch.State(tf.ones([2, 3]), tf.constant([-1e30, 1.0]), tf.ones([2, 3]))
    chosen = batch._finite_or(state, tf.nest.map_structure(tf.zeros_like, state))
    np.testing.assert_equal([part.numpy().sum(axis=-1) for part in chosen], [[0, 3], 1, [0, 3]])


@pytest.mark.parametrize(
    ("chains", "draws", "batched", "expected"),
    [
        (64, 50, True, 4),
        (50, 50, True, 5),
        (17, 50, True, None),
        (4, 50, True, None),
        (64, 10, True, None),
        (64, 1000, True, None),
        (64, 50, False, None),
    ],
)
def test_r_hat_is_nested_only_for_many_short_chains(chains, draws, batched, expected):
    given = count_model().specification, "nuts", chains, draws, *[None] * 6, batched
    assert check_settings(*given).superchains == expected


def test_nested_r_hat_passes_short_chains_and_fails_those_that_recall_their_start():
    random = np.random.default_rng(0)
    mixed = 0.5 * random.normal(size=(128, 1)) + random.normal(size=(128, 20))
    values = {"mixed": mixed, "stuck": mixed + np.repeat([0, 0, 0, 0.8], 32)[:, None]}
    nested = convergence(values, set(), 4).r_hat
    assert nested["mixed"] < 1.01 < nested["stuck"]
    assert convergence(values, set()).r_hat["mixed"] > 1.05


def exported(function, problem, arguments):
    return compiled(function, problem.structure).experimental_get_compiler_ir(*arguments)("hlo")


def problem_of(model):
    return Problem(model.specification, model.dataset, model._capacity, HOST)


def marginal_program(problem, dtype):
    marginal = MarginalPosterior(
        problem, dtype, first_geometry(problem).sites, np.random.default_rng(0)
    )
    return exported(
        batched.batched_marginal_log_prob,
        problem,
        marginal._arguments(problem.start()[None], marginal.draws[0]),
    )


@pytest.mark.slow
def test_the_float32_kernel_and_probe_hold_no_float64():
    problem = problem_of(_trial())
    arguments = batch.batch_arguments(problem, "float32", 8)
    kernel = exported(batch.run_batch, problem, arguments)
    for program in (kernel, marginal_program(problem, "float32")):
        assert "f32[" in program and "f64[" not in program
        products = re.findall(r" dot\(.*", program)
        assert products and all("operand_precision={highest,highest}" in p for p in products)
    assert not re.search(r"infeed|outfeed|is_host_transfer", kernel)
    # Only TensorFlow's own generator, which it lowers for each device, has 64-bit integers.
    traced = compiled(batch.run_batch, problem.structure).get_concrete_function(*arguments)
    graph = traced.graph.as_graph_def()
    nodes = [*graph.node, *(node for part in graph.library.function for node in part.node_def)]
    types = {value.type for node in nodes for value in node.attr.values()}
    assert tf.float32.as_datatype_enum in types
    assert not types & {tf.uint64.as_datatype_enum, tf.int64.as_datatype_enum}
    assert "f64[" in marginal_program(problem_of(count_model()), "float64")


@pytest.mark.slow
@pytest.mark.parametrize(
    "keywords",
    [
        {"family": "nb1", "zero": "~ x", "group_distribution": {"id": "gamma"}},
        {"family": "nb2", "zero": "~ 1", "hurdle": True, "links": {"zero": "probit"}},
        {"family": "beta", "bounds": (0, 5), "resolution": 1, "links": {"mean": "cloglog"}},
    ],
    ids=lambda keywords: keywords["family"],
)
def test_no_family_brings_float64_into_a_float32_gradient(keywords):
    data = count_model().data.assign(y=lambda d: d.y.clip(0, 5), site=lambda d: d.id % 7)
    problem = problem_of(ab.Model("y ~ x + (1 | id) + (1 | site)", data, **keywords))
    given = problem.arrays, first_geometry(problem), np.zeros((2, problem.dimension))
    program = exported(gradient_check.gradient, problem, problem.tensors(given, "float32"))
    assert "f32[" in program and "f64[" not in program


@pytest.mark.slow
def test_the_doctor_passes_the_cpu_and_fails_a_wrong_gradient(capsys, monkeypatch):
    with pytest.raises(SystemExit, match="0"):
        cli.main(["doctor"])
    printed = capsys.readouterr().out
    assert f"tensorflow {tf.__version__}" in printed and f"{HOST}: ok" in printed
    tensors = Problem.tensors

    def in_bfloat16(self, given, dtype):
        rounded = tf.cast(given[2], tf.bfloat16).numpy().astype(float)
        return tensors(self, (*given[:2], rounded), dtype)

    monkeypatch.setattr(Problem, "tensors", in_bfloat16)
    with pytest.raises(SystemExit, match="1"):
        cli.main(["doctor"])
    assert f"{HOST}: FAILED" in capsys.readouterr().out
