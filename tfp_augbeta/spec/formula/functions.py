"""R's functions, for the code in a formula. One that takes `_state` learns from its first rows."""

import inspect
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import C
from formulaic.transforms.contrasts import Contrasts, TreatmentContrasts

from tfp_augbeta.errors import InputError, some
from tfp_augbeta.spec.levels import as_category, levels_of, places, spelling

type State = dict[str, Any]

_CUT_DIGITS = range(3, 13)  # R's labels take the fewest of these that tell the breaks apart.
_CUT_MARGIN = 1e-3  # R moves the outer breaks out by this share of the range.


def logical(values: Any) -> Any:
    """Convert a condition to booleans. As in R, a number is true unless it is 0."""
    if np.asarray(values).dtype.kind == "b" or getattr(values, "dtype", None) == "boolean":
        return values
    if np.asarray(values).dtype.kind not in "iuf":
        raise InputError("a condition must be true or false. Write one like arm == 'active'.")
    return values != 0


def ifelse(test: Any, yes: Any, no: Any) -> Any:
    test = logical(test)
    if not isinstance(test, pd.Series):
        return np.where(test, yes, no)
    chosen = pd.Series(np.where(test.fillna(False), yes, no), test.index)
    return chosen.mask(test.isna())


def combine(*values: Any) -> Any:
    """Join values into one vector, as R's `c` does."""
    flat = [item for value in values for item in (value if np.ndim(value) else [value])]
    return flat if any(isinstance(item, str) for item in flat) else np.array(flat)


def seq(low: float, high: float, by: float | None = None, length_out: int | None = None) -> Any:
    if length_out is not None:
        return np.linspace(low, high, length_out)
    step = by or (1 if high >= low else -1)
    return low + step * np.arange(int((high - low) / step + 1e-10) + 1)


def log(x: Any, base: float | None = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def pmin(*values: Any, na_rm: bool = False) -> Any:
    return reduce(np.fmin if na_rm else np.minimum, values)


def pmax(*values: Any, na_rm: bool = False) -> Any:
    return reduce(np.fmax if na_rm else np.maximum, values)


def coded(
    x: pd.Series, contrasts: Any = None, *, levels: Any = None, _state: State, **options: Any
) -> Any:
    """Apply formulaic's `C`, accepting a reference level as text, such as the band '(30, 50]'."""
    if isinstance(contrasts, TreatmentContrasts) and isinstance(contrasts.base, str):
        if not _state:
            known = levels_of(x)
            _state["reference"] = [*known, contrasts.base][places([contrasts.base], known)[0]]
        contrasts = TreatmentContrasts(base=_state["reference"])
    return C(x if levels is None else factor(x, levels, _state={}), contrasts, **options)


def factor(
    x: pd.Series,
    levels: Any = None,
    labels: Any = None,
    *,
    ordered: bool = False,
    contrasts: Any = None,
    _state: State,
) -> Any:
    """Apply R's `factor`: a value outside the levels is missing; levels with one label merge."""
    if isinstance(levels, Contrasts) or inspect.isclass(levels):
        levels, contrasts = None, levels
    ordered = ordered or getattr(x.dtype, "ordered", False)
    if levels is None:
        levels = levels_of(x, used=True)
        if ordered or labels is not None:
            levels = _state.setdefault("levels", levels)
    levels = pd.Series(levels).tolist()
    names = levels if labels is None else pd.Series(labels).tolist()
    if len(names) != len(levels):
        raise InputError(f"give one label for each of the levels {some(map(repr, levels), 10)}.")
    merged = list(dict.fromkeys(names))
    codes = np.r_[places(names, merged), -1][places(x, levels)]
    found = as_category(codes, merged, x.index, ordered)
    return found if contrasts is None else C(found, contrasts)


def ordered(x: pd.Series, levels: Any = None, labels: Any = None, *, _state: State) -> Any:
    return factor(x, levels, labels, ordered=True, _state=_state)


def relevel(x: pd.Series, ref: Any, *, _state: State) -> pd.Series:
    levels = levels_of(x)
    if not _state:
        # R reads a number here as a position among the levels, which is seldom what is meant.
        if not isinstance(ref, str) or (place := places([ref], levels)[0]) < 0:
            known = some((repr(spelling(level)) for level in levels), 10)
            raise InputError(f"give the reference in quotes, as one of {known}.")
        _state["reference"] = levels[place]
    levels = list(dict.fromkeys([_state["reference"], *levels]))
    return as_category(places(x, levels), levels, x.index)


def cut(
    x: pd.Series,
    breaks: Any,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool = True,
    *,
    ordered_result: bool = False,
    _state: State,
) -> pd.Series:
    """Bin numbers into bands, as R's `cut` does. A value outside the breaks is missing."""
    if np.size(breaks) == 1:
        even = np.linspace(x.min(), x.max(), int(np.ravel(breaks)[0]) + 1)
        even[[0, -1]] += np.ptp(even) * np.array([-_CUT_MARGIN, _CUT_MARGIN])
        breaks = _state.setdefault("breaks", even)
    breaks = np.sort(np.asarray(breaks, float))
    if len(np.unique(breaks)) < len(breaks):
        raise InputError(f"the breaks {some(map(spelling, breaks), 10)} must all differ.")
    codes = np.searchsorted(breaks, x.to_numpy(float), "left" if right else "right") - 1
    codes[codes == len(breaks) - 1] = -1
    if include_lowest:
        codes[x == breaks[0 if right else -1]] = 0 if right else len(breaks) - 2
    if labels is False:
        return pd.Series(codes + 1, x.index).mask(codes < 0)
    names = _bands(breaks, right, include_lowest)
    bands = as_category(codes, names, x.index)
    return factor(bands, names, labels, ordered=ordered_result, _state={})


def cut_range(breaks: np.ndarray) -> np.ndarray:
    """Recover the least and greatest values from which `cut` made these even breaks."""
    margin = np.ptp(breaks) * _CUT_MARGIN / (1 + 2 * _CUT_MARGIN)
    return np.array([breaks[0] + margin, breaks[-1] - margin])


def _bands(breaks: np.ndarray, right: bool, closed: bool) -> list[str]:
    for digits in _CUT_DIGITS:
        ends = [f"{end:.{digits}g}".replace("inf", "Inf") for end in breaks]
        if len(set(ends)) == len(ends):
            break
    pairs = pairwise(ends)
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairs]
    if closed:
        place = 0 if right else -1
        names[place] = f"[{names[place][1:-1]}]"
    return names


def as_numeric(x: pd.Series, *, _state: State) -> pd.Series:
    """Convert to numbers. As in R, a factor gives its codes from 1; dates and durations, days."""
    if isinstance(x.dtype, pd.CategoricalDtype):
        codes = places(x, _state.setdefault("levels", levels_of(x)))
        return pd.Series(codes + 1.0, x.index).mask(codes < 0)
    if x.dtype.kind == "M":
        x = x.dt.tz_localize(None) - pd.Timestamp(0)
    if x.dtype.kind == "m":
        return x / pd.Timedelta(days=1)
    return pd.to_numeric(x, errors="coerce").astype(float)


def as_integer(x: pd.Series, *, _state: State) -> pd.Series:
    return np.trunc(as_numeric(x, _state=_state))


def as_character(x: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(x)
    texts = [value if isinstance(value, str) else spelling(value) for value in distinct.tolist()]
    return pd.Series(np.array([*texts, None], object)[codes], x.index, object)


def quantile(x: pd.Series, probs: Any = (0, 0.25, 0.5, 0.75, 1), *, na_rm: bool = True) -> Any:
    return np.quantile(x, probs)


def summary(method: str) -> Any:
    """Make R's function from a pandas method, such as `sd` from `std`; it skips missing values."""
    return lambda x, *, na_rm=True: getattr(pd.Series(x), method)()


def natural_spline(
    x: pd.Series,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    Boundary_knots: Any = None,
    *,
    _state: State,
) -> dict[int, np.ndarray]:
    """Build R's `ns` basis: cubic B-splines, combined to be linear beyond the outer knots."""
    from scipy.interpolate import BSpline

    values = x.to_numpy(float)
    if not _state:
        low, high = sorted((x.min(), x.max()) if Boundary_knots is None else Boundary_knots)
        if knots is None:
            shares = np.linspace(0, 1, max((df or 1) - intercept, 1) + 1)[1:-1]
            knots = np.quantile(values[(low <= values) & (values <= high)], shares)
        inner = np.sort(np.atleast_1d(knots))
        if not ((low < inner) & (inner < high)).all():
            raise InputError("the knots must lie inside the range. Give a smaller df, or knots=.")
        _state["knots"] = np.r_[[low] * 4, inner, [high] * 4].astype(float)
    knots = _state["knots"]
    splines = BSpline(knots, np.eye(len(knots) - 4)[:, 0 if intercept else 1 :], 3)
    nearest = values.clip(knots[0], knots[-1])
    basis = splines(nearest) + (values - nearest)[:, None] * splines(nearest, 1)
    straight = np.linalg.qr(splines(knots[[0, -1]], 2).T, mode="complete").Q[:, 2:]
    return dict(enumerate((basis @ straight).T, 1))
