"""Extract the part of a specification that shapes a program. Other numbers are its arguments."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tfp_augbeta.effect_laws import EFFECT_LAWS
from tfp_augbeta.effect_laws.base import EffectLaw
from tfp_augbeta.families.record import Family
from tfp_augbeta.spec.records import Node, Specification


class PredictorShape(NamedTuple):
    name: str
    link: str
    node: Node


class FactorShape(NamedTuple):
    name: str
    parameters: tuple[str, ...]
    blocks: tuple[tuple[int, ...], ...]
    sd: Node
    cor: Node
    law: str
    df: Node | None

    @property
    def effect_law(self) -> EffectLaw:
        return EFFECT_LAWS[self.law]


class HazardShape(NamedTuple):
    """This is the dropout model's structure. `factor` is the subjects' place among the factors."""

    factor: int
    node: Node
    loadings: Node


@dataclass(frozen=True)
class Structure:
    """Models with equal structures share compiled programs. Factors run from outer to inner."""

    family: Family
    masses: tuple[str, ...]
    hurdle: bool
    resolution: float
    predictors: tuple[PredictorShape, ...]
    factors: tuple[FactorShape, ...]
    hazard: HazardShape | None

    @cached_property
    def predictor_nodes(self) -> list[Node]:
        """List the nodes that the predictors and the hazard read, whether free or constant."""
        nodes = [predictor.node for predictor in self.predictors]
        nodes += [self.hazard.node, self.hazard.loadings] if self.hazard else []
        return nodes + [node.sds for node in nodes if node.sds]

    @cached_property
    def nodes(self) -> list[Node]:
        """List the population nodes that have a free entry.

        Those whose posteriors are most often skewed come first, so that a triangular scale gives
        each of them a coordinate of its own.
        """
        own = self.predictor_nodes
        nodes = [node for node in own if node.kind == "sd"]
        nodes += [factor.df for factor in self.factors if factor.df]
        nodes += [factor.sd for factor in self.factors]
        nodes += [node for node in own if node.kind == "natural"]
        nodes += [factor.cor for factor in self.factors]
        nodes += [node for node in own if node.kind == "loading"]
        nodes += [node for node in reversed(own) if node.kind == "b"]
        return [node for node in nodes if node.free]

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Map each node's name to its slice of the vector of population parameters."""
        spans, first = {}, 0
        for node in self.nodes:
            spans[node.name] = slice(first, first := first + len(node.free))
        return spans

    @cached_property
    def smoothed(self) -> list[Node]:
        """List the nodes whose last entries are the weights of smooths."""
        return [node for node in self.nodes if node.sds]

    def weights(self, node: Node) -> slice:
        """Return the slice of the population vector that holds this node's smooths' weights."""
        return slice(self.spans[node.name].stop - sum(node.sizes), self.spans[node.name].stop)

    @cached_property
    def size(self) -> int:
        return sum(len(node.free) for node in self.nodes)

    @cached_property
    def varying(self) -> list[str]:
        """List the family's parameters that have group effects."""
        entered = {name for factor in self.factors for name in factor.parameters}
        return [predictor.name for predictor in self.predictors if predictor.name in entered]


def structure_of(specification: Specification, order: tuple[int, ...]) -> Structure:
    """Extract a specification's structure, with the factors taken in this order."""
    factors = [specification.factors[index] for index in order]
    hazard, shape = specification.hazard, None
    if hazard and hazard.factor in order:
        shape = HazardShape(order.index(hazard.factor), hazard.predictor.node, hazard.loadings)
    return Structure(
        specification.family,
        specification.response.masses,
        specification.response.hurdle,
        specification.response.unit_resolution,
        tuple(PredictorShape(p.name, p.link, p.node) for p in specification.predictors),
        tuple(
            FactorShape(f.node_name, f.parameters, f.blocks, f.sd, f.cor, f.law, f.df)
            for f in factors
        ),
        shape,
    )
