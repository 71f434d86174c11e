"""Parameters that the data cannot determine are named, and healthy data raise no alarm."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tfp_augbeta as ab
from tfp_augbeta.spec.weak_spots import weak_spots

SHARED = Path(__file__).resolve().parents[3] / "shared" / "data"
random = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "row": np.arange(120),
        "id": np.repeat(np.arange(40), 3),
        "site": np.repeat(list("pqrs"), 30),
        "trt": np.repeat([0, 1] * 20, 3),
        "t": np.tile([2020, 2021, 2022], 40),
        "y": np.where(random.random(120) < 0.2, 1, random.beta(4, 4, 120)),
        "k": random.poisson(2, 120),
    }
).assign(
    ones_in_one_arm=lambda d: d.y.mask((d.trt == 0) & (d.y == 1), 0.5),
    one_arm_all_ones=lambda d: d.y.mask(d.trt == 1, 1),
    one_arm_all_zeros=lambda d: d.k * (1 - d.trt),
)


def spots(formula, family, data=DATA, **options):
    model = ab.Model(formula, data, family, **options)
    return weak_spots(model.specification, model.dataset)


@pytest.mark.parametrize(
    ("formula", "family", "options", "sentence"),
    [
        ("ones_in_one_arm ~ 1", "beta", {"one": "~ trt"}, r"b_one\[trt\] on one side only"),
        ("one_arm_all_ones ~ trt", "beta", {}, "rows that inform b_mean .* 'trt'"),
        ("one_arm_all_zeros ~ trt + t", "poisson", {}, r"bound b_mean\[trt\] on one side"),
        ("k ~ (1 | row)", "nb2", {}, "one row.*poisson"),
        ("y ~ (1 | row)", "beta", {}, "one row"),
        ("k ~ (1 | id) + (1 | site:id)", "nb2", {}, "in the same way"),
        ("k ~ site + (1 | site)", "nb2", {}, "prior sets sd_site"),
        ("k ~ (I(2020 + trt) | id)", "nb2", {"priors": "paper"}, "cannot separate the sds"),
        ("k ~ (1 | id) + (0 + C(t) | id)", "nb2", {}, "cannot separate the sds"),
        ("k ~ trt + (trt | id)", "nb2", {}, "mean:Intercept, mean:trt for 'id'"),
    ],
)
def test_named_problems(formula, family, options, sentence):
    (found,) = spots(formula, family, **options)
    assert re.search(sentence, found)


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("y ~ trt * t + (t | s | id)", "beta", {"one": "~ trt * t + (1 | s | id)"}),
        ("k ~ (1 | row)", "poisson", {}),
        ("k ~ trt * C(t) + (1 | site/id)", "nb1", {}),
        ("k ~ trt + (trt || id)", "nb2", {}),
        ("k ~ (t || id)", "nb2", {}),
        ("k ~ (t | id)", "nb2", {"priors": "paper"}),
        ("k ~ (trt | site)", "nb2", {}),
    ],
)
def test_silence_on_healthy_data(formula, family, options):
    assert spots(formula, family, **options) == []


@pytest.mark.skipif(not SHARED.is_dir(), reason="The real data are not here.")
@pytest.mark.parametrize(
    ("file", "formula", "options"),
    [
        ("epilepsy89", "nseizw ~ trt * studyweek + (studyweek | id)", {}),
        ("salamanders", "count ~ spp + mined + (1 | site)", {}),
        ("german_health", "docvis ~ year + female + age + income + (1 | id)", {}),
        ("anz_qol", "qol ~ C(treatment) * time + (time | id)", {"one": "~ C(treatment)"}),
        ("neck_pain", "vas ~ active * post + (1 | id)", {"precision": "~ (1 | id)"}),
        ("alcohol_use", "y ~ C(grade) + days + (1 | county)", {"zero": "~ male"}),
        ("ibd_microbiome", "abundance ~ time + een + (1 | subject)", {"zero": "~ time + een"}),
        (
            "michigan_schools",
            "pass ~ year + log(enrol) + (1 | district/school)",
            {"one": "~ lunch"},
        ),
        ("periodontal_nhanes", "y ~ smoker + age + (1 | pair)", {"zero": "~ smoker + age"}),
    ],
)
def test_silence_on_real_data(file, formula, options):
    data = ab.read_table(SHARED / f"{file}.csv")
    assert spots(formula, "beta" if options else "nb2", data, **options) == []
