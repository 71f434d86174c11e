"""Multivariate normal effects, which are the default."""

from typing import Any

from tfp_augbeta.effect_laws.base import EffectLaw, Scale, Tensor


class Normal(EffectLaw):
    """The scale is the lower Cholesky factor of the effects' covariance."""

    def level_log_prob(self, given: Scale, effects: Tensor) -> Tensor:
        squares, constant = given.normal_terms(effects)
        return -0.5 * squares - constant

    def sample(self, given: Scale, n: Tensor, seed: Any) -> Tensor:
        return given.normal_draws(n, seed)
