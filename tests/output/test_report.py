"""The report's content, what it keeps private, and how a browser shows it."""

import html
import os
import re
import shutil
import subprocess
from base64 import b64decode
from copy import replace
from functools import cache

import numpy as np
import pytest
from chosen_fits import chosen_fit, visits
from support import count_fit
from true_fits import fit_at, trial, true_fit

import tfp_augbeta as ab
from tfp_augbeta.output import sections
from tfp_augbeta.output.question import arm_and_time
from tfp_augbeta.spec.weak_spots import weak_spots

SCRIPT = "<script>document.title=1</script>"
CHROMIUM = shutil.which("chromium")


@cache
def private_fit():
    """Its ids and index say "secret", one subject is dropped, and one row is far out."""
    frame, effects = trial("poisson", 24)
    frame = frame.assign(id=frame.id.map("secret{:02}".format), y=frame.y.mask(frame.id == 23))
    frame.loc[7, "y"] = 987
    frame = frame.set_axis(frame.index.map("secretrow{}".format)).rename(columns={"trt": SCRIPT})
    model = ab.Model(f"y ~ `{SCRIPT}` * week + (1 | id)", frame, "poisson")
    return fit_at(model, effects[:23], [1, -0.4, 0.05, 0, 0.6], "nuts")


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    for rows in (False, True):
        private_fit().report(folder / f"{rows}.html", rows=rows)
    return {rows: folder / f"{rows}.html" for rows in (False, True)}


@pytest.fixture
def quickly(monkeypatch, tmp_path):
    """The words of a report that has no pictures."""
    monkeypatch.setattr(sections, "picture", lambda *arguments, **options: "")

    def write(fit, **options):
        fit.report(tmp_path / "page.html", **options)
        return words(tmp_path / "page.html")

    return write


def words(path):
    """The text of a page and of its pictures."""
    page = re.sub(r"(?s)<style>.*?</style>", "", path.read_text("utf-8"))
    pictures = [b64decode(code).decode() for code in re.findall(r'base64,([^"]*)"', page)]
    page = re.sub(r"</?(i|b|sub)>", "", page)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", "".join([page, *pictures]))).split())


def test_the_page_has_every_part(pages):
    text, fit = words(pages[False]), private_fit()
    assert f"log(mean) = β0 + β1 {SCRIPT} + β2 week + β3 {SCRIPT}:week + u1, id" in text
    assert "rows 144 138 6 levels of id 24 23 1" in text
    assert "half_student_t(3, 2.5)" in text
    assert f"β₂ {fit.summary().estimate['b_mean[week]']:.4f}" in text
    assert f"{-fit.contrast(SCRIPT, at={'week': 5}).estimate[0]:.3f}" in text
    assert f"{-fit.criteria().lpml:,.1f}" in text
    assert re.search(r"predictive checks are flagged: [^.]*dispersion", text)
    assert all(problem in text for problem in fit.diagnostics.problems)


def test_individuals_appear_only_when_asked_for(pages):
    hidden, shown = words(pages[False]), words(pages[True])
    assert "secret" not in hidden
    assert not re.search(r"(?<![\d.,])987\b", hidden)
    assert "secretrow7 secret01 987" in shown
    assert "Rows dropped: secretrow138" in shown
    for picture in ("Row of the data", "Smooth of all rows", "Effect on mean"):
        assert picture in shown
        assert picture not in hidden


def with_records(terms):
    """Each patient has a record number, and patient 0 alone has the first kind and the last."""
    frame = trial("poisson", 12)[0]
    frame = frame.assign(mrn=frame.id.map("secret{:02}".format), y=frame.y * (frame.id > 0))
    kind = np.where(frame.id % 4 < 2, "mild", "severe")
    frame["first"], frame["last"] = (np.where(frame.id, kind, at) for at in ("asecret", "zsecret"))
    model = ab.Model(
        f"y ~ {terms}", frame if "id" in terms else frame.drop(columns="id"), "poisson"
    )
    fit = fit_at(model, np.zeros(12), np.full(len(model.labels), 0.1), "nuts")
    problems = tuple(weak_spots(model.specification, model.dataset))
    return ab.Fit(model, replace(fit.posterior, problems=problems))


def test_record_numbers_are_left_out_of_the_text_and_the_pictures(tmp_path):
    with_records("mrn + week").report(tmp_path / "page.html")
    text = words(tmp_path / "page.html")
    assert "secret" not in text and "b_mean[week]" in text
    assert "could describe one person: 12." in text


@pytest.mark.parametrize(
    ("terms", "left_out"),
    [
        ("last + trt + (1 | id)", 1),
        ("first + trt + (1 | id)", 3),
        ("last * week + trt + (1 | id)", 2),
        ("trt + I(last == 'zsecret') + (1 | id)", 1),
        ("C(last, Treatment('zsecret')) + trt + (1 | id)", 3),
        ("trt + last + s(week, by=last, k=3) + (1 | id)", 3),
    ],
)
def test_a_level_of_one_patient_is_left_out(quickly, terms, left_out):
    text = quickly(with_records(terms))
    assert "secret" not in text and "b_mean[trt]" in text
    assert f"could describe one person: {left_out}." in text


def test_a_contrast_leaves_out_a_level_or_a_subgroup_of_one_patient(quickly):
    fit = with_records("first + trt + (1 | id)")
    text = quickly(fit, contrasts=["first", {"variable": "trt", "by": "last"}])
    assert "secret" not in text and "severe mild" in text and "1 mild 0" in text
    for by in ("id", "mrn"):
        with pytest.raises(ab.InputError, match="rows=True"):
            quickly(fit, contrasts={"variable": "trt", "by": by})
    assert "asecret" in quickly(fit, contrasts="first", rows=True)


def test_naming_the_people_brings_back_a_factor_with_many_levels(quickly):
    assert "b_mean[mrn[T.secret01]]" in quickly(with_records("mrn + week"), subject="row")


def test_naming_the_people_settles_the_weights_of_the_contrasts(quickly):
    frame = visits(24).rename(columns={"id": "mrn"}).assign(y=np.arange(96) % 5)
    fit = chosen_fit(ab.Model("y ~ trt + (1 | mrn) + (1 | rater)", frame, "poisson"), draws=8)
    with pytest.raises(ab.InputError, match="subject="):
        quickly(fit, contrasts="trt")
    assert "The difference in the mean" in quickly(fit, contrasts="trt", subject="mrn")


def test_the_page_runs_and_fetches_nothing(pages):
    page = pages[True].read_text("utf-8")
    assert "<script" not in page
    assert {link[:1] for link in re.findall(r'href="([^"]*)"', page)} == {"#"}
    assert {source[:5] for source in re.findall(r'src="([^"]*)"', page)} == {"data:"}


def test_scores_have_their_masses_and_chosen_contrasts(quickly):
    fit = true_fit("beta_rectangular", trial("beta", 20))
    text = quickly(fit, contrasts=[{"variable": "trt", "kind": "ratio", "what": "mean"}], level=0.9)
    assert "P(y = 1) = one / (1 + zero + one)" in text
    assert "y ~ beta_rectangular(mean, precision, alpha), given 0 < y < 1" in text
    assert "The ratio of the parameter \u2018mean\u2019" in text
    assert "Intervals have probability 90%" in text


def test_a_fit_without_its_data_reports_what_it_can(quickly, tmp_path):
    private_fit().save(tmp_path / "fit", data=False)
    shared = ab.load(tmp_path / "fit")
    text = quickly(shared, contrasts={"variable": SCRIPT, "levels": [0, 1], "at": {"week": 2}})
    assert text.count("This needs the data") == 3
    assert "b_mean[week]" in text
    assert "The difference in the mean of y" in text
    with pytest.raises(ab.InputError, match="rows=True"):
        quickly(shared, rows=True)


def test_too_few_draws_leave_out_the_checks_and_the_influence(quickly):
    frame, effects = trial("poisson", 20)
    text = quickly(fit_at(ab.Model("y ~ (1 | id)", frame, "poisson"), effects, [1, 0.6], draws=8))
    assert "This needs at least" in text
    assert "need at least 41 draws" in text


def test_a_default_contrast_that_cannot_be_made_costs_only_its_section(quickly):
    frame, effects = trial("poisson", 20)
    model = ab.Model("y ~ note + (1 | id)", frame.assign(note=frame.trt), "poisson")
    assert "None are shown" in quickly(fit_at(model, effects, [1, -0.4, 0.6]))


@pytest.mark.slow
def test_maximum_likelihood_has_no_priors_and_no_influence(quickly):
    fit = count_fit("ml")
    text = quickly(fit)
    assert "uses no priors" in text
    assert f"AIC {fit.aic:.2f}" in text
    assert "upper tail" in text
    assert "LPML" not in text


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("week + trt", ("trt", None)),
        ("C(week) * trt", ("trt", "week")),
        ("C(trt) * bs(week, df=3)", ("trt", "week")),
        ("week", (None, None)),
    ],
)
def test_the_default_contrast_is_of_the_arm(terms, expected):
    frame, effects = trial("poisson", 20)
    model = ab.Model(f"y ~ {terms} + (1 | id)", frame, "poisson")
    assert arm_and_time(fit_at(model, effects, np.ones(len(model.labels)))) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": "no"}, "True or False"),
        ({"level": 95}, "level"),
        ({"contrasts": "arm"}, "not a covariate"),
        ({"contrasts": [3]}, "must be a name"),
        ({"contrasts": {"variable": SCRIPT, "kinds": "ratio"}}, "Did you mean 'kind'"),
        ({"time": "day"}, "not a covariate"),
    ],
)
def test_a_refused_report_leaves_the_old_page(tmp_path, options, message):
    path = tmp_path / "page.html"
    path.write_text("old")
    with pytest.raises(ab.InputError, match=message):
        private_fit().report(path, **options)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


# The probe frames the page at a phone's width, which a browser's window cannot be as narrow as.
PROBE = """<iframe src="page.html" width="360" onload="
const page = this.contentDocument, root = page.documentElement;
document.body.textContent = [
  page.title, page.scripts.length, root.scrollWidth <= root.clientWidth,
  [...page.images].filter(image => image.naturalWidth).length + ' pictures',
].join('|')"></iframe>"""


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
def test_a_browser_shows_every_picture_within_a_phones_width(pages, tmp_path):
    page = shutil.copy(pages[True], tmp_path / "page.html")
    (tmp_path / "probe.html").write_text(PROBE)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [CHROMIUM, *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "probe.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert f"A model of y|0|true|{page.read_text('utf-8').count('<img')} pictures" in shown


def test_notes_that_name_no_values_are_shown_without_the_rows(tmp_path):
    data = visits(40).assign(sex=lambda frame: frame.id // 2 % 2, y=np.arange(160) % 7)
    fit = chosen_fit(ab.Model("y ~ trt + sex + time + (1 | id)", data, "poisson"))
    request = {"variable": "trt", "by": "sex", "at": {"time": 50}}
    fit.report(tmp_path / "a.html", contrasts=[request])
    page = (tmp_path / "a.html").read_text()
    assert "Imposed by the model" in page and "have time from" not in page
