"""Gather the estimates, predictions and checks of a fit as the methods of one class."""

from copy import deepcopy, replace
from math import log
from typing import Any

import pandas as pd

from tfp_augbeta.analysis.checks.overdispersion import overdispersion
from tfp_augbeta.analysis.checks.predictive import predictive_check
from tfp_augbeta.analysis.checks.residuals import residuals, uniform_probability
from tfp_augbeta.analysis.counts.moments import moments
from tfp_augbeta.analysis.counts.probability import probability
from tfp_augbeta.analysis.curves import smooths
from tfp_augbeta.analysis.effects import group_effects
from tfp_augbeta.analysis.loo.criteria import Criteria, checked_plan, estimate, log_likelihoods
from tfp_augbeta.analysis.predict.contrasts import contrast, means
from tfp_augbeta.analysis.predict.prediction import predict
from tfp_augbeta.analysis.ratios import ratios
from tfp_augbeta.errors import InputError
from tfp_augbeta.posterior import summary
from tfp_augbeta.posterior.fitted import Fittable, Fitted
from tfp_augbeta.posterior.method import describe_method
from tfp_augbeta.posterior.record import Posterior
from tfp_augbeta.posterior.wald import wald_table
from tfp_augbeta.spec.labelled import label_ranges


class Results(Fitted):
    """These methods compute everything from a fit. The plots and the report draw on them."""

    def __init__(self, model: Fittable, posterior: Posterior):
        super().__init__(model.specification, posterior, model._rows)
        self.model = model
        self._criteria: dict[tuple[Any, ...], Criteria] = {}

    predictive_check = predictive_check
    contrast = contrast
    means = means
    log_likelihoods = log_likelihoods
    group_effects = group_effects
    moments = moments
    overdispersion = overdispersion
    predict = predict
    probability = probability
    ratios = ratios
    residuals = residuals
    smooths = smooths
    uniform_probability = uniform_probability

    def criteria(
        self,
        leave_out: str | None = None,
        estimator: str = "psis",
        *,
        refit: Any = False,
        draws: int | None = None,
        nodes: int | None = None,
    ) -> Criteria:
        """Estimate CPO, LPML, K-L divergence and WAIC. The result is kept for the next call.

        Parameters
        ----------
        leave_out
            A grouping factor or a column, to leave out its groups whole; otherwise each row.
        estimator
            "psis" integrates the subject's effects out and Pareto-smooths. "harmonic" is Wang and
            Luo's harmonic mean, given the drawn effects.
        refit
            True to fit the model again without each unreliable row or group, or a list of the
            index labels or groups for which to do so.
        draws, nodes
            The most draws to use, 1,000 if left out, and the nodes of each integral.
        """
        plan = checked_plan(self, leave_out, estimator)
        key = leave_out, estimator, draws, nodes
        if key not in self._criteria:
            found = estimate(plan, estimator, draws, nodes)
            own = () if self.diagnostics.ok else ("The fit has problems; see its diagnostics.",)
            self._criteria[key] = replace(found, notes=(*own, *found.notes))
        found = deepcopy(self._criteria[key])
        if refit is False:
            return found
        from tfp_augbeta.analysis.loo.refit import refitted

        return refitted(self.model, plan, found, refit, nodes)

    def _maximised(self, name: str) -> Any:
        if not self.posterior.point:
            raise InputError(
                "The log-likelihood, AIC and BIC belong to a fit by method='ml'. "
                "For this one, use fit.criteria()."
            )
        return self.posterior.details[name]

    @property
    def log_likelihood(self) -> float:
        """Give the maximised marginal log-likelihood with all constants, for scores on 0 to 1."""
        return self._maximised("log_likelihood")

    @property
    def aic(self) -> float:
        """Give Akaike's criterion. Smaller is better."""
        return 2 * (self._maximised("parameters") - self.log_likelihood)

    @property
    def bic(self) -> float:
        """Give Schwarz's criterion, with the rows as the sample size as in R. Smaller is better."""
        return (
            self._maximised("parameters") * log(self._maximised("rows")) - 2 * self.log_likelihood
        )

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate each label's `estimate` (the mean), `sd` and equal-tailed `lower` and `upper`.

        NUTS adds `ess_bulk`, `ess_tail` and `r_hat`. Maximum likelihood gives its estimate, the
        standard error, and a Wald interval on a scale that keeps it in range.
        """
        if self.posterior.point:
            return wald_table(self.posterior, label_ranges(self.specification), level)
        table = summary.estimates(self.posterior, level)
        return table if self._convergence is None else table.join(self._convergence)

    def draws(self) -> pd.DataFrame:
        """Tabulate the draws, with a column for each label and a row for each chain and draw."""
        values = self.posterior.values
        shape = next(iter(values.values())).shape
        index = pd.MultiIndex.from_product(map(range, shape), names=["chain", "draw"])
        return pd.DataFrame({label: draws.ravel() for label, draws in values.items()}, index)

    def describe_method(self) -> str:
        """Say how the estimates were made."""
        if not self.posterior.point:
            return describe_method(self.posterior)
        figures = (
            f"Log-likelihood {self.log_likelihood:.3f}, AIC {self.aic:.2f}, BIC {self.bic:.2f}."
        )
        return f"{describe_method(self.posterior)}\n{figures}"
