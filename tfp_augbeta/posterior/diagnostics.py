"""Diagnose a fit, in sentences that name each problem's parameter and its remedy."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.errors import counted, some
from tfp_augbeta.posterior.record import Posterior

# Vehtari and others (2021) recommend these two limits.
MOST_R_HAT = 1.01
LEAST_ESS = 400
_MOST_AT_MAX_DEPTH = 0.1  # This share is allowed, as a cut trajectory is slow but not biased.


@dataclass(frozen=True)
class Diagnostics:
    """A fit's problems, and the figures behind them.

    Attributes
    ----------
    problems
        One sentence or two for each, with its remedy.
    details
        `seed`, `dtype` and `device`. NUTS adds `r_hat`, `ess_bulk` and `ess_tail` (the worst of
        each), `divergences`, `restarts`, `at_max_depth`, `warmup`, `thin`, `jumps`, `step_size` and
        `stride`. It has `superchains` if R-hat is nested, and `shards` under a strategy. ADVI adds
        `elbo`, the figures of its checks, and `sampled`. If that is true, NUTS made the draws, and
        its figures are there too, with the `doubts` that led to it. Each is also an attribute.
    """

    problems: list[str]
    details: dict[str, Any]

    @property
    def ok(self) -> bool:
        """Tell whether the fit is free of problems."""
        return not self.problems

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("details", ()):
            return self.details[name]
        raise AttributeError(f"These diagnostics have no {name!r}.")

    def __repr__(self) -> str:
        lines = ["No problems found." if self.ok else "This fit has problems:"]
        lines += [f"  - {problem}" for problem in self.problems]
        if restarts := self.details.get("restarts"):
            divergences = sum(restart["divergences"] for restart in restarts)
            lines.append(
                f"After {counted(divergences, 'divergence')}, the draws were discarded and begun "
                f"again with a shorter step ({counted(len(restarts), 'restart')})."
            )
        return "\n".join(lines)


def diagnose(posterior: Posterior, convergence: pd.DataFrame | None) -> Diagnostics:
    """Gather the problems of the data, of the method and of the draws."""
    problems, details = list(posterior.problems), dict(posterior.details)
    if convergence is not None:
        details |= {
            "r_hat": float(convergence["r_hat"].max(skipna=False)),
            "ess_bulk": float(convergence["ess_bulk"].min(skipna=False)),
            "ess_tail": float(convergence["ess_tail"].min(skipna=False)),
            "divergences": int(posterior.statistics["diverging"].sum()),
            "at_max_depth": int(posterior.statistics["reached_max_treedepth"].sum()),
        }
        problems += _sampler_problems(posterior, convergence, details)
    return Diagnostics(problems, details)


def _sampler_problems(
    posterior: Posterior, table: pd.DataFrame, details: dict[str, Any]
) -> Iterator[str]:
    total = posterior.statistics["diverging"].size
    r_hat = table["r_hat"].fillna(np.inf).sort_values(ascending=False)
    if r_hat.iloc[0] > MOST_R_HAT:
        yield (
            f"The chains disagree on {some(r_hat.index[r_hat > MOST_R_HAT], 3)}: R-hat reaches "
            f"{r_hat.iloc[0]:.3f}, above {MOST_R_HAT}. Fit with more draws; if that does not help, "
            "simplify the model or give these parameters firmer priors."
        )
    ess = table[["ess_bulk", "ess_tail"]].fillna(0).min(axis=1).sort_values()
    if ess.iloc[0] < LEAST_ESS:
        yield (
            f"There are too few effective draws of {some(ess.index[ess < LEAST_ESS], 3)}: as few "
            f"as {ess.iloc[0]:.0f}, below {LEAST_ESS}. Fit with more draws."
        )
    if details["divergences"]:
        yield (
            f"{details['divergences']:,} of {total:,} transitions diverged, most notably at "
            f"unusual values of {_suspect(posterior, table.index)}, so part of the posterior may "
            "be missed. Give that parameter a firmer prior, or simplify the model."
        )
    if details["at_max_depth"] > _MOST_AT_MAX_DEPTH * total:
        yield (
            f"{details['at_max_depth']:,} of {total:,} transitions hit the limit on tree depth, "
            f"with a step of {details['step_size']:.2g}, so the chains move slowly, above all in "
            f"{ess.index[0]}. Fit with a longer warmup, or simplify the model."
        )


def _suspect(posterior: Posterior, labels: pd.Index) -> str:
    """Find the parameter whose mean rank over the divergent draws is the most extreme."""
    ranks = pd.DataFrame({label: posterior.values[label].ravel() for label in labels}).rank(
        pct=True
    )
    return (ranks[posterior.statistics["diverging"].ravel()] - 0.5).mean().abs().idxmax()
