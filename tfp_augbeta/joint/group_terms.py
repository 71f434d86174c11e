"""Add the group effects to the predictors."""

from collections.abc import Mapping, Sequence

from tfp_augbeta.backend.runtime import Tensor, tf
from tfp_augbeta.joint.arrays import Arrays
from tfp_augbeta.joint.structure import Structure


def with_effects(
    structure: Structure, arrays: Arrays, fixed: Mapping[str, Tensor], effects: Sequence[Tensor]
) -> dict[str, Tensor]:
    """The predictors on the cells, given `[..., K, levels]` for each factor."""
    found = dict(fixed)
    for factor, group, values in zip(structure.factors, arrays.groups, effects, strict=True):
        parts = zip(factor.parameters, group.loadings, tf.unstack(values, axis=-2), strict=True)
        for name, loading, effect in parts:
            found[name] += (
                group.spread(effect) if loading is None else loading * group.spread(effect)
            )
    return found
