"""This module defines `Fit`, the fitted model that a user receives."""

import os
from typing import Any

from tfp_augbeta.analysis.results import Results
from tfp_augbeta.posterior import summary
from tfp_augbeta.posterior.arviz import to_arviz
from tfp_augbeta.posterior.fitted import Fittable
from tfp_augbeta.storage.archive import save


class Fit[M: Fittable](Results):
    """This is what `Model.fit` returns. Printing it shows the model, estimates and any problems.

    `Results` has the methods that compute. This class adds those that print, save and export.
    """

    model: M
    save = save

    def report(self, path: str | os.PathLike[str], **options: Any) -> None:
        """Write one self-contained HTML page. `output.report.write_report` has the options."""
        from tfp_augbeta.output.report import write_report

        write_report(self, path, **options)

    def to_arviz(self) -> Any:
        """Export the draws, sampler statistics, observed data and group effects for ArviZ.

        The `xarray.DataTree` has the groups posterior, sample_stats, observed_data, group_effects.
        """
        tree = to_arviz(self.posterior, self.specification, self.dataset, self.index)
        return tree.copy(deep=True)

    def __repr__(self) -> str:
        table = summary.as_text(self.summary(), self.specification.weights)
        return f"{self.model}\n{self.describe_method()}\n\n{table}\n\n{self.diagnostics}"
