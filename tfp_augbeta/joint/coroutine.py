"""Define the model's coroutine: priors, each factor's effects, any dropout, then the response.

It is written in two parts. `coroutine` yields the priors, and `given_population` yields all the
rest. Simulation at chosen values and the leave-one-out integrals start from the second part.
"""

from collections.abc import Generator, Mapping
from functools import partial
from typing import Any, NamedTuple

from tfp_augbeta.backend.runtime import Tensor, tf, tfd
from tfp_augbeta.joint.arrays import Arrays
from tfp_augbeta.joint.dropout import DropoutLikelihood
from tfp_augbeta.joint.effects import Effects
from tfp_augbeta.joint.priors import Prior, coefficients, with_constants
from tfp_augbeta.joint.response import Response, fixed_predictors, with_effects
from tfp_augbeta.joint.structure import Structure
from tfp_augbeta.spec.covariance import Matrix, scale_triangle
from tfp_augbeta.spec.records import Node

type Coroutine = Generator[Any, Tensor]
type Scales = list[tuple[Matrix, Tensor | None]]
Root = tfd.JointDistributionCoroutine.Root


class Population(NamedTuple):
    """This is all that the effects and the observations need from the population parameters.

    Attributes
    ----------
    predictors
        Each parameter's predictor on the cells, without any group effects.
    scales
        For each factor, the Cholesky factor of its scale matrix and any degrees of freedom.
    hazard
        The coefficients and the loadings of any dropout.
    """

    predictors: dict[str, Tensor]
    scales: Scales
    hazard: tuple[Tensor, ...] = ()


def coroutine(structure: Structure, arrays: Arrays) -> Coroutine:
    """Yield the nodes in order."""
    dtype, free = arrays.y.dtype, {}
    for node in structure.nodes:
        free[node.name] = yield Root(Prior(node, dtype))
    nodes = {n.name: with_constants(n, free.get(n.name), dtype) for n in structure.predictor_nodes}
    population = population_of(structure, arrays, nodes, scales_of(structure, free, dtype))
    yield from given_population(structure, arrays, population)


def given_population(structure: Structure, arrays: Arrays, population: Population) -> Coroutine:
    """Yield each factor's effects, any dropout, and then the response."""
    laws, effects = effect_nodes(structure, arrays, population.scales), []
    for factor, law in zip(structure.factors, laws, strict=True):
        varies = any(node and node.free for node in (factor.sd, factor.cor, factor.df))
        effects.append((yield law if varies else Root(law)))
    if (hazard := structure.hazard) and arrays.schedule:
        place = hazard.factor
        yield DropoutLikelihood(
            arrays.schedule, population.hazard, place, laws[place].scale, effects[place]
        )
    predictors = with_effects(structure, arrays, population.predictors, effects)
    yield Response(structure, arrays, predictors)


def population_of(
    structure: Structure, arrays: Arrays, nodes: Mapping[str, Tensor], scales: Scales
) -> Population:
    """Work out the predictors from whole nodes, which include their constant entries."""
    population = Population(fixed_predictors(structure, arrays, nodes), scales)
    if (hazard := structure.hazard) and arrays.schedule:
        given = coefficients(hazard.node, nodes, arrays.schedule.location)
        return population._replace(hazard=(given, nodes[hazard.loadings.name]))
    return population


def scales_of(structure: Structure, free: Mapping[str, Tensor], dtype: Any) -> Scales:
    """Work out each factor's scale from the free entries of the population nodes."""

    def entries(node: Node) -> list[Tensor]:
        if not node.laws:
            return []
        return tf.split(with_constants(node, free.get(node.name), dtype), len(node.laws), -1)

    return [
        (scale_triangle(entries(f.sd), entries(f.cor), f.blocks), f.df and entries(f.df)[0])
        for f in structure.factors
    ]


def effect_nodes(structure: Structure, arrays: Arrays, scales: Scales) -> list[Effects]:
    """Make the node of each factor's effects."""
    return [
        Effects(factor.law, factor.name, scale, group.origin, df)
        for factor, group, (scale, df) in zip(structure.factors, arrays.groups, scales, strict=True)
    ]


def observations(arrays: Arrays) -> dict[str, Tensor]:
    """Return the data of the observed nodes, in their order."""
    return {"dropout": arrays.schedule.last, "y": arrays.y} if arrays.schedule else {"y": arrays.y}


def joint_distribution(structure: Structure, arrays: Arrays) -> Any:
    """Make the `tfd.JointDistributionCoroutine` of a model on these arrays."""
    return tfd.JointDistributionCoroutine(partial(coroutine, structure, arrays))
