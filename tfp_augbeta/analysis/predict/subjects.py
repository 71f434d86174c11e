"""The effects of new rows' groups: a fitted level's own draws, or fresh ones."""

from collections import defaultdict
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.parameters import Parameters, add_effects, fixed_predictors
from tfp_augbeta.errors import InputError, some
from tfp_augbeta.spec import columns
from tfp_augbeta.spec.dataset import Dataset
from tfp_augbeta.spec.records import Factor, Specification


def level_codes(factor: Factor, rows: pd.DataFrame, known: pd.Index | None = None) -> np.ndarray:
    """Return each row's index in the `known` levels; new levels are -1, -2, ... as they appear.

    A row with no id is a level of its own.
    """
    if not all(name in rows for name in factor.columns):
        return -1 - np.arange(len(rows))
    keys = columns.select(rows, factor.columns).reset_index(drop=True)
    for name in keys:
        columns.check_ids(rows[name])
    groups = columns.numbered(keys, sort=False)
    codes = -1 - pd.factorize(np.where(groups >= 0, groups, -1 - np.arange(len(rows))))[0]
    if known is None:
        return codes
    fitted = pd.MultiIndex.from_frame(known.to_frame(index=False))
    asked = [_places(keys[name], ids) for name, ids in zip(keys, fitted.levels, strict=True)]
    places = pd.MultiIndex.from_arrays(fitted.codes).get_indexer(pd.MultiIndex.from_arrays(asked))
    return np.where(places >= 0, places, codes)


def _places(asked: pd.Series, known: pd.Index) -> np.ndarray:
    """Find each id in `known`. Text matches text exactly, and "10" is 10 unless "010" is too."""
    if known.dtype.kind == "M":
        dates = pd.to_datetime(asked, utc=True, errors="coerce")
        return pd.to_datetime(known, utc=True).get_indexer(dates)
    exact = {value: place for place, value in enumerate(known.tolist())}
    by_number = defaultdict(list)
    for value in exact:
        by_number[isinstance(value, str), _number(value)].append(value)

    def place(value: Any) -> int:
        if value in exact or (number := _number(value)) is None:
            return exact.get(value, -1)
        equal = by_number[not isinstance(value, str), number]
        if len(equal) > 1:
            raise InputError(
                f"The id {value!r} in '{asked.name}' could be any of {some(map(repr, equal))}. "
                "Give the ids as the fitted data had them."
            )
        return exact[equal[0]] if equal else -1

    codes, distinct = pd.factorize(asked)
    return np.array([place(value) for value in distinct.tolist()])[codes]


def _number(value: object) -> Decimal | None:
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return None
    return number if number.is_finite() else None


def subject_predictors(
    specification: Specification,
    dataset: Dataset,
    parameters: Parameters,
    codes: list[np.ndarray],
    rows: np.ndarray,
    seed: int,
) -> dict[str, np.ndarray]:
    """Return `[S, rows]` predictors at each factor's `level_codes`, or with none, no effects."""
    found = fixed_predictors(specification, dataset, parameters, rows)
    for number, levels in enumerate(codes):
        factor, here = specification.factors[number], levels[rows]
        distinct, places = np.unique(here, return_inverse=True)
        new, fitted = distinct[distinct < 0], distinct[distinct >= 0]
        parts = [new_effects(factor, parameters, [seed, number], new)] if len(new) else []
        for part in parts:
            part[0] = 0  # Draw 0 is the posterior's centre.
        parts += [parameters.effects[factor.name][:, fitted]] if len(fitted) else []
        effects = np.concatenate(parts, axis=1)[:, places]
        found = add_effects(found, factor, dataset.groupings[number].loadings[rows], effects)
    return found


def new_effects(
    factor: Factor, parameters: Parameters, key: list[int], new: np.ndarray
) -> np.ndarray:
    """Draw `[S, levels, K]` effects for new levels, each seeded so that it repeats in any block."""
    given = parameters.roots[factor.name], parameters.dfs.get(factor.name)
    streams = (np.random.default_rng([*key, -level]) for level in new)
    return np.stack([factor.effect_law.draw(*given, stream) for stream in streams], axis=1)
