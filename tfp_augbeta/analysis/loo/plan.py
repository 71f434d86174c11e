"""Decide what is left out, which effects are integrated, and which draws are used."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.parameters import Parameters, take_draws
from tfp_augbeta.errors import InputError, choices, some
from tfp_augbeta.posterior.fitted import Fitted

if TYPE_CHECKING:
    from tfp_augbeta.analysis.loo.integrator import Evaluator
    from tfp_augbeta.analysis.loo.stream import Terms


@dataclass(frozen=True, eq=False)
class Plan:
    """The rows or groups to leave out in turn, and the factor whose effects are integrated out.

    Attributes
    ----------
    labels, groups
        The units, and each row's unit; `groups` is None where the units are the rows.
    integrated
        The position of the factor whose effects are integrated out, if any is.
    """

    fit: Fitted
    labels: pd.Index
    groups: np.ndarray | None
    integrated: int | None

    @property
    def needs_effects(self) -> bool:
        return len(self.fit.specification.factors) > (self.integrated is not None)

    def draws(self, most: int | None) -> tuple[Parameters, np.ndarray]:
        """Return the draws to use and their log importance weights, which are 0 except for ADVI."""
        posterior = self.fit.posterior
        step = posterior.effect_step if self.needs_effects else 1
        log_weights = np.nan_to_num(posterior.log_weights()[::step][:most], nan=-np.inf)
        if len(log_weights):
            return take_draws(self.fit, None, self.needs_effects)[: len(log_weights)], log_weights
        found = take_draws(self.fit, most, self.needs_effects)
        return found, np.zeros(len(found))

    def evaluator(self, parameters: Parameters, nodes: int | None = None) -> Evaluator:
        from tfp_augbeta.analysis.loo.integrator import Evaluator, Integrator

        fit = self.fit
        shared = fit.specification, fit.dataset, parameters, fit.posterior.details["dtype"]
        if self.integrated is None:
            return Evaluator(*shared)
        effects = fit.posterior.effects()[fit.specification.factors[self.integrated].name]
        return Integrator(*shared, self.integrated, effects[:, :50].mean(axis=(0, 1)), nodes)

    def terms(self, evaluator: Evaluator, units: np.ndarray | None = None) -> Iterator[Terms]:
        """Yield the log-likelihood terms of these units, or of all units if none are given."""
        from tfp_augbeta.analysis.loo import stream
        from tfp_augbeta.analysis.loo.integrator import Integrator

        groups = np.arange(len(self.labels)) if self.groups is None else self.groups
        rows = np.argsort(groups, kind="stable")
        rows = rows if units is None else rows[np.isin(groups[rows], units)]
        if not isinstance(evaluator, Integrator):
            given = stream.rows_given_effects(evaluator, rows)
            return given if self.groups is None else stream.summed(given, groups)
        if self.groups is None:
            return stream.rows_integrated(evaluator, None if units is None else rows)
        sets = evaluator.levels.take(pd.unique(evaluator.codes[rows]))
        return stream.summed(
            stream.sets_integrated(evaluator, sets), groups[sets.rows[sets.starts]]
        )


def plan_for(fit: Fitted, leave_out: object, integrate: bool) -> Plan:
    """Plan to leave out single rows, or the groups of a grouping factor or a column."""
    sizes = [len(grouping.levels) for grouping in fit.dataset.groupings]
    if leave_out is None:
        # A row says most about the smallest group that it is in, whoever the subjects are.
        inner = int(np.argsort(sizes, kind="stable")[-1]) if sizes and integrate else None
        return Plan(fit, fit.index, None, inner)
    groups, labels = groups_of(fit, leave_out)
    # A factor's effects leave with a group if each of its levels lies within one.
    within = [
        index
        for index, grouping in enumerate(fit.dataset.groupings)
        if len(np.unique(grouping.codes * len(labels) + groups)) == sizes[index]
    ]
    if len(within) > 1 and integrate:
        names = [fit.specification.factors[index].name for index in within]
        finest = names[int(np.argmax([sizes[index] for index in within]))]
        raise InputError(
            f"Leaving out '{leave_out}' would need the effects of {some(names)} integrated "
            f"together, which is not available. Use leave_out='{finest}', or leave out rows."
        )
    return Plan(fit, labels, groups, within[0] if within and integrate else None)


def groups_of(fit: Fitted, name: object) -> tuple[np.ndarray, pd.Index]:
    """Return each row's group, as a position in the groups' labels, and those labels."""
    factors = [factor.name for factor in fit.specification.factors]
    if name in factors:
        grouping = fit.dataset.groupings[factors.index(name)]
        return grouping.codes, grouping.levels
    if not isinstance(name, str) or name not in fit.data:
        raise InputError(
            f"leave_out must name a grouping factor or a column, and {name!r} is neither. "
            + choices(name, dict.fromkeys([*factors, *fit.data.columns]))
        )
    codes, levels = pd.factorize(fit.data[name][fit.dataset.used], sort=True)
    if (codes < 0).any() or len(levels) < 2:
        fault = "is missing in some rows" if (codes < 0).any() else "has one value in the rows"
        raise InputError(f"'{name}' {fault} that the model used. Leave out by another column.")
    return codes, pd.Index(levels, name=name)
