"""The surrogate of the population parameters: skewed normal components, mixed by a triangle."""

from typing import Any, NamedTuple

import numpy as np

_KNEE = 2.0
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(40)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
_MEAN_BEND = float(_WEIGHTS @ np.sqrt(_NODES**2 + _KNEE))
_MOST_SKEW = 0.8
_MOST_EXCESS = 0.6


def _bend(x: Any) -> tuple[Any, Any]:
    """A centred even function with straight tails, and its slope."""
    root = (x * x + _KNEE) ** 0.5
    return root - _MEAN_BEND, x / root


_SKEW_INFORMATION = float(_WEIGHTS @ (_NODES * _bend(_NODES)[0] - _bend(_NODES)[1]) ** 2)


def skewed(x: Any, skew: Any) -> tuple[Any, Any]:
    """Stretch one tail by `1 + skew` and the other by `1 - skew`; also the map's slope."""
    bend, slope = _bend(x)
    return x + skew * bend, 1 + skew * slope


class Surrogate(NamedTuple):
    """`theta = mean + scale @ skewed(x, skew)` for standard normal x, and a lower triangle."""

    mean: Any
    scale: Any
    skew: Any

    def at(self, x: np.ndarray) -> np.ndarray:
        """Theta for each row of x."""
        return self.mean + skewed(x, self.skew)[0] @ self.scale.T

    def push(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Theta for each row of x, and the log determinant."""
        slopes = skewed(x, self.skew)[1]
        return self.at(x), np.log(slopes).sum(axis=-1) + np.log(np.diag(self.scale)).sum()

    def pull(self, theta: np.ndarray) -> np.ndarray:
        """The x that `push` takes to this one theta."""
        part = np.linalg.solve(self.scale, theta - self.mean) + self.skew * _MEAN_BEND
        room = 1 - self.skew**2
        return (part - self.skew * np.sqrt(part**2 + _KNEE * room)) / room

    def _residuals(self, x: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        """The gradients of log(posterior / surrogate) in the skewed components."""
        slopes = skewed(x, self.skew)[1]
        log_slope_gradient = self.skew * _KNEE * (x * x + _KNEE) ** -1.5 / slopes
        return gradients @ self.scale + (x + log_slope_gradient) / slopes

    def excess(self, x: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        """The spread that the ELBO takes from funnels and bends, as a share of the surrogate's.

        If the residual score r has no linear trend, the posterior's covariance exceeds the
        surrogate's by E[r r'] to second order.
        """
        scores = self._residuals(x, gradients) * skewed(x, self.skew)[1]
        trend = np.c_[np.ones(len(x)), x]
        rest = scores - trend @ np.linalg.lstsq(trend, scores)[0]
        return rest.T @ rest / len(x)

    def widened(self, x: np.ndarray, gradients: np.ndarray) -> Surrogate:
        """A last step, with the `excess` put back. One too large for second order is cut."""
        better = self.improved(x, gradients, rate=0.8)[0]
        spectrum, axes = np.linalg.eigh(self.excess(x, gradients))
        excess = (axes * (spectrum / (1 + spectrum / _MOST_EXCESS))) @ axes.T
        return better._replace(scale=better.scale @ np.linalg.cholesky(np.eye(len(axes)) + excess))

    def improved(
        self, x: np.ndarray, gradients: np.ndarray, rate: float
    ) -> tuple[Surrogate, np.ndarray]:
        """A natural-gradient step on the ELBO, and the undamped step of the means and log sds.

        The surrogate's own score is taken off each gradient, so the noise vanishes as the fit
        becomes exact, and for a normal posterior a full step is exact.
        """
        parts, residuals = skewed(x, self.skew)[0], self._residuals(x, gradients)
        cross = np.tril(residuals.T @ parts) / len(x)
        spectrum, axes = np.linalg.eigh(cross + np.tril(cross, -1).T)
        # Neither a flat direction nor a rough gradient may change the scale much in a step.
        precision = np.clip(1 - rate * spectrum, 0.5, 3)
        covariance = (axes / precision) @ axes.T
        shift = covariance @ residuals.mean(axis=0)
        turn = (residuals * _bend(x)[0]).mean(axis=0) / _SKEW_INFORMATION * np.diag(covariance)
        better = Surrogate(
            self.mean + self.scale @ (rate * shift / max(1, np.abs(shift).max())),
            self.scale @ np.linalg.cholesky(covariance),
            (self.skew + 0.6 * rate * turn.clip(-0.4, 0.4)).clip(-_MOST_SKEW, _MOST_SKEW),
        )
        excess = np.diag(cross).clip(max=0.99)
        return better, np.r_[shift, np.where(excess > 0, -np.log1p(-excess), excess) / 2]


def normal_surrogate(mean: np.ndarray, root: np.ndarray) -> Surrogate:
    """From any square root of a covariance."""
    triangle = np.linalg.qr(root.T).R.T
    return Surrogate(mean, triangle * np.sign(np.diag(triangle)), np.zeros(len(mean)))
