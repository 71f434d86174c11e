"""The frozen description of a model, which holds no rows.

The joint distribution's nodes are the coordinates in which the priors are independent. Under a
user's prior that is the parameter itself; under a default it is a standardised one, and a `basis`
maps it to the user's units.
"""

from collections.abc import Callable
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from tfp_augbeta.effect_laws import EFFECT_LAWS
from tfp_augbeta.effect_laws.base import EffectLaw
from tfp_augbeta.families.record import Family
from tfp_augbeta.spec.design import Design
from tfp_augbeta.spec.formula.parse import Formula
from tfp_augbeta.spec.laws import PriorSpec
from tfp_augbeta.spec.response import Response
from tfp_augbeta.spec.schedule import Dropout


@dataclass(frozen=True)
class Node:
    """A vector of population parameters with independent priors.

    The joint distribution holds only the entries that are not constants. The last entries of a
    formula with smooths are their weights over their `sds`, in runs of these `sizes`.
    """

    name: str
    kind: Literal["b", "natural", "sd", "cor", "df", "loading"]
    laws: tuple[PriorSpec, ...]
    sds: Node | None = None
    sizes: tuple[int, ...] = ()

    @cached_property
    def owners(self) -> np.ndarray:
        """Return a `[smooths, entries]` matrix with 1 where an entry is that smooth's weight."""
        runs = np.eye(len(self.sizes)).repeat(self.sizes, axis=1)
        return np.pad(runs, [(0, 0), (len(self.laws) - sum(self.sizes), 0)])

    @cached_property
    def free(self) -> list[int]:
        return [index for index, law in enumerate(self.laws) if not law.is_constant]


@dataclass(frozen=True, eq=False)
class Predictor:
    """One parameter of the response's distribution.

    With a formula, its coefficients are `basis @ (node + location)`, once any weights in the node
    are multiplied by their sds. Without one, the node is the parameter on its natural scale.
    `start` is a rough value for the node.
    """

    name: str
    link: str
    meaning: str
    node: Node
    labels: tuple[str, ...]
    defaults: tuple[bool, ...]
    start: np.ndarray
    basis: np.ndarray
    location: np.ndarray
    formula: Formula | None = None
    design: Design | None = None

    @property
    def weights(self) -> tuple[str, ...]:
        """Return the labels that are weights of smooths."""
        return self.labels[self.design.fixed :] if self.design else ()

    @property
    def sds_labels(self) -> tuple[str, ...]:
        splines = self.design.splines if self.design else ()
        return tuple(f"sds_{self.name}[{spline.name}]" for spline in splines)


@dataclass(frozen=True, eq=False)
class Factor:
    """A grouping factor and the K effects that each of its levels has.

    Attributes
    ----------
    designs
        For each term, its parameter and its design; side by side they give the K loadings.
    effects
        Such as "mean:Intercept".
    blocks
        The sets of effects that are correlated. `cor` holds each block's partial correlations.
    basis
        `[K, K]`; the effects in the user's units are `basis @ node`.
    law, df
        A key of `EFFECT_LAWS`, and that effect law's degrees of freedom if it has any.
    """

    name: str
    columns: tuple[str, ...]
    designs: tuple[tuple[str, Design], ...]
    effects: tuple[str, ...]
    blocks: tuple[tuple[int, ...], ...]
    basis: np.ndarray
    node_name: str
    sd: Node
    cor: Node
    labels: tuple[str, ...]
    priors: tuple[tuple[PriorSpec, bool], ...]
    law: str = "normal"
    df: Node | None = None

    @property
    def effect_law(self) -> EffectLaw:
        return EFFECT_LAWS[self.law]

    @property
    def df_label(self) -> str:
        return f"df_{self.name}"

    @property
    def parameters(self) -> tuple[str, ...]:
        """Return the parameter that each effect enters."""
        return tuple(name for name, design in self.designs for _ in design.columns)


def correlated_pairs(blocks: tuple[tuple[int, ...], ...]) -> list[tuple[int, int]]:
    """Return the pairs of effects that have a correlation, in the order of their labels."""
    return sorted((i, j) for block in blocks for i in block for j in block if i < j)


@dataclass(frozen=True, eq=False)
class Hazard:
    """The log odds that a visit is a subject's last: a regression, and a loading on each effect.

    Attributes
    ----------
    factor
        The subjects' place among the factors.
    centring
        `[K, K]`: from the effects' node to those that the loadings multiply, once each is divided
        by its sd. Their slopes are centred, so no loading depends on a covariate's origin.
    """

    dropout: Dropout
    predictor: Predictor
    factor: int
    loadings: Node
    labels: tuple[str, ...]
    centring: np.ndarray


type Labelled = tuple[Node, tuple[str, ...]]


@dataclass(frozen=True, eq=False)
class Specification:
    """Everything about a model but its rows. `predictors` are those of the response.

    Attributes
    ----------
    subjects
        In a fit that was saved for sharing, what `subject_factors` found on its rows.
    has_priors
        False in such a fit if its default priors have lost the cross products that placed them.
    """

    family: Family
    response: Response
    predictors: tuple[Predictor, ...]
    factors: tuple[Factor, ...]
    notes: tuple[str, ...]
    hazard: Hazard | None = None
    subjects: tuple[int, ...] = ()
    has_priors: bool = True

    @property
    def all_predictors(self) -> tuple[Predictor, ...]:
        """Return the response's predictors, followed by that of any dropout hazard."""
        return (*self.predictors, self.hazard.predictor) if self.hazard else self.predictors

    @property
    def labelled_nodes(self) -> list[Labelled]:
        """List each node with its labels.

        Coefficients come first, then smooths, groups and dropout, then parameters with no formula.
        """
        predictors = self.all_predictors
        found = [(p.node, p.labels) for p in predictors if p.design]
        found += [(p.node.sds, p.sds_labels) for p in predictors if p.node.sds]
        for factor in self.factors:
            size = len(factor.effects)
            found += [(factor.sd, factor.labels[:size]), (factor.cor, factor.labels[size:])]
            found += [(factor.df, (factor.df_label,))] if factor.df else []
        found += [(self.hazard.loadings, self.hazard.labels)] if self.hazard else []
        return found + [(p.node, p.labels) for p in predictors if not p.design]

    @property
    def nodes(self) -> list[Node]:
        return [node for node, _ in self.labelled_nodes]

    @property
    def formulas(self) -> list[Formula]:
        return [predictor.formula for predictor in self.predictors if predictor.formula]

    @property
    def designs(self) -> list[Design]:
        """List the designs of the response's fixed terms, and then those of its group terms."""
        fixed = [predictor.design for predictor in self.predictors if predictor.design]
        return fixed + [design for factor in self.factors for _, design in factor.designs]

    @property
    def weights(self) -> list[str]:
        """Return the labels of the smooths' weights, which mean little one by one."""
        return [label for predictor in self.all_predictors for label in predictor.weights]

    @property
    def labels(self) -> list[str]:
        """List the parameters' labels in the order of the nodes, but with smooths' weights last."""
        labels, weights = (at for _, own in self.labelled_nodes for at in own), set(self.weights)
        return sorted(labels, key=weights.__contains__)

    def with_laws(self, law_of: Callable[[str, PriorSpec], PriorSpec]) -> Specification:
        """Return a copy with each prior replaced by `law_of(label, prior)`."""
        labels = {id(node): own for node, own in self.labelled_nodes}

        def changed(node: Node) -> Node:
            laws = tuple(map(law_of, labels[id(node)], node.laws, strict=True))
            return replace(node, laws=laws, sds=node.sds and changed(node.sds))

        def fitted(predictor: Predictor) -> Predictor:
            return replace(predictor, node=changed(predictor.node))

        hazard = self.hazard and replace(
            self.hazard,
            predictor=fitted(self.hazard.predictor),
            loadings=changed(self.hazard.loadings),
        )
        factors = tuple(
            replace(f, sd=changed(f.sd), cor=changed(f.cor), df=f.df and changed(f.df))
            for f in self.factors
        )
        predictors = tuple(map(fitted, self.predictors))
        return replace(self, predictors=predictors, factors=factors, hazard=hazard)
