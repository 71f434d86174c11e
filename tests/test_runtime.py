"""What the package does to the process that it runs in."""

import gc
import subprocess
import sys
import threading
import weakref

import pytest

from tfp_augbeta.backend import cores
from tfp_augbeta.backend.runtime import collector_paused
from tfp_augbeta.workflows.journal import Journal
from tfp_augbeta.workflows.runner import Runner


def test_a_small_fit_counts_no_frozen_objects_and_leaves_its_garbage_young(monkeypatch):
    class Cycle:
        pass

    monkeypatch.setattr(gc, "get_freeze_count", None)
    with collector_paused():
        cycle = Cycle()
        cycle.itself, left = cycle, weakref.ref(cycle)
        del cycle
    gc.collect(0)
    assert gc.isenabled() and left() is None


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


@pytest.mark.slow
def test_modules_that_were_hidden_from_keras_can_be_imported():
    code = (
        "import tfp_augbeta.backend.runtime, matplotlib, tensorflow.keras; from scipy import signal"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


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
