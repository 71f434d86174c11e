"""What the package does to the process that it runs in."""

import gc
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from importlib import import_module

import pytest

import tfp_augbeta as ab
from tfp_augbeta.backend import cores, runtime
from tfp_augbeta.inference import run
from tfp_augbeta.workflows.journal import Journal
from tfp_augbeta.workflows.runner import Runner

HOST_PROGRAM = """
import gc, json, os, sys
import numpy as np

gc.set_threshold(1500, 9, 8)
calls = []
for name in "disable", "freeze":
    setattr(gc, name, lambda name=name: calls.append(name))

import tfp_augbeta as ab
from tfp_augbeta.backend.runtime import tf

extras = "matplotlib", "matplotlib.pyplot", "scipy.io", "scipy.signal"
seen = {"loaded": [name for name in extras if name in sys.modules]}
ab.Model("y ~ 1", {"y": [3, 1, 4, 1, 5, 9, 2, 6]}, "poisson").fit("ml")
seen |= {
    "collector": [calls, gc.isenabled(), gc.get_threshold()],
    "variables": [name for name in ("XLA_FLAGS", "TF_CPP_MIN_LOG_LEVEL") if name in os.environ],
    "level": tf.get_logger().level,
    "tf32": tf.config.experimental.tensor_float_32_execution_enabled(),
}

import keras
from keras.src.utils import audio_dataset_utils as audio

images = np.zeros((1, 8, 8, 3), "uint8")
keras.visualization.plot_image_gallery(images, path="gallery.png")
seen["patch"] = type(keras.src.visualization.plot_bounding_box_gallery.patches.Patch()).__name__
audio.wavfile.write("tone.wav", 8000, np.ones(80, "int16"))
seen["samples"] = len(audio.signal.resample(audio.wavfile.read("tone.wav")[1], 40))

import matplotlib.pyplot, scipy.signal
seen["real"] = all(os.path.isfile(vars(sys.modules[name])["__file__"]) for name in extras)
print(json.dumps(seen))
"""


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """Run a program that fits a model and then uses Keras, and give what it saw."""
    folder = tmp_path_factory.mktemp("host")
    kept = {k: v for k, v in os.environ.items() if k not in runtime._START_UP_VARIABLES}
    options = {"cwd": folder, "env": kept | {"MPLBACKEND": "agg"}, "text": True}
    done = subprocess.run([sys.executable, "-c", HOST_PROGRAM], capture_output=True, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) | {"folder": folder, "stderr": done.stderr}


@pytest.mark.slow
def test_the_collector_is_never_disabled_or_frozen_and_keeps_its_thresholds(host):
    assert host["collector"] == [[], True, [1500, 9, 8]]


@pytest.mark.slow
def test_a_fit_is_silent_though_the_variables_and_the_log_level_are_as_found(host):
    assert (host["variables"], host["level"], host["stderr"]) == ([], 0, "")


@pytest.mark.slow
def test_tensor_float_32_is_off(host):
    assert host["tf32"] is False


@pytest.mark.slow
def test_keras_loads_its_plots_and_audio_only_when_they_are_used(host):
    assert host["loaded"] == []
    assert (host["folder"] / "gallery.png").read_bytes().startswith(b"\x89PNG")
    assert (host["patch"], host["samples"], host["real"]) == ("Patch", 40, True)


def collector():
    return gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()


@pytest.mark.parametrize("young", [0, 700, 10**8])
@pytest.mark.parametrize("fails", [False, True])
def test_the_imports_threshold_is_put_back(young, fails):
    found = gc.get_threshold()
    gc.set_threshold(young)
    try:
        before = collector()
        with pytest.raises(ImportError) if fails else nullcontext(), runtime._fewer_collections():
            assert gc.isenabled()
            assert gc.get_threshold()[0] == (runtime._IMPORT_THRESHOLD if young == 700 else young)
            if fails:
                raise ImportError
        assert collector() == before
    finally:
        gc.set_threshold(*found)


def test_two_fits_in_threads_leave_the_collector_alone_even_when_they_fail(monkeypatch):
    before, during, both = collector(), [], threading.Barrier(2, timeout=60)

    def failing(*_):
        both.wait()
        during.append(collector())
        raise ab.FitError("The search broke down.")

    monkeypatch.setattr(run, "maximum_likelihood", failing)
    model = ab.Model("y ~ 1", {"y": [3, 1, 4, 1, 5, 9, 2, 6]}, "poisson")
    with ThreadPoolExecutor(2) as pool:
        fits = [pool.submit(model.fit, "ml") for _ in range(2)]
    assert [type(fit.exception()) for fit in fits] == [ab.FitError] * 2
    assert [*during, collector()] == [before] * 3


def test_the_users_own_variables_are_kept(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "theirs")
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    with pytest.raises(ImportError), runtime._variables_set(runtime._START_UP_VARIABLES):
        assert (os.environ["XLA_FLAGS"], os.environ["TF_CPP_MIN_LOG_LEVEL"]) == ("theirs", "3")
        raise ImportError
    assert os.environ["XLA_FLAGS"] == "theirs" and "TF_CPP_MIN_LOG_LEVEL" not in os.environ


def test_tensorflow_warns_of_the_users_calls_and_not_of_ours(caplog, monkeypatch):
    monkeypatch.setattr(cores, "_threads", 1)
    logger = runtime.tf.get_logger()
    cores.on_all_cores(logger.warning, ["our warning"])
    cores.on_all_cores(logger.error, ["our error"])
    logger.warning("their warning")
    assert caplog.messages == ["our error", "their warning"]


def test_another_thread_can_import_a_module_that_is_deferred(tmp_path, monkeypatch):
    (tmp_path / "costly").mkdir()
    (tmp_path / "costly" / "__init__.py").write_text("")
    (tmp_path / "costly" / "part.py").write_text("answer = 42")
    monkeypatch.syspath_prepend(tmp_path)
    with runtime._imports_deferred(("costly",)), ThreadPoolExecutor(1) as pool:
        stand_in = import_module("costly")
        assert pool.submit(import_module, "costly.part").result().answer == 42
    assert sys.modules["costly"] is not stand_in and stand_in.part.answer == 42


@pytest.mark.parametrize(("threads", "here"), [(1, True), (2, False)])
def test_one_thread_means_the_callers_own(threads, here, monkeypatch):
    monkeypatch.setattr(cores, "_threads", threads)
    found = cores.on_all_cores(lambda item: (item, threading.current_thread()), iter(range(5)))
    assert [item for item, _ in found] == [0, 1, 2, 3, 4]
    assert all((thread is threading.current_thread()) == here for _, thread in found)


@pytest.mark.slow
@pytest.mark.parametrize(("workers", "threads"), [(1, 4), (2, 2)])
def test_workers_share_out_the_cores(workers, threads, monkeypatch):
    def job(_):
        from tfp_augbeta.backend import cores

        return cores._threads

    monkeypatch.setattr("loky.cpu_count", lambda: 4)
    runner = Runner(None, workers, False, "cpu")
    assert runner.run("", job, ["0", "1"], int, Journal(None, 1, {})) == [threads] * 2


KILLED = """
import time
from tfp_augbeta.workflows.journal import Journal
from tfp_augbeta.workflows.runner import Runner

def job(_):
    print("started", flush=True)
    time.sleep(120)

Runner(None, 1, False, "cpu").run("", job, ["0"], int, Journal(None, 1, {}))
"""


@pytest.mark.slow
def test_workers_end_when_their_parent_is_killed():
    """The output closes only when every process that holds it has ended."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", KILLED], **pipes) as parent:
        assert parent.stdout.readline().strip() == b"started"
        parent.kill()
        parent.communicate(timeout=60)


POOLS = """
import multiprocessing
import tfp_augbeta as ab

def model():
    return ab.Model("y ~ 1", {"y": [3, 1, 4, 1, 5, 9, 2, 6]}, "poisson")

def fit():
    return model().fit("ml").summary()["estimate"].iloc[0]

def simulate():
    return model().simulate(seed=1)

if __name__ == "__main__":
    here = fit()
    for method, job in ("fork", fit), ("fork", simulate), ("forkserver", fit), ("spawn", fit):
        with multiprocessing.get_context(method).Pool(1) as pool:
            try:
                print(pool.apply_async(job).get(timeout=200) == here)
            except RuntimeError as error:
                print(error)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_child_process_fits_or_is_told_to_spawn(tmp_path):
    (script := tmp_path / "pools.py").write_text(POOLS)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    fitting, simulating, *others = done.stdout.splitlines()
    assert "'spawn'" in fitting and "'spawn'" in simulating
    assert others == ["True", "True"]


@pytest.mark.slow
def test_an_unknown_xla_flag_is_named_as_it_ends_the_process():
    command = [sys.executable, "-c", "import tfp_augbeta.backend.runtime"]
    options = {"env": os.environ | {"XLA_FLAGS": "--xla_misspelt"}, "text": True}
    done = subprocess.run(command, capture_output=True, **options)
    assert done.returncode and "--xla_misspelt" in done.stderr


def test_the_threads_follow_a_containers_quota(monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 1)
    monkeypatch.setattr(cores, "_usable_cores", cores._usable_cores.__wrapped__)
    monkeypatch.setattr(cores, "_threads", None)
    threads = cores.on_all_cores(lambda _: threading.current_thread(), range(4))
    assert set(threads) == {threading.current_thread()}
