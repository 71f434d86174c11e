"""Lay out one model on one data set, ready for the compiled programs."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from tfp_augbeta.backend.devices import tensors_on
from tfp_augbeta.backend.programs import bound_program
from tfp_augbeta.backend.runtime import tf
from tfp_augbeta.inference.population import coefficient_mask, constrained, constraints_of
from tfp_augbeta.inference.tuning import UNCOMPILED_WORK
from tfp_augbeta.joint.arrays import Smoothing, as_tensors, lay_out
from tfp_augbeta.joint.layout import Capacity, tiled_layout
from tfp_augbeta.joint.response import with_prepared_response
from tfp_augbeta.joint.structure import structure_of
from tfp_augbeta.spec.dataset import Dataset
from tfp_augbeta.spec.design import triangular_factor
from tfp_augbeta.spec.labelled import dense_scale, to_labels, whole_node
from tfp_augbeta.spec.records import Node, Specification

_ENTRIES_AT_ONCE = 10**7  # A batch of the smooths' matrices takes about 80 MB in float64.
_START_SD = 0.5  # Each sd starts at this value, and a group effect's on its predictor's scale.
_START_DF = 8  # Degrees of freedom start here, at moderately heavy tails.
_RANK_TOLERANCE = 1e-11  # A smaller singular value of the normalised design counts as zero.


class Problem:
    """A problem holds the data's arrays, and maps θ to the population parameters.

    A small fit takes extra nodes and draws while they cost little beside start-up. A `brisk` fit
    shares its start-up with many others, so it takes the fewest.
    """

    def __init__(
        self,
        specification: Specification,
        dataset: Dataset,
        capacity: Capacity,
        device: str,
        brisk: bool = False,
    ):
        self.brisk = brisk
        self.specification, self.dataset, self.device = specification, dataset, device
        self.layout = tiled_layout(dataset, capacity)
        self.structure = structure_of(specification, self.layout.capacity.order)
        arrays = lay_out(specification, dataset, self.layout)
        self.arrays = with_prepared_response(self.structure, arrays)
        self.constraints = constraints_of(self.structure)
        self.noise_shapes = [(len(group.loadings), group.count) for group in self.arrays.groups]

    def with_smoothing(self, smoothing: tuple[Smoothing, ...]) -> Problem:
        """Return a copy that uses these sites as the coordinates of its smooths."""
        other = copy(self)
        other.arrays = self.arrays._replace(smoothing=smoothing)
        return other

    def of_part(self, dataset: Dataset, capacity: Capacity) -> Problem:
        """Return the problem on some of its rows, with θ in the same coordinates."""
        part = Problem(self.specification, dataset, capacity, self.device)
        return part.with_smoothing(self.arrays.smoothing)

    def on(self, device: str) -> Problem:
        other = copy(self)
        other.device = device
        return other

    def regressions(self) -> Iterator[tuple[Node, np.ndarray]]:
        """Yield each free node of coefficients, with its design matrix `[columns, rows]`."""
        for name, _, node in self.structure.predictors:
            if node.kind == "b" and node.free:
                yield node, self.arrays.designs[name][:, self.layout.mask.ravel()]
        hazard, schedule = self.structure.hazard, self.arrays.schedule
        if hazard and schedule and hazard.node.free:
            yield hazard.node, schedule.design[:, schedule.planned > 0]

    @property
    def work(self) -> int:
        """Return a rough cost of one gradient, which sets budgets without using a clock."""
        cells = self.layout.mask.size * len(self.structure.predictors)
        cells += self.arrays.schedule.planned.size // 2 if self.arrays.schedule else 0
        return cells + sum(2 * size * size * count for size, count in self.noise_shapes)

    def affordable(self, budget: int, least: int, most: int) -> int:
        """Return how many evaluations the budget pays for, within these limits."""
        return least if self.brisk else int(np.clip(budget // self.work, least, most))

    @property
    def dimension(self) -> int:
        """Return the length of a position: the population parameters, then the factors' noise."""
        return self.structure.size + sum(size * count for size, count in self.noise_shapes)

    def batches(self, positions: np.ndarray) -> list[np.ndarray]:
        """Split positions into batches small enough to evaluate without a compiled program."""
        return np.array_split(
            positions, min(len(positions), 1 + len(positions) * self.work // UNCOMPILED_WORK)
        )

    def tensors(self, arrays: Any, dtype: str) -> Any:
        """Convert a nest of arrays to tensors on this fit's device."""
        with tensors_on(self.device):
            return as_tensors(arrays, dtype)

    def bind(
        self, function: Callable[..., Any], *example: Any, xla: bool = True
    ) -> Callable[..., Any]:
        """Compile a function of this structure on this device, for arguments like `example`."""
        return bound_program(function, self.structure, self.device, *example, xla=xla)

    def natural(self, theta: np.ndarray) -> np.ndarray:
        """Return the nodes' free entries on their constrained scales, side by side."""
        return (
            self._constrained(theta, 0) if self.arrays.smoothing else self.constraints.values(theta)
        )

    def _constrained(self, theta: np.ndarray, result: int) -> np.ndarray:
        """Compute one result of `constrained`, in batches since each draw needs a matrix."""
        smoothing, flat = (
            as_tensors(self.arrays.smoothing, "float64"),
            theta.reshape(-1, theta.shape[-1]),
        )
        cells = len(flat) * sum(sum(node.sizes) ** 2 for node in self.structure.smoothed)
        parts = (
            constrained(self.structure, self.constraints, smoothing, tf.constant(batch, tf.float64))
            for batch in np.array_split(flat, 1 + cells // _ENTRIES_AT_ONCE)
        )
        return np.concatenate([part[result] for part in parts]).reshape(theta.shape)

    def features(self, theta: np.ndarray) -> np.ndarray:
        """Return the functions of θ in which the sites' linear terms are linear."""
        if self.arrays.smoothing:
            return self._constrained(theta, 1)
        return np.where(coefficient_mask(self.structure), self.constraints.values(theta), theta)

    def labelled(self, theta: np.ndarray) -> dict[str, np.ndarray]:
        """Return each label's values, in the user's units."""
        natural = self.natural(theta)
        spans = self.structure.spans.items()
        return to_labels(self.specification, {name: natural[..., span] for name, span in spans})

    def start(self) -> np.ndarray:
        """Return a rough value of θ, from which a search can start."""
        natural, spans = np.zeros(self.structure.size), self.structure.spans
        for node in self.structure.nodes:
            natural[spans[node.name]] = {"sd": _START_SD, "df": _START_DF}.get(node.kind, 0)
        for predictor in self.specification.all_predictors:
            if predictor.node.free:
                natural[spans[predictor.node.name]] = predictor.start[predictor.node.free]
        for factor, group in zip(self.structure.factors, self.arrays.groups, strict=True):
            if factor.sd.free:
                sizes = [1 if z is None else np.sqrt(np.mean(z * z)) for z in group.loadings]
                natural[spans[factor.sd.name]] = _START_SD / np.array(sizes)[factor.sd.free]
        return self.constraints.free(natural)

    def unit_steps(self) -> np.ndarray:
        """Return a matrix whose columns each move the predictors, or a log sd, by about 1."""
        steps = np.eye(self.structure.size)
        for node, columns in self.regressions():
            own = np.arange(len(steps))[self.structure.spans[node.name]]
            weights = node.owners[:, node.free].sum(axis=0) > 0
            keep = self.constraints.unbounded[own] & ~weights
            steps[np.ix_(own[keep], own[keep])] = _inverse_root(columns[node.free][keep].T)
            steps[own[weights], own[weights]] = np.sqrt(columns.shape[1])
        return steps

    def whole_nodes(self, theta: np.ndarray) -> Callable[[Node], np.ndarray]:
        """Return a function that gives any node's value at θ, with its constant entries."""
        natural = self.natural(theta)
        free = {name: natural[span] for name, span in self.structure.spans.items()}
        return partial(whole_node, nodes=free)

    def effect_precisions(self, theta: np.ndarray) -> list[np.ndarray]:
        """Return each factor's `[K, K]` inverse covariance."""
        whole = self.whole_nodes(theta)
        scales = (dense_scale(whole(f.sd), whole(f.cor), f.blocks) for f in self.structure.factors)
        return [inverse.T @ inverse for inverse in map(np.linalg.inv, scales)]


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """Find combinations of the columns that are orthogonal, with a mean square of 1.

    On rows other than those that built the model, a combination may be zero. It is not rescaled.
    """
    triangle = triangular_factor(matrix)
    sizes = np.linalg.norm(triangle, axis=0)
    sizes[sizes == 0] = 1
    _, spectrum, axes = np.linalg.svd(triangle / sizes)
    if (spectrum > _RANK_TOLERANCE).all():
        return np.linalg.inv(triangle)
    return axes.T / np.where(spectrum > _RANK_TOLERANCE, spectrum, 1) / sizes[:, None]
