"""The rows and columns of a frame that a model uses."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError
from tfp_augbeta.spec import columns
from tfp_augbeta.spec.formula.parse import Formula, parse, variables
from tfp_augbeta.spec.records import Specification
from tfp_augbeta.spec.response import Response
from tfp_augbeta.spec.schedule import Dropout


@dataclass(frozen=True, eq=False)
class Selection:
    """The data that a model reads. `rows` has its columns, on the complete rows of `data`.

    `chosen` has those columns on every row. `present` marks the rows of the data that have a
    response, or all if none has.
    """

    data: pd.DataFrame
    chosen: pd.DataFrame
    rows: pd.DataFrame
    used: np.ndarray
    present: np.ndarray
    missing: dict[str, int]
    has_response: bool
    _found: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def once[T](self, key: Hashable, find: Callable[[], T]) -> T:
        """Cache `find()` under `key`, since building and evaluating a model repeat queries."""
        if key not in self._found:
            self._found[key] = find()
        return cast(T, self._found[key])

    def levels(self, names: Sequence[str]) -> np.ndarray:
        """Return each used row's index among the sorted combinations of these columns."""
        return self.once(tuple(names), lambda: columns.numbered(self.rows[list(names)]))

    def levels_of_all(self, names: Sequence[str]) -> np.ndarray:
        """Extend `levels` to every row of the data, with -1 if no row of that level is used."""
        if self.used.all():
            return self.levels(names)
        groups = columns.numbered(self.chosen[list(names)], sort=False)
        places = np.full(groups.max() + 2, -1)
        places[groups[self.used]] = self.levels(names)
        return places[groups]


def columns_beside(trials: str | None, dropout: Dropout | None, known: pd.Index) -> list[str]:
    """List the columns that the trials and the dropout model need."""
    names = variables(trials or "", known)
    if dropout:
        names += [*parse(dropout.formula, "dropout", known).variables(known), dropout.time]
    return names


def select_rows(
    data: pd.DataFrame, response: Response, formulas: Collection[Formula], dropout: Dropout | None
) -> Selection:
    """Select the rows that are complete in the response and every formula, group and offset."""
    sources = [response.name]
    if response.name not in data:
        sources = variables(response.expression, data.columns)
    has_response = any(
        data[name].notna().any(axis=None) if name in data else name in data.index.names
        for name in sources
    )
    names = [name for formula in formulas for name in formula.variables(data.columns)]
    names += columns_beside(None, dropout, data.columns)
    # One part of a ratio, such as the n of k / n, may well be a covariate.
    if len(set(sources)) == 1 and sources[0] in names:
        raise InputError(f"The response '{sources[0]}' is also a covariate or group. Remove it.")
    names += variables(response.trials or "", data.columns)
    chosen = columns.select(data, list(dict.fromkeys(sources * has_response + names)))
    for name in {name for formula in formulas for term in formula.groups for name in term.factor}:
        columns.check_ids(data[name])
    used, rows = columns.complete(chosen)
    present = chosen[sources * has_response].notna().all(axis=1).to_numpy()
    missing = {str(name): int(count) for name, count in chosen.isna().sum().items() if count}
    return Selection(data, chosen, rows, used, present, missing, has_response)


def select_for(specification: Specification, data: pd.DataFrame) -> Selection:
    """Select the rows and columns of `data` for a model that is already built."""
    dropout = specification.hazard.dropout if specification.hazard else None
    return select_rows(data, specification.response, specification.formulas, dropout)
