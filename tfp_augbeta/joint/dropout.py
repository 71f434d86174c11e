"""The second block of the likelihood: when each subject left, given its effects."""

from typing import Any

from tfp_augbeta.backend.runtime import Tensor, tf
from tfp_augbeta.joint.arrays import Schedule
from tfp_augbeta.joint.effects import Effects
from tfp_augbeta.joint.node import NodeDistribution
from tfp_augbeta.spec.covariance import dot, total


class Risk:
    """The hazard at some `[..., columns]` coefficients and `[..., K]` loadings.

    Effects are `[..., K, subjects]`, and have this `law`.
    """

    def __init__(self, schedule: Schedule, coefficients: Tensor, loadings: Tensor, law: Effects):
        self.schedule, self.law = schedule, law
        self._fixed = schedule.offset + tf.tensordot(coefficients, schedule.design, 1)
        centring = [tf.unstack(row) for row in tf.unstack(schedule.centring)]
        columns = list(zip(*law.scale, strict=True))
        variances = [total(dot(row, column) ** 2 for column in columns) for row in centring]
        # A simulation may set an sd to zero.
        slopes = [
            loading * tf.math.rsqrt(variance + 1e-24)
            for loading, variance in zip(
                tf.split(loadings, len(columns), -1), variances, strict=True
            )
        ]
        self._slopes = [dot(slopes, column) for column in zip(*centring, strict=True)]

    def log_odds(self, effects: Tensor) -> Tensor:
        """`[..., visits, subjects]`."""
        return self._fixed + dot(self._slopes, tf.unstack(effects, axis=-2))[..., None, :]

    def level_log_prob(self, effects: Tensor, last: Tensor | None = None) -> Tensor:
        """Of each subject's last visit; if none is given, of the observed one."""
        last = (self.schedule.last if last is None else last)[..., None, :]
        visits = tf.range(self.schedule.planned.shape[0], dtype=last.dtype)[:, None]
        odds = self.log_odds(effects)
        terms = tf.math.log_sigmoid(tf.where(tf.equal(visits, last), odds, -odds))
        return tf.reduce_sum(terms * tf.where(visits <= last, self.schedule.planned, 0), -2)


class DropoutLikelihood(NodeDistribution):
    """The place among the visits of each subject's last."""

    def __init__(self, risk: Risk, effects: Tensor):
        self.risk, self._effects = risk, effects
        last = risk.schedule.last
        super().__init__("dropout", last.dtype, last.shape, [risk.log_odds(effects)], rank=2)

    def _log_prob(self, last: Tensor) -> Tensor:
        return tf.reduce_sum(self.risk.level_log_prob(self._effects, last), -1)

    def _sample_n(self, n: Tensor, seed: Any = None) -> Tensor:
        planned, chances = self.risk.schedule.planned, tf.sigmoid(self.risk.log_odds(self._effects))
        shape = tf.concat([[n], tf.shape(chances)], 0)
        leaves = tf.random.stateless_uniform(shape, seed, dtype=self.dtype) < chances * planned
        visits = tf.range(planned.shape[0], dtype=self.dtype)[:, None]
        end = tf.where(
            tf.reduce_any(planned > 0, 0),
            tf.reduce_max((visits + 1) * planned, 0),
            self.risk.schedule.last,
        )
        return tf.reduce_min(tf.where(leaves, visits, end), -2)

    def _default_event_space_bijector(self) -> None:
        return None


class WithLeaving:
    """The terms of the subjects' effects and of their observed leaving, as if of one law."""

    def __init__(self, risk: Risk):
        self.risk = risk

    def level_log_prob(self, effects: Tensor) -> Tensor:
        return self.risk.law.level_log_prob(effects) + self.risk.level_log_prob(effects)

    def log_prob(self, effects: Tensor) -> Tensor:
        stays = tf.reduce_sum(self.risk.level_log_prob(effects), -1)
        return self.risk.law.log_prob(effects) + stays
