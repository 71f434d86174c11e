"""Each row's log-likelihood and its slopes, at given predictors."""

from collections.abc import Mapping

from tfp_augbeta.backend.runtime import Tensor, tf
from tfp_augbeta.joint.arrays import Arrays
from tfp_augbeta.joint.response import Response
from tfp_augbeta.joint.structure import Structure


def row_values(structure: Structure, arrays: Arrays, predictors: Mapping[str, Tensor]) -> Tensor:
    """`[..., height, tiles]`; padding gives zero."""
    return Response(structure, arrays, dict(predictors)).observed_log_prob()


def row_terms(
    structure: Structure, arrays: Arrays, predictors: Mapping[str, Tensor]
) -> tuple[Tensor, dict[str, Tensor]]:
    """The values, and their slopes in each predictor, summed to that predictor's shape."""
    here = {name: tf.identity(value) for name, value in predictors.items()}
    cells = row_values(structure, arrays, here)
    scores = tf.gradients(cells, list(here.values()), stop_gradients=list(here.values()))
    return cells, dict(zip(here, scores, strict=True))
