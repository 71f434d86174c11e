"""Define the likelihood of when each subject left the study, given its effects."""

from typing import Any

from tfp_augbeta.backend.runtime import Tensor, tf
from tfp_augbeta.joint.arrays import Schedule
from tfp_augbeta.joint.node import NodeDistribution
from tfp_augbeta.spec.covariance import Matrix, dot, total


class DropoutLikelihood(NodeDistribution):
    """This is the distribution of each subject's last attended visit, under a discrete hazard.

    Parameters
    ----------
    hazard
        The `[..., columns]` coefficients and the `[..., K]` loadings of the log odds of leaving.
    factor, scale, effects
        The subjects' place among the factors, the Cholesky factor of their scale matrix, and their
        `[..., K, subjects]` effects.
    """

    def __init__(
        self,
        schedule: Schedule,
        hazard: tuple[Tensor, ...],
        factor: int,
        scale: Matrix,
        effects: Tensor,
    ):
        (coefficients, loadings), last = hazard, schedule.last
        self.factor, self._schedule, self._effects = factor, schedule, effects
        self._fixed = schedule.offset + tf.tensordot(coefficients, schedule.design, 1)
        centring = [tf.unstack(row) for row in tf.unstack(schedule.centring)]
        columns = list(zip(*scale, strict=True))
        variances = [total(dot(row, column) ** 2 for column in columns) for row in centring]
        # A simulation may set an sd to zero.
        slopes = [
            loading * tf.math.rsqrt(variance + 1e-24)
            for loading, variance in zip(
                tf.split(loadings, len(columns), -1), variances, strict=True
            )
        ]
        self._slopes = [dot(slopes, column) for column in zip(*centring, strict=True)]
        super().__init__("dropout", last.dtype, last.shape, [self._log_odds(effects)], rank=2)

    def _log_odds(self, effects: Tensor) -> Tensor:
        """Return the `[..., visits, subjects]` log odds that a visit is the last."""
        return self._fixed + dot(self._slopes, tf.unstack(effects, axis=-2))[..., None, :]

    def level_log_prob(self, effects: Tensor, last: Tensor | None = None) -> Tensor:
        """Return the log probability of each subject's last visit, by default the observed one."""
        last = (self._schedule.last if last is None else last)[..., None, :]
        visits = tf.range(self._schedule.planned.shape[0], dtype=last.dtype)[:, None]
        odds = self._log_odds(effects)
        terms = tf.math.log_sigmoid(tf.where(tf.equal(visits, last), odds, -odds))
        return tf.reduce_sum(terms * tf.where(visits <= last, self._schedule.planned, 0), -2)

    def _log_prob(self, last: Tensor) -> Tensor:
        return tf.reduce_sum(self.level_log_prob(self._effects, last), -1)

    def _sample_n(self, n: Tensor, seed: Any = None) -> Tensor:
        planned, chances = self._schedule.planned, tf.sigmoid(self._log_odds(self._effects))
        shape = tf.concat([[n], tf.shape(chances)], 0)
        leaves = tf.random.stateless_uniform(shape, seed, dtype=self.dtype) < chances * planned
        visits = tf.range(planned.shape[0], dtype=self.dtype)[:, None]
        end = tf.where(
            tf.reduce_any(planned > 0, 0),
            tf.reduce_max((visits + 1) * planned, 0),
            self._schedule.last,
        )
        return tf.reduce_min(tf.where(leaves, visits, end), -2)

    def _default_event_space_bijector(self) -> None:
        return None
