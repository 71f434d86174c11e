"""Decide what a report must leave out so that it shows no individual."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from tfp_augbeta.analysis.predict.settings import coded_levels, factor_levels, listed
from tfp_augbeta.errors import InputError
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.spec.columns import select
from tfp_augbeta.storage.individuals import Individuals

LEFT_OUT = "\N{HORIZONTAL ELLIPSIS}"
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")


@dataclass(frozen=True, eq=False)
class Privacy:
    """This filters a report. With `rows` the reader may see individuals, so nothing is removed."""

    fit: Fitted
    rows: bool
    subject: str | None

    @cached_property
    def _people(self) -> Individuals | None:
        if self.rows or self.fit.rows is None:
            return None
        return Individuals(self.fit.specification, self.fit.rows, self.subject)

    @property
    def hidden(self) -> dict[str, str]:
        """Map the labels that describe one person to their columns."""
        return self._people.labels if self._people else {}

    def shown(self, labels: Iterable[str]) -> list[str]:
        hidden = self.hidden
        return [label for label in labels if label not in hidden]

    def scrubbed(self, text: str) -> str:
        """Remove from a formula or a sentence the levels that only hidden labels have."""
        for secret in self._secrets:
            text = text.replace(secret, LEFT_OUT)
        return text

    @cached_property
    def _secrets(self) -> list[str]:
        hidden = [column for column in self.hidden.values() if not column.isidentifier()]
        hidden += [level for column in hidden for level in _QUOTED.findall(column)]
        public = " ".join(self.shown(self.fit.specification.labels))
        found = {text for text in hidden if text not in public}
        # A formula may have either kind of quotation mark, and a label has the single one.
        return sorted(found | {text.replace("'", '"') for text in found}, key=len, reverse=True)

    def request(self, asked: Mapping[str, Any]) -> Mapping[str, Any]:
        """Remove from a contrast's keywords the levels that are one person's."""
        if not self._people or not isinstance(variable := asked["variable"], str):
            return asked
        found = dict(asked)
        if lone := self._lone_levels(variable):
            given = listed(asked.get("levels")) or factor_levels(self.fit, variable, None)
            found["levels"] = [level for level in given if level not in lone]
            reference = listed(asked.get("reference"))
            if len({*found["levels"], *reference}) < 2 or not lone.isdisjoint(reference):
                raise _refusal(f"of '{variable}'")
        if isinstance(at := asked.get("at"), Mapping):
            found["at"] = dict(at)
            for name, values in at.items():
                if lone := self._lone_levels(name):
                    found["at"][name] = [value for value in listed(values) if value not in lone]
                    if not found["at"][name]:
                        raise _refusal(f"at those values of '{name}'")
        return found

    def _lone_levels(self, name: str) -> set[Any]:
        """Find a factor's or indicator's one-person levels. A number, like age 50, is no one's."""
        assert self._people
        if name not in self.fit.data:
            return set()
        values = self._used([name])[name]
        if values.nunique() > 2 and not coded_levels(self.fit, name):
            return set()
        return set(values[self._people.alone([name])])

    def subgroups(self, table: pd.DataFrame, request: Mapping[str, Any]) -> pd.DataFrame:
        """Remove from a contrast's table the subgroups that are one person."""
        by = list(dict.fromkeys(listed(request.get("by"))))
        if self.rows or not by:
            return table
        if self._people and set(by) <= set(self.fit.data.columns):
            crowds = set(_keys(self._used(by)[~self._people.alone(by, split=True)]))
            table = table[[key in crowds for key in _keys(table[by])]].reset_index(drop=True)
        elif any(factor.columns[-1] in by for factor in self.fit.specification.factors):
            table = table[:0]
        if table.empty:
            raise _refusal(f"by '{by[0]}'")
        return table

    def _used(self, names: list[str]) -> pd.DataFrame:
        return select(self.fit.data, names)[self.fit.dataset.used]


def _keys(frame: pd.DataFrame) -> list[tuple[Any, ...]]:
    """List each row's values, with None for a missing one, since NaN is not equal to itself."""
    return list(frame.astype(object).where(frame.notna(), None).itertuples(False, None))


def _refusal(which: str) -> InputError:
    return InputError(
        f"A contrast {which} could show individuals. Remove it, name the people with subject=, "
        "or give rows=True."
    )
