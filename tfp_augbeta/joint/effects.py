"""The law of a factor's effects."""

import math
from functools import cached_property
from typing import Any

from tfp_augbeta.backend.runtime import Tensor, tf, tfd, tfp
from tfp_augbeta.distributions.special import exp_excess, log_gamma_excess
from tfp_augbeta.joint.node import NodeDistribution
from tfp_augbeta.spec.covariance import Matrix, dot, gram, invert_triangle, total


class Effects(NodeDistribution):
    """Independent vectors, one for each level; the event is `[K, levels]`."""

    def __init__(self, name: str, scale: Matrix, origin: Tensor, df: Tensor | None):
        self.scale, self._origin, self._df = scale, origin, df
        entries = [df, *(entry for row in scale for entry in row)]
        super().__init__(name, origin.dtype, [len(scale), origin.shape[0]], entries, rank=1)

    @cached_property
    def _whitener(self) -> Matrix:
        return invert_triangle(self.scale)

    def precision(self) -> Matrix:
        """The lower half of the inverse covariance, of this law or of a normal stand-in."""
        return gram(self._whitener)

    def level_log_prob(self, effects: Tensor) -> Tensor:
        """One term for each level."""
        raise NotImplementedError

    def _log_prob(self, effects: Tensor) -> Tensor:
        return tf.reduce_sum(self.level_log_prob(effects) - self._origin, -1)

    def _normal_terms(self, effects: Tensor) -> tuple[Tensor, Tensor]:
        """Each level's squared distance from zero, and the log of the normal law's constant."""
        parts = tf.unstack(effects, axis=-2)
        squares = total(tf.square(dot(row, parts)) for row in self._whitener)
        log_scale = total(tf.math.log(row[k]) for k, row in enumerate(self.scale))
        return squares, log_scale + 0.5 * len(parts) * math.log(2 * math.pi)

    def _normal_draws(self, n: Tensor, seed: Any) -> Tensor:
        shape = tf.concat([[n], self.batch_shape_tensor(), self._event[1:]], 0)
        seeds = tfp.random.split_seed(seed, len(self.scale))
        noise = [tf.random.stateless_normal(shape, part, dtype=self.dtype) for part in seeds]
        return tf.stack([dot(row, noise) for row in self.scale], -2)

    def _default_event_space_bijector(self) -> Any:
        return tfp.bijectors.Identity()


class NormalEffects(Effects):
    """`scale` is the lower Cholesky factor of the covariance."""

    def level_log_prob(self, effects: Tensor) -> Tensor:
        squares, constant = self._normal_terms(effects)
        return -0.5 * squares - constant

    def _sample_n(self, n: Tensor, seed: Any = None) -> Tensor:
        return self._normal_draws(n, seed)


class StudentEffects(Effects):
    """The multivariate Student law: one factor widens all the effects of a level."""

    def level_log_prob(self, effects: Tensor) -> Tensor:
        squares, constant = self._normal_terms(effects)
        df: Tensor = self._df
        half, k = df / 2, len(self.scale) / 2
        # The ratio of gamma functions, in terms that all vanish as the law nears the normal.
        ratio = log_gamma_excess(half + k) - log_gamma_excess(half)
        ratio += (half + k) * tf.math.log1p(k / half) - k
        return (ratio - constant) - (half + k) * tf.math.log1p(squares / df)

    def _sample_n(self, n: Tensor, seed: Any = None) -> Tensor:
        normal_seed, gamma_seed = tfp.random.split_seed(seed)
        normal = self._normal_draws(n, normal_seed)
        half = tf.broadcast_to(self._df, tf.shape(normal[..., 0, :])) / 2
        return normal * tf.exp(-tfd.ExpGamma(half, half).sample(seed=gamma_seed) / 2)[..., None, :]


class GammaEffects(Effects):
    """One effect, the logarithm of a gamma variable whose mean is 1 and whose sd is `scale`.

    The gamma's shape, 1 / sd^2, is also the curvature at the mode, and so is the `precision`.
    """

    def level_log_prob(self, effects: Tensor) -> Tensor:
        shape = self.precision()[0][0]
        return -log_gamma_excess(shape) - shape * exp_excess(effects[..., 0, :])

    def _sample_n(self, n: Tensor, seed: Any = None) -> Tensor:
        normal_seed, gamma_seed = tfp.random.split_seed(seed)
        normal = self._normal_draws(n, normal_seed)
        # In float64, since a draw is a difference of logarithms. Under this sd the law is normal
        # to six digits, and an sd of zero has no shape at all.
        sd, least = tf.cast(self.scale[0][0], tf.float64)[..., None], 1e-6
        shape = tf.broadcast_to(tf.maximum(tf.abs(sd), least) ** -2, tf.shape(normal))
        draws = tf.cast(tfd.ExpGamma(shape, shape).sample(seed=gamma_seed), self.dtype)
        return tf.where(tf.abs(sd) < least, normal, draws)


_LAWS: dict[str, type[Effects]] = {
    "normal": NormalEffects,
    "student": StudentEffects,
    "gamma": GammaEffects,
}


def effect_law(
    law: str, name: str, scale: Matrix, origin: Tensor, df: Tensor | None = None
) -> Effects:
    """The law that `Factor.law` names.

    Parameters
    ----------
    name
        Of the joint's node.
    scale
        The lower triangle that the factor's sds and correlations give, with entries `[..., 1]`.
    origin
        `[levels]`, taken off each level's term in `log_prob`.
    df
        `[..., 1]`, for the Student law.
    """
    return _LAWS[law](name, scale, origin, df)
