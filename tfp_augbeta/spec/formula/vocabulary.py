"""The functions that a formula may call on its columns, by how a row's value is found.

Any other call on a column is refused, since it might read the other rows. In these lists, a name
that starts with a dot is a column's method.
"""

from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from scipy import special

from tfp_augbeta.errors import choices
from tfp_augbeta.spec.formula import functions

# These take each row's value from that row of any of their arguments, as NumPy's ufuncs do.
ELEMENTWISE: dict[str, Any] = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log2", "log10", "log1p")},
    **{name: getattr(np, name) for name in ("sqrt", "abs", "sign", "floor", "trunc")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan")},
    **{name: getattr(np, name) for name in ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")},
    "I": TRANSFORMS["I"],
    "log": functions.log,
    "ceiling": np.ceil,
    "round": lambda x, digits=0: np.round(x, digits),
    "pow": np.power,
    "plogis": lambda x: special.expit(x),
    "qlogis": lambda x: special.logit(x),
    "ifelse": functions.ifelse,
    "pmin": functions.pmin,
    "pmax": functions.pmax,
    "xor": lambda x, y: functions.logical(x) ^ functions.logical(y),
    "as_logical": functions.logical,
    "as_character": functions.as_character,
}
ELEMENTWISE_OF_LIBRARIES = {
    *("np.where", "np.select", "np.clip", "np.round", "np.isclose", "np.sinc"),
    *(".where", ".mask", ".clip", ".between", ".round", ".abs", ".astype", ".to_numpy"),
    *(".eq", ".ne", ".lt", ".le", ".gt", ".ge", ".add", ".sub", ".mul", ".div", ".pow"),
}
# These do so from their first argument. The others are settings, such as a list of levels.
WITH_SETTINGS = {"np.isin", "np.digitize", "np.interp", ".isin", ".map", ".replace"}
# So do these, once they have learned their centres, knots or levels.
LEARNING: dict[str, Any] = {
    **{name: TRANSFORMS[name] for name in ("center", "scale", "standardize", "poly")},
    **{name: TRANSFORMS[name] for name in ("bs", "cr", "cs", "cc")},
    "ns": functions.natural_spline,
    "C": functions.coded,
    "factor": functions.factor,
    "ordered": functions.ordered,
    "as_ordered": functions.ordered,
    "relevel": functions.relevel,
    "cut": functions.cut,
    "as_numeric": functions.as_numeric,
    "as_double": functions.as_numeric,
    "as_integer": functions.as_integer,
}
# These sum up a column, and keep the value that they had in the fit.
SUMMARIES: dict[str, Any] = {
    **{name: functions.summary(name) for name in ("mean", "median", "var", "min", "max", "sum")},
    "sd": functions.summary("std"),
    "quantile": functions.quantile,
    "IQR": lambda x, *, na_rm=True: np.ptp(np.quantile(x, [0.25, 0.75])),
    "length": len,
    "len": len,
}
SUMMARIES_OF_LIBRARIES = {
    *("mean", "median", "std", "var", "min", "max", "sum", "quantile", "percentile", "ptp"),
    *("nanmean", "nanmedian", "nanstd", "count", "nunique"),
}
OFFERED: dict[str, Any] = {
    **ELEMENTWISE,
    **LEARNING,
    **SUMMARIES,
    **{name: TRANSFORMS[name] for name in ("Treatment", "Sum", "Helmert", "Diff", "Poly")},
    "c": functions.combine,
    "seq": functions.seq,
    "as_Date": lambda text: pd.to_datetime(text, format="ISO8601"),
}
NAMES: dict[str, Any] = {**TRANSFORMS, **OFFERED, "TRUE": True, "FALSE": False}
BASES = ("poly", "bs", "ns", "cr", "cs", "cc")
ACROSS_ROWS = {
    *("rank", "order", "sort", "rev", "cumsum", "cumprod", "cummax", "cummin", "diff", "lag"),
    *("lead", "ave", "duplicated", "unique", "seq_along"),
}
ABOUT_MISSING = {
    *("is_na", "complete.cases", "coalesce", "replace_na", "np.isnan", "np.nan_to_num"),
    *(".isna", ".isnull", ".notna", ".notnull", ".fillna"),
}
_EXAMPLES = {
    "C": "C(arm), C(arm, Treatment('placebo')) or C(arm, contr.sum), with a level that occurs",
    "factor": "factor(trt, levels=c(1, 0), labels=c('active', 'placebo'))",
    "relevel": "relevel(arm, ref='placebo')",
    "cut": "cut(age, c(0, 50, Inf), labels=c('young', 'old'), right=FALSE)",
    "ifelse": "ifelse(age > 50, 1, 0)",
    "scale": "scale(age) or scale(age, center=50, scale=10)",
    "poly": "poly(time, 2) or poly(time, 2, raw=TRUE), with one variable",
    "bs": "bs(time, df=4) or bs(time, knots=c(2, 4), lower_bound=0, upper_bound=6), with df >= 3",
    "ns": "ns(time, df=3) or ns(time, knots=c(2, 4), Boundary.knots=c(0, 6))",
    "cr": "cr(time, df=3, constraints='center')",
    "min": "min(x), or pmin(x, 5) for the smaller value on each row",
    "max": "max(x), or pmax(x, 5) for the larger value on each row",
    "seq": "seq(0, 10, by=2)",
    "as_Date": "as.Date('2024-01-31')",
}
_IN_PLACE_OF = {
    ("interaction", "paste", "paste0"): "Cross the factors, as in a:b.",
    ("rcs", "pspline", "nsk"): "Write ns(x, df=3) or s(x).",
    ("mo",): "Write C(x), which does not hold the effects in order.",
    ("cbind",): "Add each column as a term of its own.",
    (
        "case_when",
        "if_else",
        "recode",
        "switch",
    ): "Write ifelse(x > 1, 'a', 'b'), nested if need be.",
    ("us", "diag", "ar1", "toep"): "Write (1 + x | id), or (1 + x || id) for no correlation.",
    ("strata", "cluster", "random", "re"): "Write C(x), or a group term such as (1 | x).",
    ("offset",): "Add the offset as a term of its own.",
    ("pd.cut",): "Write cut(age, c(0, 50, Inf)).",
    ("pd.qcut", "ntile"): "Write cut(x, quantile(x, c(0, 0.5, 1)), include.lowest=TRUE).",
}
AS_A_COLUMN = "Compute it as a column of the data."


def usage(name: str) -> str:
    """Return a sentence that shows how to call a function."""
    if name in _EXAMPLES:
        return f"Write it like {_EXAMPLES[name]}."
    return "Check its arguments and the columns' types, or compute it as a column of the data."


def in_place_of(name: str) -> str:
    """Return a sentence that says what to write for a function that is not offered."""
    for names, advice in _IN_PLACE_OF.items():
        if name in names:
            return advice
    nearest = choices(name, [known.replace("as_", "as.") for known in OFFERED])
    return f"{nearest} {AS_A_COLUMN}" if nearest.endswith("?") else AS_A_COLUMN
