"""Coefficients as odds ratios and rate ratios."""

import re

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.intervals import sign_probability
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.posterior.summary import estimates
from tfp_augbeta.posterior.wald import wald_table
from tfp_augbeta.spec.design import INTERCEPT, Design
from tfp_augbeta.spec.formula.terms import factors_of, read_terms
from tfp_augbeta.spec.hazard import DROPOUT
from tfp_augbeta.spec.labelled import label_ranges
from tfp_augbeta.spec.records import Predictor, Specification
from tfp_augbeta.spec.response import MASSES


def ratios(fit: Fitted, level: float = 0.95) -> pd.DataFrame:
    """Exponentiate the coefficients and their intervals, as Wang and Luo report them.

    They compare two rows with the same group effects and the same other columns of the design;
    `contrast` compares populations. Intercepts are left out, with any columns that take their
    place as those of `0 + arm` do, and so is a link that has no such ratio. So are the parts of a
    smooth or of a basis such as `bs(age)`, since no two rows differ in just one of them.

    Returns
    -------
    DataFrame
        Indexed by label: `estimate`, `lower`, `upper`, `p_sign`, the `kind` of ratio, and what it
        is a ratio `of`.
    """
    posterior = fit.posterior
    meanings = {
        predictor.labels[place]: _meaning(fit.specification, predictor)
        for predictor in fit.specification.all_predictors
        if predictor.design and predictor.link not in ("probit", "identity")
        for place in _with_ratios(predictor.design)
    }
    if posterior.point:
        from scipy.special import ndtr

        table = wald_table(posterior, label_ranges(fit.specification), level).loc[list(meanings)]
        signs = list(ndtr((table["estimate"].abs() / table["sd"]).to_numpy()))
    else:
        table = estimates(posterior, level).loc[list(meanings)]
        signs = [float(sign_probability(posterior.values[name].ravel(), 0)) for name in meanings]
    with np.errstate(over="ignore"):
        table = np.exp(table[["estimate", "lower", "upper"]])
    return table.assign(
        p_sign=signs,
        kind=[kind for kind, _ in meanings.values()],
        of=[quantity for _, quantity in meanings.values()],
    )


def _with_ratios(design: Design) -> list[int]:
    """Return the indices of the columns that are not an intercept, or part of a basis or smooth."""
    bases = [f for f in factors_of(read_terms(design.terms), "python") if f not in design.levels]
    patterns = [INTERCEPT, *map(re.escape, design.baselines)]
    patterns += [rf"(.*:)?{re.escape(basis)}\[.*" for basis in bases]
    for spline in design.splines:
        x = re.escape(spline.variable)
        by = re.escape(spline.by or "") + r"(\[((?!\]:).)*\])?"  # A factor's column adds its level.
        patterns += [x, by, f"{by}:{x}", f"{x}:{by}"] if spline.by else [x]
    left_out, columns = re.compile("|".join(patterns)), design.columns[: design.fixed]
    return [place for place, column in enumerate(columns) if not left_out.fullmatch(column)]


def _meaning(specification: Specification, predictor: Predictor) -> tuple[str, str]:
    response, name = specification.response, predictor.name
    low, high = response.bounds or (0.0, 1.0)
    if name == DROPOUT:
        return "odds ratio", "leaving after a visit"
    if predictor.link == "cloglog":
        share = predictor.meaning if name in response.masses else f"{name} as a share"
        return "hazard ratio", f"-log(1 - {share})"
    if name in response.masses:
        if not response.bounds:
            return "odds ratio", "y = 0" if response.hurdle else "an extra zero"
        against = " against a value inside the bounds" * (len(response.masses) == 2)
        return "odds ratio", f"y = {high if MASSES[name] else low:g}{against}"
    if predictor.link == "log":
        rate = name == "mean" and not response.bounds
        part = ", before the mass at zero" * bool(response.masses)
        return ("rate ratio", f"the mean count{part}") if rate else ("ratio", name)
    if name != "mean":
        return "odds ratio", f"{name} / (1 - {name})"
    if response.trials:
        return "odds ratio", "a success"
    above = f"(mean {'-' if low > 0 else '+'} {abs(low):g})" if low else "mean"
    inside = ", inside the bounds" * bool(response.atoms)
    return "odds ratio", f"{above} / ({high:g} - mean){inside}"
