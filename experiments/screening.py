"""Time a screen of null outcomes beside a loop of glmmTMB, as whole processes on the same cores.

    python -m experiments.screening [--rscript RSCRIPT] [--model NAME] [--outcomes 200]

Each outcome has 300 subjects and 5 visits, its own parameters and missing values, and no effect
of treatment. Both sides read one CSV file and fit the same model. Leave the machine idle.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.processes import ROOT, record_of

SUBJECTS, VISITS = 300, 5
MEAN = "{outcome} ~ trt * time + (1 | id)"
# glmmTMB has its mass at zero, and no correlation across formulas.
MODELS = {
    "augmented": {
        "family": "beta",
        "precision": "~ trt * time + (1 | id)",
        "zero": "~ trt + (1 | id)",
        "resolution": 0,
    },
    "beta": {"family": "beta"},
    "nb2": {"family": "nb2"},
}


def null_outcomes(model: str, count: int, seed: int) -> pd.DataFrame:
    """Drawn with NumPy alone, so that they also check the package's densities."""
    subject, visit = np.divmod(np.arange(SUBJECTS * VISITS), VISITS)
    columns = {"id": subject, "trt": subject % 2, "time": visit}
    for number in range(count):
        random = np.random.default_rng([seed, number])
        effects = random.normal(size=(3, SUBJECTS))[:, subject]
        level = random.uniform(-1, 1) + 0.1 * visit + random.uniform(0.4, 0.9) * effects[0]
        if model == "nb2":
            shape = random.uniform(1, 5)
            y = random.poisson(np.exp(1 + level) * random.gamma(shape, 1 / shape, len(level)))
        else:
            spread = random.uniform(2.3, 3.3) + 0.5 * effects[1] * (model == "augmented")
            mean, precision = 1 / (1 + np.exp(-level)), np.exp(spread)
            y = random.beta(mean * precision, (1 - mean) * precision).clip(1e-9, 1 - 1e-9)
        if model == "augmented":
            y[random.logistic(size=len(y)) < random.uniform(-2.5, -1.5) + 1.2 * effects[2]] = 0
        columns[f"y{number}"] = np.where(random.random(len(y)) < 0.05, np.nan, y)
    return pd.DataFrame(columns)


def ours(file: str, model: str, workers: int, seed: int) -> dict:
    import tfp_augbeta as ab

    data = ab.read_table(file)
    design = ab.Model(MEAN, data, **MODELS[model])
    table = ab.screen(design, data.columns[3:], seed=seed, workers=workers)
    nulls = table[table["label"].str.contains("trt", na=False)]
    main = nulls[nulls["label"] == "b_mean[trt:time]"]
    return {
        "missed": ((nulls["lower"] > 0) | (nulls["upper"] < 0)).mean(),
        "intervals": len(nulls),
        "discoveries": int((nulls["fdr"] < 0.05).sum()),
        "not_ok": table.loc[~table["ok"], "outcome"].nunique(),
        "estimate": dict(zip(main["outcome"], main["estimate"], strict=True)),
        "sd": dict(zip(main["outcome"], main["sd"], strict=True)),
    }


def timed(*command: object) -> dict:
    """CPU time includes that of the command's own workers."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    record = record_of(*command)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return record | {"seconds": seconds, "cpu_seconds": sum(after[:2]) - sum(before[:2])}


def compared(options: argparse.Namespace, seed: int) -> pd.DataFrame:
    """A row for each side. `gap` is the most that one estimate differs, in standard errors."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "outcomes.csv"
        null_outcomes(options.model, options.outcomes, seed).to_csv(file, index=False)
        command = sys.executable, "-m", "experiments.screening", *sys.argv[1:]
        records = {"screen": timed(*command, "--file", file, "--seeds", seed)}
        if options.rscript:
            script = ROOT / "experiments" / "screening.R"
            arguments = file, options.model, options.workers
            mine, theirs = records["screen"], timed(options.rscript, script, *arguments)
            gaps = pd.Series(mine["estimate"]) - pd.Series(theirs["estimate"])
            mine["gap"] = (gaps / pd.Series(theirs["sd"])).abs().max()
            mine["lead"], records["glmmTMB"] = theirs["seconds"] / mine["seconds"], theirs
    return pd.DataFrame(records).T.drop(columns=["estimate", "sd"]).infer_objects()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rscript", help="an Rscript that has glmmTMB")
    parser.add_argument("--model", choices=MODELS, default="augmented")
    parser.add_argument("--outcomes", type=int, default=200)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--file", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.file:
        print(json.dumps(ours(options.file, options.model, options.workers, *options.seeds)))
        return
    table = pd.concat({seed: compared(options, seed) for seed in options.seeds}, names=["seed"])
    print(table.round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
