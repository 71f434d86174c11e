"""Opening a saved fit rebuilds its model as well as its results."""

import os
from typing import Any

from tfp_augbeta.fit import Fit
from tfp_augbeta.model import Model
from tfp_augbeta.storage.archive import read_fit


def load(
    path: str | os.PathLike[str], *, family: Any = None, priors: Any = None, trust: bool = False
) -> Fit[Model]:
    """Open a file that `fit.save` wrote. Loading runs no code from the file.

    Parameters
    ----------
    family, priors
        Your own `Family`, or the `priors=` that held TFP distributions. They are code, so the file
        has only their names, and a call that needs them says so.
    trust
        Allows formulas with any code, which is then run. Only for a file that you would run.
    """
    found = read_fit(path, family=family, priors=priors, trust=trust)
    return Fit(Model._of(found.specification, found.rows), found.posterior)
