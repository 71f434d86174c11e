"""A damaged, newer or hostile file gets a message, and none of its code is run."""

import json
import os
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from saved_fits import count_fit_of, trial

import tfp_augbeta as ab
from tfp_augbeta.storage import container

FIT = count_fit_of("count ~ arm + log(age) + offset(log(days)) + (1 + sqrt(time) | id)")
TOUCH = "open('touched', 'w')"


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FIT.save("trial.fit")
    return tmp_path / "trial.fit"


def rewrite(path, member, old, new):
    members = container.read(path)
    assert old.encode() in members[member]
    members[member] = members[member].replace(old.encode(), new.encode())
    container.write(path, members)


def test_damage_is_reported_or_harmless(path):
    whole, random = path.read_bytes(), np.random.default_rng(0)
    refused = 0
    for place in random.integers(len(whole), size=40):
        path.write_bytes(whole[:place])
        with pytest.raises(ab.InputError, match="damaged"):
            ab.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:
            loaded = ab.load(path)
        except ab.InputError:
            refused += 1
        else:
            pd.testing.assert_frame_equal(loaded.draws(), FIT.draws())
    assert refused > 20


@pytest.mark.parametrize(
    ("member", "old", "new", "message"),
    [
        ("header.json", '"version": 1', '"version": 2', "newer .* 'format 2'"),
        ("model.json", '"hurdle"', '"censored"', "newer .* 'censored'"),
        ("model.json", '"$node"', '"$smooth"', "newer .* 'smooth'"),
        ("model.json", '"poisson"', '"os:system"', "newer .* 'os:system'"),
        ("header.json", '"version": 1', '"version": 0', "not a saved fit"),
        ("header.json", "tfp-augbeta fit", "other", "not a saved fit"),
        ("data.json", "placebo", "low", "its data have changed"),
        ("posterior.json", "b_mean[Intercept]", "b", "draws are not those of its model"),
        ("effects.json", "P-0003", "P-9999", "effects are not those of its groups"),
    ],
)
def test_content_is_checked(path, member, old, new, message):
    rewrite(path, member, old, new)
    with pytest.raises(ab.InputError, match=message):
        ab.load(path)


def test_only_a_field_that_joined_the_format_later_may_be_absent(path):
    rewrite(path, "model.json", ',\n    "closed": false', "")
    assert ab.load(path).specification.response.closed is False
    rewrite(path, "model.json", ',\n    "hurdle": false', "")
    with pytest.raises(ab.InputError, match=r"damaged.*lacks the field 'hurdle'"):
        ab.load(path)


def test_effects_are_matched_by_label(path):
    for old, new in ("P-0000", "?"), ("P-0001", "P-0000"), ("?", "P-0001"):
        rewrite(path, "effects.json", old, new)
    swapped = ab.load(path).posterior.effects()["id"][:, :, [1, 0, 2]]
    np.testing.assert_equal(swapped, FIT.posterior.effects()["id"][:, :, :3])


def test_a_pickled_array_is_refused(path):
    members = container.read(path)
    np.save("objects.npy", np.array([print]), allow_pickle=True)
    container.write(path, members | {"model/0.npy": path.with_name("objects.npy").read_bytes()})
    with pytest.raises(ab.InputError, match=r"damaged.*allow_pickle"):
        ab.load(path)


@pytest.mark.parametrize("place", ["log(age)", "log(days)", "sqrt(time)", '"count"'])
@pytest.mark.parametrize(
    "code",
    [
        f"I({TOUCH})",
        "np.save('touched', 1)",
        "I(age.to_csv('touched'))",
        "I(age.where(exec))",
        "I(age[print])",
        f"I([{TOUCH} for _ in age])",
        "I(().__class__)",
        "scale(age, _state=1)",
    ],
)
def test_code_outside_the_list_is_refused_unrun(path, place, code):
    text = json.dumps(code)
    rewrite(path, "model.json", place, text if place.startswith('"') else text[1:-1])
    with pytest.raises(ab.InputError, match=r"trust=True|Cannot evaluate"):
        ab.load(path)
    assert os.listdir() == ["trial.fit"]


@pytest.mark.parametrize(
    "code",
    [
        f'''scale(age, center="#'" != """\\"+str({TOUCH})+\\"""")''',
        f"""center(age + ("'+" == "+str({TOUCH})+"))""",
    ],
)
def test_text_that_looks_like_code_is_not_run(path, code):
    rewrite(path, "model.json", "log(age)", json.dumps(code)[1:-1])
    with pytest.raises(ab.InputError):
        ab.load(path)
    assert os.listdir() == ["trial.fit"]


def test_a_name_that_looks_like_code_is_not_run(path):
    FIT.save(path, data=False)
    rewrite(path, "model.json", '"terms": "1 + arm', f'"terms": "1 + `{TOUCH}`')
    rewrite(path, "model.json", '"arm": [', f'"{TOUCH}": [')
    with pytest.raises(ab.InputError):
        ab.load(path).model.with_data(trial())
    name = '''"+str(open('touched', 'w'))+"'''
    data = trial().assign(**{name: 1.0})
    count_fit_of(f"count ~ offset(`{name}` + time)", data).save(path)
    assert name in ab.load(path).data
    assert os.listdir() == ["trial.fit"]


def test_other_code_needs_trust(path):
    fit = count_fit_of("count ~ np.hypot(age, time)")
    fit.save(path)
    with pytest.raises(ab.InputError, match=r"np.hypot.*trust=True"):
        ab.load(path)
    np.testing.assert_equal(ab.load(path, trust=True).dataset.matrices, fit.dataset.matrices)


def test_the_unpacked_size_is_limited(path):
    with ZipFile(path, "a") as archive:
        archive.writestr("data/99.npy", b"")
        archive.getinfo("data/99.npy").file_size = 5 * 10**9
    with pytest.raises(ab.InputError, match="the limit is 4,000 MB"):
        ab.load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ab.InputError, match="No space left"):
        count_fit_of().save(path)
    assert path.read_bytes() == before and os.listdir() == ["trial.fit"]


def test_saving_again_keeps_a_file_private(path):
    path.chmod(0o600)
    mode = path.stat().st_mode
    FIT.save(path)
    assert path.stat().st_mode == mode


@pytest.mark.parametrize("place", [".", "absent/trial.fit", "trial.fit/inside"])
def test_bad_paths(path, place):
    with pytest.raises(ab.InputError, match="Cannot write"):
        FIT.save(place)
    with pytest.raises(ab.InputError, match="Cannot read"):
        ab.load(place)
