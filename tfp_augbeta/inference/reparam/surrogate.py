"""Approximate the posterior of θ by a triangular linear map of skewed normal components."""

from typing import Any, NamedTuple

import numpy as np

# The skewing map bends within about the root of this from zero, and is straight beyond.
_KNEE = 2.0
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(40)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
_MEAN_BEND = float(_WEIGHTS @ np.sqrt(_NODES**2 + _KNEE))
_MOST_SKEW = 0.8  # The skewing map is invertible only for a skew under 1 in size.
_MOST_WIDENING = 0.6  # Widening adds less than this share to the variance in any direction.
_LAST_RATE = 0.8  # The last step is nearly a full one, since it has the check's many draws.
_LEAST_PRECISION = 0.5  # One step at most doubles the variance in any direction,
_MOST_PRECISION = 3  # and at most divides it by this.
_SKEW_RATE = 0.6  # The skews move at this share of the rate. Less is steadier but slower.
_SKEW_STEP = 0.4  # A skew's undamped step is clipped to this size.


def _bend(x: Any) -> tuple[Any, Any]:
    """Return a centred even function with linear tails, and its derivative."""
    root = (x * x + _KNEE) ** 0.5
    return root - _MEAN_BEND, x / root


_SKEW_INFORMATION = float(_WEIGHTS @ (_NODES * _bend(_NODES)[0] - _bend(_NODES)[1]) ** 2)


def skewed(x: Any, skew: Any) -> tuple[Any, Any]:
    """Stretch one tail by `1 + skew` and the other by `1 - skew`; also return the derivative."""
    bend, slope = _bend(x)
    return x + skew * bend, 1 + skew * slope


class Surrogate(NamedTuple):
    """The surrogate draws θ as `mean + scale @ skewed(x, skew)`, for standard normal x.

    The scale is lower triangular.
    """

    mean: Any
    scale: Any
    skew: Any

    def at(self, x: np.ndarray) -> np.ndarray:
        """Return θ for each row of x."""
        return self.mean + skewed(x, self.skew)[0] @ self.scale.T

    def forward(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return θ and the log Jacobian determinant for each row of x."""
        slopes = skewed(x, self.skew)[1]
        return self.at(x), np.log(slopes).sum(axis=-1) + np.log(np.diag(self.scale)).sum()

    def inverse(self, theta: np.ndarray) -> np.ndarray:
        """Return the x that `forward` maps to this one θ."""
        part = np.linalg.solve(self.scale, theta - self.mean) + self.skew * _MEAN_BEND
        room = 1 - self.skew**2
        return (part - self.skew * np.sqrt(part**2 + _KNEE * room)) / room

    def _residuals(self, x: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        """Return the gradients of log(posterior / surrogate) in the skewed components."""
        slopes = skewed(x, self.skew)[1]
        log_slope_gradient = self.skew * _KNEE * (x * x + _KNEE) ** -1.5 / slopes
        return gradients @ self.scale + (x + log_slope_gradient) / slopes

    def excess(self, x: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        """Estimate the covariance that the ELBO misses in funnels, relative to the surrogate's.

        If the residual score e has no linear trend, the posterior's covariance exceeds the
        surrogate's by E[e e'] to second order.
        """
        scores = self._residuals(x, gradients) * skewed(x, self.skew)[1]
        trend = np.c_[np.ones(len(x)), x]
        rest = scores - trend @ np.linalg.lstsq(trend, scores)[0]
        return rest.T @ rest / len(x)

    def widened(self, x: np.ndarray, gradients: np.ndarray) -> Surrogate:
        """Take a last step and add back the `excess`, shrunk if too large for second order."""
        better = self.improved(x, gradients, rate=_LAST_RATE)[0]
        spectrum, axes = np.linalg.eigh(self.excess(x, gradients))
        excess = (axes * (spectrum / (1 + spectrum / _MOST_WIDENING))) @ axes.T
        return better._replace(scale=better.scale @ np.linalg.cholesky(np.eye(len(axes)) + excess))

    def improved(
        self, x: np.ndarray, gradients: np.ndarray, rate: float
    ) -> tuple[Surrogate, np.ndarray]:
        """Take a natural-gradient ELBO step; also return it undamped, for means and log sds.

        The surrogate's own score is taken off each gradient, so the noise vanishes as the fit
        becomes exact, and for a normal posterior a full step is exact.
        """
        parts, residuals = skewed(x, self.skew)[0], self._residuals(x, gradients)
        cross = np.tril(residuals.T @ parts) / len(x)
        spectrum, axes = np.linalg.eigh(cross + np.tril(cross, -1).T)
        # Neither a flat direction nor a rough gradient may change the scale much in a step.
        precision = np.clip(1 - rate * spectrum, _LEAST_PRECISION, _MOST_PRECISION)
        covariance = (axes / precision) @ axes.T
        shift = covariance @ residuals.mean(axis=0)
        turn = (residuals * _bend(x)[0]).mean(axis=0) / _SKEW_INFORMATION * np.diag(covariance)
        better = Surrogate(
            self.mean + self.scale @ (rate * shift / max(1, np.abs(shift).max())),
            self.scale @ np.linalg.cholesky(covariance),
            (self.skew + _SKEW_RATE * rate * turn.clip(-_SKEW_STEP, _SKEW_STEP)).clip(
                -_MOST_SKEW, _MOST_SKEW
            ),
        )
        excess = np.diag(cross).clip(max=0.99)
        return better, np.r_[shift, np.where(excess > 0, -np.log1p(-excess), excess) / 2]


def normal_surrogate(mean: np.ndarray, root: np.ndarray) -> Surrogate:
    """Make a surrogate with no skew from a mean and any square root of a covariance."""
    triangle = np.linalg.qr(root.T).R.T
    return Surrogate(mean, triangle * np.sign(np.diag(triangle)), np.zeros(len(mean)))
