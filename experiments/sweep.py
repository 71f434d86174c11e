"""Look for fits that are wrong and say that they are ok, among random models.

    python -m experiments.sweep [--seed 1] [--designs 60] [--data-sets 5] [--most-rows 40000]

Each design gives several data sets, with true values of their own. ADVI, as `fit` and `screen` run
it, is compared with 4,000 draws of NUTS. Maximum likelihood is compared with a fit on many
Gauss-Hermite nodes. All are compared with the truth. The run resumes from its file in `--out`.
"""

import time
from collections.abc import Callable, Iterator
from copy import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

import tfp_augbeta as ab
from experiments.options import markdown, parser_for
from experiments.random_models import Design, data_sets, draw_design
from tfp_augbeta.inference.settings import check_settings
from tfp_augbeta.workflows.journal import Journal
from tfp_augbeta.workflows.outcomes import SharedDesign, general_recipe
from tfp_augbeta.workflows.runner import FAILURES, Runner

MOST_SHIFT, LEAST_WIDTH = 0.5, 0.8  # Past either, a fit is wrong.
MOST_SCREENED_ROWS = 2500  # On more, `fit` itself has little to spend beyond what a screen does.
REFERENCE_NODES = {"intercept": 64, "slope": 16, "nested": 24, "crossed": 10}
# These can have no finite posterior mean, so they are compared on the log scale.
LOGGED = ("shape", "precision", "dispersion")


def table_of(fit: ab.Fit) -> pd.DataFrame:
    """Each label's estimate, sd and 95% interval, on the scale of the comparison."""
    if fit.method == "ml":
        table = fit.summary()
        own, ends = table.index.isin(LOGGED), ["estimate", "lower", "upper"]
        table.loc[own, "sd"] /= table["estimate"]
        table.loc[own, ends] = np.log(table.loc[own, ends])
        return table
    draws = fit.draws().apply(lambda column: np.log(column) if column.name in LOGGED else column)
    ends = {"lower": draws.quantile(0.025), "upper": draws.quantile(0.975)}
    return pd.DataFrame({"estimate": draws.mean(), "sd": draws.std(), **ends})


def _width(table: pd.DataFrame, fit: ab.Fit) -> pd.Series:
    """A Wald interval is measured on the scale where it is symmetric, and so by its sd."""
    return table["sd"] if fit.method == "ml" else table["upper"] - table["lower"]


def errors(fit: ab.Fit, reference: ab.Fit) -> dict:
    """The largest shift in the reference's sds, and the least ratio of the intervals' widths."""
    ours, right = table_of(fit), table_of(reference)
    shifts = ((ours["estimate"] - right["estimate"]) / right["sd"]).abs().dropna()
    widths = (_width(ours, fit) / _width(right, reference)).dropna()
    found = {"shift": shifts.max(), "width": widths.min()}
    return found | {"worst": [shifts.idxmax(), widths.idxmin()]} if len(widths) else {}


def as_screened(model: ab.Model, seed: int) -> ab.Fit:
    """The fit that a screen makes of one outcome."""
    design = SharedDesign(general_recipe(model), model.data, [])
    settings = check_settings(model.specification, "advi", *[None] * 5, seed, "cpu", None)
    own = model.data[["y"]].set_axis(design.own, axis=1)
    return design.fit(own, replace(settings, brisk=True))[0]


def _timed(method: str, call: Callable[[], ab.Fit], truth: dict) -> tuple[ab.Fit | None, dict]:
    start = time.process_time()
    try:
        fit = call()
    except FAILURES as error:
        return None, {"method": method, "ok": False, "problems": [str(error)]}
    table, details = fit.summary().dropna(), fit.diagnostics.details
    # A mass that the data lack changes the meaning of the other's coefficients, and is left out.
    known = table.index.intersection(list(truth))
    true = pd.Series(truth)[known]
    return fit, {
        "method": method,
        "ok": fit.diagnostics.ok,
        "problems": fit.diagnostics.problems,
        "seconds": time.process_time() - start,
        "figures": {k: v for k, v in details.items() if isinstance(v, float | bool)},
        "covered": true.between(table["lower"][known], table["upper"][known]).to_dict(),
    }


def _is_sound(reference: ab.Fit) -> bool:
    """A reference may have a flat direction or a few divergences, but it must have converged."""
    found = reference.diagnostics
    if reference.method == "ml":
        return found.distance < 0.1 and found.integration_shift < 0.1
    return found.r_hat < 1.02 and min(found.ess_bulk, found.ess_tail) > 400


def compared(design: Design, truth: dict, model: ab.Model, seed: int, screened: bool) -> list[dict]:
    """A record for each method on one data set."""
    calls = {
        "nuts": lambda: model.fit(seed=seed),
        "advi": lambda: model.fit("advi", seed=seed + 1),
        "screen": lambda: as_screened(model, seed + 2),
        "ml": lambda: model.fit("ml"),
        "fine": lambda: model.fit("ml", nodes=REFERENCE_NODES[design.groups]),
    }
    references = {"advi": "nuts", "screen": "nuts", "ml": "fine"}
    if not screened or len(design.frame) > MOST_SCREENED_ROWS:
        del calls["screen"], references["screen"]
    found = {method: _timed(method, call, truth) for method, call in calls.items()}
    for method, against in references.items():
        (fit, record), reference = found[method], found[against][0]
        if fit and reference and _is_sound(reference):
            record |= errors(fit, reference)
    return [record | {"truth": truth} for method, (_, record) in found.items() if method != "fine"]


class Plan(NamedTuple):
    """What to draw. A design with over `most_rows` rows is drawn again, to keep a run short."""

    seed: int
    data_sets: int = 5
    most_rows: int = 40_000


def cases(plan: Plan, number: int) -> Iterator[tuple[Design, dict, ab.Model, int]]:
    """Yield one design's data sets, each with its truth and a seed. Any can be looked at again."""
    random = np.random.default_rng([plan.seed, number])
    while len((design := draw_design(random)).frame) > plan.most_rows:
        pass
    for truth, model in islice(data_sets(design, random), plan.data_sets):
        yield design, truth, model, int(random.integers(2**31))


def job(plan: Plan, screened: int, number: int) -> list[dict]:
    """All the records of one design. The first `screened` designs get a screen's fit too."""
    records = []
    for index, case in enumerate(cases(plan, number)):
        design = case[0]
        about = {"design": number, "data": index, "family": design.family, "groups": design.groups}
        about |= {"subjects": design.frame["id"].nunique(), "rows": len(design.frame)}
        records += [about | record for record in compared(*case, number < screened)]
    return records


def summarised(fits: pd.DataFrame) -> pd.DataFrame:
    """For each method: how many fits were ok, and how many of those were wrong."""
    judged = fits["shift"].notna()
    counts = {
        "fits": pd.Series(True, fits.index),
        "ok": fits["ok"],
        "ok and wrong": fits["ok"] & is_wrong(fits),
        "ok with no reference": fits["ok"] & ~judged & (fits["method"] != "nuts"),
        "finished by NUTS": fits["figures"].str.get("sampled").eq(True),
    }
    table = pd.DataFrame(counts).groupby(fits["method"], sort=False).sum()
    return table.assign(coverage=coverage(fits).groupby("method")["covered"].mean())


def is_wrong(fits: pd.DataFrame) -> pd.Series:
    return (fits["shift"] > MOST_SHIFT) | (fits["width"] < LEAST_WIDTH)


def coverage(fits: pd.DataFrame) -> pd.DataFrame:
    """A row for each interval of a fit that is ok: its kind, and whether it has the truth."""
    rows = [
        (fit.method, label.partition("[")[0].partition("_")[0], covered)
        for fit in fits[fits["ok"]].itertuples()
        for label, covered in fit.covered.items()
    ]
    return pd.DataFrame(rows, columns=["method", "kind", "covered"])


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    parser = parser_for(__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--designs", type=int, default=60)
    parser.add_argument("--screened", type=int, default=60, help="designs fitted as a screen too")
    parser.add_argument("--data-sets", type=int, default=5, help="for each design")
    parser.add_argument("--most-rows", type=int, default=40_000)
    options = parser.parse_args(arguments)
    options.out.mkdir(parents=True, exist_ok=True)
    sizes = (1, 200) if options.quick else (options.data_sets, options.most_rows)
    plan = Plan(options.seed, *sizes)
    journal = Journal(options.out / f"sweep_{'_'.join(map(str, plan))}.jsonl", plan.seed, {})
    keys = [str(number) for number in range(1 if options.quick else options.designs)]
    runner = Runner(None, options.workers, None, "cpu")
    results = runner.run("Designs", partial(job, plan, options.screened), keys, int, journal)
    fits = pd.DataFrame([record for records in results for record in records])
    table = summarised(fits)
    print(markdown(table))
    by_kind = coverage(fits).query("method == 'nuts'").groupby("kind")["covered"]
    print(markdown(by_kind.agg(intervals="size", coverage="mean")))
    shown = ["design", "data", "method", "family", "groups", "subjects", "shift", "width", "worst"]
    print(fits.loc[fits["ok"] & is_wrong(fits), shown].to_string(index=False))
    return table


if __name__ == "__main__":
    main()
