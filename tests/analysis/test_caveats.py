"""Ratios and contrasts claim neither more nor less than the fit knows."""

from copy import replace

import numpy as np
import pytest
from chosen_fits import chosen_fit, visits
from matplotlib.figure import Figure
from scipy import stats

import tfp_augbeta as ab

DATA = visits().assign(y=np.random.default_rng(0).poisson(3, 96))


def maximum(**errors):
    """A maximum likelihood fit; a keyword is the start of the labels that get that error."""
    fit = chosen_fit(ab.Model("y ~ trt + time + (1 | id)", DATA, "poisson"), ml=True)
    found = {label: errors.get(label.split("[")[0], 0.2) for label in fit.model.labels}
    details = fit.posterior.details | {"standard_errors": found}
    return ab.Fit(fit.model, replace(fit.posterior, details=details))


def test_the_ratios_of_a_maximum_are_its_summary_exponentiated():
    fit, columns = maximum(), ["estimate", "lower", "upper"]
    ratios = fit.ratios(level=0.9)
    np.testing.assert_allclose(np.log(ratios[columns]), fit.summary(0.9).loc[ratios.index, columns])
    np.testing.assert_allclose(ratios.p_sign, stats.norm.cdf(0.3 / 0.2))


def test_a_coefficient_with_no_error_has_no_interval_and_marks_each_average():
    fit = maximum(b_mean=None)
    assert fit.ratios()[["lower", "upper", "p_sign"]].isna().all(axis=None)
    for table in (fit.contrast("trt"), fit.means(at={"time": [0, 9]})):
        assert table.note.str.contains(r"Too narrow: .*b_mean\[trt\]").all()
    ax = ab.plots.arms(fit, "trt", "time", ax=Figure().subplots())
    assert "Extrapolated" not in ax.get_legend_handles_labels()[1]


def test_an_sd_on_its_edge_marks_nothing():
    assert maximum(sd_id=None).contrast("trt").note.tolist() == [""]


@pytest.mark.parametrize(("term", "noted"), [("offset(log(days))", False), ("log(days)", True)])
def test_an_exposure_is_extrapolated_only_if_it_has_a_coefficient(term, noted):
    fit = chosen_fit(ab.Model(f"y ~ trt + {term}", DATA, "poisson"))
    notes = fit.means(at={"trt": [0, 1], "days": 365}).note
    assert notes.str.startswith("Extrapolated").tolist() == [noted, noted]
