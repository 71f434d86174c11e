"""Log densities in deviance form, with their derivatives.

A difference of log-gammas cancels catastrophically at a large precision, shape or count. Here
the large terms are gathered into `s - 1 - log(s)`, which is flat at its minimum and so forgives
the rounding of `s`. What is left is Stirling's series, in arithmetic that XLA vectorises.
"""

import math
from collections.abc import Callable, Sequence
from functools import wraps

from tfp_augbeta.backend.runtime import Tensor, tf

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_EXP_SERIES_BELOW = 0.25  # Nearer to zero, expm1(x) - x cancels, so a Taylor series replaces it.
_LOG_SERIES_BELOW = 1e-4  # Nearer to zero, three terms give x - log(1 + x) to 1 part in 1e12.

type Partials = Callable[[], Sequence[Tensor | None]]


def analytic(function: Callable[..., tuple[Tensor, Partials]]) -> Callable[..., Tensor]:
    """Give an elementwise function a custom gradient, from the partials that it returns."""

    @tf.custom_gradient
    @wraps(function)
    def differentiable(*inputs: Tensor) -> tuple[Tensor, Callable[[Tensor], list[Tensor]]]:
        value, partials = function(*inputs)

        def pull_back(upstream: Tensor) -> list[Tensor]:
            return [
                None if partial is None else _summed_like(upstream * partial, tensor)
                for partial, tensor in zip(partials(), inputs, strict=True)
            ]

        return value, pull_back

    return differentiable


def _summed_like(gradient: Tensor, tensor: Tensor) -> Tensor:
    if tensor.shape.is_fully_defined() and gradient.shape == tensor.shape:
        return gradient
    _, axes = tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(gradient), s1=tf.shape(tensor))
    return tf.reshape(tf.reduce_sum(gradient, axes), tf.shape(tensor))


def _expansion(x: Tensor) -> tuple[int, Sequence[float]]:
    """Return the least argument and the terms that make Stirling's series exact to rounding."""
    return (8, _STIRLING) if x.dtype == tf.float64 else (4, _STIRLING[:3])


def _polynomial(coefficients: Sequence[float], x: Tensor) -> Tensor:
    total: Tensor = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _remainder(inverse: Tensor) -> Tensor:
    """Compute lgamma(x) - (x - 1/2) log x + x - log(2 pi) / 2, given 1 / x."""
    return inverse * _polynomial(_expansion(inverse)[1], inverse * inverse)


def _log_minus_digamma(inverse: Tensor) -> Tensor:
    """Compute log x - digamma(x), given 1 / x."""
    slopes = [(2 * k + 1) * term for k, term in enumerate(_expansion(inverse)[1])]
    return inverse * (0.5 + inverse * _polynomial(slopes, inverse * inverse))


def _rising(x: Tensor, count: int, unit: Tensor) -> tuple[Tensor, Callable[[], Tensor]]:
    """Compute x (x + 1) ... (x + count - 1) unit^count for an even count, and its log's slope.

    Factors are paired from the two ends, and `unit` keeps the product from overflowing.
    """
    first, last, square = x * unit, (x + (count - 1)) * unit, unit * unit
    ends = first * last
    pairs = [ends + k * (count - 1 - k) * square for k in range(1, count // 2)]
    products = [ends]
    for pair in pairs:
        products.append(products[-1] * pair)

    def log_slope() -> Tensor:
        slope = pairs[0] + ends
        for pair, product in zip(pairs[1:], products[1:], strict=False):
            slope = slope * pair + product
        return slope / products[-1] * (first + last) * unit

    return products[-1], log_slope


def _deviance(ratio: Tensor, log_ratio: Tensor) -> Tensor:
    return (ratio - 1) - log_ratio


@analytic
def beta_log_density(
    a: Tensor, b: Tensor, y: Tensor, complement: Tensor, log_product: Tensor
) -> tuple[Tensor, Partials]:
    """Compute log Beta(y; a, b), given also 1 - y and log(y (1 - y)).

    Both concentrations are raised into the range of the series, and rising factorials undo that.
    """
    shift = _expansion(a)[0]
    big_a, big_b = a + shift, b + shift
    total = big_a + big_b
    over_a, over_b, over_total = 1 / big_a, 1 / big_b, 1 / total
    ratio_a, ratio_b = y * total * over_a, complement * total * over_b
    log_a, log_b = tf.math.log(ratio_a), tf.math.log(ratio_b)
    rise_a, slope_a = _rising(a, shift, over_total)
    rise_b, slope_b = _rising(b, shift, over_total)
    rise_total, slope_total = _rising(a + b, 2 * shift, over_total)
    value = (
        tf.math.log(rise_a * rise_b / rise_total * tf.sqrt(big_a * over_total * big_b))
        - (big_a * _deviance(ratio_a, log_a) + big_b * _deviance(ratio_b, log_b))
        + (_remainder(over_total) - _remainder(over_a) - _remainder(over_b))
        - ((shift + 1) * log_product + _HALF_LOG_TWO_PI)
    )

    def partials() -> Sequence[Tensor | None]:
        shared = _log_minus_digamma(over_total) + slope_total()
        logs = [log_a, log_b]
        if a.dtype == tf.float64:
            # Put back what the ratios lost in rounding, which a vast precision would magnify.
            gap = y * big_b - complement * big_a
            for k, (excess, ratio) in enumerate(
                ((gap * over_a, ratio_a), (-gap * over_b, ratio_b))
            ):
                logs[k] += tf.where(tf.abs(excess) < 0.5, excess - (ratio - 1), tf.zeros_like(gap))
        return (
            logs[0] + (_log_minus_digamma(over_a) + slope_a() - shared),
            logs[1] + (_log_minus_digamma(over_b) + slope_b() - shared),
            (a - 1) / y,
            (b - 1) / complement,
            None,  # Its share is in the two above.
        )

    return value, partials


@analytic
def log_gamma_excess(x: Tensor) -> tuple[Tensor, Partials]:
    """Compute lgamma(x) - x log x + x, which stays small however large x is."""
    least = _expansion(x)[0]
    small = x < least
    raised = tf.where(small, x + least, x)
    inverse, one = 1 / raised, tf.ones([], x.dtype)
    rise, slope = _rising(x, least, inverse)
    log_growth = tf.math.log(tf.where(small, raised / x, one))
    value = (
        tf.where(small, x * log_growth - least, 0 * one)
        - tf.math.log(tf.where(small, rise, one) * tf.sqrt(raised))
        + (_remainder(inverse) + _HALF_LOG_TWO_PI)
    )
    return value, lambda: [
        tf.where(small, log_growth - slope(), 0 * one) - _log_minus_digamma(inverse)
    ]


def exp_excess(x: Tensor) -> Tensor:
    """Compute exp(x) - 1 - x without cancellation near zero."""
    near = tf.abs(x) < _EXP_SERIES_BELOW
    small = tf.where(near, x, tf.zeros_like(x))
    series = [1 / math.factorial(k) for k in range(2, 13 if x.dtype == tf.float64 else 8)]
    return tf.where(near, small * small * _polynomial(series, small), tf.math.expm1(x) - x)


def saturated_poisson(y: Tensor) -> Tensor:
    """Compute log Poisson(y; y), the log-likelihood of the saturated model."""
    positive = tf.maximum(y, 1)
    return tf.where(y > 0, -log_gamma_excess(positive) - tf.math.log(positive), tf.zeros_like(y))


def _count_deviance(y: Tensor, mean: Tensor) -> Tensor:
    """Compute y log(y / mean) - y + mean, half the Poisson deviance of a count y."""
    ratio = mean / tf.maximum(y, 1)
    return tf.where(y > 0, y * _deviance(ratio, tf.math.log(ratio)), mean)


def _count_slope(y: Tensor, mean: Tensor) -> Tensor:
    """Compute (y - mean) / mean, which is -1 for a zero count even if its mean underflowed."""
    return tf.where(y > 0, (y - mean) / mean, -tf.ones([], y.dtype))


@analytic
def poisson_log_ratio(y: Tensor, mean: Tensor) -> tuple[Tensor, Partials]:
    """Compute log Poisson(y; mean) - log Poisson(y; y)."""
    return -_count_deviance(y, mean), lambda: (None, _count_slope(y, mean))


@analytic
def negative_binomial_log_ratio(y: Tensor, mean: Tensor, shape: Tensor) -> tuple[Tensor, Partials]:
    """Compute log NB(y; mean, shape) - log NB(y; y, shape)."""
    inverse = 1 / (mean + shape)
    ratio = (y + shape) * inverse
    # Past 1 / epsilon the ratio is 1 give or take its rounding, which the shape would magnify.
    excess = (y - mean) * inverse
    deviance = tf.where(
        tf.abs(excess) < _LOG_SERIES_BELOW,
        excess * excess * _polynomial((1 / 2, -1 / 3, 1 / 4), excess),
        _deviance(ratio, tf.math.log(ratio)),
    )
    value = -(_count_deviance(y, mean * ratio) + shape * deviance)
    return value, lambda: (None, _count_slope(y, mean) * (shape * inverse), -deviance)
