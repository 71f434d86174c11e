"""Gather the tables and pictures for each section of a report."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tfp_augbeta.analysis.loo.criteria import INFLUENTIAL
from tfp_augbeta.analysis.predict.extrapolation import EXTRAPOLATED
from tfp_augbeta.analysis.predict.interactions import IMPOSED
from tfp_augbeta.analysis.predict.settings import listed
from tfp_augbeta.analysis.predict.targets import MEDIAN
from tfp_augbeta.analysis.results import Results
from tfp_augbeta.errors import InputError, counted, some
from tfp_augbeta.output import plots
from tfp_augbeta.output.pieces import Table, picture, table
from tfp_augbeta.output.plots.curves import smooth_terms
from tfp_augbeta.output.plots.estimates import slopes
from tfp_augbeta.output.privacy import Privacy
from tfp_augbeta.spec.columns import select
from tfp_augbeta.spec.describe import prior_table
from tfp_augbeta.spec.labelled import constants

_GENERAL_NOTES = rf"(?:{IMPOSED}|\S+ moves with ).*?\.(?= |$)"  # These name columns, not values.
type Section = dict[str, Any]
_MOST_LISTED = 20  # A table of this many influential rows fits on one screen.
_MOST_DROPPED = 200  # This many labels of dropped rows fill a paragraph.
_ONE_VALUE = "one value for all rows"
# Influence costs rows times draws, so past this many rows it uses fewer draws than the usual 1,000.
_LARGE, _DRAWS_IF_LARGE = 20_000, 200
_FIGURES = {
    "r_hat": ("Largest R-hat", ".3f"),
    "ess_bulk": ("Least bulk effective sample size", ",.0f"),
    "ess_tail": ("Least tail effective sample size", ",.0f"),
    "divergences": ("Divergent transitions", ",d"),
    "at_max_depth": ("Transitions at the limit on tree depth", ",d"),
    "pareto_k": ("Pareto k of the importance weights", ".2f"),
    "efficiency": ("Share of the draws that those weights keep", ".0%"),
}


@dataclass(frozen=True)
class Sections:
    """Each method makes a section of one report. Only with `rows` may it show individuals."""

    fit: Results
    privacy: Privacy
    level: float
    seed: int

    @property
    def rows(self) -> bool:
        return self.privacy.rows

    @property
    def _labels(self) -> list[str]:
        """List the labels that the tables show."""
        specification, weights = self.fit.specification, set(self.fit.specification.weights)
        return self.privacy.shown(label for label in specification.labels if label not in weights)

    def parameters(self) -> Table:
        scrubbed = self.privacy.scrubbed
        described = [
            (p.name, p.meaning, scrubbed(p.formula.right_side) if p.formula else _ONE_VALUE)
            for p in self.fit.specification.all_predictors
        ]
        return table(pd.DataFrame(described, columns=["parameter", "meaning", "formula"]))

    def data(self, time: str | None) -> Section:
        fit, dataset = self.fit, self.fit.dataset
        sizes = [("rows", len(fit.data), len(dataset))]
        for factor, grouping in zip(fit.specification.factors, dataset.groupings, strict=True):
            given = select(fit.data, factor.columns).dropna().drop_duplicates()
            sizes.append((f"levels of {factor.name}", len(given), len(grouping.levels)))
        cells = [
            [name, *(f"{n:,}" for n in (all_, used, all_ - used))] for name, all_, used in sizes
        ]
        found = {
            "sizes": Table(["", "given", "used", "dropped"], [False, True, True, True], cells),
            "gaps": ", ".join(f"{count:,} of {name}" for name, count in dataset.missing.items()),
            "left": dataset.stays and f"{dataset.stays.left.sum():,}",
            "histogram": picture(plots.histogram, fit),
        }
        if self.rows:
            found["dropped"] = some(fit.data.index[~dataset.used], _MOST_DROPPED)
            numeric = time is not None and select(fit.data, [time])[time].dtype.kind in "iuf"
            if numeric and fit.specification.factors:
                found["profiles"] = picture(plots.profiles, fit, time, seed=self.seed)
        return found

    def priors(self) -> Table:
        priors = prior_table(self.fit.specification).loc[self._labels]
        if self.fit.posterior.point:
            priors = priors.loc[self.privacy.shown(constants(self.fit.specification)), ["prior"]]
        return table(priors.reset_index())

    def estimates(self, numbers: Mapping[str, int]) -> Section:
        fit, level = self.fit, self.level
        summary = fit.summary(level).loc[self._labels].reset_index()
        subscripts = str.maketrans("0123456789", "".join(map(chr, range(0x2080, 0x208A))))
        symbols = {
            label: f"\u03b2{number}".translate(subscripts) for label, number in numbers.items()
        }
        summary.insert(1, "symbol", [symbols.get(label, "") for label in summary["label"]])
        ratios = fit.ratios(level)
        ratios = ratios.loc[self.privacy.shown(ratios.index)].reset_index()
        found: Section = {"table": table(summary), "ratios": table(ratios)}
        if labels := self.privacy.shown(slopes(fit)):
            size = max(2.6 + 0.08 * max(map(len, labels)), 4.8), 0.9 + 0.26 * len(labels)
            found["coefficients"] = picture(plots.coefficients, fit, labels, level=level, size=size)
        found["smooths"] = [
            (term, picture(plots.smooth, fit, term, parameter, level=level))
            for parameter, term in smooth_terms(fit)
            if not any(at.startswith(f"sds_{parameter}[{term}") for at in self.privacy.hidden)
        ]
        found["effects"] = [
            (factor.name, picture(plots.effects, fit, factor.name, level=level, size=(4.8, 4.4)))
            for factor in fit.specification.factors
            if self.rows
        ]
        return found

    def diagnostics(self) -> Section:
        fit, details = self.fit, self.fit.diagnostics.details
        figures = [
            [name, format(details[key], style)]
            for key, (name, style) in _FIGURES.items()
            if key in details
        ]
        found: Section = {
            "problems": list(map(self.privacy.scrubbed, fit.diagnostics.problems)),
            "figures": Table(["figure", "value"], [False, True], figures),
        }
        if fit.method == "nuts" and self._labels:
            worst = fit.summary()["r_hat"][self._labels].fillna(0).idxmax()
            found["trace"] = picture(plots.trace, fit, worst)
            found["ranks"] = picture(plots.ranks, fit, worst)
        if details.get("elbo"):
            found["elbo"] = picture(plots.elbo, fit, size=(4.8, 2.6))
        return found

    def contrast(self, request: Mapping[str, Any], time: str | None) -> Section:
        """Make the section for one contrast. `request` has the keywords of `fit.contrast`."""
        fit, variable = self.fit, request["variable"]
        request = self.privacy.request(request)
        frame = self.privacy.subgroups(fit.contrast(**request, level=self.level), request)
        median, notes = frame["note"].str.contains(MEDIAN, regex=False).any(), frame.pop("note")
        notes = notes.str.replace(MEDIAN, "").str.strip()
        if (beyond := notes.str.contains(EXTRAPOLATED)).any():
            frame["extrapolated"] = beyond
        if not self.rows:
            # A note of extrapolation gives the range of a covariate, whose ends are single rows.
            notes = notes.str.findall(_GENERAL_NOTES).str.join(" ")
        keys = frame.columns.get_loc("estimate")
        frame.insert(keys, "reference", frame.pop("reference"))
        found: Section = {
            "request": request,
            "median": median and MEDIAN,
            "table": table(frame, keys + 1),
            "notes": list(notes[notes != ""].unique()),
        }
        at = dict(request.get("at") or {})
        varied = [name for name, values in at.items() if len(listed(values)) > 1]
        if varied == [time] and not request.get("by"):
            at[variable] = [frame["reference"].iloc[0], *frame[variable].unique()]
            shared = ("baseline", "slope", "what", "effects", "data", "subject")
            options = {name: request[name] for name in shared if name in request}
            found["arms"] = picture(
                plots.arms, fit, variable, time, at=at, level=self.level, size=(4.8, 3.6), **options
            )
        return found

    def checks(self) -> Section:
        fit, level, seed = self.fit, self.level, self.seed
        try:
            checks = fit.predictive_check(level=level, seed=seed)
            qq = picture(plots.qq, fit, rows=self.rows, level=level, seed=seed)
        except InputError as error:
            return {"unavailable": str(error)}
        checks.index = checks.index.str.replace("_", " ")
        return {
            "table": table(checks.reset_index()),
            "failed": list(checks.index[checks["flag"]]),
            "qq": qq,
            "rootogram": picture(plots.rootogram, fit, level=level, seed=seed),
        }

    def influence(self) -> Section:
        fit = self.fit
        draws = _DRAWS_IF_LARGE if len(fit.dataset) > _LARGE else None
        try:
            criteria = fit.criteria(draws=draws)
        except InputError as error:
            return {"unavailable": str(error)}
        pointwise = criteria.pointwise
        names = ["up to 0.5", "0.5 to 1", f"1 to {INFLUENTIAL}", f"above {INFLUENTIAL}"]
        bands = pd.cut(pointwise["kl"], [-np.inf, 0.5, 1, INFLUENTIAL, np.inf], labels=names)
        cells = [[name, f"{count:,}"] for name, count in bands.value_counts(sort=False).items()]
        found: Section = {
            "criteria": criteria,
            "bands": Table(["K-L divergence", "rows"], [False, True], cells),
            "problems": list(criteria.notes),
        }
        if self.rows:
            found["problems"], found["top"] = criteria.problems, self._most_influential(pointwise)
            found["picture"] = picture(plots.influence, fit, draws=draws)
        elif doubts := int((~pointwise["reliable"]).sum()):
            found["problems"].append(
                f"The estimate is unreliable for {counted(doubts, 'row')}; see fit.criteria()."
            )
        return found

    def _most_influential(self, pointwise: pd.DataFrame) -> Table:
        fit, response = self.fit, self.fit.specification.response
        top = np.argsort(-pointwise["kl"].to_numpy())[:_MOST_LISTED]
        keys = [pd.Series(list(map(str, fit.index[top])), name="index")]
        for factor, grouping in zip(fit.specification.factors, fit.dataset.groupings, strict=True):
            keys.append(
                pd.Series(list(map(str, grouping.levels[grouping.codes[top]])), name=factor.name)
            )
        keys.append(pd.Series(response.write(np.asarray(fit.dataset.y)[top]), name=response.name))
        results = pointwise.iloc[top][["kl", "kl_probability", "log_cpo", "pareto_k", "reliable"]]
        return table(pd.concat([*keys, results.reset_index(drop=True)], axis=1), len(keys))
