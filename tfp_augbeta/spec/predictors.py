"""Build the record of one parameter: its design, its priors and their coordinates."""

from copy import replace
from math import inf

import numpy as np
import pandas as pd

from tfp_augbeta.families.links import LINKS
from tfp_augbeta.families.record import Parameter
from tfp_augbeta.spec.design import INTERCEPT, Design, freeze
from tfp_augbeta.spec.formula.expressions import numbers
from tfp_augbeta.spec.formula.parse import Formula, SmoothTerm
from tfp_augbeta.spec.laws import read_law
from tfp_augbeta.spec.priors import (
    DEFAULT_INTERCEPT,
    DEFAULT_SLOPE,
    DEFAULT_SMOOTH_SD,
    SMOOTH_WEIGHT,
    PriorChoices,
)
from tfp_augbeta.spec.records import Node, Predictor
from tfp_augbeta.spec.smooths import Groups, with_smooths


class Designs:
    """A cache of the designs frozen on one set of rows, which a screen's outcomes share.

    Centres and knots are learned from `data` if it is given: as in R, before rows are dropped.
    """

    def __init__(self, rows: pd.DataFrame, data: pd.DataFrame | None = None):
        self.rows, self._data = rows, data
        self._frozen: dict[tuple[str, tuple[SmoothTerm, ...], Groups], Design] = {}
        self._means: dict[Design, np.ndarray] = {}

    def freeze(
        self, terms: str, owner: str, smooths: tuple[SmoothTerm, ...] = (), groups: Groups = ()
    ) -> Design:
        if (key := (terms, smooths, groups if smooths else ())) not in self._frozen:
            design = freeze(terms, self.rows, owner, self._data)
            self._frozen[key] = (
                with_smooths(design, smooths, self.rows, groups) if smooths else design
            )
        return self._frozen[key]

    def means(self, design: Design) -> np.ndarray:
        """Return the mean of each column of the design matrix."""
        if design not in self._means:
            self._means[design] = design.matrix(self.rows).mean(axis=0)
        return self._means[design]


def total_offset(formula: Formula, rows: pd.DataFrame) -> np.ndarray:
    """Sum a formula's offsets on each row."""
    parts = (numbers(offset, rows, "offset").to_numpy() for offset in formula.offsets)
    return sum(parts, np.zeros(len(rows)))


def natural_predictor(parameter: Parameter, start: float, priors: PriorChoices) -> Predictor:
    """Build the predictor of a parameter with no formula, which is the same on every row."""
    chosen = priors.find(parameter.name, LINKS[parameter.link].range)
    node = Node(parameter.name, "natural", (chosen or read_law(parameter.prior, parameter.name),))
    return Predictor(
        parameter.name,
        parameter.link,
        parameter.meaning,
        node,
        labels=(parameter.name,),
        defaults=(chosen is None,),
        start=np.array([start]),
        basis=np.eye(1),
        location=np.zeros(1),
    )


def regression_predictor(
    parameter: Parameter,
    level: float,
    formula: Formula,
    designs: Designs,
    priors: PriorChoices,
    groups: Groups,
) -> Predictor:
    """Build a predictor from a formula. `level` is its rough link-scale value, less offsets."""
    name = parameter.name
    design = designs.freeze(formula.fixed, f"the {name} formula", formula.smooths, groups)
    fixed, weights = design.columns[: design.fixed], design.columns[design.fixed :]
    labels = [f"b_{name}[{column}]" for column in fixed]
    chosen = [priors.find(label, (-inf, inf)) for label in labels] + [SMOOTH_WEIGHT] * len(weights)
    labels += [f"w_{name}[{column}]" for column in weights]
    defaults = np.array([law is None for law in chosen], dtype=bool)
    laws = tuple(
        law or (DEFAULT_INTERCEPT if column == INTERCEPT else DEFAULT_SLOPE)
        for law, column in zip(chosen, design.columns, strict=True)
    )
    to_node = np.where(defaults[:, None], design.triangle, np.eye(len(labels)))
    # The coefficients that come nearest to `level` on every row.
    own, (standard, flat) = slice(design.fixed), np.zeros((2, len(labels)))
    standard[own] = np.linalg.solve(design.triangle[own, own].T, designs.means(design)[own]) * level
    flat[own] = np.linalg.solve(design.triangle[own, own], standard[own])
    node = Node(f"b_{name}", "b", laws)
    if design.splines:
        sds = (priors.find(f"sds_{name}[{spline.name}]", (0, inf)) for spline in design.splines)
        spread = Node(f"sds_{name}", "sd", tuple(law or DEFAULT_SMOOTH_SD for law in sds))
        node = replace(node, sds=spread, sizes=tuple(spline.size for spline in design.splines))
    return Predictor(
        name,
        parameter.link,
        parameter.meaning,
        node,
        labels=tuple(labels),
        defaults=tuple(defaults.tolist()),
        start=np.where(defaults, 0, flat),
        basis=np.linalg.inv(to_node),
        location=np.where(defaults, standard, 0),
        formula=formula,
        design=design,
    )
