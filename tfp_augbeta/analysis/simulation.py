"""Simulate new data from a model."""

from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from tfp_augbeta.inference.settings import check_seed
from tfp_augbeta.posterior.fitted import Fittable
from tfp_augbeta.spec.labelled import from_labels
from tfp_augbeta.spec.planned import had_all_stayed
from tfp_augbeta.spec.selection import select_for

if TYPE_CHECKING:
    from tfp_augbeta.joint.view import PlainView


class Simulable(Fittable, Protocol):
    """A `Model` keeps its joint distribution, so that repeated simulations build it only once."""

    @property
    def _view(self) -> PlainView: ...


def simulate(model: Simulable, parameters: Any = None, *, seed: int | None = None) -> pd.DataFrame:
    """Give the data with a new response, drawn with new group effects.

    Rows that the model dropped get a missing response. With dropout, the frame has the rows used
    and the planned visits after a subject left, and the response is missing after the new exits.

    Parameters
    ----------
    parameters
        A value for every label, such as `fit.summary()["estimate"]`; if left out, a draw from
        the prior.
    """
    specification, response = model.specification, model.specification.response
    nodes = None if parameters is None else from_labels(specification, parameters)
    sequence, hazard = np.random.SeedSequence(check_seed(seed)), specification.hazard
    if hazard:
        selection = select_for(specification, model.data)
        planned, visits = had_all_stayed(hazard, specification.factors[hazard.factor], selection)
        model = model.with_data(planned)
    y, last = model._view.simulate(nodes, sequence)
    column = np.full(len(model.data), np.nan)
    column[model.dataset.used] = response.write(y)
    if hazard and last is not None:
        column[visits > last[model.dataset.groupings[hazard.factor].codes]] = np.nan
    whole = response.bounds is None and not np.isnan(column).any()
    return response.written(model.data, column.astype("int64") if whole else column)
