"""Multivariate Student effects, whose heavy tails allow for outlying subjects."""

from typing import Any

import numpy as np

from tfp_augbeta.effect_laws.base import Scale, ScaleMixture, Tensor


class Student(ScaleMixture):
    """Normal effects divided by the root of one gamma variable with shape and rate df / 2."""

    df_prior = "gamma(2, 0.1)"
    heavy_tailed = True

    def level_log_prob(self, given: Scale, effects: Tensor) -> Tensor:
        from tfp_augbeta.backend.runtime import tf
        from tfp_augbeta.distributions.special import log_gamma_excess

        squares, constant = given.normal_terms(effects)
        half, k = given.df / 2, len(given.scale) / 2
        # The ratio of gamma functions, in terms that all vanish as the law nears the normal.
        ratio = log_gamma_excess(half + k) - log_gamma_excess(half)
        ratio += (half + k) * tf.math.log1p(k / half) - k
        return (ratio - constant) - (half + k) * tf.math.log1p(squares / given.df)

    def sample(self, given: Scale, n: Tensor, seed: Any) -> Tensor:
        from tfp_augbeta.backend.runtime import tf, tfd, tfp

        normal_seed, gamma_seed = tfp.random.split_seed(seed)
        normal = given.normal_draws(n, normal_seed)
        half = tf.broadcast_to(given.df, tf.shape(normal[..., 0, :])) / 2
        return normal * tf.exp(-tfd.ExpGamma(half, half).sample(seed=gamma_seed) / 2)[..., None, :]

    def widening(self, df: Any, scores: np.ndarray | float) -> np.ndarray:
        from scipy.special import gammaincinv, ndtr

        return (gammaincinv(df / 2, ndtr(scores)).clip(1e-100) / (df / 2)) ** -0.5

    def draw(self, roots: np.ndarray, df: Any, random: np.random.Generator) -> np.ndarray:
        """Draw the gamma variable directly, which is much quicker than its quantile."""
        normal = super(ScaleMixture, self).draw(roots, df, random)
        return normal / np.sqrt((random.chisquare(df) / df).clip(1e-300))[:, None]

    def precision_shares(self, df: Any, squares: np.ndarray, size: int) -> np.ndarray:
        """Return the mean of each level's gamma variable, given its effects."""
        return (df + size) / (df + squares)

    def describe(self, factor: str, parameter: str, sd_label: str) -> str:
        return f"The effects of {factor} have a Student law, whose scale is sd_{factor}."
