"""Write the fits in `stored/`, each beside the answers that it gave when it was saved.

The package at commit 7f390e5 wrote them, with that commit's source on `PYTHONPATH`. They show that
later code still opens its files, so never write them again. A later format gets files of its own.
"""

import datetime
import json
import warnings
from copy import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

import tfp_augbeta as ab

FOLDER = Path(__file__).parent / "stored"
# Each of these is written as a kind of its own.
ROW_NAMES = [
    Decimal("0.10"),
    pd.Timestamp("2024-03-30 08:15"),
    datetime.date(2024, 3, 30),
    datetime.time(8, 15),
    pd.Timedelta(days=3),
    pd.Period("2024-03"),
    pd.Interval(0, 5),
]


def trial():
    """Simulate 18 patients at up to four visits, with a count, a score and successes in `days`."""
    random = np.random.default_rng(0)
    patient, visit = np.divmod(np.arange(72), 4)
    level = random.normal(0, 0.6, 18)[patient] + 0.1 * visit
    days = random.integers(8, 15, 72)
    data = pd.DataFrame(
        {
            "id": [f"P-{number:02}" for number in patient],
            "arm": pd.Categorical.from_codes(patient % 3, ["placebo", "low", "high"]),
            "age": random.normal(60, 9, 18).round(1)[patient],
            "visit": visit,
            "end": np.where(patient < 3, 2, 3),
            "days": days,
            "count": random.poisson(days * np.exp(level - 1)),
            "good": random.binomial(days, 1 / (1 + np.exp(-level))),
            "score": (50 + 30 * level + random.normal(0, 25, 72)).round().clip(0, 100),
        }
    )
    return data[visit <= np.where(patient < 3, 2, np.minimum(patient % 5 + 1, 3))]


def own_code(tfd):
    """Return the family and the priors that are code, as keywords of `Model` and of `load`."""
    mean = ab.Parameter("mean", link="log", meaning="mean count", start=np.mean)
    family = ab.Family("mine", "count", (mean,), lambda mean: tfd.Poisson(mean))
    return {"family": family, "priors": {"sd": tfd.Weibull(2.0, 1.0)}}


def plain(table):
    """Turn a frame into lists that JSON can hold, with all but its numbers as text."""
    table = table.reset_index()
    return {
        str(name): column.tolist() if column.dtype.kind in "fi" else list(map(str, column))
        for name, column in table.items()
    }


def answers(fit):
    """Ask a fit for all that its file must be able to give again."""
    new = trial().iloc[[0, 5, 12, 21]]
    tables = {
        "summary": fit.summary(),
        "priors": fit.model.priors,
        "typical": fit.predict(new, effects="typical"),
        "population": fit.predict(new, effects="population"),
    }
    if fit.rows:
        tables |= {
            "subject": fit.predict(new, effects="subject"),
            "effects": fit.group_effects("id"),
            "data": fit.data,
            "types": fit.data.dtypes.to_frame("type"),
        }
    return {name: plain(table) for name, table in tables.items()}


def keep(name, fit, **keywords):
    """Save the fit, and its answers in a file of the same name."""
    fit.save(FOLDER / f"{name}.fit", **keywords)
    given = fit if keywords.get("data", True) else ab.load(FOLDER / f"{name}.fit")
    lines = [f"{json.dumps(key)}: {json.dumps(table)}" for key, table in answers(given).items()]
    (FOLDER / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    """Fit by each of the three methods. The draws are far too few for any inference."""
    from tfp_augbeta.runtime import tfd  # This is its place at that commit.

    warnings.simplefilter("ignore", ab.FitWarning)
    data = trial()

    model = ab.Model(
        "good ~ arm + s(age, k=3) + (1 | id)",
        data[["id", "arm", "age", "visit", "end", "days", "good"]],
        "binomial",
        trials="days",
        group_distribution={"id": "student"},
        dropout=ab.Dropout("~ visit", "visit", range(4), end="end"),
    )
    fit = model.fit("nuts", chains=2, draws=10, warmup=40, thin=1, seed=1)
    keep("dropout", fit)
    keep("dropout_shared", fit, data=False)

    rows = data[["id", "arm", "days", "count"]]
    model = ab.Model("count ~ arm + offset(log(days)) + (1 | id)", rows, **own_code(tfd))
    keep("own_family", model.fit("advi", draws=20, seed=1))

    rows = data[["id", "age", "visit", "score"]]
    rows = rows.set_axis(pd.Index([*ROW_NAMES, *range(len(rows) - len(ROW_NAMES))], object))
    formula = "score ~ scale(age) + bs(visit, df=3) + (1 | id)"
    fit = ab.Model(formula, rows, "ordered_beta", bounds=(0, 100)).fit("ml", draws=20, seed=1)
    # No method makes a mapping whose keys are not text, but the format allows one.
    details = fit.posterior.details | {"numbered": {1: 2}}
    keep("ordered_beta", ab.Fit(fit.model, replace(fit.posterior, details=details)))


if __name__ == "__main__":
    main()
