"""Screen counts that have no effect, from the sparsest shapes to the Poisson limit.

    python -m experiments.null_screens [--screens 2] [--outcomes 200] [--design NAME]

With no effect anywhere, every discovery is false, so at most 5% of screens should make one at an
fdr of 0.05. The counts have a mean of 200, as sequencing counts might, and are drawn with NumPy.
"""

import numpy as np
import pandas as pd

import tfp_augbeta as ab
from experiments.options import markdown, parser_for
from tfp_augbeta.workflows.discovery import false_discovery_rates

SHAPES = (0.01, 0.02, 0.1, 1, 100, 10_000, np.inf)
MEAN, ROWS = 200, 100
# name: (the formula, the rows for each subject, the sd of the subjects' effects)
DESIGNS = {
    "plain": ("{outcome} ~ trt", 1, 0.0),
    "repeated": ("{outcome} ~ trt + (1 | id)", 4, 0.5),
}


def null_counts(design: str, shape: float, outcomes: int, seed: int) -> pd.DataFrame:
    _, visits, sd = DESIGNS[design]
    random, subject = np.random.default_rng(seed), np.arange(ROWS) // visits
    rates = MEAN * np.exp(random.normal(0, sd, (ROWS // visits, outcomes))[subject])
    if np.isfinite(shape):
        rates *= random.gamma(shape, 1 / shape, rates.shape)
    return pd.DataFrame(random.poisson(rates)).add_prefix("y").assign(id=subject, trt=subject % 2)


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    parser = parser_for(__doc__)
    parser.add_argument("--screens", type=int, default=2)
    parser.add_argument("--outcomes", type=int, default=200)
    parser.add_argument("--design", choices=DESIGNS, default="plain")
    options = parser.parse_args(arguments)
    options.out.mkdir(parents=True, exist_ok=True)
    shapes, count = (SHAPES[:2], 4) if options.quick else (SHAPES, options.outcomes)
    lines = {}
    for number, shape in enumerate(shapes):
        # One long run shares its start-up, and is then cut into screens.
        total = count * options.screens
        data = null_counts(options.design, shape, total, seed=number)
        table = ab.screen(
            ab.Model(DESIGNS[options.design][0], data, "nb2"),
            data.columns[:total],
            seed=1,
            workers=options.workers,
            resume=options.out / f"null_{options.design}_{shape}_{total}.jsonl",
        )
        lines[f"{shape:,g}"] = _figures(table, shape, count)
    table = pd.DataFrame.from_dict(lines, orient="index").rename_axis("shape")
    print(markdown(table))
    return table


def _figures(table: pd.DataFrame, shape: float, count: int) -> dict:
    effects = table[table["label"] == "b_mean[trt]"]
    p_values = (2 * (1 - effects["p_sign"])).where(effects["ok"], 1.0)
    screens = effects["outcome"].str[1:].astype(int) // count
    found = p_values.groupby(screens).apply(lambda p: (false_discovery_rates(p) < 0.05).sum())
    shapes = table[(table["label"] == "shape") & table["ok"]]
    return {
        "ok": table.groupby("outcome")["ok"].all().mean(),
        "p under 0.05": (p_values[effects["ok"]] < 0.05).mean(),
        "p under 0.005": (p_values[effects["ok"]] < 0.005).mean(),
        "discoveries in each screen": ", ".join(map(str, found)),
        "shape covered": ((shapes["lower"] < shape) & (shape < shapes["upper"])).mean(),
    }


if __name__ == "__main__":
    main()
