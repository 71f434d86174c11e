"""Which prior each label gets, and the map between labels and the joint's nodes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tfp_augbeta as ab
from tfp_augbeta.spec.labelled import dense_scale, from_labels, to_labels

random = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "id": np.repeat(np.arange(10), 3),
        "year": np.tile([2020, 2021, 2025], 10),
        "y": random.uniform(0.1, 0.9, 30),
    }
)
SLOPE, SD, COR = "b_mean[year]", "sd_id[mean:year]", "cor_id[mean:Intercept, mean:year]"


def model(priors=None, **options):
    return ab.Model(
        "y ~ year + (year | s | id)", DATA, "beta_rectangular", priors=priors, **options
    )


def test_the_papers_priors():
    table = model("paper").priors
    assert table["prior"].tolist() == [
        *["normal(0, 10)"] * 2,
        *["inverse_gamma(0.001, 0.001)"] * 2,
        *("lkj(1)", "lognormal(0, 10)", "uniform(0, 1)"),
    ]
    assert table.index[table["default"]].tolist() == ["alpha"]


def test_a_label_outranks_its_prefix_and_that_its_class():
    priors = {SLOPE: "cauchy(0, 1)", "b_mean": "normal(0, 2)", "b": "normal(0, 3)"}
    table = model(priors | {"sd": "student_t(3, 0, 2)"}, precision="~ 1").priors
    assert table["prior"].tolist()[:4] == [
        *("normal(0, 2)", "cauchy(0, 1)", "normal(0, 3)", "half_student_t(3, 2)")
    ]


def test_a_tfp_distribution_as_a_prior():
    from tfp_augbeta.backend.runtime import tfd

    assert model({SD: tfd.HalfNormal(2.0)}).priors.loc[SD, "prior"] == "tfd.HalfNormal(2)"
    for law, message in ((tfd.Normal(0, 1), "cannot have"), (tfd.Poisson(1.0), "continuous")):
        with pytest.raises(ab.InputError, match=message):
            model({SD: law})


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ("flat", "'paper' or a mapping"),
        ({"b_mean[yaer]": "normal(0, 1)"}, r"Did you mean 'b_mean\[year\]'"),
        ({"shape": "gamma(1, 1)"}, "names nothing"),
        ({"b": "normal(0)"}, r"Write normal\(loc, scale\)"),
        ({"b": "normal(0, -1)"}, "scale cannot be -1"),
        ({"b": "gauss(0, 1)"}, "Unknown prior"),
        ({"b": 10}, "must be text like"),
        ({"b": "lkj(1)"}, "cannot have the prior"),
        ({"sd": "normal(1, 1)"}, "such as half_normal"),
        ({"sd": "constant(0)"}, "strictly between"),
        ({"alpha": "uniform(0, 2)"}, "such as beta"),
    ],
)
def test_bad_priors(priors, message):
    with pytest.raises(ab.InputError, match=message):
        model(priors)


def test_one_of_three_correlations_cannot_have_its_own_prior():
    with pytest.raises(ab.InputError, match="share a prior"):
        model({COR: "constant(0)"}, precision="~ (1 | s | id)")


def draw_nodes(specification):
    random = np.random.default_rng(1)
    nodes = [node for node in specification.nodes if node.free]
    return {node.name: random.uniform(0.1, 0.9, len(node.free)) for node in nodes}


@pytest.mark.parametrize(
    ("label", "node", "entry"),
    [
        ("b_mean[Intercept]", "b_mean", 0),
        (SLOPE, "b_mean", 1),
        (SD, "sd_id", 1),
        (COR, "cor_id", 0),
    ],
)
def test_a_users_prior_is_on_the_parameter_in_their_units(label, node, entry):
    specification = model({label: "uniform(0, 1)"}).specification
    nodes = draw_nodes(specification)
    assert to_labels(specification, nodes)[label] == pytest.approx(nodes[node][entry])


@pytest.mark.parametrize(
    "priors", [None, "paper", {SD: "exponential(1)"}, {SLOPE: "constant(2)", SD: "constant(3)"}]
)
def test_labels_and_nodes_round_trip(priors):
    specification = model(priors, precision="~ year + (1 | s | id)").specification
    nodes = draw_nodes(specification)
    labelled = to_labels(specification, nodes)
    back, factor = from_labels(specification, labelled), specification.factors[0]
    for predictor in specification.predictors:
        node = predictor.node
        assert_allclose(back[node.name][node.free], nodes[node.name], rtol=1e-8)
    sds = np.insert(nodes["sd_id"], 1, 3) if len(nodes["sd_id"]) == 2 else nodes["sd_id"]
    scale = dense_scale(sds, nodes["cor_id"], factor.blocks)
    assert_allclose(back["u_id"] @ back["u_id"].T, scale @ scale.T, rtol=1e-7)


def test_a_constant_offset_moves_only_its_own_intercept():
    def at_prior_centre(formula, shape):
        data = DATA.assign(y=np.arange(30) % 7)
        specification = ab.Model(formula, data, "nb2", shape=shape).specification
        nodes = {"b_mean": np.zeros(2), "b_shape": np.zeros(1)}
        return np.array(list(to_labels(specification, nodes).values()))

    plain = at_prior_centre("y ~ year", "~ 1")
    moved = at_prior_centre("y ~ year + offset(log(10))", "~ 1")
    assert_allclose(moved - plain, [-np.log(10), 0, 0], atol=1e-8)
    moved = at_prior_centre("y ~ year", "~ offset(log(10))")
    assert_allclose(moved - plain, [0, 0, -np.log(10)], atol=1e-8)
