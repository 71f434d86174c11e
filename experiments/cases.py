"""The five benchmark cases of the peers' folder, with the peers' priors and order of parameters."""

import runpy

import pandas as pd

from experiments.shapes import SHARED

CASES = ("paper", "ls1", "anz", "epilepsy", "german")
PRIORS = {"b": "normal(0, 10)", "sd": "half_normal(2.5)", "cor": "lkj(1)"}


def frame(case: str, seed: int = 1) -> pd.DataFrame:
    return runpy.run_path(str(SHARED / "peers" / "cases.py"))["frame"](case, seed)


def keywords(case: str) -> dict:
    """The arguments of `Model`, less the data."""
    if case in ("epilepsy", "german"):
        terms = "trt * time" if case == "epilepsy" else "female + age_c + income + kids + public"
        priors = PRIORS | {"shape": "lognormal(0, 10)"}
        return {"formula": f"y ~ {terms} + (1 | id)", "family": "nb2", "priors": priors}
    return {
        "formula": "y ~ trt * time + (1 | s | id)",
        "family": "beta_rectangular",
        "precision": "~ trt * time + (1 | s | id)",
        "one": "~ trt + (1 | s | id)",
        "resolution": 0,
        "priors": PRIORS,
    }


def in_peer_order(draws: pd.DataFrame) -> pd.DataFrame:
    """The peers put the mass at one first, and report the logarithm of the shape."""
    if "shape" in draws:
        return draws.assign(shape=draws["shape"].transform("log"))
    order = [8, 9, *range(8), 12, 10, 11, 14, 15, 13, 16]
    return draws.iloc[:, order]
