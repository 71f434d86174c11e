"""The benchmark's records as the tables of docs/speed.md. Figures are medians over seeds."""

from collections import defaultdict
from statistics import geometric_mean, median

import numpy as np

from experiments.cases import CASES
from experiments.shapes import SHAPES

SAMPLERS = ("stan", "numpyro", "nutpie")
type Runs = dict[str, list[dict]]


def typical(records: list[dict], key: str) -> float:
    return median(record[key] for record in records)


def rate(records: list[dict]) -> str:
    if not records:
        return "not run"
    return f"{typical(records, 'ess_per_second'):.3g} ({typical(records, 'seconds'):.1f} s)"


def lead(runs: Runs, peers: tuple[str, ...]) -> float:
    best = max(typical(runs[peer], "ess_per_second") for peer in peers if runs[peer])
    return typical(runs["nuts"], "ess_per_second") / best


def advi_errors(runs: Runs) -> list[str]:
    """The worst over parameters and seeds, against NUTS."""
    pairs = [(a, n) for a in runs["advi"] for n in runs["nuts"] if a["seed"] == n["seed"]]
    shifts = [np.subtract(a["mean"], n["mean"]) / n["sd"] for a, n in pairs]
    ratios = [np.divide(a["sd"], n["sd"]) for a, n in pairs]
    return [f"{np.abs(shifts).max():.2f}", f"{np.min(ratios):.2f} to {np.max(ratios):.2f}"]


def verdict(records: list[dict]) -> str:
    sampled = sum(bool(record.get("sampled")) for record in records)
    note = f", by NUTS in {sampled} of {len(records)}" * bool(sampled)
    return ("flagged" if any(record["problems"] for record in records) else "ok") + note


def print_table(header: list[str], rows: list[list[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows] if rows else []:
        print("| " + " | ".join(map(str, row)) + " |")
    print()


def print_tables(records: list[dict]) -> None:
    by_name: dict[str, Runs] = defaultdict(lambda: defaultdict(list))
    for record in records:
        by_name[record["name"]][record["who"]].append(record)
    # A stopped run may have reached only some of a name's contenders.
    by_name = {
        name: runs
        for name, runs in by_name.items()
        if runs["nuts"] and any(runs[peer] for peer in (*SAMPLERS, "twin"))
    }
    cases = {name: by_name[name] for name in CASES if name in by_name}
    print_table(
        [
            "case",
            "tfp_augbeta",
            "Stan",
            "NumPyro",
            "nutpie",
            "lead",
            "bulk ESS",
            "tail ESS",
            "NUTS",
        ],
        [
            [name, *(rate(runs[who]) for who in ("nuts", *SAMPLERS)), f"{lead(runs, SAMPLERS):.1f}"]
            + [f"{typical(runs['nuts'], key):.0f}" for key in ("min_ess", "min_tail_ess")]
            + [verdict(runs["nuts"])]
            for name, runs in cases.items()
        ],
    )
    if cases:
        leads = [lead(runs, SAMPLERS) for runs in cases.values()]
        print(f"Geometric mean of the leads: {geometric_mean(leads):.1f}\n")
    print_table(
        ["case", "ADVI, s", "NUTS, s", "glmmTMB, s", "worst mean, in sds", "ratio of sds", "ADVI"],
        [
            [name]
            + [
                f"{typical(runs[w], 'seconds'):.1f}" if runs[w] else ""
                for w in ("advi", "nuts", "glmmTMB")
            ]
            + [*advi_errors(runs), verdict(runs["advi"])]
            for name, runs in cases.items()
        ],
    )
    if "paper" in cases:
        print(f"ADVI again on paper: {typical(cases['paper']['advi'], 'refit_seconds')} s")
    if runs := cases.get("german", {}).get("ml"):
        print(f"Maximum likelihood on german: {typical(runs, 'seconds')} s")
    for name, runs in cases.items():
        first = runs["nuts"][0]
        print(f"Criteria on {name}: {first['criteria_seconds']} s after {first['seconds']} s")
    for record in cases.get("german", {}).get("nuts, 4 chains", []):
        print(f"Peak memory on german, 4 chains: {record['peak_megabytes']} MB\n")
    print_table(
        [
            "shape",
            "tfp_augbeta",
            "NumPyro",
            "lead",
            "divergences",
            "NUTS",
        ],
        [
            [
                name,
                rate(runs["nuts"]),
                rate(runs["twin"]),
                f"{lead(runs, ('twin',)):.1f}",
                " / ".join(str(sum(r["divergences"] for r in runs[w])) for w in ("nuts", "twin")),
                verdict(runs["nuts"]),
            ]
            for name, runs in by_name.items()
            if name in SHAPES
        ],
    )
