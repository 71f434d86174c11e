"""The commands that write and read files."""

import io
import json
import os
import subprocess
import sys
from copy import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from saved_fits import count_fit_of, drawn_fit, trial
from support import count_data, count_fit

import tfp_augbeta as ab
from tfp_augbeta.cli import main

FIT = ["fit", "trial.csv", "count ~ arm + (1 | id)", "--family", "poisson"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trial().to_csv("trial.csv", index=False)


@pytest.fixture
def run(capsys):
    def output_of(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main(list(arguments))
        captured = capsys.readouterr()
        assert stop.value.code == status, captured.err
        return captured

    return output_of


@pytest.fixture
def settings(monkeypatch):
    """What `Model.fit` was asked, which then gives chosen draws."""
    asked = {}
    monkeypatch.setattr(ab.Model, "fit", lambda it, **given: asked.update(given) or drawn_fit(it))
    return asked


def table(text):
    return pd.read_csv(io.StringIO(text))


@pytest.mark.slow
def test_fit_saves_and_reports(run):
    count_data().to_csv("counts.csv", index=False)
    flags = ["--family=poisson", "--method=advi", "--seed=1", "--save=a.fit", "--report=a.html"]
    run("fit", "counts.csv", "y ~ x + (1 | id)", *flags)
    pd.testing.assert_frame_equal(ab.load("a.fit").summary(), count_fit("advi").summary())
    ours, theirs = (fit.predict(effects="subject") for fit in (ab.load("a.fit"), count_fit("advi")))
    np.testing.assert_array_equal(ours, theirs)
    with open("a.html", encoding="utf-8") as page:
        assert "b_mean[x]" in page.read()


def test_flags_reach_the_model_and_the_fit(run, settings):
    with pd.ExcelWriter("trial.xlsx") as book:
        trial(3).to_excel(book, sheet_name="Pilot")
        trial().to_excel(book, sheet_name="Visits")
    flags = ["--sheet=Visits", "--hurdle", "--group-distribution=id=gamma", "--method=ml"]
    _, err = run("fit", "trial.xlsx", *FIT[2:], *flags, "--nodes=7", "--save=a.fit", "--no-data")
    fit = ab.load("a.fit")
    assert (settings["method"], settings["nodes"]) == ("ml", 7) and "48 rows" in err
    assert fit.specification.response.hurdle and fit.specification.factors[0].law == "gamma"
    assert fit.rows is None


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--save", "absent/a.fit"], "Cannot write 'absent/a.fit'"),
        (["--report", "."], "Cannot write '.'"),
        (["--save", "./trial.csv"], "--save would overwrite the input"),
        (["--report", "linked.csv"], "--report would overwrite the input"),
        (["--save", "a", "--report", "a"], "would overwrite the file of --save"),
        (["--no-data"], "Add --save"),
        (["--subject", "id"], "Add --no-data or --report"),
        (["--report", "a", "--subject", "ID"], "Did you mean 'id'"),
        (["--zero", "~ id", "--save", "a", "--no-data"], "single out an individual"),
    ],
)
def test_bad_outputs_are_refused_before_the_fit(run, settings, flags, message):
    os.link("trial.csv", "linked.csv")
    assert message in run(*FIT, *flags, status=2).err
    assert not settings and sorted(os.listdir()) == ["linked.csv", "trial.csv"]


@pytest.mark.slow
def test_another_process_predicts_the_same_from_a_saved_fit():
    curve = "bs(time, df=4, lower_bound=0, upper_bound=7)"
    fit = count_fit_of(f"count ~ arm * {curve} + poly(age, 2) + (1 + scale(time) | id)")
    fit.save("a.fit", data=False)
    new = trial().iloc[[5, 6, 14]].drop(columns=["count", "id"]).reset_index(drop=True)
    new.to_csv("new.csv", index=False)
    command = [sys.executable, "-m", "tfp_augbeta", "predict", "a.fit", "new.csv", "--format=json"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert json.loads(printed) == new.join(fit.predict(new)).to_dict("records")


def test_predict_keeps_text_as_text_and_gaps_as_gaps(run):
    data = trial().replace({"low": "=1+1"}).assign(**{"@note": "-x", "sd": 1})
    count_fit_of(data=data).save("a.fit")
    data.loc[0, "time"] = None
    data.to_csv("new.csv", index=False)
    found = table(run("predict", "a.fit", "new.csv", "--effects=subject", "--format=csv").out)
    assert found.loc[4, ["arm", "'@note", "sd_given"]].tolist() == ["'=1+1", "'-x", 1]
    records = json.loads(run("predict", "a.fit", "new.csv", "--draws", "--format=json").out)
    assert records[0]["draw_0"] is None and records[4]["arm"] == "=1+1"


def test_compare_mirrors_its_call(run):
    fits = {
        name: drawn_fit(ab.Model(f"count ~ {name.strip('=')}", trial(), "poisson"), 200)
        for name in ("=arm", "time")
    }
    for name, fit in fits.items():
        fit.save(f"{name}.fit")
    out, err = run("compare", "=arm.fit", "time.fit", "--format=csv")
    assert sorted(table(out)["model"]) == ["'=arm", "time"]
    lpml = [fit.criteria().lpml for fit in fits.values()]
    assert table(out)["lpml"].tolist() == pytest.approx(sorted(lpml, reverse=True))
    assert ".py" not in err
    assert "Name each file once" in run("compare", "time.fit", "time.fit", status=2).err
    assert "not a saved fit" in run("compare", "time.fit", "trial.csv", status=2).err


def test_simulate_takes_the_estimates_that_fit_printed(run, settings):
    with open("estimates.csv", "w") as file:
        file.write(run(*FIT, "--format=csv").out)
    given = ["--estimates=estimates.csv", "--parameter=b_mean[Intercept]=3", "--seed=2"]
    found = table(run("simulate", *FIT[1:], *given).out)
    fit = count_fit_of(FIT[2])
    values = dict(fit.summary()["estimate"]) | {"b_mean[Intercept]": 3}
    pd.testing.assert_frame_equal(found, fit.model.simulate(values, seed=2))
    assert "'label'" in run("simulate", *FIT[1:], "--estimates=trial.csv", status=2).err


def test_an_interrupted_fit_replaces_no_file(run, monkeypatch):
    def interrupted(model, **_):
        posterior = drawn_fit(model).posterior
        return ab.Fit(model, replace(posterior, details=posterior.details | {"interrupted": True}))

    monkeypatch.setattr(ab.Model, "fit", interrupted)
    earlier = [Path(name) for name in ("a.fit", "a.html", "a.interrupted-1.fit")]
    for path in earlier:
        path.write_text("earlier")
    out, err = run(*FIT, "--save=a.fit", "--report=a.html", status=130)
    assert [path.read_text() for path in earlier] == ["earlier"] * 3
    assert "b_mean[Intercept]" in out and "'a.interrupted-2.fit'" in err
    assert "b_mean[Intercept]" in ab.load("a.interrupted-2.fit").summary().index


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_fit_is_saved_though_nothing_reads_the_output(run, settings, monkeypatch, stream):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, stream, pipe)
        run(*FIT, "--save=a.fit")
    assert "b_mean[Intercept]" in ab.load("a.fit").summary().index


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_output_that_cannot_be_written_gets_a_message(run, settings, monkeypatch):
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        assert "Cannot write the result: No space" in run(*FIT, "--save=a.fit", status=2).err
    assert "b_mean[Intercept]" in ab.load("a.fit").summary().index


def test_a_failed_save_still_prints_the_summary(run, monkeypatch):
    os.mkdir("folder")
    monkeypatch.setattr(ab.Model, "fit", lambda model, **_: os.rmdir("folder") or drawn_fit(model))
    out, err = run(*FIT, "--save=folder/a.fit", status=2)
    assert "b_mean[Intercept]" in out and "Cannot write 'folder/a.fit'" in err


def test_output_is_utf_8_under_any_code_page(run, monkeypatch):
    data = trial().replace({"low": "≥65", "high": "Zürich"})
    count_fit_of(data=data).save("a.fit")
    data.to_csv("new.csv", index=False, encoding="utf-16", sep=";", decimal=",")
    with open("out.csv", "w", encoding="cp1252") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        run("predict", "a.fit", "new.csv", "--encoding=utf-16", "--decimal=,", "--format=csv")
    assert ab.read_table("out.csv")["arm"].tolist() == data["arm"].tolist()


def test_the_encoding_and_decimal_mark_reach_the_table(run, settings):
    Path("a.csv").write_text("größe;y\n850;1\n1.250;4\n990;2\n", encoding="cp1252")
    flags = ["--family=poisson", "--encoding=windows-1252", "--decimal=,", "--save=a.fit"]
    run("fit", "a.csv", "y ~ größe", *flags)
    assert ab.load("a.fit").data["größe"].tolist() == [850, 1250, 990]


def test_the_people_can_be_named_for_sharing(run, settings):
    data = trial().rename(columns={"id": "site"})
    data.to_csv("sites.csv", index=False)
    command = ["fit", "sites.csv", "count ~ C(site)", *FIT[3:], "--save=a.fit", "--no-data"]
    assert "single out an individual" in run(*command, status=2).err
    run(*command, "--subject=row")
    assert len(ab.load("a.fit").summary()) == data["site"].nunique()
