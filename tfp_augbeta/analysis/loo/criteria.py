"""CPO, LPML, K-L divergence and WAIC, from pointwise log-likelihoods."""

from collections.abc import Iterator
from copy import replace
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from tfp_augbeta.analysis.loo.plan import Plan, plan_for
from tfp_augbeta.analysis.parameters import Parameters
from tfp_augbeta.errors import InputError, choices, counted, some
from tfp_augbeta.inference.settings import whole_number
from tfp_augbeta.posterior import psis
from tfp_augbeta.posterior.fitted import Fitted

_ESTIMATORS = ("psis", "harmonic")
_DRAWS = 1000  # The default where effects are integrated out, which costs quadrature at each draw.
_ROUGH, _MOST_ROUGH = 0.05, 20  # The few units with a larger error are taken again on all draws.
_HARMLESS = 5  # A weight this many times the mean moves nothing, whatever the tail's shape.
_LEAST_EFFICIENCY = 0.1  # Importance weights with a smaller relative ESS earn a warning.
_MOST_NAMED = 5  # The groups that a printout lists.
INFLUENTIAL = 3  # Wang and Luo's limit for a row's K-L divergence.


@dataclass(frozen=True, eq=False)
class Criteria:
    """How well a fit predicts each row, or each group, from all the others.

    Attributes
    ----------
    pointwise
        For each row used or each group: `log_cpo` and its Monte Carlo `error`; `kl`, the K-L
        divergence of the posterior without it, and `kl_probability`, the bias of a coin that is
        as far from a fair one; `waic`, its term on the scale of `log_cpo`; `pareto_k`; and whether
        the estimate is `reliable` or was `refitted`. Groups add `kl_population`, the divergence
        without their own effects, which measures their influence on the population parameters.
    notes
        Problems other than the unreliable units.
    """

    pointwise: pd.DataFrame
    leave_out: str | None
    estimator: str
    notes: tuple[str, ...] = ()

    @property
    def lpml(self) -> float:
        """Return the log pseudo-marginal likelihood, the sum of `log_cpo`. Larger is better."""
        return float(self.pointwise["log_cpo"].sum(skipna=False))

    @property
    def se(self) -> float:
        """Return the standard error of `lpml`, treating the rows or groups as a sample."""
        return standard_error(self.pointwise["log_cpo"].to_numpy())

    @property
    def waic(self) -> float:
        """Return WAIC on the deviance scale, so near `-2 * lpml`. Smaller is better."""
        return -2 * float(self.pointwise["waic"].sum(skipna=False))

    @property
    def unreliable(self) -> pd.DataFrame:
        """Return the unreliable rows of `pointwise`, with the largest Pareto k first."""
        return self.pointwise[~self.pointwise["reliable"]].sort_values("pareto_k", ascending=False)

    @property
    def problems(self) -> list[str]:
        """Return sentences that say which estimates cannot be trusted, and the remedy."""
        if not len(worst := self.unreliable):
            return list(self.notes)
        remedy = "Use criteria(refit=True) to refit without each of them."
        return [
            f"The estimate is unreliable for {counted(len(worst), self._unit)} "
            f"({some(worst.index)}), with Pareto k up to {worst['pareto_k'].max():.2f}. "
            + (remedy if self.estimator == "psis" else "Use the default estimator."),
            *self.notes,
        ]

    @property
    def _unit(self) -> str:
        return "row" if self.leave_out is None else "group"

    def replacing(self, units: np.ndarray, log_cpo: np.ndarray, error: np.ndarray) -> Criteria:
        """Return a copy with the results of exact refits at the positions `units`."""
        table = self.pointwise.reset_index(drop=True)
        for name in table.columns.intersection(["kl", "kl_population"]):
            table.loc[units, name] += table.loc[units, "log_cpo"] - log_cpo
        table.loc[units, "log_cpo"], table.loc[units, "error"] = log_cpo, error
        table.loc[units, ["reliable", "refitted"]] = True
        return replace(self, pointwise=_calibrated(table).set_axis(self.pointwise.index))

    def __repr__(self) -> str:
        how = "Pareto-smoothed" if self.estimator == "psis" else "by the harmonic mean"
        units = counted(len(self.pointwise), self._unit)
        units += f" of {self.leave_out}" if self.leave_out else ""
        lines = [
            f"Leaving out each of {units}, {how}:",
            f"LPML {self.lpml:.1f} (standard error {self.se:.1f}), WAIC {self.waic:.1f}.",
            self._influence(),
        ]
        return "\n".join(lines + self.problems)

    def _influence(self) -> str:
        """Describe the influential rows or groups for the printout.

        A group's `kl` mostly reflects its own effects, so groups are ranked by `kl_population`.
        """
        if self.leave_out is None:
            influential = counted(int((self.pointwise["kl"] > INFLUENTIAL).sum()), "row")
            return f"K-L is above {INFLUENTIAL} in {influential}."
        if "kl_population" not in self.pointwise:
            return "For each group's influence on the population parameters, leave estimator out."
        top = self.pointwise.nlargest(_MOST_NAMED, "kl_population")[["kl_population", "reliable"]]
        table = top.reset_index().to_string(index=False, float_format="{:.2f}".format)
        return f"The population parameters move most without these:\n{table}"


def standard_error(terms: np.ndarray) -> float:
    """Return the standard error of a sum of independent terms."""
    return float(np.sqrt(len(terms)) * terms.std(ddof=1))


def _calibrated(table: pd.DataFrame) -> pd.DataFrame:
    """Clip the K-L estimates at zero, as no divergence is negative, and add `kl_probability`."""
    table = table.assign(**{name: table[name].clip(lower=0) for name in table.filter(like="kl")})
    return table.assign(kl_probability=(1 + np.sqrt(-np.expm1(-2 * table["kl"]))) / 2)


def checked_plan(fit: Fitted, leave_out: Any, estimator: Any) -> Plan:
    """Check the arguments of `criteria`, and return the plan of what to leave out."""
    if estimator not in _ESTIMATORS:
        raise InputError(f"Unknown estimator {estimator!r}. {choices(estimator, _ESTIMATORS)}")
    if fit.posterior.point:
        raise InputError(
            "CPO and K-L need a posterior, and this is a maximum likelihood fit. Use fit.aic, "
            "fit.bic or ab.likelihood_ratio, or fit with method='nuts'."
        )
    return plan_for(fit, leave_out, integrate=estimator == "psis")


def _checked_draws(plan: Plan, draws: Any) -> tuple[Parameters, np.ndarray]:
    most = None if draws is None else whole_number("draws", draws, psis.LEAST_DRAWS)
    parameters, log_weights = plan.draws(most or (None if plan.integrated is None else _DRAWS))
    if len(parameters) < psis.LEAST_DRAWS:
        raise InputError(
            f"This needs at least {psis.LEAST_DRAWS} draws"
            f"{' that kept their group effects' * plan.needs_effects}, and the fit has "
            f"{len(parameters)}. Fit with more draws, or use the default estimator."
        )
    return parameters, log_weights


def estimate(plan: Plan, estimator: str, draws: Any = None, nodes: Any = None) -> Criteria:
    """Estimate the criteria block by block, keeping only a few numbers for each row or group."""
    nodes = None if nodes is None else whole_number("nodes", nodes, 8, 4096)
    notes = []

    def evaluated(parameters: Parameters, weights: np.ndarray, units: Any = None) -> pd.DataFrame:
        return pd.concat(
            _summarised(terms.log_likelihood, terms.expected, weights, estimator).set_axis(
                terms.units
            )
            for terms in plan.terms(plan.evaluator(parameters, nodes), units)
            if len(terms.units)
        ).sort_index()

    parameters, log_weights = _checked_draws(plan, draws)
    weights = psis.smoothed(log_weights[None] * (estimator == "psis"))[0][0]
    if not (efficiency := 1 / (len(weights) * weights @ weights)) > _LEAST_EFFICIENCY:
        notes.append(
            f"The weights that correct the variational fit keep {efficiency:.0%} of its draws, so "
            "every estimate is rough. Fit with method='nuts'."
        )
    table = evaluated(parameters, weights)
    rough = table[~table["reliable"] | (table["error"] > _ROUGH)].nlargest(_MOST_ROUGH, "error")
    if draws is None and len(rough) and len(every := plan.draws(None)[0]) > len(parameters):
        units = np.sort(rough.index)
        table.loc[units] = evaluated(every, np.full(len(every), 1 / len(every)), units)
    table = _calibrated(table).assign(refitted=False)
    columns = ["log_cpo", "error", "kl", "kl_probability", "kl_population", "waic", "pareto_k"]
    if plan.groups is None or estimator == "harmonic":
        columns.remove("kl_population")
    table = table[[*columns, "reliable", "refitted"]].set_axis(plan.labels)
    leave_out = None if plan.groups is None else ":".join(map(str, plan.labels.names))
    return Criteria(table, leave_out, estimator, tuple(notes))


def _summarised(
    log_likelihood: np.ndarray, expected: np.ndarray, weights: np.ndarray, estimator: str
) -> pd.DataFrame:
    """Compute each unit's criteria from `[units, draws]` log-likelihoods and the draws' weights."""
    with np.errstate(all="ignore"):
        least, greatest = log_likelihood.min(axis=1), log_likelihood.max(axis=1)
        own = weights.astype(log_likelihood.dtype)
        shares, k = psis.smoothed(-log_likelihood)
        harmless = shares.max(axis=1) < _HARMLESS / len(weights)
        if estimator == "harmonic":
            shares = np.exp(least[:, None] - log_likelihood)
        shares = shares * own
        shares /= shares.sum(axis=1, keepdims=True, dtype=float).astype(shares.dtype)
        # Far below the greatest, a likelihood would underflow in float32.
        scaled = np.exp((log_likelihood - greatest[:, None]).astype(float))
        parts = shares * scaled
        cpo = parts.sum(axis=1)
        log_cpo = np.log(cpo) + greatest
        if not (finite := cpo > 1e-25).all():
            rest = log_likelihood[~finite].astype(float)
            log_cpo[~finite] = -logsumexp(-rest, b=weights, axis=1)
        gaps = log_likelihood - least[:, None]
        mean = gaps @ own
        variance = np.square(gaps - mean[:, None]) @ own / (1 - weights @ weights)
        return pd.DataFrame(
            {
                "log_cpo": log_cpo,
                "error": np.linalg.norm(parts / cpo[:, None] - shares, axis=1),
                "kl": expected @ weights - log_cpo,
                "kl_population": least.astype(float) + mean - log_cpo,
                "waic": np.log(scaled @ weights) + greatest - variance,
                "pareto_k": k,
                "reliable": ((k <= psis.most_k(len(weights))) | harmless) & np.isfinite(log_cpo),
            }
        )


def log_likelihoods(
    fit: Fitted, leave_out: str | None = None, *, integrated: bool = True, draws: int | None = None
) -> Iterator[pd.DataFrame]:
    """Yield pointwise log-likelihoods, in frames with some rows and a column for each draw.

    Parameters
    ----------
    leave_out
        A grouping factor or a column, whose groups take the place of rows.
    integrated
        Whether each is given only the subject's other rows, with the subject's effects integrated
        out, or else given the drawn effects. Scores are on the scale from 0 to 1.
    draws
        The most draws to use.
    """
    plan = checked_plan(fit, leave_out, "psis" if integrated else "harmonic")
    return (
        pd.DataFrame(terms.log_likelihood, plan.labels[terms.units]).rename_axis(columns="draw")
        for terms in plan.terms(plan.evaluator(_checked_draws(plan, draws)[0]))
        if len(terms.units)
    )
