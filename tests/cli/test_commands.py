import io
import json
import signal
import subprocess
import sys

import pandas as pd
import pytest
from support import count_data, count_fit, needs_shared

import tfp_augbeta as ab
from experiments.shapes import SHARED
from tfp_augbeta.cli import main

COMMAND = [sys.executable, "-m", "tfp_augbeta"]


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    assert stop.value.code == 0
    return capsys.readouterr()


@pytest.fixture
def counts(tmp_path):
    count_data().to_csv(tmp_path / "counts.csv", index=False)
    return ["fit", str(tmp_path / "counts.csv"), "y ~ x + (1 | id)", "--family", "poisson"]


@pytest.mark.parametrize("style", ["csv", "json"])
def test_scripts_get_only_the_summary(capsys, counts, style):
    out, err = run(capsys, *counts, "--method", "advi", "--seed", 1, "--format", style)
    table = pd.read_csv(io.StringIO(out)) if style == "csv" else pd.DataFrame(json.loads(out))
    pd.testing.assert_frame_equal(table.set_index("label"), count_fit("advi").summary(), atol=1e-4)
    assert "200 rows" in err


@pytest.mark.slow
def test_the_demo_says_it_is_simulated_and_recovers_its_truth(capsys):
    out, err = run(capsys, "demo", "--method", "advi", "--format", "csv")
    table = pd.read_csv(io.StringIO(out))
    assert "simulated" in err
    assert ((table.estimate - table.truth) / table.sd).abs().max() < 3.5


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize(
    "arguments",
    [
        ["epilepsy89.csv", "nseizw ~ trt * studyweek + (1 | id)", "--family=nb2"],
        [
            "anz_qol.csv",
            "qol ~ C(treatment) * time + (1 | s | id)",
            "--family=beta_rectangular",
            "--precision=~ C(treatment) * time + (1 | s | id)",
            "--one=~ C(treatment) + (1 | s | id)",
        ],
    ],
    ids=["combined", "rectangular"],
)
def test_the_papers_models_converge_on_defaults(capsys, arguments):
    out, err = run(
        capsys, "fit", SHARED / "data" / arguments[0], *arguments[1:], "--seed=1", "--format=csv"
    )
    assert pd.read_csv(io.StringIO(out)).r_hat.max() <= 1.01
    assert "No problems found" in err


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_prints_the_draws_so_far_and_keeps_the_old_file(counts, tmp_path):
    (good := tmp_path / "good.fit").write_bytes(b"an earlier fit")
    with subprocess.Popen(
        [*COMMAND, *counts, "--draws=40000", "--progress", "--format=csv", f"--save={good}"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A test run started in the background has the signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        next(line for line in process.stderr if line.startswith("Sampling") and "25%" in line)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
    assert len(pd.read_csv(io.StringIO(out)).dropna()) == 3
    assert "interrupted after" in err
    assert "Traceback" not in err
    assert process.returncode == 130 and good.read_bytes() == b"an earlier fit"
    assert 10_000 <= len(ab.load(tmp_path / "good.interrupted-1.fit").draws()) / 4 < 40_000
