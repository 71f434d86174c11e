"""Random models, with true values that span the ranges of real data."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

import tfp_augbeta as ab

FAMILIES = {
    "beta": {"family": "beta"},
    "beta with zeros": {"family": "beta", "zero": "~ trt"},
    "beta_rectangular with ones": {"family": "beta_rectangular", "one": "~ 1"},
    "ordered_beta": {"family": "ordered_beta"},
    "binary": {"family": "binomial", "trials": 1},
    "binomial": {"family": "binomial", "trials": 12},
    "beta_binomial": {"family": "beta_binomial", "trials": 40},
    "poisson": {"family": "poisson"},
    "inflated poisson": {"family": "poisson", "zero": "~ 1"},
    "nb1": {"family": "nb1"},
    "nb2": {"family": "nb2"},
    "hurdle nb2": {"family": "nb2", "zero": "~ 1", "hurdle": True},
}
# name: (the group terms, how often they are drawn, the fewest subjects and rows that they need)
GROUPS = {
    "intercept": ("(1 | id)", 0.5, 5, 2),
    "slope": ("(1 + time | id)", 0.2, 5, 3),
    "nested": ("(1 | site/id)", 0.2, 12, 2),
    "crossed": ("(1 | id) + (1 | rater)", 0.1, 8, 3),
}
MOST_SUBJECTS, MOST_ROWS = 2000, 20


@dataclass(frozen=True, eq=False)
class Design:
    """A trial's layout and its model. Data sets of one design share their compiled programs."""

    family: str
    groups: str
    frame: pd.DataFrame

    def model(self, data: pd.DataFrame) -> ab.Model:
        formula = f"y ~ trt + time + {GROUPS[self.groups][0]}"
        return ab.Model(formula, data, **FAMILIES[self.family])


def _log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def draw_design(random: np.random.Generator) -> Design:
    """The numbers of subjects and of rows are uniform on the log scale."""
    family = str(random.choice(list(FAMILIES)))
    groups = str(random.choice(list(GROUPS), p=[entry[1] for entry in GROUPS.values()]))
    _, _, least_subjects, least_rows = GROUPS[groups]
    subjects = round(_log_uniform(random, least_subjects, MOST_SUBJECTS))
    rows = round(_log_uniform(random, least_rows, MOST_ROWS))
    subject, visit = np.divmod(np.arange(subjects * rows), rows)
    sites = round(_log_uniform(random, 4, max(subjects / 4, 4)))
    raters = round(_log_uniform(random, 4, min(subjects, 60)))
    frame = {
        "id": subject,
        "site": subject * sites // subjects,
        "rater": random.integers(raters, size=len(subject)),
        "trt": subject % 2,
        "time": visit / (rows - 1),
    }
    return Design(family, groups, pd.DataFrame(frame))


def _true_value(label: str, family: str, random: np.random.Generator) -> float:
    counts = FAMILIES[family]["family"] in ("poisson", "nb1", "nb2")
    match label.partition("[")[0].partition("_")[0], label:
        case _, "b_mean[Intercept]":
            return random.uniform(-3, 6) if counts else random.uniform(-4, 2)
        case _, "b_zero[Intercept]" | "b_one[Intercept]":
            return random.uniform(-4, 1.5 if "zero" in label else -1)
        case "b", _:
            return random.normal(0, 0.5)
        case "sd", _:
            return _log_uniform(random, 0.1, 5 if family == "binary" else 3 if counts else 2)
        case "cor", _:
            return random.uniform(-0.9, 0.9)
        case "shape", _:
            return _log_uniform(random, 0.01, 1000)
        case "dispersion", _:
            return _log_uniform(random, 0.01, 1000)
        case "precision", _:
            return _log_uniform(random, 2, 1e5 if family == "beta" else 500)
        case "alpha", _:
            return random.uniform(0.02, 0.5)
        case "cut", _:
            return random.uniform(1, 6) * (1 if label == "cut_one" else -1)
    raise ValueError(f"There is no range for '{label}'.")


def data_sets(design: Design, random: np.random.Generator) -> Iterator[tuple[dict, ab.Model]]:
    """Yield true values, each with a model of data that were simulated from them.

    Data that the package refuses, such as counts that are all zero, are drawn again.
    """
    empty = design.model(design.frame)
    while True:
        truth = {label: _true_value(label, design.family, random) for label in empty.labels}
        try:
            yield truth, design.model(empty.simulate(truth, seed=int(random.integers(2**31))))
        except ab.InputError:
            continue
