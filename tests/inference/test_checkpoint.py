"""A run that stops anywhere goes on to the draws that it would have made."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import numpy as np
import pytest
from support import count_data, count_model

import tfp_augbeta as ab
from tfp_augbeta import cli
from tfp_augbeta.inference import float_precision, run
from tfp_augbeta.inference.mcmc import checkpoint, warmup
from tfp_augbeta.inference.mcmc.chains import Chains
from tfp_augbeta.inference.mcmc.checkpoint import Checkpoint

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tfp_augbeta.FitWarning")]
SHORT = {"chains": 2, "draws": 60, "seed": 3}


class Stop(BaseException):
    pass


@contextmanager
def stopping_when(condition):
    """Stop after the first save whose state meets the condition."""
    save = Checkpoint.save

    def watched(self, state, pieces):
        save(self, state, pieces)
        if condition(state):
            raise Stop

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Stop):
        patch.setattr(Checkpoint, "save", watched)
        yield


def assert_same_fit(fit, other):
    ours, theirs = fit.posterior, other.posterior
    assert (ours.details, ours.problems) == (theirs.details, theirs.problems)
    np.testing.assert_equal(ours.values, theirs.values)
    np.testing.assert_equal(ours.statistics, theirs.statistics)
    np.testing.assert_equal(ours.effects(), theirs.effects())


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    path = tmp_path_factory.mktemp("finished") / "run"
    return path, count_model().fit(checkpoint=path, **SHORT)


@pytest.fixture
def copied(finished, tmp_path):
    return shutil.copy(finished[0], tmp_path / "copy")


def test_a_killed_command_resumes_to_the_same_draws_with_its_own_seed(tmp_path, monkeypatch):
    count_data().to_csv(table := tmp_path / "counts.csv", index=False)
    path, saved = tmp_path / "run", tmp_path / "fit"
    arguments = ["fit", str(table), "y ~ x + (1 | id)", "--family", "poisson", "--thin", "1"]
    arguments += ["--chains", "2", "--draws", "2000", "--warmup", "80", "--checkpoint", str(path)]
    command = [sys.executable, "-m", "tfp_augbeta", *arguments, "--progress"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.startswith("Sampling") and "25%" in line for line in process.stderr)
        finally:
            process.kill()
    advance, made = Chains.advance, []
    monkeypatch.setattr(Chains, "advance", lambda *given: made.append(given[1]) or advance(*given))
    with pytest.raises(SystemExit, match="0"):
        cli.main([*arguments, "--save", str(saved)])
    resumed = ab.load(saved)
    assert 0 < sum(made) <= 1500
    whole = resumed.model.fit(chains=2, draws=2000, warmup=80, thin=1, seed=resumed.seed)
    assert_same_fit(resumed, whole)


def test_a_stop_after_every_save_changes_nothing(tmp_path, monkeypatch):
    """Through a corrected metric, jumps, a restart and a doubling."""
    advance = Chains.advance

    def diverging(self, count, stepping):
        stretch = advance(self, count, stepping)
        stretch.statistics["diverging"][0, 0] = count == 4 and stepping.step > 0.25
        return stretch

    monkeypatch.setattr(Chains, "advance", diverging)
    monkeypatch.setattr(warmup, "_FAR", 0)
    monkeypatch.setattr(warmup, "_WINDOWS", (25, 25))
    monkeypatch.setattr(warmup, "_missed", lambda x: True)
    monkeypatch.setattr("tfp_augbeta.inference.mcmc.nuts._wants_more", lambda _, d, s: d.thin < 2)
    settings = {"chains": 2, "draws": 12, "seed": 1}
    whole = count_model().fit(**settings)
    assert (whole.diagnostics.thin, whole.diagnostics.jumps) == (2, True)
    assert whole.diagnostics.warmup > 50
    for _ in range(5 + 5 + 1 + 6):
        with stopping_when(lambda state: True):
            count_model().fit(checkpoint=tmp_path / "run", **settings)
        monkeypatch.setattr(run, "fit_variational", None)
    assert_same_fit(count_model().fit(checkpoint=tmp_path / "run", **settings), whole)


def test_a_change_to_float64_is_remembered(tmp_path, monkeypatch):
    monkeypatch.setattr(float_precision, "holds_at_draws", lambda *_: False)
    whole = count_model().fit(**SHORT)
    with stopping_when(lambda state: "stepping" in state):
        count_model().fit(checkpoint=tmp_path / "run", **SHORT)
    monkeypatch.setattr(run, "fit_variational", None)
    assert_same_fit(count_model().fit(checkpoint=tmp_path / "run", **SHORT), whole)
    assert whole.diagnostics.dtype == "float64"


def test_a_failed_float32_check_is_still_reported_after_a_stop(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, stopping_when(lambda state: "stepping" in state):
        patch.setattr(float_precision, "holds_at_draws", lambda *_: False)
        count_model().fit(checkpoint=tmp_path / "run", dtype="float32", **SHORT)
    fit = count_model().fit(checkpoint=tmp_path / "run", dtype="float32", **SHORT)
    assert fit.diagnostics.problems[0].startswith("Float32 disagrees")


def test_a_finished_checkpoint_gives_the_fit_without_sampling(finished, copied, monkeypatch):
    assert_same_fit(finished[1], count_model().fit(**SHORT))
    monkeypatch.setattr(Chains, "advance", None)
    assert_same_fit(count_model().fit(checkpoint=copied, **SHORT), finished[1])


def test_a_save_that_fails_halfway_leaves_the_one_before(finished, tmp_path, monkeypatch):
    write = Checkpoint._write

    def full(self, document, content):
        write(self, document, content)
        if document == "state" and "stepping" in content[0]:
            raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as patch, pytest.raises(ab.InputError, match="disk is full"):
        patch.setattr(Checkpoint, "_write", full)
        count_model().fit(checkpoint=tmp_path / "run", **SHORT)
    monkeypatch.setattr(run, "fit_variational", None)
    assert_same_fit(count_model().fit(checkpoint=tmp_path / "run", **SHORT), finished[1])


def test_a_save_writes_no_more_as_the_draws_grow(tmp_path, monkeypatch):
    pack, save, sizes = checkpoint.container.pack, Checkpoint.save, [0]

    def measured(name, document):
        members = pack(name, document)
        sizes[-1] += sum(map(len, members.values()))
        return members

    monkeypatch.setattr(checkpoint.container, "pack", measured)
    monkeypatch.setattr(Checkpoint, "save", lambda *given: sizes.append(0) or save(*given))
    count_model().fit(checkpoint=tmp_path / "run", chains=2, draws=400, warmup=50, thin=1, seed=1)
    assert len(sizes) == 1 + 5 + 20
    assert sizes[-1] < 1.01 * sizes[6]


def refused(path, message, model=None, **settings):
    before = path.read_bytes()
    with pytest.raises(ab.InputError, match=message):
        (model or count_model()).fit(checkpoint=path, **SHORT | settings)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "setting",
    [
        {"seed": 4},
        {"draws": 61},
        {"chains": 3},
        {"warmup": 80},
        {"thin": 1},
        {"dtype": "float64"},
        {"device": "cpu"},
        {"batched": True},
    ],
)
def test_other_settings_are_refused(copied, setting):
    [(name, value)] = setting.items()
    refused(copied, f"has {name}=.*, not {value!r}", **setting)


def test_another_model_or_other_data_are_refused(copied):
    refused(copied, "other model", count_model(priors={"sd": "exponential(1)"}))
    refused(copied, "other data or terms", count_model(formula="y ~ 1 + (1 | id)"))
    for column in ("y", "x", "id"):
        data = count_data()
        data.loc[7, column] += 1
        refused(copied, "other data", count_model().with_data(data))


def test_another_density_under_the_same_name_is_refused(copied, monkeypatch):
    """As when the code of a user's own family has changed."""
    levelled = float_precision.levelled

    def shifted(*given):
        arrays, geometry = levelled(*given)
        return arrays._replace(origin=arrays.origin + 0.001), geometry

    monkeypatch.setattr(float_precision, "levelled", shifted)
    refused(copied, "another log density")


def test_other_files_are_left_alone(finished, tmp_path):
    finished[1].save(path := tmp_path / "fit")
    refused(path, "is not a checkpoint")
    for text in ("x", "id,y\n" * 500):
        path.write_text(text)
        refused(path, "is not a checkpoint")
    with closing(sqlite3.connect(path := tmp_path / "patients.db")) as database:
        database.execute("CREATE TABLE members (name TEXT)")
    refused(path, "is not a checkpoint")
    for bad in (tmp_path, tmp_path / "no" / "folder"):
        with pytest.raises(ab.InputError, match="Cannot write"):
            count_model().fit(checkpoint=bad)


def test_damage_is_found(copied):
    content = copied.read_bytes()
    copied.write_bytes(content[: len(content) // 2])
    refused(copied, "is damaged")
    copied.write_bytes(content.replace(b'"restarts": []', b'"restarts": {}'))
    refused(copied, "is damaged")


def test_a_checkpoint_in_use_is_refused(copied):
    def meanwhile(self, snapshot):
        with pytest.raises(ab.InputError, match="Another fit is using"):
            count_model().fit(checkpoint=copied, **SHORT)
        raise Stop

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Stop):
        patch.setattr(Chains, "restore", meanwhile)
        count_model().fit(checkpoint=copied, **SHORT)
