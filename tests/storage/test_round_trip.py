"""What is saved comes back exactly."""

import datetime
import pickle
from copy import replace
from dataclasses import fields, is_dataclass
from decimal import Decimal
from functools import partial
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from saved_fits import assert_same_numbers, count_fit_of, drawn_fit, trial

import tfp_augbeta as ab
from tfp_augbeta.families.builtin import FAMILIES
from tfp_augbeta.storage import container

MODELS = {
    "bases": {
        "formula": "score ~ arm * bs(time, df=4) + scale(age) + (1 + center(time) | s | id)",
        "family": "beta_rectangular",
        "bounds": (0, 100),
        "precision": "~ poly(time, 2) + cr(age, df=3, constraints='center') + (1 | s | id)",
        "priors": "paper",
    },
    "hurdle": {
        "formula": "count ~ C(arm, Treatment('placebo')) + offset(log(days)) + (1 | id)",
        "family": "nb2",
        "zero": "~ I(age > 60)",
        "hurdle": True,
        "group_distribution": {"id": "gamma"},
    },
    "nested": {
        "formula": "count ~ ifelse(time > 2, 'late', 'early') + np.sqrt(age) + (1 | arm/id)",
        "family": "nb1",
        "priors": {"dispersion": "constant(2)"},
    },
    "extended": {
        "formula": "count ~ s(time, by=arm, k=4) + (1 + time | id)",
        "family": "beta_binomial",
        "trials": "3 * days",
        "precision": "~ s(log(age), k=3)",
        "group_distribution": {"id": "student"},
        "dropout": ab.Dropout("~ s(visit) + age", "visit", range(6), end="end"),
    },
    "no groups": {"formula": "score / 100 ~ C(arm, contr.sum)", "family": "beta"},
}


@pytest.fixture
def again(tmp_path):
    def saved_and_loaded(fit, data=True, **supplied):
        fit.save(tmp_path / "trial.fit", data=data)
        return ab.load(tmp_path / "trial.fit", **supplied)

    return saved_and_loaded


def assert_same(ours, theirs):
    if is_dataclass(ours):
        for field in fields(theirs):
            assert_same(getattr(ours, field.name), getattr(theirs, field.name))
    elif isinstance(ours, tuple):
        assert isinstance(theirs, tuple)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize("keywords", MODELS.values(), ids=MODELS)
def test_every_field_comes_back(again, keywords):
    data = trial().assign(visit=np.tile(range(4), 12), end=np.repeat([3, 4, 5], 16))
    data.loc[9, "score"] = data.loc[9, "count"] = np.nan
    fit = drawn_fit(ab.Model(data=data, **keywords))
    loaded = again(fit)
    assert_same(fit.specification, loaded.specification)
    assert_same_numbers(fit.dataset, loaded.dataset)
    np.testing.assert_equal(fit.posterior.effects(), loaded.posterior.effects())
    assert repr(loaded) == repr(fit)


@pytest.mark.parametrize("data", [True, False])
def test_designs_stay_those_of_the_first_data(again, data):
    keywords = MODELS["bases"] | {
        "formula": "score ~ arm * bs(time, df=4, lower_bound=0, upper_bound=7) + scale(age)"
        " + (1 + center(time) | s | id)",
        "precision": "~ poly(time, 2) + (1 | s | id)"
        " + cr(age, df=3, constraints='center', lower_bound=20, upper_bound=90)",
    }
    first = ab.Model(data=trial(), **keywords)
    some = trial().iloc[:36]
    loaded = again(drawn_fit(first.with_data(some)), data)
    new = some.query("arm != 'high'")
    assert_same_numbers(loaded.model.with_data(new).dataset, first.with_data(new).dataset)


def test_the_whole_posterior_comes_back(again):
    model = count_fit_of().model
    fit = drawn_fit(
        model,
        statistics={"diverging": np.arange(20)[None] == 3},
        details={"seed": 2**70, "k": np.nan, "$array": [{"a": None}, (1, -np.inf)], "n": {1: 2}},
        problems=("One.", "Two."),
        point=dict.fromkeys(model.labels, 0.1),
        log_weights=partial(np.arange, 5.0),
    )
    ours, theirs = fit.posterior, pickle.loads(pickle.dumps(again(fit, False))).posterior
    for name in ("method", "values", "statistics", "details", "problems", "point", "effect_step"):
        assert_same(getattr(ours, name), getattr(theirs, name))
    assert theirs.log_weights().tolist() == [0, 1, 2, 3, 4]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner)
        | st.dictionaries(st.sampled_from(["a", "$float", "", 1]), inner, max_size=3)
    ),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(JSON)
def test_any_details_come_back(value):
    assert repr(container.unpack("it", container.pack("it", value))) == repr(value)


DAYS = pd.date_range("2024-03-30", periods=3)
LEVELS = {
    "text": pd.array(["b", "a", "é"], "string"),
    "mixed": pd.Index([1, "b", 2.5], object),
    "gaps": pd.array([3, None, 2**60], "Int64"),
    "narrow": np.array([0.1, 0.7, 3], "float32"),
    "arrow": pd.array([1, 2, 3], "int64[pyarrow]"),
    "booleans": pd.array([True, None, False], "boolean"),
    "ordered": pd.Categorical([3, 1, 2], [3, 9, 2, 1], ordered=True),
    "bins": pd.cut([1, 5, 9], 3),
    "times": DAYS,
    "zoned": DAYS.tz_localize("Europe/Berlin"),
    "dates": pd.Index(DAYS.date),
    "periods": DAYS.to_period("D"),
    "durations": DAYS - DAYS[0],
    "decimals": pd.Index([Decimal("0.10"), Decimal(2), Decimal(3)]),
    "clock": pd.Index([datetime.time(hour) for hour in (8, 12, 20)]),
}


@pytest.mark.parametrize("levels", LEVELS.values(), ids=LEVELS)
def test_only_used_columns_come_back_with_their_types_and_index(again, levels):
    column = pd.Series(levels, dtype=levels.dtype).iloc[np.arange(48) % 3].reset_index(drop=True)
    data = trial().assign(kind=column, site=column.iloc[::-1].reset_index(drop=True))
    data.index = pd.Index(column, column.dtype, name="key")
    fit = count_fit_of("count ~ C(kind) + (1 | site)", data)
    loaded = again(fit)
    pd.testing.assert_frame_equal(loaded.data, data[["count", "kind", "site"]], check_exact=True)
    assert_same_numbers(fit.dataset, loaded.dataset)


def test_an_index_of_several_levels_comes_back(again):
    data = trial().set_index(["arm", "days"], drop=False).rename_axis([None, "d"])
    pd.testing.assert_index_equal(again(count_fit_of(data=data)).data.index, data.index)


def test_a_file_for_sharing_holds_no_one(tmp_path):
    data = trial().rename(index="chart-{}".format)
    data.loc["chart-0", "id"] = "p-0000"
    fit = count_fit_of("count ~ arm + scale(age) + (1 | id)", data)
    assert "P-0000" in str(fit.model)
    fit.save(tmp_path / "shared.fit", data=False)
    with ZipFile(tmp_path / "shared.fit") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    numbers = [*data["age"], *fit.posterior.effects()["id"].ravel()]
    secrets = [b"-000", b"chart", *(np.float64(number).tobytes() for number in numbers)]
    secrets += [str(age).encode() for age in data["age"]]
    assert not [secret for secret in secrets if secret in content]
    loaded = ab.load(tmp_path / "shared.fit")
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    with pytest.raises(ab.InputError, match="saved with data=False"):
        loaded.to_arviz()


def test_the_origin_is_recorded_and_survives_saving_again(again):
    origin = again(count_fit_of()).posterior.origin
    assert origin["seed"] == 7 and origin["versions"]["numpy"] == np.__version__
    shared = again(again(count_fit_of(data=trial().assign(unused=1)), False))
    assert shared.rows is None and shared.posterior.origin["sha256"] == origin["sha256"]
    assert again(count_fit_of(data=trial(seed=1))).posterior.origin["sha256"] != origin["sha256"]


def test_a_built_in_family_is_known_after_crossing_processes(again):
    fit = pickle.loads(pickle.dumps(count_fit_of(family="nb2")))
    assert again(fit).specification.family is FAMILIES["nb2"]


def test_an_own_family_is_supplied_and_never_imported(again):
    own = replace(FAMILIES["poisson"], distribution="own_module:Law")
    fit = count_fit_of(family=own)
    bare = again(fit)
    pd.testing.assert_frame_equal(bare.summary(), fit.summary())
    with pytest.raises(ab.InputError, match=r"ab.load\(path, family="):
        bare.specification.family.build(mean=1.0)
    assert again(bare, family=own).specification.family is own
    with pytest.raises(ab.InputError, match="made with the family 'poisson'"):
        again(fit, family="nb2")


def test_a_tfp_prior_is_supplied(again):
    from tfp_augbeta.backend.runtime import tfd

    priors = {"sd": tfd.Weibull(2.0, 1.0), "b_mean[time]": tfd.Laplace(0.0, 1.0)}
    fit = count_fit_of(priors=priors)
    pd.testing.assert_frame_equal(again(fit).model.priors, fit.model.priors)
    with pytest.raises(ab.InputError, match=r"ab.load\(path, priors="):
        again(fit).model.simulate(seed=1)
    assert (
        again(fit, priors=priors)
        .model.simulate(seed=1)["count"]
        .equals(fit.model.simulate(seed=1)["count"])
    )
    with pytest.raises(ab.InputError, match="Give the priors that the model had"):
        again(fit, priors=priors | {"sd": tfd.Weibull(3.0, 1.0)})
