"""Define the node of a factor's effects, whose density and draws come from its effect law."""

import math
from functools import cached_property
from typing import Any

from tfp_augbeta.backend.runtime import Tensor, tf, tfp
from tfp_augbeta.effect_laws import EFFECT_LAWS
from tfp_augbeta.joint.node import NodeDistribution
from tfp_augbeta.spec.covariance import Matrix, dot, gram, invert_triangle, total


class Effects(NodeDistribution):
    """This node has an independent vector for each level, so its event shape is `[K, levels]`.

    Parameters
    ----------
    law
        A key of `EFFECT_LAWS`.
    scale
        The lower triangle that the factor's sds and correlations give, with entries `[..., 1]`.
    origin
        `[levels]`, taken off each level's term in `log_prob`.
    df
        `[..., 1]`, for a law that has degrees of freedom.
    """

    def __init__(self, law: str, name: str, scale: Matrix, origin: Tensor, df: Tensor = None):
        self._law, self.scale, self.origin, self.df = EFFECT_LAWS[law], scale, origin, df
        entries = [df, *(entry for row in scale for entry in row)]
        super().__init__(name, origin.dtype, [len(scale), origin.shape[0]], entries, rank=1)

    def level_log_prob(self, effects: Tensor) -> Tensor:
        """Return one term for each level."""
        return self._law.level_log_prob(self, effects)

    def _log_prob(self, effects: Tensor) -> Tensor:
        return tf.reduce_sum(self.level_log_prob(effects) - self.origin, -1)

    def _sample_n(self, n: Tensor, seed: Any = None) -> Tensor:
        return self._law.sample(self, n, seed)

    @cached_property
    def _whitener(self) -> Matrix:
        return invert_triangle(self.scale)

    def precision(self) -> Matrix:
        """Return the lower half of the inverse of the scale matrix."""
        return gram(self._whitener)

    def normal_terms(self, effects: Tensor) -> tuple[Tensor, Tensor]:
        """Return each level's squared Mahalanobis distance, and the normal law's log constant."""
        parts = tf.unstack(effects, axis=-2)
        squares = total(tf.square(dot(row, parts)) for row in self._whitener)
        log_scale = total(tf.math.log(row[k]) for k, row in enumerate(self.scale))
        return squares, log_scale + 0.5 * len(parts) * math.log(2 * math.pi)

    def normal_draws(self, n: Tensor, seed: Any) -> Tensor:
        """Draw `[n, ..., K, levels]` normal effects with this scale."""
        shape = tf.concat([[n], self.batch_shape_tensor(), self._event[1:]], 0)
        seeds = tfp.random.split_seed(seed, len(self.scale))
        noise = [tf.random.stateless_normal(shape, part, dtype=self.dtype) for part in seeds]
        return tf.stack([dot(row, noise) for row in self.scale], -2)

    def _default_event_space_bijector(self) -> Any:
        return tfp.bijectors.Identity()
