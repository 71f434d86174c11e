"""The response: its support, its masses, and the step that it was rounded to."""

from collections.abc import Collection
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError, some
from tfp_augbeta.spec.column_types import ColumnTypes, conform
from tfp_augbeta.spec.columns import rows_phrase
from tfp_augbeta.spec.formula.expressions import evaluate, finite_numbers, numbers
from tfp_augbeta.spec.formula.parse import variables
from tfp_augbeta.spec.formula.syntax import split, unquoted
from tfp_augbeta.spec.levels import is_factor, levels_of, places

MASSES = {"zero": 0.0, "one": 1.0}
TRIALS = "trials"
_ANSWERS = {"no": 0.0, "yes": 1.0, "false": 0.0, "true": 1.0}
_FLOAT32_ROUNDING = 3e-7  # Proportions this close differ only by the rounding of a float32 column.
_OFF_GRID = 0.02  # A gap may miss a whole number of steps by this much, as the scores are rounded.


@dataclass(frozen=True)
class Response:
    """How to read the response. `bounds` is None for counts; `resolution` is in its units.

    A count's mass at zero adds to the family's own zeros, or with `hurdle` replaces them. A
    `closed` score's family has masses of its own. `trials` is code on the columns, or a number.
    `types` are those that the columns of any such code had in the fit.
    """

    expression: str
    bounds: tuple[float, float] | None
    masses: tuple[str, ...] = ()
    resolution: float = 0.0
    hurdle: bool = False
    closed: bool = False
    trials: str | None = None
    types: ColumnTypes = field(default_factory=dict, compare=False)

    @property
    def atoms(self) -> tuple[str, ...]:
        """Name the bounds at which the response has a point mass."""
        return tuple(MASSES) if self.closed else self.masses

    @property
    def name(self) -> str:
        """Return the name of the column that a simulation writes."""
        return unquoted(self.expression)

    @property
    def unit_resolution(self) -> float:
        """Return the resolution on the scale from 0 to 1."""
        return self.resolution / (self.bounds[1] - self.bounds[0]) if self.bounds else 0.0

    def read(self, rows: pd.DataFrame) -> np.ndarray:
        """Read and check the responses, as counts or as proportions from 0 to 1."""
        given = self._from_words(evaluate(self.expression, self._typed(self.expression, rows)))
        values = finite_numbers(given, self.expression, rows, "response")
        y = values.to_numpy()
        if self.bounds is None:
            wrong = (y < 0) | (y != np.floor(y)) | (y > 2.0**53)
            if wrong.any():
                raise InputError(
                    f"The response '{self.name}' is not a count (0, 1, 2, ...) in "
                    f"{rows_phrase(values, wrong)}. Correct those values; for a rate, model the "
                    "count with offset(log(exposure)), and for a share, the successes with trials=."
                )
            if self.trials and (wrong := y > self.read_trials(rows)).any():
                raise InputError(
                    f"The response '{self.name}' exceeds its trials, {self.trials}, in "
                    f"{rows_phrase(values, wrong)}. Correct those values."
                )
            return y
        low, high = self.bounds
        wrong = (y < low) | (y > high)
        if wrong.any():
            raise InputError(
                f"The response '{self.name}' is outside its bounds, {low:g} to {high:g}, in "
                f"{rows_phrase(values, wrong)}. Give the ends of its scale, such as "
                "bounds=(0, 100), or correct those values."
            )
        return _rescaled(y, self.bounds, (0.0, 1.0))

    def _typed(self, code: str, rows: pd.DataFrame) -> pd.DataFrame:
        return rows if unquoted(code) in rows else conform(rows, self.types)

    def _from_words(self, values: Any) -> Any:
        """Read yes and no as 1 and 0, and refuse other pairs, where the event is unknown."""
        if not is_factor(values):
            return values
        levels = levels_of(values, used=True)
        words = [str(level).strip().lower() for level in levels]
        if self.bounds is None and set(words) <= set(_ANSWERS):
            return np.array([_ANSWERS[word] for word in words])[places(values, levels)]
        if len(levels) == 2 and pd.to_numeric(pd.Series(words), errors="coerce").isna().all():
            raise InputError(
                f"The response '{self.name}' holds the words {some(map(repr, levels))}. Say which "
                f"is the event, as in I({self.expression} == {levels[1]!r}) ~ ..., with the "
                "family 'binomial' and trials=1."
            )
        return values

    def failures(self, known: Collection[str]) -> str | None:
        """Return the column of failures, if the trials are written as the response plus that."""
        if not self.trials or self.name not in variables(self.trials, known):
            return None
        others = [name for name in map(unquoted, split(self.trials, "+")) if name != self.name]
        if len(split(self.trials, "+")) != 2 or len(others) != 1 or others[0] not in known:
            raise InputError(
                f"The trials '{self.trials}' read the response. Write them as the response plus "
                "a column of failures, as in trials='yes + no', or compute them as a column."
            )
        return others[0]

    def written(self, data: pd.DataFrame, values: np.ndarray) -> pd.DataFrame:
        """Copy the data with these responses, in the user's units. Each row keeps its trials."""
        data = data.copy()
        if failures := self.failures(data.columns):
            observed, others = (
                pd.to_numeric(data[n], errors="coerce") for n in (self.name, failures)
            )
            data[failures] = observed + others - values
        data[self.name] = values
        return data

    def read_trials(self, rows: pd.DataFrame) -> np.ndarray:
        """Read and check each row's number of trials, which is 1 if the model has none."""
        if not self.trials:
            return np.ones(len(rows))
        values = numbers(self.trials, self._typed(self.trials, rows), "number of trials")
        if (wrong := ((values < 1) | (values % 1 != 0) | (values > 2.0**53)).to_numpy()).any():
            raise InputError(
                f"The number of trials '{self.trials}' is not one of 1, 2, 3, ... in "
                f"{rows_phrase(values, wrong)}. Correct those values, or make them missing to "
                "drop the rows."
            )
        return values.to_numpy()

    def check_spread(self, y: np.ndarray) -> None:
        """Refuse responses that leave nothing to model."""
        inside = y[self.interior(y)]
        if not len(inside) and self.hurdle:
            inside = y
        if not len(inside):
            raise InputError(
                f"Every value of '{self.name}' is on a bound, so there is no score to model. "
                "Check bounds; a yes-or-no outcome needs a logistic model."
            )
        if np.ptp(inside) == 0:
            others = "zero" if self.hurdle else "on a bound"
            where = "row" if len(inside) == len(y) else f"row that is not {others}"
            raise InputError(
                f"The response '{self.name}' is {self.write(inside[:1])[0]:g} in every {where}, "
                "so there is no variation to model. Check that it is the right column."
            )

    def write(self, y: np.ndarray) -> np.ndarray:
        """Convert responses back to the user's units, which inverts `read`."""
        return y if self.bounds is None else _rescaled(y, (0.0, 1.0), self.bounds)

    def interior(self, y: np.ndarray) -> np.ndarray:
        """Mark the rows that the family's distribution describes, rather than a point mass."""
        if self.bounds:
            return (y > 0) & (y < 1)
        return y > 0 if self.hurdle else np.full(len(y), True)


def _rescaled(y: np.ndarray, old: tuple[float, float], new: tuple[float, float]) -> np.ndarray:
    """Map values from one interval to another, so that rounding moves none onto or off a bound."""
    scaled = new[0] + (y - old[0]) / (old[1] - old[0]) * (new[1] - new[0])
    least = max(np.nextafter(new[0], new[1]), new[0] + np.finfo(float).tiny)
    inside = np.clip(scaled, least, np.nextafter(new[1], new[0]))
    return np.where(y == old[0], new[0], np.where(y == old[1], new[1], inside))


def check_bounds(bounds: object) -> tuple[float, float]:
    """Return the bounds as two finite numbers in increasing order, or refuse them."""
    try:
        low, high = np.asarray(bounds, dtype=float).tolist()
        if -np.inf < low < high < np.inf:
            return low, high
    except TypeError, ValueError:
        pass
    raise InputError(f"bounds must be the scale's two ends, like (0, 100), not {bounds!r}.")


def check_resolution(resolution: object, bounds: tuple[float, float]) -> float:
    """Return the rounding step, refusing one too large to leave a value between the bounds."""
    half = (bounds[1] - bounds[0]) / 2
    if isinstance(resolution, Real) and 0 <= float(resolution) <= half:
        return float(resolution)
    raise InputError(
        f"resolution is the step that scores were rounded to, from 0 to {half:g} in the "
        f"response's units, not {resolution!r}."
    )


def rounding_step(interior: np.ndarray) -> float:
    """Estimate the step of the grid that tied proportions lie on, or return 0 if none is tied."""
    distinct = np.unique(interior.round(12))
    if len(distinct) == len(interior):
        return 0.0
    gaps = np.diff(distinct)
    gaps = gaps[gaps > _FLOAT32_ROUNDING]
    least = float(gaps.min(initial=min(0.5, distinct[0] if len(gaps) == 0 else 0.5)))
    for parts in range(1, 11):
        steps = gaps / (least / parts)
        if np.abs(steps - steps.round()).max(initial=0) < _OFF_GRID:
            # The whole span fixes the step far better than one rounded gap does.
            return float(gaps.sum() / steps.round().sum()) if len(gaps) else least
    return least
