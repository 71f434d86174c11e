"""A model in words, and its priors as a table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tfp_augbeta.errors import counted, some
from tfp_augbeta.spec.dataset import Dataset
from tfp_augbeta.spec.design import INTERCEPT
from tfp_augbeta.spec.laws import read_law
from tfp_augbeta.spec.priors import DEFAULT_LOADING, DEFAULT_SMOOTH_SD
from tfp_augbeta.spec.records import Predictor, Specification
from tfp_augbeta.spec.response import MASSES


def describe(specification: Specification, dataset: Dataset | None) -> str:
    """Return the text that a model prints. One saved for sharing has no rows to describe."""
    response = specification.response
    scale = ", a score from {:g} to {:g}".format(*response.bounds) if response.bounds else ""
    scale += f", out of {response.trials}" if response.trials else ""
    zeros = "hurdle " if response.hurdle else "zero-inflated "
    kind = zeros if response.masses and not response.bounds else ""
    lines = [f"{kind}{specification.family.name} model of {response.name}{scale}"]
    width = max(len(predictor.name) for predictor in specification.all_predictors)
    for predictor in specification.all_predictors:
        formula = predictor.formula.right_side if predictor.formula else None
        form = f"{predictor.link} ~ {formula}" if formula else "one value for all rows"
        lines.append(f"  {predictor.name:<{width}}  {form}  [{predictor.meaning}]")
    for factor in specification.factors:
        if law := factor.effect_law.describe(factor.name, factor.parameters[0], factor.labels[0]):
            lines.append(law)
    if specification.hazard:
        lines.append("A loading is the rise in the log odds of leaving for each sd of an effect.")
    if dataset is None:
        return "\n".join([*lines, "The data were left out when this fit was saved."])
    sizes = [counted(len(dataset), "row")] + [
        f"{counted(len(grouping.levels), 'level')} of {factor.name}"
        for factor, grouping in zip(specification.factors, dataset.groupings, strict=True)
    ]
    return "\n".join([*lines, f"Data: {', '.join(sizes)}.", *_notes(specification, dataset)])


def _notes(specification: Specification, dataset: Dataset) -> Iterator[str]:
    response = specification.response
    if dataset.missing:
        gaps = some(f"{name}: {count:,}" for name, count in dataset.missing.items())
        dropped = counted(len(dataset.used) - len(dataset), "row")
        yield f"Dropped {dropped} with missing values ({gaps})."
    if dataset.y is None:
        yield f"The data have no values of '{response.name}', so the model can only simulate."
    else:
        for mass in response.masses:
            rows = counted(int((dataset.y == MASSES[mass]).sum()), "row")
            bound = response.write(np.array(MASSES[mass]))
            yield (
                f"The mass '{mass}' is for the bound {bound:g}, which occurs in {rows}."
                if response.bounds
                else f"The count is 0 in {rows}."
            )
    if dataset.y is not None and (stays := dataset.stays):
        yield (
            f"{stays.left.sum():,} of {counted(len(stays.last), 'subject')} left before the end of "
            "their planned follow-up."
        )
    if response.resolution:
        yield (
            f"Scores are taken as rounded to steps of {response.resolution:g}; "
            "a resolution of 0 gives the plain density."
        )
    yield from specification.notes


def prior_table(specification: Specification) -> pd.DataFrame:
    """Tabulate each label's prior, the quantity that has it, and whether it is the default."""
    texts = (factor.effect_law.df_prior for factor in specification.factors)
    usual = DEFAULT_SMOOTH_SD, DEFAULT_LOADING, *(read_law(text, "df") for text in texts if text)
    rows = {
        label: (str(law), "the parameter", any(law == default for default in usual))
        for node, labels in specification.labelled_nodes
        for label, law in zip(labels, node.laws, strict=True)
    }
    rows |= dict(row for p in specification.all_predictors for row in _predictor_priors(p))
    for factor in specification.factors:
        plain = np.allclose(factor.basis, np.eye(len(factor.basis)))
        for label, (law, default) in zip(factor.labels, factor.priors, strict=True):
            on = "standardised effects" if default and not plain else "the parameter"
            rows[label] = (
                str(law),
                "the correlation matrix" if law.name == "lkj" and on == "the parameter" else on,
                default,
            )
    labels = pd.Index(specification.labels, name="label")
    return pd.DataFrame([rows[label] for label in labels], labels, ["prior", "on", "default"])


def _predictor_priors(predictor: Predictor) -> Iterator[tuple[str, tuple[str, str, bool]]]:
    for index, label in enumerate(predictor.labels):
        law, default = predictor.node.laws[index], predictor.defaults[index]
        text, on = str(law), "the parameter"
        if default and predictor.design:
            text = f"normal({round(predictor.location[index], 2) + 0:g}, {law.arguments[1]:g})"
            intercept = predictor.design.columns[index] == INTERCEPT
            on = "the average predictor" if intercept else "the standardised column"
        if label in predictor.weights:
            on, default = "the weight over its sds", True
        yield label, (text, on, default)
