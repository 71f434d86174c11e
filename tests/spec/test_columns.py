"""The column types that people have, missing values, and other rows under a frozen model."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tfp_augbeta as ab

random = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "id": np.repeat(np.arange(10), 3),
        "arm": np.repeat(list("ab") * 5, 3),
        "t": np.tile([0, 10, 20], 10),
        "flag": np.arange(30) % 4 == 0,
        "x": random.normal(size=30).round(2),
        "y": random.uniform(0.1, 0.9, 30).round(3),
    }
)
FORMULA = "y ~ arm + I(t * t) + flag + x + (1 | id)"
quick = settings(derandomize=True, max_examples=10, deadline=None, database=None)


def model(data=DATA, formula=FORMULA, **options):
    return ab.Model(formula, data, "beta", **options)


def assert_same(found, expected):
    assert found.labels == expected.labels
    assert_array_equal(found.dataset.y, expected.dataset.y)
    assert_array_equal(found.dataset.matrices["mean"], expected.dataset.matrices["mean"])
    codes = [pd.factorize(m.dataset.groupings[0].codes)[0] for m in (found, expected)]
    assert_array_equal(*codes)


STORED = {
    "nullable": DATA.convert_dtypes(),
    "objects": DATA.astype(object),
    "narrow": DATA.astype({"t": "int8", "x": "float32", "y": "Float32", "id": "uint8"}),
    "unused category": DATA.assign(arm=pd.Categorical(DATA.arm, ["a", "z", "b"])),
    "categorical ids": DATA.assign(id=pd.Categorical(DATA.id, range(20))),
    "decimals": DATA.assign(x=[Decimal(str(x)) for x in DATA.x]),
    "text ids": DATA.assign(id="S" + DATA.id.astype(str)),
    "float ids": DATA.assign(id=DATA.id / 10),
    "huge ids": DATA.assign(id=DATA.id + 2**62),
    "vast ids": DATA.assign(id=[10**30 + int(i) for i in DATA.id]),
    "duplicate index": DATA.set_axis([7] * 30),
    "index named like a column": DATA.set_index(["id", "t"], drop=False),
}


@pytest.mark.parametrize("data", STORED.values(), ids=STORED)
def test_storage_does_not_matter(data):
    assert_same(model(data), model())


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("arm", DATA.arm.mask(DATA.index == 4, " ")),
        ("arm", DATA.arm.mask(DATA.index == 4, "").astype("category")),
        ("flag", DATA.flag.astype("boolean").mask(DATA.index == 4)),
        ("flag", DATA.flag.astype(object).mask(DATA.index == 4, None)),
        ("id", (DATA.id + 2**62).astype("Int64").mask(DATA.index == 4)),
        ("t", DATA.t.mask(DATA.index == 4)),
    ],
)
def test_a_gap_is_the_same_as_no_row(name, column):
    assert_same(model(DATA.assign(**{name: column})), model(DATA.drop(4)))


def test_one_mask_serves_every_formula():
    data = DATA.assign(unused=np.nan, y=DATA.y.drop(1), x=DATA.x.drop(5), days=DATA.t.drop(5))
    gappy = model(data, "y ~ offset(days) + (1 | id)", precision="~ x")
    kept = data.drop([1, 5])
    assert_array_equal(gappy.dataset.y, kept.y)
    assert_array_equal(gappy.dataset.offsets["mean"], kept.days)
    assert_array_equal(gappy.dataset.matrices["precision"][:, 1], kept.x)
    assert_array_equal(gappy.dataset.groupings[0].codes, kept.id)
    assert "Dropped 2 rows with missing values (y: 1, days: 1, x: 1)." in repr(gappy)


DAYS = pd.Series(pd.date_range("2024-01-01", periods=30))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.assign(x=DAYS), "dates or durations"),
        (DATA.assign(x=DAYS.dt.to_period("D")), "dates or durations"),
        (DATA.assign(x=DAYS.dt.date), "dates or durations"),
        (DATA.assign(x=DAYS.dt.strftime("%d/%m/%Y")), "dates or durations"),
        (DATA.assign(x=DATA.x.astype(str)), "stored as text"),
        (DATA.assign(x=[[1]] * 30), "one value"),
        (DATA.assign(x=np.nan), "missing in 'x'"),
        (DATA.assign(id=DATA.id * 100 + 1e17), "ids may have become equal"),
        (DATA.assign(id=np.float32(DATA.id + 20_240_001)), "ids may have become equal"),
        (DATA.assign(id=1), "one level of 'id'"),
        (DATA.assign(arm="a"), "one level 'a'"),
        (pd.concat([DATA, DATA.x], axis=1), "several columns named 'x'"),
        (pd.concat({"wave": DATA}, axis=1), "Flatten"),
        (DATA[:0], "no rows"),
        ("trial.csv", "read_table"),
    ],
)
def test_bad_columns(data, message):
    with pytest.raises(ab.InputError, match=message):
        model(data)


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ({"x": DATA.id % 3 + 1}, "write C(x)"),
        ({"arm": (DATA.id % 3).astype(str)}, "'arm' is text that looks numeric"),
        ({"arm": DATA.arm.mask(DATA.index == 0, "A ")}, "spelled almost alike: 'A ', 'a'"),
    ],
)
def test_doubtful_columns_get_a_note(changes, note):
    assert note in repr(model(DATA.assign(**changes)))
    assert note not in repr(model())


def test_the_printed_model():
    data = DATA.assign(y=(DATA.y * 10).round() * 10).assign(y=lambda d: d.y.mask(d.index < 2, 100))
    printed = model(data, "y ~ I(~flag)", bounds=(0, 100), precision="~ (1 | id)")
    assert repr(printed).splitlines() == [
        "beta model of y, a score from 0 to 100",
        "  mean       logit ~ I(~flag)  [mean of the values inside the bounds]",
        "  precision  log ~ (1 | id)  [precision of the Beta part]",
        "  one        logit ~ 1  [P(y = 100)]",
        "Data: 30 rows, 10 levels of id.",
        "The mass 'one' is for the bound 100, which occurs in 2 rows.",
        "Scores are taken as rounded to steps of 10; a resolution of 0 gives the plain density.",
    ]


def test_other_rows_keep_levels_and_each_formula_its_own_knots():
    first = model(DATA, "y ~ arm + C(t) + bs(x, df=5)", precision="~ bs(x, df=4)", resolution=0)
    again = model(DATA, "y ~ poly(x, 2) + scale(t)")
    assert_array_equal(
        first.dataset.matrices["precision"], model(DATA, "y ~ bs(x, df=4)").dataset.matrices["mean"]
    )
    part = DATA.iloc[[5, 4]].assign(t=[20.0, 10.0], arm=pd.Categorical(["b", "b"], ["b", "a"]))
    for frozen in (first, again, pickle.loads(pickle.dumps(first))):
        for name, matrix in frozen.with_data(part).dataset.matrices.items():
            assert_allclose(matrix, frozen.dataset.matrices[name][[5, 4]], atol=1e-12)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"arm": DATA.arm.replace("b", "c")}, "'arm' has the level 'c'"),
        ({"x": DATA.arm}, "takes 'x' as a number"),
        ({"flag": DATA.t}, "takes 'flag' as true or false"),
        ({"y": DATA.y.mask(DATA.index == 3, 1)}, "no mass there"),
        ({"y": 0.5}, "no variation"),
    ],
)
def test_bad_other_rows_leave_the_model_unharmed(changes, message):
    first = model()
    with pytest.raises(ab.InputError, match=message):
        first.with_data(DATA.assign(**changes))
    assert_same(first.with_data(DATA), first)


@pytest.mark.parametrize(
    ("term", "changes", "message"),
    [
        ("C(t)", {"t": DATA.t + 1}, "has the level 1, 11, 21"),
        ("cut(t, 2)", {"t": DATA.t * 2}, "no level for 10 rows .* Widen its breaks"),
        ("bs(x, df=4)", {"x": DATA.x * 2}, "outside the spline's outer knots"),
    ],
)
def test_other_rows_that_a_term_cannot_code(term, changes, message):
    with pytest.raises(ab.InputError, match=message):
        model(DATA, f"y ~ {term}").with_data(DATA.assign(**changes))


def test_names_that_code_would_confuse():
    data = DATA.rename(columns={"x": "a.b", "t": "a b"})
    assert len(model(data, "y ~ a.b + scale(`a b`)").labels) == 4
    with pytest.raises(ab.InputError, match="differ only in punctuation"):
        model(data, "y ~ scale(a.b) + scale(`a b`)")


@quick
@given(st.permutations(range(30)))
def test_the_order_of_rows_changes_no_prior(order):
    first, shuffled = model(), model(DATA.iloc[order])
    assert_same(first.with_data(DATA.iloc[order]), shuffled)
    one, other = (m.specification.predictors[0] for m in (first, shuffled))
    assert_allclose(one.basis, other.basis, atol=1e-10)
    assert_allclose(one.location, other.location, atol=1e-10)


@quick
@given(st.floats(1e-4, 1e4), st.floats(-5e4, 5e4))
def test_the_units_of_a_covariate_change_no_default_prior(scale, origin):
    def standardised(data):
        built = model(data, "y ~ arm * x + (x | id)")
        dataset, specification = built.dataset, built.specification
        fixed = dataset.matrices["mean"] @ specification.predictors[0].basis
        return np.c_[fixed, dataset.groupings[0].loadings @ specification.factors[0].basis]

    assert_allclose(
        standardised(DATA.assign(x=(DATA.x + origin) * scale)), standardised(DATA), atol=1e-8
    )
