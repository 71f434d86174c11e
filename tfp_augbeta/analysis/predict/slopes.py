"""Choose the two nearby values of a covariate between which each row's slope is taken."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.predict.twins import Twins
from tfp_augbeta.errors import InputError
from tfp_augbeta.spec.dataset import read_new
from tfp_augbeta.spec.formula.parse import variables
from tfp_augbeta.spec.formula.terms import factors_of, read_terms
from tfp_augbeta.spec.records import Specification

_STEP = 1e-4  # Of the covariate's range: the error of the difference is about its square.
_LEAST_JUMP = 1e-6  # Of a design column's size. Over one step, a smooth column bends far less.
# Where an interval may start, in steps from the row's value, if the centred one holds a jump. The
# last two serve a term such as I(time == 0), which jumps on both sides of its value.
_SIDES = (0.0, -1.0, 0.5, -1.5)


@dataclass(frozen=True, eq=False)
class Slope:
    """A derivative in `name`, whose data run from `low` to `high`, and which moves its `twins`."""

    name: str
    low: float
    high: float
    twins: Twins

    @property
    def step(self) -> float:
        return _STEP * (self.high - self.low or max(abs(self.high), 1))

    def ends(self, specification: Specification, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the rows at the lower ends of their intervals, and then at the upper ends.

        An interval is centred on its row's value. Where a term such as `I(time >= 3)` jumps, the
        interval lies to one side of the jump.
        """

        def moved(chosen: np.ndarray, values: np.ndarray) -> pd.DataFrame:
            anchor = rows.iloc[np.tile(chosen, len(values))].reset_index(drop=True)
            return self.twins.follow(anchor.assign(**{self.name: values.ravel()}), anchor)

        def jumps(chosen: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
            points = np.stack([low, (low + high) / 2, high])
            return _jumps(specification, moved(chosen, points))

        x, everyone = rows[self.name].to_numpy(float), np.arange(len(rows))
        ends = self._interval(x, -0.5)
        coded = _read_by_code(specification, [self.name, *self.twins.rules])
        bent = everyone[jumps(everyone, *ends)] if coded else everyone[:0]
        if len(bent):  # At a mere corner, as of abs(x), each half is straight.
            bent = bent[jumps(bent, ends[0, bent], x[bent]) | jumps(bent, x[bent], ends[1, bent])]
        for side in _SIDES:
            if len(bent):
                ends[:, bent] = self._interval(x[bent], side)
                bent = bent[jumps(bent, *ends[:, bent])]
        if len(bent):
            raise InputError(
                f"The model jumps on both sides of {self.name} = {x[bent[0]]:g}, so it has no "
                "slope there. Compare two values in its place, with at= and baseline=."
            )
        return moved(everyone, ends)

    def _interval(self, x: np.ndarray, start: float) -> np.ndarray:
        """Return `[2, values]` interval ends within the range, as splines end at their knots."""
        if self.high == self.low:
            return x + self.step * (max(start, 0) + np.array([[0], [1]]))
        low, high = np.minimum(x, self.low), np.maximum(x, self.high)
        first = np.minimum(x + start * self.step, high - self.step).clip(low)
        # Adding a step to x - step can give a number just short of x, on the wrong side of a jump.
        last = np.where(first == x - self.step, x, first + self.step)
        return np.stack([first, last.clip(max=high)])


def _read_by_code(specification: Specification, names: list[str]) -> bool:
    """Say whether code such as `I(time >= 3)` reads any of the columns. Nothing else can jump."""
    terms = (read_terms(design.terms) for design in specification.designs)
    codes = [code for parsed in terms for code in factors_of(parsed, "python")]
    codes += [offset for formula in specification.formulas for offset in formula.offsets]
    return any(name in names for code in codes for name in variables(code, names))


def _jumps(specification: Specification, rows: pd.DataFrame) -> np.ndarray:
    """Find the intervals that hold a jump, given rows at their starts, middles and ends in turn.

    A straight column changes equally over the two halves, and a jump falls in just one of them.
    """
    dataset = read_new(specification, rows)
    fixed = [p for p in specification.predictors if p.design]
    parts = [dataset.matrices[p.name] for p in fixed] + [g.loadings for g in dataset.groupings]
    sizes = [np.linalg.norm(design.triangle, axis=0) for design in specification.designs]
    table = np.column_stack([*parts, *dataset.offsets.values()])
    least = _LEAST_JUMP * np.concatenate([*sizes, np.ones(len(dataset.offsets))])
    first, second = np.diff(table.reshape(3, -1, table.shape[1]), axis=0)
    return (abs(second - first) > np.maximum(abs(second + first) / 2, least)).any(axis=1)
