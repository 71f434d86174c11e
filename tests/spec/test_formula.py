"""Formulas give the columns and labels that lme4 and brms users expect, or a message."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tfp_augbeta as ab

random = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "id": np.repeat(np.arange(12), 4),
        "site": np.repeat(list("pqr"), 16),
        "arm": np.repeat(list("ab") * 6, 4),
        "t": np.tile([0, 1, 2, 3], 12),
        "x": random.normal(size=48),
        "big": random.integers(40_000, 60_000, 48),
        "base.rate": random.uniform(1, 2, 48),
        "w (kg)": random.uniform(1, 2, 48),
        "class": random.normal(size=48),
        "Intercept": random.normal(size=48),
        "C": random.normal(size=48),
        "y": np.r_[1, 0, random.uniform(0.1, 0.9, 46)],
    }
)


def model(formula, **options):
    return ab.Model(formula, DATA, "beta_rectangular", **options)


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("arm * t", "Intercept; arm[T.b]; t; arm[T.b]:t"),
        ("0 + arm", "arm[a]; arm[b]"),
        ("x - 1", "x"),
        ("-1 + x + (1 | id)", "x"),
        ("(1 | id)", "Intercept"),
        ("(x + t)^2 - t", "Intercept; x; x:t"),
        ("arm/x", "Intercept; arm[T.b]; arm[a]:x; arm[b]:x"),
        ("ifelse(t > 1, 'b', 'a')", "Intercept; ifelse(t > 1, 'b', 'a')[T.b]"),
        ("as.factor(t > 1)", "Intercept; factor(t > 1)[T.True]"),
        ("factor(arm, levels=c('b', 'a'))", "Intercept; factor(arm, levels=c('b', 'a'))[T.a]"),
        ("C + C(t > 1)", "Intercept; C; C(t > 1)[T.True]"),
        ("base.rate +\n `w (kg)` + class", "Intercept; base.rate; w (kg); class"),
    ],
)
def test_fixed_terms(terms, columns):
    labels = [label for label in model(f"y ~ {terms}").labels if label.startswith("b_mean")]
    assert labels == [f"b_mean[{column}]" for column in columns.split("; ")]


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("I(t^2)", DATA.t**2),
        ("I(big^5)", DATA.big.astype(float) ** 5),
        ("I(big^-1)", 1 / DATA.big),
        ("log (base.rate)", np.log(DATA["base.rate"])),
        ("sqrt(`w (kg)`)", DATA["w (kg)"] ** 0.5),
        ("ifelse(t > 1, x, 0)", DATA.x * (DATA.t > 1)),
        ("I(1 * (t > 0) + 1 * (t > 1))", DATA.t.clip(0, 2)),
    ],
)
def test_code_in_terms_and_offsets(term, values):
    dataset = model(f"y ~ {term} + offset({term}) + offset(2)").dataset
    assert_allclose(dataset.matrices["mean"][:, 1], values)
    assert_allclose(dataset.offsets["mean"], values + 2)


@pytest.mark.parametrize(
    ("terms", "labels"),
    [
        ("(t | id)", "sd_id[Intercept] sd_id[t] cor_id[Intercept,t]"),
        ("(1 + t || id)", "sd_id[Intercept] sd_id[t]"),
        ("(1 | id) + (0 + t | id)", "sd_id[Intercept] sd_id[t]"),
        ("(1|s|id) + (0 + t|s|id)", "sd_id[Intercept] sd_id[t] cor_id[Intercept,t]"),
        ("(1 | site/id)", "sd_site[Intercept] sd_site:id[Intercept]"),
        ("(1 | factor(id)) + (1 | t)", "sd_id[Intercept] sd_t[Intercept]"),
    ],
)
def test_group_terms(terms, labels):
    found = [label for label in model(f"y ~ {terms}").labels if label.startswith(("sd", "cor"))]
    assert [label.replace("mean:", "").replace(" ", "") for label in found] == labels.split()


def test_labels_keep_their_order_and_only_tags_correlate():
    tagged = "~ (1 | s | id)"
    assert model("y " + tagged, one=tagged, zero="~ (1 | id)", precision=tagged).labels == [
        *(f"b_{name}[Intercept]" for name in ("mean", "precision", "zero", "one")),
        *(f"sd_id[{name}:Intercept]" for name in ("mean", "precision", "zero", "one")),
        "cor_id[mean:Intercept, precision:Intercept]",
        "cor_id[mean:Intercept, one:Intercept]",
        "cor_id[precision:Intercept, one:Intercept]",
        "alpha",
    ]


def test_a_response_may_be_code():
    scaled = model("`w (kg)` / 4 ~ x")
    assert_allclose(scaled.dataset.y, DATA["w (kg)"] / 4)
    assert "model of `w (kg)` / 4," in repr(scaled)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y x", "Write it like 'y ~ trt"),
        ("~ x", "Write it like 'y ~ trt"),
        ("y ~ x +", "no term after it"),
        ("y ~ (1 | id", "never closed"),
        ("y ~ x + 1 | id", "Add each group term"),
        ("y ~ x * (1 | id)", "Add each group term"),
        ("y ~ x - offset(t)", "Add each group term and offset"),
        ("y ~ (1 | site + id)", "a term of its own"),
        ("y ~ (1 | id:id)", "groups by 'id' twice"),
        ("y ~ (1 | id) + (t | id)", "effect mean:Intercept twice"),
        ("y ~ (0 | id)", "no effect in it"),
        ("y ~ t^2", r"write I\(x\^2\)"),
        ("y ~ (t)^2", r"write I\(x\^2\)"),
        ("y ~ 2:x", r"write I\(2 \* x\)"),
        ("y ~ .", "Name the columns"),
        ("y ~ ARM", "no column 'ARM'. Did you mean 'arm'"),
        ("y ~ offset(log(big / big.max()))", "learns from the rows"),
        ("y ~ Intercept", "would have the label 'Intercept'"),
        ("y ~ log(t)", r"'log\(t\)' is not a finite number in 12 rows \(row 0: -inf, .*\.\.\.\)"),
        ("y ~ offset(log(t))", "offset 'log.t.' is not a finite number in 12 rows"),
        ("y / 2 ~ y", "also a covariate"),
        ("t | big ~ x", "Give any trials as trials="),
        ("0.5 ~ x", "must be a column"),
        ("y ~ x + I(2 * x)", r"'I\(2 \* x\)' is determined by 'x'"),
        ("y ~ site * C(id > 3)", "cannot tell these columns apart.*no cell is empty"),
        ("y ~ C(x):C(big)", "belongs in a group term"),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises(ab.InputError, match=message):
        model(formula)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precison": "~ t"}, "Did you mean 'precision'"),
        ({"precision": "y ~ t"}, "Only the first formula has a response"),
        ({"precision": 5}, "must be text"),
        ({"links": {"mean": "log"}}, "cannot have the link"),
        ({"links": {"one": "cloglog"}}, "their links are fixed"),
        ({"bounds": (1, 0)}, "two ends"),
        ({"resolution": -1}, "from 0 to 0.5"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ab.InputError, match=message):
        model("y ~ x", **options)
