"""A file for sharing, and a report, hold no value that one person alone has at a range's end."""

from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from chosen_fits import chosen_fit, visits
from pandas.testing import assert_frame_equal

import tfp_augbeta as ab
from tfp_augbeta.output import sections

DOSES = ["secret-a", "low", "mid", "secret-b", "high", "secret-c"]
DATA = visits(30, 12).assign(
    y=lambda d: np.arange(len(d)) % 5,
    age=lambda d: (60 + 9 * d.age).round(4),
    years=lambda d: np.where(d.id == 3, 95, 40 + d.id // 2),
    day=lambda d: pd.Timestamp("2024-01-31") + pd.to_timedelta(d.id + 7 * d.time, "D"),
    dose=lambda d: pd.Categorical(np.where(d.trt, "high", "low"), DOSES, ordered=True),
    chart=lambda d: pd.Categorical(d.id.map("secret{:02}".format), ordered=True),
)
LEAVING = DATA.query("time < 9 or id > 9")


def fit_of(terms, data=DATA, **keywords):
    return chosen_fit(ab.Model(f"y ~ {terms}", data, "poisson", **keywords), draws=20)


@pytest.fixture
def shared(tmp_path):
    def loaded_and_content(fit):
        fit.save(tmp_path / "shared.fit", data=False)
        with ZipFile(tmp_path / "shared.fit") as archive:
            content = b"".join(map(archive.read, archive.namelist()))
        return ab.load(tmp_path / "shared.fit"), content

    return loaded_and_content


@pytest.mark.parametrize(
    ("term", "remedy"),
    [
        ("bs(age, df=4)", "lower_bound= and upper_bound="),
        ("bs(log(age), df=4, lower_bound=3)", "upper_bound="),
        ("cr(years, df=3, constraints='center')", "upper_bound="),
        ("ns(age, df=2)", "Boundary.knots="),
        ("cut(age, 2)", "round breaks"),
        ("cut(age, quantile(age, c(0, 0.5, 1)), include.lowest=TRUE)", "in place of quantile"),
        ("I(age - min(age))", "in place of min"),
        ("I(years / years.max())", "in place of years.max"),
        ("I(years / np.ptp(years))", "in place of np.ptp"),
        ("I(age - max(age[trt == 1]))", "in place of max"),
        ("as.numeric(day - min(day))", "in place of min"),
        ("(0 + I(age / max(age)) | site)", "in place of max"),
        ("I(chart > 'secret14')", "Merge rare levels"),
        ("as.numeric(ordered(id))", "Merge rare levels"),
    ],
)
def test_a_term_that_keeps_one_persons_value_is_refused(shared, term, remedy):
    with pytest.raises(ab.InputError, match=f"single out an individual.*{remedy}"):
        shared(fit_of(f"{term} + (1 | id)"))


def test_so_is_a_value_from_a_dropped_row_or_from_the_first_data(shared):
    terms, oldest = "I(years / max(years)) + (1 | id)", DATA.id == 3
    dropped = fit_of(terms, DATA.assign(y=DATA.y.mask(oldest)))
    moved = chosen_fit(fit_of(terms).model.with_data(DATA[~oldest]))
    for fit in (dropped, moved):
        with pytest.raises(ab.InputError, match="in place of max"):
            shared(fit)


def test_the_formula_of_dropout_is_checked(shared):
    def leaving(terms):
        return fit_of("(1 | id)", LEAVING, dropout=ab.Dropout(terms, "time", range(12)))

    with pytest.raises(ab.InputError, match="upper_bound="):
        shared(leaving("~ bs(age, df=3)"))
    content = shared(leaving("~ bs(time, df=3) + s(age) + dose"))[1]
    assert np.float64(DATA.age.max()).tobytes() not in content and b"secret" not in content


@pytest.mark.parametrize(
    "terms",
    [
        "bs(time, df=4) + cut(time, 3) + I(years - min(years))",
        "bs(years, df=3, lower_bound=18, upper_bound=95) + scale(age) + poly(x, 2)",
        "ns(age, df=2, Boundary.knots=c(20, 100)) + I(age > median(age))",
        "s(age, by=arm) + s(x) + s(years) + s(time)",
    ],
)
def test_round_or_common_ends_are_shared(shared, terms):
    fit = fit_of(f"{terms} + (1 | id)")
    loaded, content = shared(fit)
    ends = [*DATA.groupby("arm").age.agg(["min", "max"]).stack(), DATA.x.min(), DATA.x.max()]
    assert not [e for e in ends if np.float64(e).tobytes() in content or str(e).encode() in content]
    assert_frame_equal(loaded.predict(DATA[:24]), fit.predict(DATA[:24]))


@pytest.mark.parametrize(
    ("terms", "ordered"),
    [
        ("dose", True),
        ("I(dose >= 'mid')", True),
        ("as.numeric(dose)", True),
        ("as.numeric(dose)", False),
        ("offset(1 * (dose > 'mid'))", True),
        ("(0 + dose | rater)", True),
    ],
)
def test_unused_levels_are_left_out(shared, terms, ordered):
    data = DATA if ordered else DATA.assign(dose=DATA.dose.cat.as_unordered())
    fit, new = fit_of(f"{terms} + (1 | id)", data), DATA[:24].astype({"dose": str})
    loaded, content = shared(fit)
    assert b"secret" not in content
    assert_frame_equal(loaded.predict(new), fit.predict(new))


def test_a_report_does_not_spell_out_the_breaks_of_one_persons_age(tmp_path, monkeypatch):
    monkeypatch.setattr(sections, "picture", lambda *arguments, **options: "")
    monkeypatch.setattr(sections.Sections, "influence", lambda self: {"unavailable": "."})
    fit = fit_of("trt + cut(age, 2) + cut(time, 2) + (1 | id)")
    bands = fit.specification.predictors[0].design.levels
    for rows in (False, True):
        fit.report(tmp_path / "report.html", rows=rows)
        page = (tmp_path / "report.html").read_text()
        assert (bands["cut(age, 2)"][1] in page) == rows and bands["cut(time, 2)"][1] in page
