"""A gamma frailty, which multiplies a parameter that has a log link."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfp_augbeta.effect_laws.base import Scale, SingleEffect, Tensor
from tfp_augbeta.errors import InputError

_LEAST_SD = 1e-6  # Under this the law is normal to six digits, and an sd of zero has no shape.


def _shape(sd: np.ndarray) -> np.ndarray:
    return sd.clip(_LEAST_SD) ** -2


class Gamma(SingleEffect):
    """The effect is the logarithm of a gamma variable whose mean is 1 and whose sd is the scale.

    The gamma's shape, 1 / sd^2, is also the curvature at the mode, so the usual stand-in serves.
    """

    symmetric = False

    def level_log_prob(self, given: Scale, effects: Tensor) -> Tensor:
        from tfp_augbeta.distributions.special import exp_excess, log_gamma_excess

        shape = given.precision()[0][0]
        return -log_gamma_excess(shape) - shape * exp_excess(effects[..., 0, :])

    def sample(self, given: Scale, n: Tensor, seed: Any) -> Tensor:
        from tfp_augbeta.backend.runtime import tf, tfd, tfp

        normal_seed, gamma_seed = tfp.random.split_seed(seed)
        normal = given.normal_draws(n, normal_seed)
        # In float64, since a draw is a difference of logarithms.
        sd = tf.abs(tf.cast(given.scale[0][0], tf.float64))[..., None]
        shape = tf.broadcast_to(tf.maximum(sd, _LEAST_SD) ** -2, tf.shape(normal))
        draws = tf.cast(tfd.ExpGamma(shape, shape).sample(seed=gamma_seed), normal.dtype)
        return tf.where(sd < _LEAST_SD, normal, draws)

    def quantile(self, sd: np.ndarray, scores: np.ndarray) -> np.ndarray:
        from scipy.special import gammaincinv, ndtr

        return np.log(gammaincinv(_shape(sd), ndtr(scores)).clip(1e-300)) - np.log(_shape(sd))

    def log_mean_exp(self, sd: np.ndarray) -> np.ndarray:
        return np.zeros_like(sd)

    def steepness(self, sd: np.ndarray) -> np.ndarray:
        return 2 * np.sqrt(1 + _shape(sd)) / _shape(sd)

    def draw(self, roots: np.ndarray, df: Any, random: np.random.Generator) -> np.ndarray:
        """Draw the gamma variable directly, which is much quicker than its quantile."""
        shape = _shape(roots[:, 0])
        return np.log(random.gamma(shape, 1 / shape).clip(1e-300))

    def check(self, factor: str, effects: Sequence[str], link: str) -> None:
        super().check(factor, effects, link)
        if link != "log":
            raise InputError(
                f"A gamma effect multiplies a parameter with a log link, and "
                f"'{effects[0].partition(':')[0]}' has the link {link}. Leave the effects of "
                f"'{factor}' normal."
            )

    def describe(self, factor: str, parameter: str, sd_label: str) -> str:
        return (
            f"The effect of {factor} multiplies {parameter} by a gamma variable with mean 1 and "
            f"sd {sd_label}."
        )
