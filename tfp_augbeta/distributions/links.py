"""Inverse link functions. Those onto (0, 1) also return 1 - p, which cancels if p is near 1."""

import math
from collections.abc import Callable

import numpy as np

from tfp_augbeta.backend.runtime import Tensor, tf


def _logistic(predictor: Tensor) -> tuple[Tensor, Tensor]:
    positive = predictor >= 0
    odds = tf.exp(tf.where(positive, -predictor, predictor))
    large = 1 / (1 + odds)
    small = odds * large
    return tf.where(positive, large, small), tf.where(positive, small, large)


def _above_zero(*probabilities: Tensor) -> tuple[Tensor, Tensor]:
    """Floor probabilities above 0: they underflow at ordinary predictors, giving NaN gradients."""
    least = float(np.finfo(probabilities[0].dtype.as_numpy_dtype).tiny) ** 0.75
    value, complement = (tf.maximum(probability, least) for probability in probabilities)
    return value, complement


def _normal(predictor: Tensor) -> tuple[Tensor, Tensor]:
    scaled = predictor * math.sqrt(0.5)
    return _above_zero(0.5 * tf.math.erfc(-scaled), 0.5 * tf.math.erfc(scaled))


def _extreme_value(predictor: Tensor) -> tuple[Tensor, Tensor]:
    hazard = tf.exp(predictor)
    return _above_zero(-tf.math.expm1(-hazard), tf.exp(-hazard))


INVERSE_LINKS: dict[str, Callable[[Tensor], tuple[Tensor, Tensor | None]]] = {
    "identity": lambda predictor: (predictor, None),
    "log": lambda predictor: (tf.exp(predictor), None),
    "logit": _logistic,
    "probit": _normal,
    "cloglog": _extreme_value,
}


def two_masses(zero: Tensor, one: Tensor) -> dict[str, Tensor]:
    """Compute P(y = 0), P(y = 1) and P(0 < y < 1) from each bound's log odds against the inside."""
    top = tf.stop_gradient(tf.nn.relu(tf.maximum(zero, one)))
    odds = {"zero": tf.exp(zero - top), "one": tf.exp(one - top), "inside": tf.exp(-top)}
    share = 1 / (odds["zero"] + odds["one"] + odds["inside"])
    return {name: value * share for name, value in odds.items()}
