"""The written format follows its own table, and not the classes in memory."""

import re
from copy import replace
from dataclasses import fields, make_dataclass
from pathlib import Path

import pytest

from tfp_augbeta.storage import container, format1
from tfp_augbeta.storage.format1 import POSTERIOR, RECORDS, VALUES
from tfp_augbeta.storage.migrations import upgrade
from tfp_augbeta.storage.values import attributes, written_fields

FOLDER = Path(__file__).parent
FILES = sorted(FOLDER.rglob("*.fit"))


def names_in_memory(record):
    return sorted(field.name for field in fields(record.python_type))


@pytest.mark.parametrize("kind", RECORDS)
def test_each_attribute_of_a_record_is_written_once(kind):
    record = RECORDS[kind]
    assert sorted(record.fields.values()) == names_in_memory(record), "Update storage/format1.py."


def test_each_attribute_of_the_posterior_is_written_once():
    assert sorted([*POSTERIOR.fields.values(), "effects"]) == names_in_memory(POSTERIOR)


def test_the_written_fields_are_the_documented_ones():
    page = (FOLDER.parents[1] / "docs" / "files.md").read_text().partition("#### Records")[2]
    rows = [re.findall(r"`\$?(\w+)`", line) for line in page.splitlines() if line[:4] == "| `$"]
    documented = {kind: names for kind, *names in rows}
    assert documented == {kind: list(record.fields) for kind, record in RECORDS.items()}


def renamed(record):
    """The same record for a class whose name, attributes and order of attributes all differ."""
    new = {name: f"new_{attribute}" for name, attribute in record.fields.items()}
    twin = make_dataclass("Renamed", reversed(new.values()), frozen=True)
    return replace(record, python_type=twin, fields=new)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_renaming_classes_and_attributes_leaves_the_file_unchanged(path, monkeypatch):
    members = upgrade(container.read(path), 1)
    model = container.unpack("model", members)
    before = container.pack("model", model)
    for kind, record in RECORDS.items():
        monkeypatch.setitem(RECORDS, kind, renamed(record))
    twin = container.unpack("model", members)
    assert twin.new_response.new_expression == model.response.expression
    assert container.pack("model", twin) == before

    record, content = renamed(POSTERIOR), container.unpack("posterior", members)
    written = written_fields(record, record.python_type(**attributes(record, content)))
    assert container.pack("posterior", written).items() <= members.items()


def test_the_stored_files_hold_every_kind():
    documents = (
        content.decode()
        for path in FILES
        for member, content in container.read(path).items()
        if member.endswith(".json")
    )
    found = {kind for text in documents for kind in re.findall(r'"\$(\w+)":', text)}
    assert found == {*RECORDS, *VALUES, format1.ARRAY, format1.BUILT_IN_FAMILY}
