"""The response laws, as TensorFlow Probability distributions."""

from tfp_augbeta.distributions.augmented import BoundaryAugmented
from tfp_augbeta.distributions.beta import Beta, BetaRectangular
from tfp_augbeta.distributions.counts import NegativeBinomial1, NegativeBinomial2, Poisson

__all__ = [
    "Beta",
    "BetaRectangular",
    "BoundaryAugmented",
    "NegativeBinomial1",
    "NegativeBinomial2",
    "Poisson",
]
