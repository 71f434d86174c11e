"""Check that several fits are of the same observations, and line their rows up."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.spec.columns import select
from tfp_augbeta.spec.response import TRIALS


def matched_rows(fits: Mapping[Any, Fitted]) -> dict[Any, np.ndarray]:
    """Return, for each fit, the position among its rows of each of the first fit's rows."""
    (first, one), *others = fits.items()
    places = {first: np.arange(len(one.dataset))}
    for name, other in others:
        pair = f"'{first}' and '{name}'"
        _check_scales(one, other, pair)
        places[name] = _lined_up(one, other, pair)
    counted = {name: fit for name, fit in fits.items() if fit.specification.response.trials}
    if len(counted) > 1 and first not in counted:
        matched_rows(counted)  # The first fit has no trials against which to check the others'.
    return places


def _check_scales(one: Fitted, other: Fitted, pair: str) -> None:
    bounds = [fit.specification.response.bounds for fit in (one, other)]
    if bounds[0] != bounds[1]:
        scales = ["counts" if b is None else "scores from {:g} to {:g}".format(*b) for b in bounds]
        raise InputError(
            f"{pair} model {' and '.join(scales)}, so their likelihoods cannot be compared. "
            "Give both the same response, kind of family and bounds."
        )


def _lined_up(one: Fitted, other: Fitted, pair: str) -> np.ndarray:
    """Match two fits' rows by index if their contents then agree, and otherwise by content."""
    if len(one.dataset) != len(other.dataset):
        raise InputError(
            f"{pair} used {len(one.dataset):,} and {len(other.dataset):,} rows. Drop the rows that "
            "either lacks, such as those with a missing covariate, and fit both again."
        )
    read = {name for fit in (one, other) for name in _columns_read(fit)}
    shared = sorted(name for name in read if name in one.data and name in other.data)
    trials = all(fit.specification.response.trials for fit in (one, other))
    sizes = [np.sort(fit.dataset.offsets[TRIALS]) for fit in (one, other) if trials]
    if trials and (sizes[0] != sizes[1]).any():
        raise InputError(
            f"{pair} have different trials, so they are fits of different data. Give both the "
            "same trials=."
        )
    ours, theirs = (_contents(fit, shared, trials) for fit in (one, other))
    if one.index.is_unique and other.index.is_unique:
        places = other.index.get_indexer(one.index)
        if (places >= 0).all() and (theirs[places] == ours).all():
            return places
    places = np.argsort(theirs, kind="stable")[np.argsort(np.argsort(ours, kind="stable"))]
    if (theirs[places] != ours).any():
        raise InputError(
            f"{pair} are not of the same rows: the responses, the trials or the columns that "
            "they share differ. Fit both to one frame, without the rows that either would drop."
        )
    return places


def _columns_read(fit: Fitted) -> list[str]:
    formulas = fit.specification.formulas
    return [name for formula in formulas for name in formula.variables(fit.data.columns)]


def _contents(fit: Fitted, names: list[str], trials: bool) -> np.ndarray:
    """Hash each row's response, any trials and the named columns, whatever types hold them."""
    table = select(fit.data[fit.dataset.used], names)
    columns = [
        column.astype(float) if column.dtype.kind in "iufb" else column.astype(str)
        for _, column in table.items()
    ]
    outcome = [fit.dataset.y, fit.dataset.offsets[TRIALS]] if trials else [fit.dataset.y]
    content = pd.DataFrame(dict(enumerate([*outcome, *(c.to_numpy() for c in columns)])))
    return pd.util.hash_pandas_object(content, index=False).to_numpy()
