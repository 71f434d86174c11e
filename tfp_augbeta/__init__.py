"""Fit Bayesian mixed models to bounded scores and overdispersed counts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tfp_augbeta.errors import FitError, FitWarning, InputError

if TYPE_CHECKING:
    from tfp_augbeta import distributions
    from tfp_augbeta.data.tables import read_table
    from tfp_augbeta.families.record import Family, Parameter
    from tfp_augbeta.fit import Fit
    from tfp_augbeta.loading import load
    from tfp_augbeta.model import Model
    from tfp_augbeta.output import plots
    from tfp_augbeta.spec.schedule import Dropout
    from tfp_augbeta.workflows.comparison import compare
    from tfp_augbeta.workflows.nesting import likelihood_ratio
    from tfp_augbeta.workflows.replication import replicate
    from tfp_augbeta.workflows.screening import screen

__version__ = "0.3.0"
__all__ = [
    "Dropout",
    "Family",
    "Fit",
    "FitError",
    "FitWarning",
    "InputError",
    "Model",
    "Parameter",
    "compare",
    "distributions",
    "likelihood_ratio",
    "load",
    "plots",
    "read_table",
    "replicate",
    "screen",
]

# Loaded on first use, so that `--help` waits for neither pandas nor TensorFlow.
_HOMES = {
    "Dropout": "spec.schedule",
    "Family": "families.record",
    "Fit": "fit",
    "Model": "model",
    "Parameter": "families.record",
    "compare": "workflows.comparison",
    "likelihood_ratio": "workflows.nesting",
    "load": "loading",
    "read_table": "data.tables",
    "replicate": "workflows.replication",
    "screen": "workflows.screening",
}
_MODULES = {"distributions": "distributions", "plots": "output.plots"}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{_MODULES[name]}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
