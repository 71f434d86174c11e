"""Models of counts at chosen parameter values, which need no fit."""

from functools import partial

import numpy as np
import pandas as pd

import tfp_augbeta as ab
from tfp_augbeta.backend.runtime import tfd
from tfp_augbeta.posterior.record import Posterior

ROWS = pd.DataFrame({"t": [0.0, 1, 2]}, index=["first", "second", "third"])
GEOMETRIC = ab.Family(
    "geometric",
    "count",
    (ab.Parameter("mean", "log", "mean count", np.mean),),
    lambda mean: tfd.Geometric(probs=1 / (1 + mean)),
)
_GAMMA = {"group_distribution": {"id": "gamma"}}
CASES = {
    "poisson": ("", "poisson", {}),
    "nb2": ("", "nb2", {}),
    "poisson-normal": ("+ (1 + t | id)", "poisson", {}),
    "combined": ("+ (1 + t | id)", "nb2", {}),
    "nb1": ("+ (1 + t | id)", "nb1", {}),
    "lognormal": ("+ (1 | row)", "poisson", {}),
    "gamma": ("+ (1 | id)", "poisson", _GAMMA),
    "two factors": ("+ (1 | id) + (1 | row)", "nb2", _GAMMA),
    "own family": ("+ (1 | id)", GEOMETRIC, {}),
    "own hurdle": ("+ (1 | id)", GEOMETRIC, {"hurdle": True}),
    "shape effects": ("+ (1 | s | id)", "nb2", {"shape": "~ (1 | s | id)"}),
    "plain inflated": ("+ (1 | id)", "nb2", {"zero": "~ 1"}),
    "inflated": ("+ (1 | s | id)", "poisson", {"zero": "~ (1 | s | id)"}),
    "hurdle": ("+ (1 | s | id)", "nb2", {"zero": "~ (1 | s | id)", "hurdle": True}),
    "gamma hurdle": ("+ (1 | id)", "nb1", {"hurdle": True} | _GAMMA),
}
_VALUES = {
    "b_mean[Intercept]": 0.5,
    "b_mean[t]": 0.2,
    "b_shape[Intercept]": 1.0,
    "b_zero[Intercept]": -0.5,
    "sd_id[mean:t]": 0.2,
    "sd_id[zero:Intercept]": 1.0,
    "shape": 2.5,
    "dispersion": 1.5,
}


def model_for(case, subjects=4):
    """A design of subjects who each have `ROWS`, and a value for each label."""
    terms, family, options = CASES[case]
    rows = np.arange(3 * subjects)
    design = pd.DataFrame({"id": rows // 3, "t": rows % 3.0, "row": rows})
    model = ab.Model(f"y ~ t {terms}", design, family, **options)
    return model, {k: _VALUES.get(k, -0.4 if k.startswith("cor") else 0.5) for k in model.labels}


def fit_with(model, values, effects=(), point=()):
    """A fit whose draws are `[S]`, or one number, for each label."""
    draws = np.broadcast_arrays(*(np.atleast_2d(values[label]) for label in model.labels))
    labelled = dict(zip(model.labels, draws, strict=True))
    return ab.Fit(
        model, Posterior("advi", labelled, partial(dict, effects), 1, {}, {}, (), dict(point))
    )


def drawn_fit(case, point=None):
    """Five draws, whose intercepts run from 0.3 to 0.7."""
    model, values = model_for(case)
    draws = values | {"b_mean[Intercept]": np.linspace(0.3, 0.7, 5)}
    return fit_with(model, draws, point=values | point if point else {}), values
