"""The reference lists every public name and no other, and the docs' links lead somewhere."""

import re
from dataclasses import fields
from inspect import isfunction, signature

import pytest
from typer.main import get_command

import tfp_augbeta as ab
from experiments.worked import DOCS
from tfp_augbeta.analysis.loo.criteria import Criteria
from tfp_augbeta.cli import app
from tfp_augbeta.workflows.study import Study

LISTED = re.findall(r"^\| \[`(.*?)`\]", (DOCS / "reference.md").read_text("utf-8"), re.MULTILINE)
INTERNAL = {"model.dataset", "fit.dataset", "criteria.replacing"}
ECHOES = {"criteria.leave_out", "criteria.estimator", "criteria.notes", "study.seed"}


def test_the_reference_is_complete():
    owners = {
        "ab.": ab.__all__,
        "ab.plots.": ab.plots.__all__,
        "ab.distributions.": ab.distributions.__all__,
        "model.": dir(ab.Model),
        "fit.": [*dir(ab.Fit), "model"],
        "criteria.": dir(Criteria) + [field.name for field in fields(Criteria)],
        "study.": dir(Study) + [field.name for field in fields(Study)],
        "tfp-augbeta ": get_command(app).commands,
    }
    public = {owner + name for owner in owners for name in owners[owner] if name[0] != "_"}
    assert sorted(LISTED) == sorted(public - INTERNAL - ECHOES)


def test_every_public_call_has_a_signature():
    """Reading one evaluates its annotations, which must not name a type that is never imported."""
    owners = ab, ab.plots, ab.Model, ab.Fit, Criteria, Study
    found = [getattr(owner, name) for owner in owners for name in dir(owner) if name[0] != "_"]
    calls = [call for call in found if isfunction(call) or call in owners[2:]]
    assert len(calls) > 40
    assert all(signature(call).parameters for call in calls)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted(DOCS.glob("*.md")), ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = DOCS / name if name else page
        assert target.is_file(), name
        assert not anchor or anchor in anchors(target), (name, anchor)
