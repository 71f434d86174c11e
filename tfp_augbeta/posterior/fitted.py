"""A model, its rows and its draws together: what an analysis or a saved file is made from."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import pandas as pd

from tfp_augbeta.errors import InputError
from tfp_augbeta.posterior import summary
from tfp_augbeta.posterior.diagnostics import Diagnostics, diagnose
from tfp_augbeta.posterior.record import Posterior
from tfp_augbeta.spec.dataset import Dataset
from tfp_augbeta.spec.labelled import constants
from tfp_augbeta.spec.records import Specification

type Rows = tuple[pd.DataFrame, Dataset]


def require_rows(rows: Rows | None) -> Rows:
    """The caller's frame and the model's view of it, which a file for sharing lacks."""
    if rows is None:
        raise InputError(
            "This needs the rows or their groups' effects, and the fit was saved with data=False. "
            "Load a file that was saved with its data."
        )
    return rows


def frame_of(rows: Rows | None) -> pd.DataFrame:
    """A frame that its receiver may change. pandas copies a column only when it is written to."""
    return require_rows(rows)[0].copy(deep=False)


@dataclass(frozen=True, eq=False)
class Fitted:
    """`rows` is None for a fit that was saved without its data."""

    specification: Specification
    posterior: Posterior
    rows: Rows | None

    @property
    def data(self) -> pd.DataFrame:
        """A copy of the caller's frame, dropped rows included."""
        return frame_of(self.rows)

    @property
    def dataset(self) -> Dataset:
        return require_rows(self.rows)[1]

    @property
    def index(self) -> pd.Index:
        """Of the rows that the model used."""
        return self.data.index[self.dataset.used]

    @property
    def method(self) -> str:
        """One of "nuts", "advi" and "ml"."""
        return self.posterior.method

    @property
    def seed(self) -> int:
        """The seed that repeats this fit, whether or not one was given."""
        return self.posterior.details["seed"]

    @cached_property
    def _convergence(self) -> pd.DataFrame | None:
        if self.method != "nuts":
            return None
        values, superchains = self.posterior.values, self.posterior.details.get("superchains")
        return summary.convergence(values, set(constants(self.specification)), superchains)

    @cached_property
    def _diagnostics(self) -> Diagnostics:
        return diagnose(self.posterior, self._convergence)

    @property
    def diagnostics(self) -> Diagnostics:
        """`.ok`, and `.problems`: sentences that name the parameter and the remedy."""
        return deepcopy(self._diagnostics)


class ModelOrFit(Protocol):
    """A model and a fit both have these, so some plots and calculations take either."""

    @property
    def specification(self) -> Specification: ...
    @property
    def data(self) -> pd.DataFrame: ...
    @property
    def dataset(self) -> Dataset: ...


class Fittable(ModelOrFit, Protocol):
    """A fit needs this much of its `Model`, in order to fit it again on other rows."""

    _rows: Rows | None

    def with_data(self, data: pd.DataFrame) -> Self: ...
    def _with_rows(self, rows: Rows) -> Self: ...
    def fit(self, method: str, *, chains: int, draws: int, seed: int, progress: bool) -> Fitted: ...
