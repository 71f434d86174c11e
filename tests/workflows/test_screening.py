import io
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest
import typer
from chosen_fits import chosen_fit, visits
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import tfp_augbeta as ab
from experiments.null_screens import null_counts
from tfp_augbeta.backend import programs
from tfp_augbeta.cli.screen import screen as command
from tfp_augbeta.inference import run
from tfp_augbeta.workflows.discovery import false_discovery_rates, wrong_sign

FORMULA = "{outcome} ~ {outcome}_base + trt + (1 | id)"
NAMES = ["full", "IL-6", "sparse", "one arm", "ceiling", "empty", "outside", "no_baseline"]


@cache
def scores():
    data, random = visits(60), np.random.default_rng(3)
    for name in NAMES:
        base, effect = random.normal(size=(2, 60))[:, data["id"]]
        mean = stats.logistic.cdf(0.5 * base + 0.5 * effect + 1.0 * data["trt"] * (name == "full"))
        data[name], data[f"{name}_base"] = random.beta(20 * mean, 20 * (1 - mean)), base
    data.loc[data["id"] > 19, "sparse"] = np.nan
    data.loc[data["trt"] == 1, ["one arm", "one arm_base"]] = np.nan
    data.loc[::7, "ceiling"] = 1
    return data.assign(empty=np.nan, outside=data["outside"] + 1).drop(columns="no_baseline_base")


def screened(outcomes=NAMES, formula=FORMULA, data=None, keywords=None, **options):
    data = scores() if data is None else data
    model = ab.Model(formula, data, **{"family": "beta", "one": "~ trt"} | (keywords or {}))
    with ThreadPoolExecutor(1) as pool:
        return ab.screen(model, outcomes, executor=pool, **{"seed": 1} | options)


@pytest.fixture
def unfitted(monkeypatch):
    """Gives chosen draws in place of each fit, and lists what was to be fitted."""
    asked = []

    def pretend(specification, dataset, *_):
        asked.append((specification, dataset))
        return chosen_fit(ab.Model._of(specification, (pd.DataFrame(), dataset))).posterior

    monkeypatch.setattr(run, "run", pretend)
    return asked


@pytest.mark.slow
def test_sparse_counts_with_no_effect_make_no_discovery():
    data = null_counts("plain", shape=0.01, outcomes=30, seed=0)
    table = screened(data.columns[:30], "{outcome} ~ trt", data, {"family": "nb2", "one": None})
    shapes = table[table["ok"] & (table["label"] == "shape")]
    assert not (table.loc[table["label"] == "b_mean[trt]", "fdr"] < 0.05).any()
    assert len(shapes) > 15
    assert ((shapes["lower"] < 0.01) & (shapes["upper"] > 0.01)).mean() > 0.8


def test_a_fit_that_is_not_ok_is_no_discovery_but_counts_as_tried(unfitted):
    both = screened(["full", "one arm"]).query("label == 'b_mean[trt]'").set_index("outcome")
    assert both["ok"].tolist() == [True, False] and np.isnan(both.loc["one arm", "fdr"])
    assert both.loc["full", "fdr"] == pytest.approx(min(4 * (1 - both.loc["full", "p_sign"]), 1))


@pytest.mark.slow
def test_each_outcome_is_its_own_fit_and_programs_are_shared(monkeypatch):
    used, compiled = set(), programs.compiled

    def recorded(function, structure):
        used.add(program := compiled(function, structure))
        return program

    monkeypatch.setattr(programs, "compiled", recorded)
    screened(NAMES[:1])
    traces = {program: program.experimental_get_tracing_count() for program in used}
    table = screened(NAMES[:4]).set_index(["outcome", "label"])
    assert {program: program.experimental_get_tracing_count() for program in traces} == traces
    assert len(used) <= len(traces) + 1  # An outcome that NUTS finishes adds its kernel.
    alone = ab.Model("full ~ {outcome}_base + trt + (1 | id)", scores(), "beta").fit("advi", seed=2)
    ours, theirs = table.loc["full"].reset_index(), alone.summary().reset_index()
    assert ((ours["estimate"] - theirs["estimate"]) / theirs["sd"]).abs().max() < 0.15
    np.testing.assert_allclose(ours["sd"], theirs["sd"], rtol=0.1)
    effects = table.xs("b_mean[trt]", level="label")
    assert (effects["fdr"] < 0.01).tolist() == [True, False, False, False]
    assert effects["ok"].tolist() == [True, True, True, False]
    assert "'trt' is always zero" in effects.loc["one arm", "note"]
    assert effects.loc["one arm", "sd"] > 3
    again = screened(["sparse"]).set_index("label")
    pd.testing.assert_series_equal(again["estimate"], table.loc["sparse", "estimate"])


def test_masses_failures_and_labels(unfitted):
    table = screened()
    assert table.columns.tolist() == [
        *("outcome", "label", "estimate", "sd", "lower", "upper", "p_sign", "fdr", "ok", "note")
    ]
    assert table["outcome"].unique().tolist() == NAMES
    assert (table["label"] == "b_mean[{outcome}_base]").sum() == 5
    assert table.loc[table["label"] == "b_one[trt]", "outcome"].tolist() == ["ceiling"]
    assert table.loc[table["label"] == "precision", ["p_sign", "fdr"]].isna().all(axis=None)
    notes = table.groupby("outcome")["note"].first()
    assert notes["ceiling"] == ""
    assert "mass 'one'" in notes["full"]
    failed = table[table["label"].isna()].set_index("outcome")
    assert failed["ok"].tolist() == [False] * 3
    assert "Every value of 'empty' is missing" in notes["empty"]
    assert "'outside' is outside its bounds" in notes["outside"]
    assert "no column named 'no_baseline_base'" in notes["no_baseline"]
    assert [len(dataset) for _, dataset in unfitted] == [240, 240, 80, 120, 240]


def test_only_the_intercepts_priors_follow_the_outcome(unfitted):
    data = scores().assign(low=lambda d: d["full"].where(d["arm"] != "high") / 100)
    screened(["full", "low"], "full ~ arm + x + (1 | id)", data, {"one": None})
    (full, _), (low, rows) = ((s.predictors[0], dataset) for s, dataset in unfitted)
    assert full.labels == low.labels
    np.testing.assert_array_equal(full.basis, low.basis)
    np.testing.assert_allclose(low.location[1:], 0, atol=1e-12)
    assert low.location[0] == pytest.approx(stats.logistic.ppf(rows.y.mean()))


def test_priors_links_and_hurdles_follow_each_outcome(unfitted):
    priors = {"b_mean[scale({outcome}_base)]": "normal(0, 0.1)", "b_one": "normal(0, 1)"}
    keywords = {"priors": priors, "links": {"one": "probit"}}
    screened(["IL-6", "ceiling"], "{outcome} ~ scale({outcome}_base)", None, keywords)
    assert [s.predictors[0].node.laws[1].arguments for s, _ in unfitted] == [(0, 0.1)] * 2
    assert [s.predictors[-1].link for s, _ in unfitted] == ["log", "probit"]
    data = visits().assign(a=np.arange(96) % 5, b=1 + np.arange(96) % 5)
    screened(["a", "b"], "a ~ trt", data, {"family": "poisson", "one": None, "hurdle": True})
    assert [s.response.hurdle for s, _ in unfitted[2:]] == [True, False]


def test_a_contrast_is_on_the_outcomes_scale(unfitted):
    contrast = {"variable": "trt", "at": {"x": [0, 0.5]}, "kind": "ratio"}
    table = screened(["full", "one arm"], "{outcome} ~ trt * x + (1 | id)", contrast=contrast)
    assert table["label"].tolist() == ["trt: 1 / 0, x = 0", "trt: 1 / 0, x = 0.5"] * 2
    fit = chosen_fit(ab.Model("full ~ trt * x + (1 | id)", scores(), "beta"))
    np.testing.assert_allclose(table["estimate"][:2], fit.contrast(**contrast)["estimate"])
    assert table["ok"].tolist() == [True, True, False, False]
    assert "Extrapolated" in table["note"].iloc[-1]


def test_a_contrast_can_name_each_outcomes_own_column(unfitted):
    formula, names = "{outcome} ~ trt * {outcome}_base + (1 | id)", ["full", "IL-6"]
    table = screened(names, formula, contrast={"variable": "trt", "at": {"{outcome}_base": 0.5}})
    assert table["label"].tolist() == ["trt: 1 - 0, {outcome}_base = 0.5"] * 2
    fit = chosen_fit(ab.Model("`IL-6` ~ trt * `IL-6_base` + (1 | id)", scores(), "beta"))
    assert table["estimate"][1] == pytest.approx(
        fit.contrast("trt", at={"IL-6_base": 0.5}).estimate[0]
    )
    table = screened(names, formula, contrast={"variable": "{outcome}_base", "levels": [0, 1]})
    assert table["label"].tolist() == ["{outcome}_base: 1 - 0"] * 2
    assert screened(
        names, formula, contrast={"variable": "trt", "slope": "{outcome}_base"}
    ).ok.all()
    with pytest.raises(ab.InputError, match=r"write '\{outcome\}_base'"):
        screened(names, formula, contrast={"variable": "trt", "at": {"full_base": 0}})


def test_a_screen_resumes_and_refuses_other_files(unfitted, tmp_path):
    screened(NAMES[:2], resume=(path := tmp_path / "run"))
    resumed = screened(resume=path, seed=None)
    assert len(unfitted) == 5
    pd.testing.assert_frame_equal(resumed, screened())
    for message, change in {
        "differs in: seed": {"seed": 2},
        "differs in: model": {"keywords": {"priors": "paper"}},
        "differs in: data": {"data": scores().assign(trt=1 - scores()["trt"])},
        "differs in: contrast": {"contrast": "trt"},
        "other data for 'full'": {"data": scores().assign(full_base=scores()["x"])},
    }.items():
        with pytest.raises(ab.InputError, match=message):
            screened(resume=path, **change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outcomes": []}, "one or more"),
        ({"outcomes": ["ful"]}, "Did you mean 'full'"),
        ({"outcomes": ["full", "full"]}, "more than once"),
        ({"contrast": "treatment"}, "not a covariate"),
        ({"contrast": {"variable": "trt", "att": {}}}, "Did you mean 'at'"),
        ({"formula": "{outcome} ~ {outcome}_bas"}, "No outcome has columns named like"),
        ({"formula": "I(ceiling * 1) ~ trt"}, "say where each outcome goes"),
        ({"keywords": {"priors": {"b_mean[typo]": "normal(0, 1)"}}}, "names nothing"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ab.InputError, match=message):
        screened(**change)


def test_the_command_reads_lists_and_patterns(unfitted, tmp_path, capsys):
    scores().to_csv(file := tmp_path / "scores.csv", index=False)
    data, path = ab.read_table(file), tmp_path / "run"
    expected = screened(["full", "IL-6", "empty"], data=data, contrast="trt", resume=path)
    (app := typer.Typer()).command()(command)
    arguments = [str(file), FORMULA, "--family", "beta", "--one", "~ trt", "--contrast", "trt"]
    arguments += ["--outcomes", "full,IL-?", "--outcomes", "empty", "--resume", str(path)]
    app([*arguments, "--format", "csv"], standalone_mode=False)
    out, err = capsys.readouterr()
    np.testing.assert_allclose(pd.read_csv(io.StringIO(out))["estimate"], expected["estimate"])
    assert "3 outcomes by ADVI (seed 1): 0 flagged, 1 failed." in err
    app(arguments, standalone_mode=False)
    assert "empty: Every value of 'empty' is missing." in capsys.readouterr().out


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=20))
def test_the_rates_are_benjamini_and_hochbergs(p_values):
    found = false_discovery_rates(pd.Series([np.nan, *p_values]))
    np.testing.assert_allclose(found, [np.nan, *stats.false_discovery_control(p_values)])


def test_a_tail_goes_on_past_the_last_draw():
    means = np.array([0.3, -1.5, 2.5, -4.5])
    draws = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)[:, None] + means
    np.testing.assert_allclose(wrong_sign(draws), stats.norm.cdf(-np.abs(means)), rtol=0.03)


@pytest.mark.parametrize("df", [6, 12, 30])
def test_a_heavy_tail_is_not_taken_for_a_normal_one(df):
    law, places = stats.t(df), (np.arange(4000) + 0.5) / 4000
    mean = law.isf(1e-4)
    assert 0.5e-4 < wrong_sign(law.ppf(places)[:, None] + mean).item() < 2e-4
    # ADVI's draws have the right interval but normal tails, and the degrees are known.
    normal = stats.norm.ppf(places) * law.ppf(0.975) / 1.959964
    assert wrong_sign(normal[:, None] + mean, df).item() == pytest.approx(1e-4, rel=0.03)
