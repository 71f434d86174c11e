"""Plot data and fits. Each plot takes `ax=`, draws on new axes without it, and returns the axes."""

from tfp_augbeta.output.plots.chains import elbo, ranks, trace
from tfp_augbeta.output.plots.curves import smooth
from tfp_augbeta.output.plots.estimates import arms, coefficients, correlation
from tfp_augbeta.output.plots.response import densities, histogram, overlay, rootogram
from tfp_augbeta.output.plots.rows import influence, qq
from tfp_augbeta.output.plots.subjects import effects, profiles

__all__ = [
    "arms",
    "coefficients",
    "correlation",
    "densities",
    "effects",
    "elbo",
    "histogram",
    "influence",
    "overlay",
    "profiles",
    "qq",
    "ranks",
    "rootogram",
    "smooth",
    "trace",
]
