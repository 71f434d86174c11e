"""What a caller asks of `means` or `contrast`: the settings, the subgroups and the comparison."""

from dataclasses import dataclass
from itertools import product
from typing import Any

from tfp_augbeta.analysis.effects import check_names
from tfp_augbeta.analysis.intervals import COLUMNS
from tfp_augbeta.analysis.predict.settings import check_settings, listed
from tfp_augbeta.errors import InputError
from tfp_augbeta.posterior.fitted import Fitted

_RESULTS = [*COLUMNS, "p_sign", "note"]


@dataclass(frozen=True)
class Request:
    """The arguments of `means`. A contrast also names its `variable`, which is among `at`."""

    at: dict[str, list[Any]]
    by: list[str]
    baseline: dict[str, list[Any]]
    slope: str | None
    variable: str | None = None
    kind: str = "difference"

    @classmethod
    def checked(
        cls, fit: Fitted, at: object, by: object, baseline: object, slope: str | None
    ) -> Request:
        fixed, start = check_settings(fit, at, "at"), check_settings(fit, baseline, "baseline")
        split = list(dict.fromkeys(listed(by)))
        check_names([*fixed, *split], _RESULTS)
        if not isinstance(slope, str | None):
            raise InputError(f"slope must be one column's name, such as 'time', not {slope!r}.")
        check_settings(fit, dict.fromkeys(listed(slope), 0), "slope")
        for name in split:
            if name in fixed:
                raise InputError(
                    f"'{name}' is set for everyone, so it cannot split them. Remove it from by."
                )
        for name, values in start.items():
            if name not in fixed or len(values) > 1:
                raise InputError(
                    f"baseline takes one value of '{name}', and at= the values to compare with it, "
                    f"as in at={{'{name}': [3, 6]}}, baseline={{'{name}': 0}}."
                )
        return cls(fixed, split, start, slope)

    @property
    def compared(self) -> list[str]:
        """List the covariates whose effect, or whose interaction, is being measured."""
        return list(dict.fromkeys([*listed(self.variable), *self.baseline, *listed(self.slope)]))

    @property
    def grid(self) -> list[list[Any]]:
        """List each combination of the values in `at`, and then each one again at any baseline."""
        rows = [dict(zip(self.at, row, strict=True)) for row in product(*self.at.values())]
        start = {name: values[0] for name, values in self.baseline.items()}
        return [list(row.values()) for row in rows + [row | start for row in rows if start]]
