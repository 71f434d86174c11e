"""What a user sees of a fit."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from support import (
    assert_close_fits,
    assert_same_posterior,
    count_data,
    count_fit,
    count_model,
    moments,
)

import tfp_augbeta as ab
from tfp_augbeta.backend.programs import compiled
from tfp_augbeta.backend.runtime import tfd
from tfp_augbeta.inference import problem
from tfp_augbeta.inference.marginal import batched
from tfp_augbeta.inference.mcmc import chains, kernel


def test_summary_and_draws():
    fit = count_fit()
    summary, draws = fit.summary(level=0.5), fit.draws()
    assert list(summary) == ["estimate", "sd", "lower", "upper", "ess_bulk", "ess_tail", "r_hat"]
    assert list(summary.index) == list(draws) == fit.model.labels
    assert draws.index.levshape == (4, 1000)
    np.testing.assert_allclose(summary.estimate, draws.mean())
    np.testing.assert_allclose(summary.upper, draws.quantile(0.75))
    assert list(count_fit("advi").summary()) == ["estimate", "sd", "lower", "upper"]
    assert "No problems found" in str(fit)
    assert_close_fits(count_fit("advi"), fit, mean=0.1, sd=0.1)


def test_arviz_agrees_and_has_the_effects_in_the_users_order():
    fit = count_fit()
    tree = fit.to_arviz()
    slope = tree["posterior"]["b_mean"].sel(b_mean_term="x").to_numpy()
    assert array_stats.ess(slope) == fit.summary().ess_bulk["b_mean[x]"]
    assert (tree["sample_stats"]["energy"] > -tree["sample_stats"]["lp"]).all()
    np.testing.assert_array_equal(tree["observed_data"]["y"], fit.model.data["y"])
    effects = tree["group_effects"]["u_id"].mean(["chain", "draw"]).squeeze()
    assert np.corrcoef(effects, np.log1p(fit.model.data.groupby("id").y.mean()))[0, 1] > 0.9


def test_a_fit_can_be_returned_from_another_process():
    fit = count_fit()
    copy = pickle.loads(pickle.dumps(fit))
    assert str(copy) == str(fit)
    assert copy.to_arviz()["group_effects"].equals(fit.to_arviz()["group_effects"])


def test_a_seed_repeats_and_chains_differ():
    draws = count_fit().draws()
    pd.testing.assert_frame_equal(count_model().fit(seed=1).draws(), draws, check_exact=True)
    assert draws.iloc[:, 0].unstack().T.corr().abs().to_numpy()[np.triu_indices(4, 1)].max() < 0.25
    unseeded = count_model().fit("advi")
    assert unseeded.draws().equals(count_model().fit("advi", seed=unseeded.seed).draws())
    assert not unseeded.draws().equals(count_fit("advi").draws())


def test_another_sample_of_about_the_size_traces_nothing():
    model = count_fit().model
    structure = problem.Problem(
        model.specification, model.dataset, model._capacity, "/CPU:0"
    ).structure
    programs = [
        compiled(function, structure)
        for function in (batched.batched_marginal_log_prob, kernel.run_chain)
    ]
    before = [program.experimental_get_tracing_count() for program in programs]
    other = model.with_data(count_data(seed=5, subjects=45).iloc[3:]).fit(seed=1)
    assert [program.experimental_get_tracing_count() for program in programs] == before
    assert min(before) > 0
    assert not other.summary().equals(count_fit().summary())


def test_a_short_fit_warns_and_prints_its_problems():
    with pytest.warns(ab.FitWarning, match="too few effective draws"):
        fit = count_model().fit(chains=1, draws=30, warmup=20, thin=3, seed=1)
    assert not fit.diagnostics.ok
    assert fit.diagnostics.problems[-1] in str(fit)
    assert (fit.diagnostics.warmup, fit.diagnostics.thin, len(fit.draws())) == (20, 3, 30)


def test_an_interrupt_keeps_the_draws_so_far(monkeypatch):
    whole, advance, calls = count_fit().draws(), chains.Chains.advance, []

    def interrupted(self, count, stepping):
        calls.append(count)
        if calls.count(kernel.RUN) > 5:
            raise KeyboardInterrupt
        return advance(self, count, stepping)

    monkeypatch.setattr(chains.Chains, "advance", interrupted)
    with pytest.warns(ab.FitWarning, match="interrupted after 100 of 1,000"):
        fit = count_model().fit(seed=1)
    pd.testing.assert_frame_equal(fit.draws(), whole.query("draw < 100"))


def test_a_divergence_shortens_the_step_unless_the_warmup_is_given(monkeypatch):
    step, advance = count_fit().diagnostics.step_size, chains.Chains.advance

    def diverging(self, count, stepping):
        stretch = advance(self, count, stepping)
        stretch.statistics["diverging"][0, 0] = count == kernel.RUN and stepping.step >= step
        return stretch

    monkeypatch.setattr(chains.Chains, "advance", diverging)
    found = count_model().fit(seed=1).diagnostics
    assert found.step_size <= 0.6 * step
    assert found.restarts == [{"transitions": kernel.RUN, "divergences": 1, "step_size": step}]
    assert "After 1 divergence, the draws were discarded" in str(found)
    with pytest.warns(ab.FitWarning, match="diverged"):
        count_model().fit(seed=1, warmup=80)


def test_progress_goes_to_standard_error(capfd):
    count_model().fit(seed=1)
    assert capfd.readouterr() == ("", "")
    count_model().fit(seed=1, progress=True)
    out, err = capfd.readouterr()
    assert not out
    assert "Warming up" in err
    assert "Sampling: 50%" in err


@pytest.mark.parametrize(
    "keywords",
    [
        {"method": "mcmc"},
        {"chains": 0},
        {"draws": 2.5},
        {"draws": 10**9},
        {"seed": -1},
        {"thin": 0},
        {"dtype": "float16"},
        {"device": "cloud"},
        {"warmup": True},
    ],
)
def test_bad_settings(keywords):
    with pytest.raises(ab.InputError, match=next(iter(keywords))):
        count_model().fit(**keywords)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["nuts", "advi"])
def test_constant_bounded_and_tfp_priors(method):
    priors = {
        "sd": "constant(0.6)",
        "b_mean[x]": "uniform(0, 2)",
        "b_mean[Intercept]": tfd.Normal(0.0, 3.0),
    }
    summary = count_model(priors=priors).fit(method, seed=1).summary()
    assert summary.iloc[2, :4].tolist() == [0.6, 0, 0.6, 0.6]
    free = count_model(priors={"sd": "constant(0.6)"}).fit(method, seed=1).summary()
    assert ((summary.estimate - free.estimate) / free.sd).abs().iloc[:2].max() < 0.2


@pytest.mark.slow
def test_a_users_family_gives_the_built_in_posterior():
    mean = ab.Parameter("mean", "log", "mean count", np.mean)
    family = ab.Family("stock", "count", (mean,), lambda mean: tfd.Poisson(mean))
    fit = ab.Model("y ~ x + (1 | id)", count_data(), family).fit(seed=2, dtype="float64")
    assert_same_posterior(moments(fit.draws()), moments(count_fit().draws()))


@pytest.mark.slow
def test_loading_tensorflow_is_silent_and_leaves_no_flags():
    program = (
        "import gc, os; os.environ.pop('XLA_FLAGS', 0); os.environ.pop('TF_CPP_MIN_LOG_LEVEL', 0);"
        "import tfp_augbeta.inference.run; print('XLA_FLAGS' in os.environ, gc.isenabled())"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert (done.stdout, done.stderr) == ("False True\n", "")


@pytest.mark.slow
def test_the_readmes_example_recovers_what_it_simulates():
    readme = (Path(__file__).parents[1] / "README.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], names)
    summary = names["fit"].summary()
    assert ((summary.estimate - pd.Series(names["truth"])) / summary.sd).abs().max() < 3.5
