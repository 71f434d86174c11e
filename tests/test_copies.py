"""Changing what a fit was given, or what it hands out, leaves the fit as it was."""

from copy import deepcopy

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from true_fits import trial, true_fit

import tfp_augbeta as ab


@pytest.mark.parametrize("source", ["given", "fit", "model"])
def test_editing_a_frame_leaves_the_fit_untouched(tmp_path, source):
    given, effects = trial("poisson", 20)
    fit, original = true_fit("poisson", (given, effects)), given.copy()
    before = fit.contrast("trt")
    new = {"given": given, "fit": fit.data, "model": fit.model.data}[source]
    new["week"] = 3
    new.loc[:50, "y"] = 99
    new.index.name = "visit"
    del new["trt"]
    assert_frame_equal(fit.data, original)
    assert_frame_equal(fit.contrast("trt"), before)
    fit.save(tmp_path / "a.fit")
    assert_frame_equal(ab.load(tmp_path / "a.fit").data, original.drop(columns="flat"))


def test_editing_a_result_leaves_the_fit_untouched():
    fit = true_fit("poisson", trial("poisson", 20), method="nuts")

    def results():
        tables = fit.summary(), fit.draws(), fit.group_effects(), fit.criteria("id").pointwise
        return *tables, fit.predict(), fit.residuals(1).to_frame()

    before, problems = deepcopy(results()), list(fit.diagnostics.problems)
    for table in results():
        table.iloc[0, -1] = table.iloc[1, -1]
        del table[table.columns[0]]
        table.index.names = ["renamed"] * table.index.nlevels
    fit.diagnostics.problems.append("mine")
    for group in fit.to_arviz().children.values():
        for variable in group.data_vars.values():
            np.copyto(variable.values, 0, casting="unsafe")
    for ours, theirs in zip(results(), before, strict=True):
        assert_frame_equal(ours, theirs)
    assert fit.diagnostics.problems == problems
