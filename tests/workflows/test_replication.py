import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy import stats
from support import count_data, count_model

import tfp_augbeta as ab
from tfp_augbeta.analysis.intervals import COLUMNS
from tfp_augbeta.workflows.study import Study

TRUTH = {"b_mean[Intercept]": 1.0, "b_mean[x]": 0.3, "sd_id[mean:Intercept]": 0.6}
SCRIPT = """
import os, tfp_augbeta as ab
model = ab.Model("y ~ x + (1 | id)", ab.read_table("data.parquet"), "poisson")
threads = lambda sample, random: sample.head(200 * int(os.environ["OMP_NUM_THREADS"] == "1"))
study = ab.replicate(model, {truth}, 2, transform=threads, seed=1, workers=1)
study.estimates.to_parquet("found.parquet")
"""


@pytest.fixture
def pool():
    with ThreadPoolExecutor(2) as threads:
        yield threads


def average(sample):
    mean = sample["y"].mean()
    return pd.DataFrame({"estimate": mean, "sd": 1, "lower": mean - 1, "upper": mean + 1}, ["m"])


def noisy(sample, random):
    return sample.assign(y=sample["y"] + random.integers(3, size=len(sample)))


def quick(pool, n=3, **changes):
    keywords = {"model": count_model(), "truth": TRUTH, "analyse": average, "transform": noisy}
    return ab.replicate(n=n, executor=pool, **keywords | {"seed": 1} | changes)


def test_a_resumed_and_extended_study_is_the_whole_one(pool, tmp_path):
    quick(pool, 2, resume=tmp_path / "run")
    whole = quick(pool, 4).estimates
    assert whole["estimate"].nunique() == 4
    pd.testing.assert_frame_equal(quick(pool, 4, resume=tmp_path / "run").estimates, whole)
    pd.testing.assert_frame_equal(quick(None, 3, resume=tmp_path / "run").estimates, whole[:3])


def test_another_studys_file_is_refused(pool, tmp_path):
    quick(pool, 1, resume=(path := tmp_path / "run"))
    before = path.read_bytes()
    for name, change in {
        "seed": {"seed": 2},
        "truth": {"truth": TRUTH | {"b_mean[x]": 0}},
        "model": {"model": count_model(priors="paper")},
        "data": {"model": count_model().with_data(count_data(1))},
        "transform": {"transform": lambda sample, random: sample},
        "analyse": {"analyse": None},
        "settings": {"method": "ml"},
    }.items():
        with pytest.raises(ab.InputError, match=f"differs in: {name}\\."):
            quick(pool, resume=path, **change)
    assert path.read_bytes() == before


def test_failed_fits_are_counted_and_a_bug_is_raised(pool):
    broken = {"good": average, "bad": lambda sample: count_model(sample.assign(y=-1))}
    with pytest.warns(ab.FitWarning, match="Every fit of 'bad' failed"):
        study = quick(pool, analyse=broken)
    assert study.summary()[["n", "failed"]].to_numpy().tolist() == [[3, 0], [0, 3]]
    assert "is not a count" in repr(study)
    with pytest.warns(ab.FitWarning):
        nothing = quick(pool, analyse=broken["bad"])
    assert nothing.summary()["failed"].tolist() == [3]
    assert nothing.calibration().empty
    with pytest.raises(KeyError):
        quick(pool, analyse=lambda sample: sample["typo"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": 0}, "n must be"),
        ({"truth": {"b_mean[x]": 1}}, "no value for b_mean"),
        ({"truth": TRUTH | {"sd_id[mean:Intercept]": -1}}, "not negative"),
        ({"transform": lambda sample: sample}, r"function of \(sample, random\)"),
        ({"analyse": "beta"}, "analyse takes a Model"),
        ({"method": "mcmc"}, "Unknown method"),
        ({"pool": 4}, "give workers="),
        ({"device": "gpu"}, "give executor="),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ab.InputError, match=message):
        quick(**{"pool": None} | change)


def test_a_tables_own_null_decides_its_power(pool):
    def centred(sample):
        return average(sample).assign(null=sample["y"].mean())

    table = quick(pool, analyse={"zero": average, "own": centred}).summary()
    assert table["power"].tolist() == [1, 0]
    with pytest.raises(ab.InputError, match="'null' from analyse must hold numbers"):
        quick(pool, analyse=lambda sample: average(sample).assign(null="one"))


@pytest.mark.slow
def test_a_ratios_power_is_counted_against_one(pool):
    def derive(fit):
        tables = [
            fit.contrast("x", [0, 1]),
            fit.contrast("x", [0, 1], kind="ratio")[COLUMNS],
            fit.ratios().assign(sd=np.nan),
            np.exp(fit.summary().loc[["b_mean[x]"]]),
        ]
        return pd.concat(tables).set_axis(["difference", "ratio", "rate ratio", "exponential"])

    truth = TRUTH | {"b_mean[x]": 0}
    study = ab.replicate(count_model(), truth, 6, seed=1, executor=pool, derive=derive)
    table = study.summary().loc["model"]
    assert table["null"][-4:].tolist() == [0, 1, 1, 1]
    assert (table["power"][-4:] == table["power"]["b_mean[x]"]).all()
    assert table["power"]["ratio"] < 0.5
    assert np.isnan(table["power"]["sd_id[mean:Intercept]"])


def test_the_measures_and_their_errors_match_theory():
    n, random = 20_000, np.random.default_rng(0)
    estimate = random.normal(2.5, 1, n)
    rows = pd.DataFrame({"replicate": range(n), "analysis": "a", "ok": True, "failed": False})
    rows = rows.assign(label="b", truth=2.0, estimate=estimate, sd=1.0, draws=14.0, null=0.0)
    rows = rows.assign(
        lower=estimate - 1.96, upper=estimate + 1.96, rank=random.integers(15, size=n)
    )
    found = Study(rows, rows, 1).summary().iloc[0]
    covered, power = stats.norm.cdf(1.46) - stats.norm.cdf(-2.46), stats.norm.cdf(0.54)
    for name, value, spread in [
        ("bias", 0.5, 1),
        ("sd", 1, 0.5**0.5),
        ("rmse", 1.25**0.5, 0.6**0.5),
        ("coverage", covered, (covered * (1 - covered)) ** 0.5),
        ("power", power, (power * (1 - power)) ** 0.5),
    ]:
        assert found[f"{name}_mcse"] == pytest.approx(spread / n**0.5, rel=0.05)
        assert abs(found[name] - value) < 4 * found[f"{name}_mcse"]
    assert Study(rows, rows, 1).calibration()["p_value"].item() > 0.001
    shifted = rows.assign(rank=rows["rank"].clip(upper=13))
    assert Study(shifted, rows, 1).calibration()["p_value"].item() < 1e-6


@pytest.mark.slow
def test_a_script_with_no_guard_and_dask_give_the_same_study(tmp_path):
    count_data().to_parquet(tmp_path / "data.parquet")
    (tmp_path / "study.py").write_text(SCRIPT.format(truth=TRUTH))
    subprocess.run([sys.executable, "study.py"], cwd=tmp_path, check=True)
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **local) as cluster,
        Client(cluster) as client,
    ):
        study = ab.replicate(count_model(), TRUTH, 2, seed=1, executor=client.get_executor())
    expected = pd.read_parquet(tmp_path / "found.parquet")
    pd.testing.assert_frame_equal(study.estimates, expected, check_exact=True)
    assert ((expected["estimate"] - expected["truth"]).abs() < 4 * expected["sd"]).all()


@pytest.mark.slow
def test_a_drawn_truth_is_the_one_that_made_the_sample(pool):
    model = count_model(priors={"b": "normal(0.5, 0.5)", "sd": "uniform(0.3, 0.8)"})
    slope = {"derive": lambda fit: fit.summary().loc[["b_mean[x]"]].set_axis(["slope"])}
    rows = ab.replicate(model, None, 3, seed=1, executor=pool, draws=500, **slope).estimates
    assert rows.loc[rows["label"] == "slope", "truth"].isna().tolist() == [True] * 3
    rows = rows[rows["label"].str.startswith("b_")]
    z = (rows["truth"] - rows["estimate"]) / rows["sd"]
    assert rows["truth"].nunique() == 6
    assert z.abs().max() < 4
    np.testing.assert_allclose(rows["rank"] / rows["draws"], stats.norm.cdf(z), atol=0.06)
