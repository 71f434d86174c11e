"""What the tests that fit models share."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import tfp_augbeta as ab
from experiments import record
from experiments.shapes import SHAPES, SHARED

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the shared folder is absent")


def model_of(name):
    shape = SHAPES[name]
    return ab.Model(data=shape.frame(), **shape.keywords())


def count_data(seed=0, subjects=40, each=5):
    random = np.random.default_rng(seed)
    subject = np.repeat(np.arange(subjects), each)
    x = random.normal(size=len(subject))
    rate = np.exp(1 + 0.3 * x + random.normal(0, 0.6, subjects)[subject])
    return pd.DataFrame({"id": subject, "x": x, "y": random.poisson(rate)})


def count_model(data=None, formula="y ~ x + (1 | id)", **keywords):
    """A small model; the tests that use it share its compiled programs."""
    return ab.Model(formula, count_data() if data is None else data, "poisson", **keywords)


@cache
def count_fit(method="nuts"):
    return count_model().fit(method, seed=1)


def in_chunks(monkeypatch, work=1200):
    """Makes any model with one factor a cohort."""
    for name, value in (("_LEAST_WORK", 0), ("_LEAST_SUBJECTS", 0), ("_CHUNK_WORK", work)):
        monkeypatch.setattr(f"tfp_augbeta.inference.marginal.cohort.{name}", value)


def moments(draws):
    """Means and sds of a frame of draws, with their Monte Carlo errors."""
    return record.moments(np.stack([column.unstack().to_numpy() for _, column in draws.items()]))


def assert_same_posterior(ours, theirs):
    """Four standard errors: one comparison in 16,000 fails by chance."""
    for key in ("mean", "sd"):
        error = np.hypot(ours[f"{key}_error"], theirs[f"{key}_error"])
        z = (ours[key] - theirs[key]) / error
        assert np.abs(z).max() < 4, (key, z.round(1))


def assert_close_fits(advi, nuts, mean, sd):
    """ADVI's means within `mean` posterior sds of NUTS's, and its sds within the share `sd`."""
    advi, nuts = advi.summary(), nuts.summary()
    assert ((advi.estimate - nuts.estimate) / nuts.sd).abs().max() < mean
    assert (advi.sd / nuts.sd - 1).abs().max() < sd
