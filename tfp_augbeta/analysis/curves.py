"""The curves of a fit's smooths."""

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.intervals import COLUMNS, summarise
from tfp_augbeta.analysis.parameters import take_draws
from tfp_augbeta.errors import InputError
from tfp_augbeta.inference.settings import whole_number
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.posterior.summary import check_level
from tfp_augbeta.spec.design import Design
from tfp_augbeta.spec.splines import Spline


def smooths(fit: Fitted, points: int = 100, level: float = 0.95) -> pd.DataFrame:
    """Evaluate each smooth on the link scale, at evenly spaced values between its outer knots.

    A smooth by a numeric variable is its varying coefficient. Any other is centred on its rows.

    Returns
    -------
    DataFrame
        `parameter`, `smooth`, the value `x` of its variable, `estimate`, `sd`, and the pointwise
        `lower` and `upper`.
    """
    points, level = whole_number("points", points, 2, 10_000), check_level(level)
    if not fit.specification.weights:
        raise InputError("The model has no smooth. Add a term such as s(time).")
    coefficients, tables = take_draws(fit).coefficients, []
    for predictor in fit.specification.all_predictors:
        if design := predictor.design:
            for spline in design.splines:
                x = np.linspace(spline.knots[0], spline.knots[-1], points)
                draws = coefficients[predictor.name] @ _columns(design, spline, x).T
                table = pd.DataFrame({"parameter": predictor.name, "smooth": spline.name, "x": x})
                table[COLUMNS] = summarise(draws, level)
                tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _columns(design: Design, spline: Spline, x: np.ndarray) -> np.ndarray:
    """Return the design matrix of a smooth at `x`. A level's curve includes any shared curve."""
    parts = [spline.straight(x)]
    for other in design.splines:
        shared = spline.level is not None and (other.variable, other.by) == (spline.variable, None)
        parts.append(other.bends(x) * (other is spline or shared))
    return np.hstack(parts)
