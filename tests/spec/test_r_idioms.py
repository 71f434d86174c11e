"""Each of R's idioms has R's meaning, or is refused with what to write in its place."""

import numpy as np
import pandas as pd
import pytest
from chosen_fits import chosen_fit
from numpy.testing import assert_allclose, assert_array_equal

import tfp_augbeta as ab
from tfp_augbeta.spec.dataset import read_new

SUBJECT, TIME = np.divmod(np.arange(360), 6)
TRT, SMOKER, AGE = SUBJECT % 2, SUBJECT % 5 < 2, 30 + SUBJECT * 17 % 50
ARM, DOSE = np.array(["placebo", "low", "high"])[SUBJECT % 3], SUBJECT // 2 % 3
DATA = pd.DataFrame(
    {
        "id": SUBJECT,
        "time": TIME,
        "trt": TRT,
        "smoker": SMOKER,
        "age": AGE,
        "arm": ARM,
        "dose": pd.Categorical.from_codes(DOSE, ["low", "mid", "high"], ordered=True),
        "band": pd.cut(AGE, [0, 45, 60, 80]),
        "day": (pd.Timestamp("2024-01-01") + pd.to_timedelta(SUBJECT, "D")).date,
        "y": np.random.default_rng(0).poisson(3, 360),
    }
)


def model(terms, data=DATA, **keywords):
    return ab.Model(f"y ~ {terms}", data, "poisson", **keywords)


def matrix(terms, data=DATA):
    return model(terms, data).dataset.matrices["mean"]


CODE = {
    "I((trt == 1) & time == 0)": (TRT == 1) & (TIME == 0),
    "I(trt == 1 && time == 0 | age > 70)": (TRT == 1) & (TIME == 0) | (AGE > 70),
    "I(trt & time)": (TRT != 0) & (TIME != 0),
    "I(!smoker)": ~SMOKER,
    "I(!trt)": TRT == 0,
    "I(!age > 50 & smoker)": (AGE <= 50) & SMOKER,
    "I(age * !smoker)": AGE * ~SMOKER,
    "I(smoker & !time %in% c(1, 2))": SMOKER & ~np.isin(TIME, [1, 2]),
    "I(age * arm %in% c('low', 'high'))": AGE * (ARM != "placebo"),
    "I(-time %in% -1:-3)": np.isin(TIME, [1, 2, 3]),
    "I(time^2 %in% c(1, 4))": np.isin(TIME, [1, 2]),
    "I(2 * age %/% 7 - age %% 10)": 2 * (AGE // 7) - AGE % 10,
    "I(-time^2)": -(TIME**2),
    "I(smoker + (age > 50))": 1 * SMOKER + (AGE > 50),
    "I(smoker == F | time == 2L)": ~SMOKER | (TIME == 2),
    "I(time == '2')": TIME == 2,
    "I(dose >= 'mid')": DOSE >= 1,
    "I(ordered(arm, c('placebo', 'low', 'high')) > 'low')": ARM == "high",
    "I(band == '(45,60]')": (AGE > 45) & (AGE <= 60),
    "as.numeric(dose)": DOSE + 1,
    "as.numeric(as.character(factor(age)))": AGE,
    "as.numeric(day - as.Date('2024-01-01'))": SUBJECT,
    "as.integer(age / 7)": AGE // 7,
    "ifelse(trt, age, 0)": TRT * AGE,
    "ifelse(time > 0, log(time, 2), 0)": np.log2(TIME.clip(1)),
    "pmax(age - 50, 0, time)": np.maximum(AGE - 50, TIME),
    "pmin(age, 50)": AGE.clip(max=50),
    "sin(pi * time / 6)": np.sin(np.pi * TIME / 6),
    "cut(age, seq(20, 80, by=20), labels=FALSE)": (AGE - 1) // 20,
    "I((age - mean(age[trt == 0])) / sd(age))": (AGE - AGE[TRT == 0].mean()) / AGE.std(ddof=1),
    "I(age > quantile(age, 0.75, na.rm=TRUE))": np.quantile(AGE, 0.75) < AGE,
    "dose.map({'low': 1, 'mid': 2, 'high': 4})": 2**DOSE,
}


@pytest.mark.parametrize(("code", "values"), CODE.items(), ids=CODE)
def test_code_means_what_it_does_in_r(code, values):
    assert_allclose(matrix(code), np.c_[np.ones(360), values], atol=1e-12)


FACTORS = {
    "factor(trt, c(1, 0))": {"0": TRT == 0},
    "factor(trt, levels=c(1, 0), labels=c('active', 'control'))": {"control": TRT == 0},
    "factor(time, 0:5, c('a', 'a', 'b', 'b', 'b', 'c'))": {
        "b": (TIME > 1) & (TIME < 5),
        "c": TIME == 5,
    },
    "factor(arm, c('placebo', 'none', 'low', 'high'))": {
        "low": ARM == "low",
        "high": ARM == "high",
    },
    "relevel(factor(arm), ref='placebo')": {"high": ARM == "high", "low": ARM == "low"},
    "cut(age, 3)": {"(46.3,62.7]": (AGE > 46) & (AGE < 63), "(62.7,79]": AGE >= 63},
    "cut(age, c(30, 50, Inf), include.lowest=TRUE)": {"(50,Inf]": AGE > 50},
    "cut(age, c(-Inf, 50, 80), right=FALSE)": {"[50,80)": AGE >= 50},
    "C(band, Treatment('(60, 80]'))": {"(0, 45]": AGE <= 45, "(45, 60]": (AGE > 45) & (AGE <= 60)},
}


@pytest.mark.parametrize(("code", "columns"), FACTORS.items(), ids=FACTORS)
def test_factors_have_the_levels_that_they_do_in_r(code, columns):
    built = model(code)
    assert [label.partition("[T.")[2][:-2] for label in built.labels[1:]] == list(columns)
    assert_array_equal(built.dataset.matrices["mean"][:, 1:].T, list(columns.values()))


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("smoker * time", {"smoker": SMOKER, "time": TIME, "smoker:time": SMOKER * TIME}),
        ("0 + smoker", {"smoker[False]": ~SMOKER, "smoker[True]": SMOKER}),
        ("0 + I(age > 50)", {"I(age > 50)[False]": AGE <= 50, "I(age > 50)[True]": AGE > 50}),
        ("smoker:time", {"smoker[False]:time": ~SMOKER * TIME, "smoker[True]:time": SMOKER * TIME}),
        ("time %in% C(trt)", {"time:C(trt)[0]": TIME * (1 - TRT), "time:C(trt)[1]": TIME * TRT}),
    ],
)
def test_terms_have_the_columns_that_they_do_in_r(terms, columns):
    columns = columns if terms.startswith("0") else {"Intercept": np.ones(360)} | columns
    built = model(terms)
    assert built.labels == [f"b_mean[{name}]" for name in columns]
    assert_array_equal(built.dataset.matrices["mean"].T, list(columns.values()))


def test_true_and_false_are_a_factor_in_group_terms_and_smooths():
    assert_array_equal(
        model("(0 + smoker | id)").dataset.groupings[0].loadings, np.c_[~SMOKER, SMOKER]
    )
    for terms, curves in ("s(time, by=smoker)", 2), ("time + s(time, by=smoker)", 1):
        assert sum(label.startswith("sds") for label in model(terms).labels) == curves


@pytest.mark.parametrize(
    ("term", "in_r"),
    [
        (
            "splines::ns(age, 3)",
            [
                [0.15879413599, -0.4763824080, 0.3175882720],
                [0.01501248727, 0.5476958923, -0.3650452615],
                [-0.85, 0.57, 1.28],
            ],
        ),
        (
            "ns(age, knots=c(45, 60), Boundary.knots=c(35, 70))",
            [
                [0.27995438152, -0.9798403353, 0.6998859538],
                [0.04592006598, 0.5208797691, -0.3714474541],
                [-1.97435897436, 0.9102564103, 2.0641025641],
            ],
        ),
    ],
)
def test_natural_splines_are_those_of_r(term, in_r):
    """The values are from `predict(ns(...), c(20, 47, 90))` in R 4.6.1."""
    new = read_new(model(term).specification, pd.DataFrame({"age": [20, 47, 90]}))
    assert_allclose(new.matrices["mean"][:, 1:], in_r, atol=1e-9)


REFUSED = {
    "ifelse(is.na(age), 0, age)": "fill the column in the data",
    "I(age.fillna(0))": "fill the column in the data",
    "I(rank(age) > 100)": "depends on the other rows.* Compute it as a column",
    "I(age.rank() > 100)": "depends on the other rows",
    "I(age - age.groupby(id).transform('mean'))": "depends on the other rows",
    "I(age - age.rolling(2).mean())": "depends on the other rows",
    "I(age / age.size)": "depends on the other rows",
    "I(time %in% trt)": "depends on the other rows",
    "(0 + cumsum(time) | id)": "depends on the other rows",
    "s(lag(age))": "depends on the other rows",
    "offset(np.cumsum(time))": "depends on the other rows",
    "offset(age > median(age))": "learns from the rows",
    "np.arange(360)": "Make it a column",
    "age > 50": r"Put the code in I\(\)",
    "!smoker": r"Put the code in I\(\)",
    "age / 2": r"write I\(2 \* x\)",
    "(arm - 1)": "outside the brackets",
    "time %in% c(1, 2)": r"write I\(x %in% c",
    "time %in% (arm + trt)": "write x:a:b",
    "I(time == c(1, 2))": "write x %in% c",
    "I(age > quantile(age)[2])": "R counts from 1",
    "I(min(age, 50))": r"pmin\(x, 5\)",
    "I(mean(age))": "one value for all the rows",
    "I(time / time > 0.5)": "not a finite number in 60 rows",
    "I(if (smoker) 1 else 0)": r"ifelse\(x > 1, 1, 0\) for a choice",
    "I(day - min(day))": r"put it in as.numeric",
    "I(arm * 2)": "does not work on text",
    "I(factor(arm) > 'low')": r"as in ordered\(dose",
    "I(dose > 'huge')": "one of its levels, 'low', 'mid', 'high'",
    "cut(age, c(30, 50, 80))": r"no level for 12 rows .*include.lowest=TRUE",
    "factor(time, c(0, 1))": "no level for 240 rows",
    "factor(trt, labels='a')": "one label for each",
    "relevel(factor(time), 3)": "in quotes, as one of '0', '1'",
    "C(arm, contr.treatment(3))": r"write Treatment\(level\)",
    "C(arm, Treatment('none'))": "with a level that occurs",
    "bs(age, df=4, Boundary.knots=c(0, 99))": "lower_bound=0",
    "interaction(arm, trt)": "as in a:b",
    "cbind(age, time)": "a term of its own",
    "ar1(0 + time | id)": r"Write \(1 \+ x \| id\)",
    "as.foo(age)": "no function 'as.foo'",
    "sqr(age)": "Did you mean 'sqrt'",
    "data$age": "name each column on its own",
}


@pytest.mark.parametrize(("terms", "remedy"), REFUSED.items(), ids=REFUSED)
def test_a_refusal_says_what_to_write(terms, remedy):
    with pytest.raises(ab.InputError, match=remedy):
        model(terms)


@pytest.mark.parametrize(
    "code",
    [
        "ifelse(time / trt > 1, 1, 0)",
        "ifelse(time / trt, 1, 0)",
        "as.logical(time / trt)",
        "xor(time / trt, smoker)",
        "I(!(time / trt))",
        "I((time / trt) & age > 40)",
    ],
)
def test_a_condition_of_zero_over_zero_is_neither_true_nor_false(code):
    with pytest.raises(ab.InputError, match="rows"):
        model(code)


def test_a_median_is_that_of_the_fit():
    built, old = model("I(age > age.median())"), np.median(AGE) < AGE
    assert_array_equal(built.with_data(DATA[old]).dataset.matrices["mean"][:, 1], 1)


@pytest.mark.parametrize("data", [True, False])
def test_a_category_keeps_its_order_in_a_contrast(tmp_path, data):
    fit = chosen_fit(model("I(dose >= 'mid')"))
    fit.save(tmp_path / "fit", data=data)
    for source in fit, ab.load(tmp_path / "fit"):
        table = source.contrast("dose", levels=["low", "mid", "high"], data=DATA)
        assert table.estimate[0] == table.estimate[1] > 0.3
    assert fit.contrast("dose").estimate.nunique() == 1


def test_an_order_holds_for_a_level_that_no_row_has():
    built = model("I(dose >= 'mid')", DATA[DOSE != 1])
    assert_array_equal(
        built.with_data(DATA.astype({"dose": str})).dataset.matrices["mean"][:, 1], DOSE >= 1
    )


def test_levels_with_new_names_are_contrasted_by_the_columns_own():
    table = chosen_fit(model("factor(trt, c(0, 1), c('control', 'active'))")).contrast("trt")
    assert table[["trt", "reference"]].to_numpy().tolist() == [[1, 0]]


def test_a_contrast_is_with_the_reference_that_relevel_names():
    table = chosen_fit(model("relevel(factor(arm), ref='placebo')")).contrast("arm")
    assert table["reference"].tolist() == ["placebo", "placebo"]


def test_the_types_of_a_shared_fit_name_no_unordered_level():
    data = DATA.assign(chart=pd.Categorical(["AB"[n % 2] + f"-{n}" for n in SUBJECT]))
    assert "A-0" not in repr(model("chart.str.startswith('A')", data).specification)


def test_a_call_learns_from_every_row_that_has_its_column():
    data = DATA.assign(y=DATA.y.mask(AGE > 65), time=DATA.time.mask(AGE < 35))
    data["age"] = data.age.astype(object).mask(SUBJECT == 0).mask(SUBJECT == 50, "unknown")
    ages, used = AGE[SUBJECT % 50 > 0], (AGE >= 35) & (AGE <= 65)
    scaled = (AGE - ages.mean()) / ages.std(ddof=1)
    found = matrix("scale(age) + I(scale(age) * time)", data)
    assert_allclose(found[:, 1:], np.c_[scaled, scaled * TIME][used])


def test_trials_may_be_the_successes_plus_the_failures():
    data = DATA.assign(yes=DATA.y, no=TIME + 1)
    built = ab.Model("yes ~ trt", data, "binomial", trials="yes + no")
    totals = DATA.y + TIME + 1
    assert_array_equal(built.dataset.offsets["trials"], totals)
    written = built.specification.response.written(data, np.ones(360, int))
    assert_array_equal(written[["yes", "no"]].T, [np.ones(360), totals - 1])
    with pytest.raises(ab.InputError, match="plus a column of failures"):
        ab.Model("yes ~ trt", data, "binomial", trials="2 * yes")


@pytest.mark.parametrize(("pair", "trials"), [("y, time", r"y \+ time"), ("y, age - y", "age")])
def test_two_columns_of_a_response_become_trials(pair, trials):
    with pytest.raises(ab.InputError, match=f"write 'y ~ ...' with trials='{trials}'"):
        ab.Model(f"cbind({pair}) ~ trt", DATA, "binomial", trials=1)


@pytest.mark.parametrize("kind", [object, "category"])
def test_a_response_in_words(kind):
    def logistic(response, words):
        data = DATA.assign(cured=pd.Series(np.where(SMOKER, *words), dtype=kind))
        return ab.Model(f"{response} ~ trt", data, "binomial", trials=1).dataset.y

    assert_array_equal(logistic("cured", ["Yes", "no"]), SMOKER)
    assert_array_equal(logistic("I(cured == 'well')", ["well", "ill"]), SMOKER)
    with pytest.raises(ab.InputError, match=r"as in I\(cured == 'well'\)"):
        logistic("cured", ["well", "ill"])


@pytest.mark.parametrize("index", [["id", "time"], "y"])
def test_columns_in_the_index(index):
    with pytest.raises(ab.InputError, match=r"is in the data's index.*reset_index"):
        model("time + (1 | id)", DATA.set_index(index))


@pytest.mark.parametrize(
    ("offset", "noted"),
    [("weeks", True), ("weeks / 52", True), ("log(weeks)", False), ("log_weeks", False)],
)
def test_an_exposure_without_its_log_gets_a_note(offset, noted):
    data = DATA.assign(weeks=TIME + 1, log_weeks=np.log(TIME + 1))
    assert (f"write offset(log({offset}))" in repr(model(f"offset({offset})", data))) == noted
    logit = ab.Model(f"smoker ~ offset({offset})", data, "binomial", trials=1)
    assert "write offset" not in repr(logit)
