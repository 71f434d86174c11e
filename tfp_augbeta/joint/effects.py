"""The law of a factor's effects."""

import math
from functools import cached_property
from typing import Any

from tfp_augbeta.joint.node import NodeDistribution
from tfp_augbeta.runtime import Tensor, tf, tfp
from tfp_augbeta.spec.covariance import Matrix, dot, gram, invert_triangle, total


class NormalEffects(NodeDistribution):
    """Independent normal vectors, one for each level; the event is `[K, levels]`.

    `scale` is the lower Cholesky factor of their covariance, with entries `[..., 1]`.
    """

    def __init__(self, name: str, scale: Matrix, origin: Tensor):
        self._scale, self._origin = scale, origin
        entries = [entry for row in scale for entry in row]
        super().__init__(name, origin.dtype, [len(scale), origin.shape[0]], entries, rank=1)

    @cached_property
    def _whitener(self) -> Matrix:
        return invert_triangle(self._scale)

    def precision(self) -> Matrix:
        """The lower half of the inverse covariance."""
        return gram(self._whitener)

    def level_log_prob(self, effects: Tensor) -> Tensor:
        """One term for each level."""
        parts = tf.unstack(effects, axis=-2)
        squares = total(tf.square(dot(row, parts)) for row in self._whitener)
        log_scale = total(tf.math.log(row[k]) for k, row in enumerate(self._scale))
        return -0.5 * squares - (log_scale + 0.5 * len(parts) * math.log(2 * math.pi))

    def _log_prob(self, effects: Tensor) -> Tensor:
        return tf.reduce_sum(self.level_log_prob(effects) - self._origin, -1)

    def _sample_n(self, n: Tensor, seed: Any = None) -> Tensor:
        shape = tf.concat([[n], self.batch_shape_tensor(), self._event[1:]], 0)
        seeds = tfp.random.split_seed(seed, len(self._scale))
        noise = [tf.random.stateless_normal(shape, part, dtype=self.dtype) for part in seeds]
        return tf.stack([dot(row, noise) for row in self._scale], -2)

    def _default_event_space_bijector(self) -> Any:
        return tfp.bijectors.Identity()
