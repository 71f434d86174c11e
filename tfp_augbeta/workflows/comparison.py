"""Rank fits of the same rows by their LPML."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.loo.criteria import Criteria, standard_error
from tfp_augbeta.errors import FitWarning, InputError, counted
from tfp_augbeta.fit import Fit
from tfp_augbeta.workflows.matching import matched_rows


def compare(
    fits: Mapping[Any, Fit],
    leave_out: str | None = None,
    estimator: str = "psis",
    *,
    refit: bool = False,
) -> pd.DataFrame:
    """Rank the fits by LPML, with the best first. The keywords are those of `fit.criteria`.

    Where unreliable estimates could change the order, a `FitWarning` says so, and the frame has
    the same sentences in `.attrs["problems"]`.

    Returns
    -------
    DataFrame
        `lpml` and its `se`; the `difference` from the best and its paired `difference_se`;
        `log_pbf`, the log pseudo-Bayes factor of the best against this fit; `waic`; and the number
        of `unreliable` rows or groups.

    Raises
    ------
    InputError
        If the fits are not of the same rows, trials and scale.
    """
    if not (isinstance(fits, Mapping) and all(isinstance(fit, Fit) for fit in fits.values())):
        raise InputError("Give compare its fits by name, like {'beta': one, 'rectangular': other}.")
    if len(fits) < 2:
        raise InputError("compare needs at least two fits. For one, use fit.criteria().")
    places = matched_rows(fits)
    found = {name: fit.criteria(leave_out, estimator, refit=refit) for name, fit in fits.items()}
    if leave_out is not None:
        places = _matched_groups(fits, places, leave_out)
    terms = {name: found[name].pointwise["log_cpo"].to_numpy()[places[name]] for name in fits}
    names = sorted(fits, key=lambda name: -np.nan_to_num(found[name].lpml, nan=-np.inf))
    gaps = [terms[name] - terms[names[0]] for name in names]
    table = pd.DataFrame(
        {
            "lpml": [found[name].lpml for name in names],
            "se": [found[name].se for name in names],
            "difference": [gap.sum() for gap in gaps],
            "difference_se": [standard_error(gap) for gap in gaps],
            "log_pbf": [0 - gap.sum() for gap in gaps],
            "waic": [found[name].waic for name in names],
            "unreliable": [len(found[name].unreliable) for name in names],
        },
        pd.Index(names, name="model", tupleize_cols=False),
    )
    table.attrs["problems"] = _doubts({name: found[name] for name in names})
    if table.attrs["problems"]:
        warnings.warn("\n".join(table.attrs["problems"]), FitWarning, stacklevel=2)
    return table


def _matched_groups(
    fits: Mapping[Any, Fit], rows: Mapping[Any, np.ndarray], leave_out: str
) -> dict[Any, np.ndarray]:
    """Return, for each fit, the position among its groups of each of the first fit's groups."""
    from tfp_augbeta.analysis.loo.plan import groups_of

    codes = {name: groups_of(fit, leave_out)[0][rows[name]] for name, fit in fits.items()}
    first = next(iter(codes))
    _, members = np.unique(codes[first], return_index=True)
    for name, own in codes.items():
        if (own[members][codes[first]] != own).any() or own.max() != codes[first].max():
            raise InputError(
                f"'{leave_out}' groups the rows differently in '{first}' and '{name}'. "
                "Fit both to the same data."
            )
    return {name: own[members] for name, own in codes.items()}


def _leeway(found: Criteria) -> float:
    """Estimate how far the unreliable estimates could move the LPML.

    Importance sampling that fails sees too little of the loss from leaving a unit out. So each may
    lose again what it was seen to lose, or one unit if that is more.
    """
    table = found.unreliable
    loss = table["kl_population" if "kl_population" in table else "kl"]
    return float(np.maximum(loss.fillna(np.inf), 1).sum())


def _doubts(ranked: Mapping[Any, Criteria]) -> list[str]:
    problems = [f"For '{name}': {note}" for name, found in ranked.items() for note in found.notes]
    for (name, found), (next_name, behind) in zip(
        ranked.items(), list(ranked.items())[1:], strict=False
    ):
        if len(found.unreliable) and not _leeway(found) < found.lpml - behind.lpml:
            remedy = "refit=True" if found.estimator == "psis" else "the default estimator"
            problems.append(
                f"'{name}' leads '{next_name}' by {found.lpml - behind.lpml:.1f}, and has "
                f"{counted(len(found.unreliable), 'unreliable estimate')}, which could change "
                f"that order. Use {remedy}."
            )
    return problems
