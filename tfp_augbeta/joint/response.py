"""Define the response node, which turns coefficients and effects into each row's distribution."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from tfp_augbeta.backend.runtime import Tensor, tf
from tfp_augbeta.distributions.augmented import BoundaryAugmented
from tfp_augbeta.distributions.links import INVERSE_LINKS, two_masses
from tfp_augbeta.distributions.stock import as_response
from tfp_augbeta.distributions.zeros import Hurdle, ZeroInflated
from tfp_augbeta.joint.arrays import Arrays, as_tensors
from tfp_augbeta.joint.node import NodeDistribution
from tfp_augbeta.joint.priors import coefficients
from tfp_augbeta.joint.structure import Structure
from tfp_augbeta.spec.response import TRIALS


def fixed_predictors(
    structure: Structure, arrays: Arrays, nodes: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """Return each predictor on the cells, or the natural value of a parameter with no formula."""
    fixed = {}
    for name, _, node in structure.predictors:
        if node.kind == "natural":
            value = nodes[node.name][..., None]
        elif node.laws:
            given = coefficients(node, nodes, arrays.locations[name])
            flat = tf.linalg.matvec(arrays.designs[name], given, transpose_a=True)
            value = tf.reshape(flat, tf.concat([tf.shape(flat)[:-1], arrays.mask.shape], 0))
        else:
            value = tf.zeros_like(arrays.mask)
        fixed[name] = arrays.offsets[name] + value if name in arrays.offsets else value
    return fixed


def with_effects(
    structure: Structure, arrays: Arrays, fixed: Mapping[str, Tensor], effects: Sequence[Tensor]
) -> dict[str, Tensor]:
    """Add each factor's `[..., K, levels]` effects to the predictors on the cells."""
    found = dict(fixed)
    for factor, group, values in zip(structure.factors, arrays.groups, effects, strict=True):
        parts = zip(factor.parameters, group.loadings, tf.unstack(values, axis=-2), strict=True)
        for name, loading, effect in parts:
            found[name] += (
                group.spread(effect) if loading is None else loading * group.spread(effect)
            )
    return found


def row_distribution(structure: Structure, predictors: Mapping[str, Tensor]) -> Any:
    """Build the family's distribution, with any point masses. `predictors` includes any trials."""
    natural = {
        name: (predictors[name], None)
        if node.kind == "natural"
        else INVERSE_LINKS[link](predictors[name])
        for name, link, node in structure.predictors
        if name not in structure.masses or len(structure.masses) == 1
    }
    values: dict[str, Any] = {"resolution": structure.resolution} if structure.resolution else {}
    for parameter in structure.family.parameters:
        values[parameter.name], complement = natural[parameter.name]
        if parameter.complement:
            values[f"{parameter.name}_complement"] = complement
    if structure.family.support == "trials":
        values[TRIALS] = predictors[TRIALS]
    distribution = structure.family.build(**values)
    if structure.masses and structure.family.counts:
        zero, complement = natural["zero"]
        with_zeros = Hurdle if structure.hurdle else ZeroInflated
        return with_zeros(distribution, zero, zero_complement=complement)
    if len(structure.masses) == 2:
        return BoundaryAugmented(distribution, **two_masses(predictors["zero"], predictors["one"]))
    for mass in structure.masses:
        return BoundaryAugmented(distribution, inside=natural[mass][1], **{mass: natural[mass][0]})
    return distribution


def with_prepared_response(structure: Structure, arrays: Arrays) -> Arrays:
    """Prepare the response in float64, whatever float precision the fit will use."""
    anything = dict.fromkeys((p.name for p in structure.predictors), tf.constant(0.5, tf.float64))
    y = tf.constant(arrays.y.reshape(arrays.mask.shape))
    known = as_tensors(arrays.offsets, "float64")
    prepared = as_response(row_distribution(structure, known | anything)).prepare(y)
    return arrays._replace(prepared=tuple(part.numpy() for part in prepared))


class Response(NodeDistribution):
    """This node holds all the rows' responses as one flat event."""

    def __init__(self, structure: Structure, arrays: Arrays, predictors: dict[str, Tensor]):
        self.predictors, self._structure, self._arrays = predictors, structure, arrays
        super().__init__("y", arrays.y.dtype, arrays.y.shape, list(predictors.values()), rank=2)

    @cached_property
    def _rows(self) -> Any:
        return row_distribution(self._structure, self._arrays.offsets | self.predictors)

    def at(self, predictors: Mapping[str, Tensor]) -> Response:
        """Return the same node at other values of its predictors."""
        return type(self)(self._structure, self._arrays, dict(predictors))

    def row_terms(self) -> Tensor:
        """Return the `[..., height, tiles]` log-likelihoods of the data. Padding gives zero."""
        terms = as_response(self._rows).prepared_log_prob(self._arrays.prepared)
        return (terms - self._arrays.origin) * self._arrays.mask

    def row_terms_and_scores(self) -> tuple[Tensor, dict[str, Tensor]]:
        """Return `row_terms` and their gradient in each predictor, in that predictor's shape."""
        here = {name: tf.identity(value) for name, value in self.predictors.items()}
        cells, inputs = self.at(here).row_terms(), list(here.values())
        scores = tf.gradients(cells, inputs, stop_gradients=inputs)
        return cells, dict(zip(here, scores, strict=True))

    def _log_prob(self, y: Tensor) -> Tensor:
        if y is self._arrays.y:
            return tf.reduce_sum(self.row_terms(), [-2, -1])
        cells = tf.reshape(y, tf.concat([tf.shape(y)[:-1], self._arrays.mask.shape], 0))
        terms = self._rows.log_prob(cells) - self._arrays.origin
        return tf.reduce_sum(terms * self._arrays.mask, [-2, -1])

    def _sample_n(self, n: Tensor, seed: Any = None) -> Tensor:
        cells = self._rows.sample(n, seed=seed)
        return tf.reshape(cells, tf.concat([tf.shape(cells)[:-2], self._event], 0))

    def _default_event_space_bijector(self) -> None:
        return None
