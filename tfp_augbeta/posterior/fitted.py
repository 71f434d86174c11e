"""Analyses and saved files are made from a model's specification, rows and draws together."""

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
    """Give the caller's frame and the model's coding of it, which a file for sharing lacks."""
    if rows is None:
        raise InputError(
            "This needs the rows or their groups' effects, and the fit was saved with data=False. "
            "Load a file that was saved with its data."
        )
    return rows


def frame_of(rows: Rows | None) -> pd.DataFrame:
    """Give a frame that is safe to change. pandas copies a column only when it is written to."""
    return require_rows(rows)[0].copy(deep=False)


@dataclass(frozen=True, eq=False)
class Fitted:
    """This is the record of a fit. `rows` is None for one that was saved without its data."""

    specification: Specification
    posterior: Posterior
    rows: Rows | None

    @property
    def data(self) -> pd.DataFrame:
        """Give a copy of the caller's frame, dropped rows included."""
        return frame_of(self.rows)

    @property
    def dataset(self) -> Dataset:
        return require_rows(self.rows)[1]

    @property
    def index(self) -> pd.Index:
        """Give the index labels of the rows that the model used."""
        return self.data.index[self.dataset.used]

    @property
    def method(self) -> str:
        """Name the method that made the estimates: "nuts", "advi" or "ml"."""
        return self.posterior.method

    @property
    def seed(self) -> int:
        """Give the seed that repeats this fit, whether or not one was asked for."""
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
        """Say whether the fit is `.ok`. Each of its `.problems` names a parameter and a remedy."""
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
