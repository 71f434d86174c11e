"""The results of a simulation study, and its tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tfp_augbeta.errors import counted
from tfp_augbeta.inference.settings import whole_number

_KEYS = ["analysis", "label"]
_MEASURES = ["bias", "sd", "se", "rmse", "coverage", "power"]
_ERRORS = [f"{measure}_mcse" for measure in _MEASURES]
_COUNTS = ["n", "flagged", "failed"]


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The results of `replicate`. Printing a study shows the summary and the failures.

    Attributes
    ----------
    estimates
        A row for each `replicate`, `analysis` and `label`: the `truth`, the fit's `estimate`, `sd`,
        `lower` and `upper`, the `rank` of the truth (how many of the `draws` lie below it), the
        `null` value that means no effect, and `ok`.
    fits
        A row for each `replicate` and `analysis`: `failed` if it gave no estimates, `ok` if it had
        no problem at all, and a `note` with the reasons.
    seed
        Repeats the study, whether or not one was given.
    """

    estimates: pd.DataFrame
    fits: pd.DataFrame
    seed: int

    def summary(self, ok_only: bool = False) -> pd.DataFrame:
        """Tabulate bias, coverage and power, with a row for each analysis and label.

        Parameters
        ----------
        ok_only
            Leave out the fits that have estimates but also problems.

        Returns
        -------
        DataFrame
            `truth` (its mean, if it was drawn), `bias`, `sd` of the errors, `se` (the mean of the
            fits' own sds), `rmse`, `coverage`, and `power`, the share of intervals that exclude
            the `null`: 1 for a ratio, none for an sd and the like, and otherwise 0. `n` estimates
            were used, `flagged` fits had problems and `failed` ones gave nothing. Each measure's
            Monte Carlo standard error ends in `_mcse`.
        """
        groups = self._rows(ok_only).groupby(_KEYS, sort=False)
        found = [dict(zip(_KEYS, key, strict=True)) | _measures(rows) for key, rows in groups]
        table = pd.DataFrame(found, columns=[*_KEYS, "truth", *_MEASURES, "null", "n", *_ERRORS])
        fits = self.fits.assign(flagged=~self.fits["ok"] & ~self.fits["failed"])
        counts = fits.groupby("analysis", sort=False)[["flagged", "failed"]].sum().reset_index()
        table = counts.astype({"analysis": object}).merge(table, how="left").set_index(_KEYS)
        table = table.astype(float).fillna({"n": 0}).astype(dict.fromkeys(_COUNTS, int))
        return table[["truth", *_MEASURES, "null", *_COUNTS, *_ERRORS]]

    def calibration(self, bins: int = 10, ok_only: bool = False) -> pd.DataFrame:
        """Count the ranks in each of `bins` equal ranges, for each analysis and label.

        With the truth drawn from the prior they are uniform. `p_value` is the chi-square test of
        that, and `p_adjusted` allows for the number of labels, by Bonferroni's rule.
        """
        from scipy.special import chdtrc

        bins = whole_number("bins", bins, 2, 1000)
        rows = self._rows(ok_only).dropna(subset="rank")
        # Spreading each rank over its own cell makes it uniform for any number of draws.
        within = np.random.default_rng(self.seed).random(len(rows))
        rows = rows.assign(place=(rows["rank"] + within) / (rows["draws"] + 1) * bins // 1)
        groups = rows.groupby(_KEYS, sort=False)["place"]
        counts = np.array([np.bincount(part.astype(int), minlength=bins) for _, part in groups])
        counts = counts.reshape(-1, bins)
        expected = counts.mean(axis=1, keepdims=True)
        table = pd.DataFrame(counts, groups.size().index, range(1, bins + 1))
        table["p_value"] = chdtrc(bins - 1, ((counts - expected) ** 2 / expected).sum(axis=1))
        labels = table.groupby("analysis")["p_value"].transform("size")
        return table.assign(p_adjusted=(table["p_value"] * labels).clip(upper=1))

    def _rows(self, ok_only: bool) -> pd.DataFrame:
        return self.estimates[self.estimates["ok"]] if ok_only else self.estimates

    def __repr__(self) -> str:
        table = self.summary().drop(columns=_ERRORS).to_string(float_format="{:.3f}".format)
        lines = [f"{counted(self.fits['replicate'].nunique(), 'replicate')}, seed {self.seed}."]
        lines += [table]
        for name, fits in self.fits[self.fits["failed"]].groupby("analysis", sort=False):
            first = fits["note"].iloc[0]
            lines += [f"{counted(len(fits), 'fit')} of '{name}' failed. The first: {first}"]
        return "\n".join(lines)


def _measures(rows: pd.DataFrame) -> dict[str, float]:
    """Compute one label's performance measures and their Monte Carlo standard errors.

    An estimate with no interval, as on the edge of its range, neither covers nor rejects.
    """
    truth, lower, upper, null = rows["truth"], rows["lower"], rows["upper"], rows["null"]
    errors = rows["estimate"] - truth
    spread = errors if truth.notna().any() else rows["estimate"]
    terms = {
        "bias": errors,
        "se": rows["sd"],
        "coverage": ((lower <= truth) & (truth <= upper)).astype(float).where(truth.notna()),
        "power": ((lower > null) | (upper < null)).astype(float).where(null.notna()),
    }
    found = {"truth": truth.iloc[0] if truth.nunique() == 1 else truth.mean(), "n": len(rows)}
    found["null"] = null.max()  # A ratio with no interval was not recognised as one.
    for name, values in terms.items():
        found |= {name: values.mean(), f"{name}_mcse": values.sem()}
    # By the delta method, which unlike sd / sqrt(2 n) allows for long tails.
    for name, root, squares in (
        ("sd", spread.std(), (spread - spread.mean()) ** 2),
        ("rmse", np.sqrt((errors**2).mean()), errors**2),
    ):
        found |= {name: root, f"{name}_mcse": squares.sem() / (2 * root) if root else 0.0}
    return found
