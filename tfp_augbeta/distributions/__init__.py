"""The response distributions, implemented in TensorFlow Probability."""

from tfp_augbeta.distributions.augmented import BoundaryAugmented
from tfp_augbeta.distributions.beta import Beta, BetaRectangular
from tfp_augbeta.distributions.binomial import BetaBinomial, Binomial
from tfp_augbeta.distributions.counts import NegativeBinomial1, NegativeBinomial2, Poisson
from tfp_augbeta.distributions.ordered import OrderedBeta
from tfp_augbeta.distributions.zeros import Hurdle, ZeroInflated

__all__ = [
    "Beta",
    "BetaBinomial",
    "BetaRectangular",
    "Binomial",
    "BoundaryAugmented",
    "Hurdle",
    "NegativeBinomial1",
    "NegativeBinomial2",
    "OrderedBeta",
    "Poisson",
    "ZeroInflated",
]
