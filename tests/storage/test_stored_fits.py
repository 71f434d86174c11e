"""Fits that an earlier release saved open whole. `stored_fits.py` says how they were made."""

import json

import pytest
from storage.stored_fits import FOLDER, answers, own_code

import tfp_augbeta as ab
from tfp_augbeta.storage import container
from tfp_augbeta.storage.migrations import upgrade

WITH_DATA = ["dropout", "ordered_beta", "own_family"]


def opened(name):
    from tfp_augbeta.backend.runtime import tfd

    return ab.load(FOLDER / f"{name}.fit", **own_code(tfd) if name == "own_family" else {})


@pytest.mark.parametrize("name", [*WITH_DATA, "dropout_shared"])
def test_a_stored_fit_gives_the_answers_that_it_gave_when_it_was_saved(name):
    found, expected = answers(opened(name)), json.loads((FOLDER / f"{name}.json").read_text())
    assert list(found) == list(expected)
    for question, table in expected.items():
        assert list(found[question]) == list(table), question
        for column, values in table.items():
            estimated = question != "data" and isinstance(values[0], float)
            wanted = pytest.approx(values, rel=1e-9) if estimated else values
            assert found[question][column] == wanted, (question, column)


@pytest.mark.parametrize("name", WITH_DATA)
def test_saving_a_stored_fit_again_only_adds_the_newer_fields(name, tmp_path):
    ab.load(FOLDER / f"{name}.fit").save(tmp_path / "again.fit")
    old = upgrade(container.read(FOLDER / f"{name}.fit"), 1)
    new = container.read(tmp_path / "again.fit")
    assert json.loads(new.pop("model.json")) == json.loads(old.pop("model.json"))
    assert new == old
