"""A run that is stopped gives one message, which says how to resume."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import count_data

import tfp_augbeta as ab
from tfp_augbeta.workflows.journal import Journal
from tfp_augbeta.workflows.runner import Runner

KEYS = ["0", "1", "2"]
posix = pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")


def test_an_interrupt_without_a_file_says_how_to_keep_one():
    def job(number):
        if number == 2:
            raise KeyboardInterrupt
        return number

    message = r"2 of 3 had finished, and are not kept.* resume="
    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt, match=message):
        Runner(pool, None, False, "cpu").run("", job, KEYS, int, Journal(None, 1, {}))


@posix
@pytest.mark.slow
def test_a_killed_worker_leaves_a_run_that_resumes(tmp_path):
    def job(number):
        return os.kill(os.getpid(), signal.SIGKILL) if number == 2 else number

    path = tmp_path / "run.jsonl"
    with pytest.raises(ab.FitError, match=r"killed.* 2 of 3 had finished.*run\.jsonl.* resume"):
        Runner(None, 1, False, "cpu").run("", job, KEYS, int, Journal(path, 1, {}))
    with ThreadPoolExecutor(1) as pool:
        again = Runner(pool, None, False, "cpu")
        assert again.run("", lambda _: "new", KEYS, int, Journal(path, 1, {})) == [0, 1, "new"]


@posix
@pytest.mark.slow
def test_ctrl_c_in_a_screen_gives_one_message(tmp_path):
    """The signal goes to the workers too, as from a terminal, while they are still starting."""
    count_data().to_csv(tmp_path / "counts.csv", index=False)
    flags = ["--family=poisson", "--outcomes=y", "--progress", f"--resume={tmp_path / 'run'}"]
    with subprocess.Popen(
        [sys.executable, "-m", "tfp_augbeta", "screen", tmp_path / "counts.csv", "y ~ x", *flags],
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        # A test run started in the background has the signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        assert "0%" in process.stderr.readline()
        time.sleep(0.3)
        os.killpg(process.pid, signal.SIGINT)
        (message,) = process.stderr.read().splitlines()
    assert process.returncode == 130
    assert "0 of 1 had finished" in message and "again to resume" in message
