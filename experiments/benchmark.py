"""Time this package beside its peers, one whole process at a time. Leave the machine idle.

    python -m experiments.benchmark --peers PEERS_PYTHON [--rscript RSCRIPT] [NAME ...]

Each record is appended to the results file as it is made, so a stopped run carries on where it
was; delete the file to start a new one. docs/speed.md has the method.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from experiments import cases
from experiments.processes import ROOT, record_of
from experiments.shapes import SHAPES, SHARED
from experiments.tables import SAMPLERS, print_tables

LAPLACE_CASES = ("paper", "ls1", "german")


def measure(options: argparse.Namespace, name: str, who: str, seed: int) -> dict:
    ours = sys.executable, "-m", "experiments.ours", name, seed
    if who == "glmmTMB":
        with tempfile.TemporaryDirectory() as folder:
            cases.frame(name, seed).to_csv(file := Path(folder) / "case.csv", index=False)
            kind = "count" if name == "german" else "proportion"
            return record_of(options.rscript, SHARED / "peers" / "glmmtmb.R", file, kind)
    commands = {
        "nuts": ours,
        "advi": (*ours, "advi"),
        "ml": (*ours, "ml"),
        "nuts, 4 chains": (*ours, "nuts", 4),
        "twin": (options.peers, "-m", "experiments.twin", name, seed),
    }
    peer = options.peers, SHARED / "peers" / "run_peer.py", who, name, seed
    return record_of(*commands.get(who, peer))


def contenders(options: argparse.Namespace, name: str, seed: int, records: list[dict]) -> list[str]:
    if name in SHAPES:
        return ["nuts", "twin"] if seed <= options.shape_seeds else []
    peers = list(options.samplers)
    if seed > 1 and not options.all:
        first = [r for r in records if (r["name"], r["seed"]) == (name, 1) and r["who"] in peers]
        peers = [max(first, key=lambda record: record["ess_per_second"])["who"]]
    others = ["glmmTMB"] * (name in LAPLACE_CASES and options.rscript is not None)
    others += ["ml"] + ["nuts, 4 chains"] * (seed == 1) if name == "german" else []
    return ["nuts", "advi", *peers, *others]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", default=[*cases.CASES, *SHAPES])
    parser.add_argument("--peers", required=True, help="a Python that has the peers installed")
    parser.add_argument("--rscript", help="an Rscript that has glmmTMB")
    parser.add_argument("--samplers", nargs="+", choices=SAMPLERS, default=SAMPLERS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--shape-seeds", type=int, default=1)
    parser.add_argument("--all", action="store_true", help="rerun every peer, not only the best")
    parser.add_argument("--results", type=Path, default=ROOT / "experiments/results/speed.jsonl")
    options = parser.parse_args()
    options.results.parent.mkdir(parents=True, exist_ok=True)
    options.results.touch()
    records = [json.loads(line) for line in options.results.read_text().splitlines()]
    for seed in range(1, options.seeds + 1):
        for name in options.names:
            for who in contenders(options, name, seed, records):
                key = {"name": name, "who": who, "seed": seed}
                if not any(key.items() <= record.items() for record in records):
                    records.append(measure(options, name, who, seed) | key)
                    with options.results.open("a") as file:
                        print(json.dumps(records[-1]), file=file)
                    print(*key.values(), records[-1]["seconds"], file=sys.stderr, flush=True)
    print_tables(records)


if __name__ == "__main__":
    main()
