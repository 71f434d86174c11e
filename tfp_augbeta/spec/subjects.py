"""Decide which grouping factor identifies the subjects."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tfp_augbeta.spec import columns
from tfp_augbeta.spec.columns import names_a_person
from tfp_augbeta.spec.records import Factor, Specification


def subject_factors(specification: Specification, data: pd.DataFrame | None) -> tuple[int, ...]:
    """Return the indices of the factors that could be the subjects, with the likeliest first.

    There are several only if the rule cannot tell. `data` has the rows that the model uses.
    """
    if specification.hazard:
        return (specification.hazard.factor,)
    if specification.subjects:
        return specification.subjects
    return _choose(specification.factors, range(len(specification.factors)), data)


def followed_factors(
    factors: Sequence[Factor], rows: pd.DataFrame, visits: np.ndarray
) -> tuple[int, ...]:
    """Choose as `subject_factors` does, among the factors whose levels could drop out."""
    codes = [_codes(rows, factor.columns) for factor in factors]
    followed = []
    for place, (factor, own) in enumerate(zip(factors, codes, strict=True)):
        parts = [_codes(rows, [n for n in factor.columns if n != cut]) for cut in factor.columns]
        last = pd.Series(visits).groupby(own).transform("max").to_numpy()
        # A patient's periods take turns, and a patient's eyes leave together.
        take_turns = any(
            _is_finer(own, outer) and determines(outer * (visits.max() + 1) + visits, own)
            for outer in (*codes, *parts)
        )
        leave_together = any(_is_finer(own, outer) and determines(outer, last) for outer in codes)
        if not (take_turns or leave_together or own.max() + 1 == len(rows)):
            followed.append(place)
    return _choose(factors, followed, rows)


def _choose(
    factors: Sequence[Factor], places: Sequence[int], data: pd.DataFrame | None
) -> tuple[int, ...]:
    """Pick the subjects' factor by its columns' names, or failing that, by the nesting."""
    if named := [p for p in places if any(map(names_a_person, factors[p].columns))]:
        # Beside id, id:period is an occasion.
        least = min(len(factors[place].columns) for place in named)
        places = [place for place in named if len(factors[place].columns) == least]
    if len(places) < 2 or data is None:
        return tuple(places)
    codes = {place: _codes(data, factors[place].columns) for place in places}
    # A factor with a level for each row stands for overdispersion.
    repeated = [place for place in places if codes[place].max() + 1 < len(data)] or [places[0]]
    finest, *others = ranked = sorted(repeated, key=lambda place: -codes[place].max())
    # The patients of a site have labels of their own, whereas every patient has a period 1.
    labelled = any(
        determines(_codes(data, [name]), codes[finest]) for name in factors[finest].columns
    )
    nested = all(determines(codes[finest], codes[other]) for other in others)
    return (finest,) if labelled and nested else tuple(ranked)


def determines(keys: np.ndarray, codes: np.ndarray) -> bool:
    """Tell whether rows with the same key always have the same code."""
    cells, distinct = pd.factorize(keys)
    example = np.empty(len(distinct), codes.dtype)
    example[cells] = codes
    return bool((example[cells] == codes).all())


def _is_finer(inner: np.ndarray, outer: np.ndarray) -> bool:
    return inner.max() > outer.max() and determines(inner, outer)


def _codes(data: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    return columns.numbered(columns.select(data, names), sort=False)
