"""A model, its rows and its draws together: what an analysis or a saved file is made from."""

from dataclasses import dataclass

import pandas as pd

from tfp_augbeta.errors import InputError
from tfp_augbeta.posterior.record import Posterior
from tfp_augbeta.spec.dataset import Dataset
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
