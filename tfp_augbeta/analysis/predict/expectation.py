"""Draws of a target, averaged over the group effects or with them at zero, at a bounded cost."""

from collections.abc import Iterator

import numpy as np

from tfp_augbeta.analysis.parameters import (
    Parameters,
    fixed_predictors,
    parameters_from,
    take_draws,
)
from tfp_augbeta.analysis.predict.marginal import marginal, mixtures, needs_nodes
from tfp_augbeta.analysis.predict.median import ERROR, is_typical, median
from tfp_augbeta.analysis.predict.skeleton import Skeleton
from tfp_augbeta.analysis.predict.targets import Target
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.spec.dataset import Dataset

MOST_CELLS = 100_000_000  # Draws are thinned so that draws times rows stays under this.
FEWEST_DRAWS = 200  # Thinning stops here, which leaves five draws in each tail of a 95% interval.
_CELLS_AT_ONCE = 1_000_000  # An array of this many float64 values takes 8 MB.
_MOST_NODES = 40_000_000  # Past this many evaluations, draws are interpolated.
_USUAL_NODES = 12  # A rough count of the nodes on each axis, used only to predict the cost.
_FEW_ROWS = 48  # Interpolation starts from exact rows, so it saves little on fewer than this.
_QUADRATURE_ERROR = 1e-5  # Interpolation need not be closer than quadrature's relative error.


def affordable(rows: int, cells: int = MOST_CELLS) -> int:
    """Return how many draws keep draws times rows within `cells`, but at least `FEWEST_DRAWS`."""
    return max(cells // max(rows, 1), FEWEST_DRAWS)


def centred_draws(fit: Fitted, most: int, effects: bool = False) -> Parameters:
    """Return up to `most` draws, after a draw 0 that is the ML estimate or the posterior mean."""
    posterior, draws = fit.posterior, take_draws(fit, most, effects)
    point = posterior.point or {label: values.mean() for label, values in posterior.values.items()}
    centre = parameters_from(fit.specification, point)
    centre.effects.update({name: kept.mean(axis=0)[None] for name, kept in draws.effects.items()})
    pairs = zip(vars(centre).values(), vars(draws).values(), strict=True)
    return Parameters(*({name: np.concatenate([a[name], b[name]]) for name in a} for a, b in pairs))


def blocks(rows: int, width: int) -> Iterator[np.ndarray]:
    """Split the rows' positions into blocks that fit in memory at `width` numbers a row."""
    step = max(_CELLS_AT_ONCE // width, 1)
    return (np.arange(first, min(first + step, rows)) for first in range(0, rows, step))


def mixed_blocks(rows: int, width: int) -> Iterator[np.ndarray]:
    """Split the rows into interleaved blocks, so that a `Skeleton` learns from their full range."""
    count = -(-rows // max(_CELLS_AT_ONCE // width, 1))
    return (np.arange(first, rows, count) for first in range(count))


class Expectation:
    """A callable that gives a target's `[S, rows]` draws for each block of `total` rows."""

    def __init__(self, target: Target, parameters: Parameters, effects: str, total: int):
        self._target, self._parameters = target, parameters
        self._typical = effects == "typical" or (target.heavy and is_typical(target))
        axes = len(needs_nodes(target)) + len(mixtures(target)) + target.heavy
        axes = 0 if self._typical else axes
        costly = axes and len(parameters) * total * _USUAL_NODES**axes > _MOST_NODES
        worthwhile = total > _FEW_ROWS and len(parameters) > FEWEST_DRAWS
        noise = ERROR if target.heavy else _QUADRATURE_ERROR
        interpolate = costly and worthwhile and target.predictor.link != "identity"
        self._skeleton = Skeleton(len(parameters), noise) if interpolate else None

    def __call__(self, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        def exact(draws: np.ndarray | slice, rows: np.ndarray) -> np.ndarray:
            target, parameters = self._target, self._parameters[draws]
            values = (
                target(fixed_predictors(target.specification, dataset, parameters, rows))
                if self._typical
                else (median if target.heavy else marginal)(target, dataset, parameters, rows)
            )
            return np.broadcast_to(values, (len(parameters), len(rows)))

        if self._skeleton is None:
            return exact(slice(None), rows)
        filled = self._skeleton.fill(exact, rows)
        return filled.clip(max=1) if self._target.share else filled
