"""A row predicts the same alone, among others, in other types, and after saving and loading."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from chosen_fits import chosen_fit
from numpy.testing import assert_allclose

import tfp_augbeta as ab

ROWS = 240


def stored_as(*types):
    return [lambda column, kind=kind: column.astype(kind) for kind in types]


def text(column):
    return column.astype(object).map(str)


def plain(column):
    return pd.Series(column.tolist(), column.index)


def reversed_category(column):
    """An order that contradicts the fit's, with only the levels that occur."""
    column = column.astype("category").cat.remove_unused_categories()
    return column.cat.reorder_categories(column.cat.categories[::-1], ordered=True)


# The ways that a fit's columns may be stored, and the further ways that new rows' may be.
FITTED = {
    "x": stored_as(float, "float32", "Float64", "float64[pyarrow]", object),
    "n": stored_as(int, "uint8", "Int16", float, object),
    "flag": stored_as(bool, "boolean", "bool[pyarrow]", object),
    "arm": stored_as(object, "str", "string", "category"),
    "code": stored_as(object, "str"),
    "visit": stored_as("category"),
    "dose": [lambda column: column],
    "band": [lambda column: column, lambda column: column.cat.as_unordered(), plain],
    "day": [
        *stored_as("datetime64[s]", "datetime64[ns]"),
        lambda column: column.dt.date,
        lambda column: column.dt.tz_localize("Europe/Berlin"),
    ],
}
ANY = [text, plain, reversed_category, *stored_as(object)]
NEW = {
    "x": [*FITTED["x"], lambda column: text(column).map(Decimal)],
    "n": FITTED["n"],
    "flag": [*FITTED["flag"], *stored_as(int, float)],
    "arm": FITTED["arm"],
    "code": [*FITTED["code"], *stored_as(int, float)],
    "visit": stored_as(int, float, "Int64"),
    "dose": stored_as("str"),
    "band": [lambda column: text(column).str.replace(" ", "")],
    "day": [*stored_as("datetime64[ms]"), lambda column: column.dt.to_period("D")],
}
# A formula takes at most one term of each column, so that no two are aliased.
TERMS = {
    "x": [
        *("x", "scale(x)", "poly(x, 2)", "ns(x, 3)", "bs(x, df=4)", "s(x, k=4)", "cut(x, 3)"),
        *("I(x > x.median())", "I((x - mean(x)) / sd(x))", "pmin(x, quantile(x, 0.8))"),
        "cut(x, quantile(x, c(0, 0.4, 1)), include.lowest=TRUE)",
        "s(I(x - np.min(x)), k=4)",
    ],
    "n": ["n", "C(n)", "I(n^9 / 1e9)", "I(n %in% 2:3)", "I(n / max(n))", "relevel(factor(n), '3')"],
    "flag": ["flag", "I(!flag)", "factor(flag)", "as.numeric(flag)", "ifelse(flag, 'a', 'b')"],
    "arm": [
        *("arm", "C(arm, contr.sum)", "relevel(arm, 'placebo')", "as.numeric(factor(arm))"),
        *("I(arm == 'low')", "factor(arm, labels=c('a', 'a', 'b'))"),
    ],
    "code": ["code", "I(code >= '2')", "as.numeric(code)", "I(code %in% c(2, 10))"],
    "visit": ["visit", "as.numeric(visit)", "I(visit == 6)", "as.numeric(as.character(visit))"],
    "dose": ["dose", "I(dose >= 'mid')", "I(dose < max(dose))", "as.numeric(dose)"],
    "band": ["band", "C(band, Treatment('(40, 60]'))", "I(band == '(40, 60]')"],
    "day": [
        *("as.numeric(day - min(day))", "I(day > '2024-02-15')", "C(day.dt.month)"),
        *("I(day > median(day))", "scale(as.numeric(day))"),
    ],
}
OFFSETS = ["log(n)", "0.3 * (dose > 'low')", "ifelse(!flag & code == '1', 0.5, 0)", "x / 100"]
TRIALS = ["n + 2", "3 + (dose >= 'mid')", "3 + flag + (day < '2024-02-01')"]


def trial(random):
    """Some responses are missing, so the rows that a formula learns from are not all fitted."""
    doses = ["low", "mid", "high"]
    frame = {
        "id": np.arange(ROWS) // 6,
        "x": random.normal(50, 9, ROWS).round(2),
        "n": random.integers(1, 6, ROWS),
        "flag": random.random(ROWS) < 0.5,
        "arm": random.choice(["placebo", "low", "high"], ROWS),
        "code": random.choice(["1", "2", "10"], ROWS),
        "visit": pd.Categorical(random.choice([0, 6, 12], ROWS), [12, 0, 6]),
        "dose": pd.Categorical(random.choice(doses, ROWS), doses, ordered=True),
        "band": pd.cut(random.uniform(6, 99, ROWS), [5, 40, 60, 100]),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(90, size=ROWS), "D"),
        "y": np.where(random.random(ROWS) < 0.1, np.nan, random.integers(4, size=ROWS)),
    }
    return pd.DataFrame(frame)


def stored(frame, ways, random, more=()):
    chosen = {name: random.choice([*options, *more]) for name, options in ways.items()}
    return frame.assign(**{name: way(frame[name]) for name, way in chosen.items()})


def random_model(data, random):
    terms = [str(random.choice(TERMS[name])) for name in random.permutation(list(TERMS))]
    smooths = [term for term in terms if term.startswith("s(")]
    first, second, slope, zero, *others = (term for term in terms if term not in smooths)
    parts = [
        str(random.choice(["0", "1"])),
        first + random.choice([" * ", " + ", " / "]) + second,
        *others[:2],
        *smooths,
        f"offset({random.choice(OFFSETS)})",
        f"({random.choice(['0', '1'])} + {slope} | id)",
    ]
    trials = {"trials": str(random.choice(TRIALS))} if random.random() < 0.5 else {}
    family = "binomial" if trials else "poisson"
    return ab.Model(f"y ~ {' + '.join(parts)}", data, family, zero=f"~ {zero}", **trials)


@pytest.mark.parametrize("seed", range(12))
def test_a_row_predicts_the_same_in_any_frame(seed, tmp_path):
    random = np.random.default_rng(seed)
    data = trial(random)
    model = random_model(stored(data, FITTED, random), random)
    # Small coefficients keep the means off their limits, where a wrong row would not show.
    sizes = {label: 0.01 for label in model.labels if label.startswith(("b_", "sd_"))}
    fit = chosen_fit(model, sizes, spread=0.002, draws=4)
    fit.save(tmp_path / "trial.fit")
    loaded = ab.load(tmp_path / "trial.fit")

    def predicted(source, rows=None):
        return source.predict(rows, effects="subject", draws=True)

    expected = predicted(fit).dropna()
    among = expected.sample(12, random_state=random).index
    for source in fit, loaded:
        for rows in among, among[:1], among[1:2]:
            new = stored(data.loc[rows].drop(columns="y"), NEW, random, ANY)
            assert_allclose(predicted(source, new), expected.loc[rows], rtol=1e-9)
    assert_allclose(predicted(loaded, model.data).loc[expected.index], expected, rtol=1e-9)
