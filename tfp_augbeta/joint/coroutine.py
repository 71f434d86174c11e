"""The model's coroutine: priors, each factor's effects, any dropout, then the response."""

from collections.abc import Generator, Mapping, Sequence
from functools import partial
from typing import Any

from tfp_augbeta.backend.runtime import Tensor, tf, tfd
from tfp_augbeta.joint.arrays import Arrays
from tfp_augbeta.joint.dropout import DropoutLikelihood, Risk, WithLeaving
from tfp_augbeta.joint.effects import Effects, effect_law
from tfp_augbeta.joint.priors import Prior, coefficients, with_constants
from tfp_augbeta.joint.response import Response, linear_predictors
from tfp_augbeta.joint.structure import Structure
from tfp_augbeta.spec.covariance import scale_triangle
from tfp_augbeta.spec.records import Node

type Coroutine = Generator[Any, Tensor]
Root = tfd.JointDistributionCoroutine.Root


def effect_laws(structure: Structure, arrays: Arrays, free: Mapping[str, Tensor]) -> list[Effects]:
    """Each factor's law, given the free entries of the population nodes."""

    def entries(node: Node) -> list[Tensor]:
        if not node.laws:
            return []
        return tf.split(
            with_constants(node, free.get(node.name), arrays.y.dtype), len(node.laws), -1
        )

    return [
        effect_law(
            f.law,
            f.name,
            scale_triangle(entries(f.sd), entries(f.cor), f.blocks),
            group.origin,
            entries(f.df)[0] if f.df else None,
        )
        for f, group in zip(structure.factors, arrays.groups, strict=True)
    ]


def observed_nodes(
    structure: Structure,
    arrays: Arrays,
    nodes: Mapping[str, Tensor],
    laws: Sequence[Effects],
    effects: Sequence[Tensor],
) -> list[Any]:
    """The laws of any dropout and of the response, given the whole nodes and the effects."""
    found = [Response(structure, arrays, linear_predictors(structure, arrays, nodes, effects))]
    if (hazard := structure.hazard) and (schedule := arrays.schedule):
        given = coefficients(hazard.node, nodes, schedule.location)
        risk = Risk(schedule, given, nodes[hazard.loadings.name], laws[hazard.factor])
        return [DropoutLikelihood(risk, effects[hazard.factor]), *found]
    return found


def observations(arrays: Arrays) -> dict[str, Tensor]:
    """The data of the observed nodes."""
    return {"dropout": arrays.schedule.last, "y": arrays.y} if arrays.schedule else {"y": arrays.y}


def coroutine(structure: Structure, arrays: Arrays) -> Coroutine:
    """Yield the nodes in order."""
    dtype, free, effects = arrays.y.dtype, {}, []
    for node in structure.nodes:
        free[node.name] = yield Root(Prior(node, dtype))
    laws = effect_laws(structure, arrays, free)
    for factor, law in zip(structure.factors, laws, strict=True):
        varies = any(node and node.free for node in (factor.sd, factor.cor, factor.df))
        effects.append((yield law if varies else Root(law)))
    nodes = {n.name: with_constants(n, free.get(n.name), dtype) for n in structure.predictor_nodes}
    # The joint sends each value back, which `yield from` a list could not take.
    for observed in observed_nodes(structure, arrays, nodes, laws, effects):
        _ = yield observed


def joint_distribution(structure: Structure, arrays: Arrays) -> Any:
    """The `tfd.JointDistributionCoroutine` of a model on these arrays."""
    return tfd.JointDistributionCoroutine(partial(coroutine, structure, arrays))


def joint_log_prob(structure: Structure, arrays: Arrays, values: Sequence[Tensor]) -> Tensor:
    """The joint's `log_prob` at the data, given the values of the other nodes.

    The public method first traces every node's sampler, twice, only to check its arguments.
    """
    values = (*values, *observations(arrays).values())
    model = partial(coroutine, structure, arrays)
    return tfd.JointDistributionCoroutine(model, (arrays.y.dtype,) * len(values))._log_prob(values)


def distributions_at(structure: Structure, arrays: Arrays, values: Sequence[Tensor]) -> list[Any]:
    """A law for each of these values of the unobserved nodes, and then the response's.

    Any dropout is counted with the subjects' effects.
    """
    nodes = coroutine(structure, arrays)
    found = [next(nodes), *(nodes.send(value) for value in values)]
    if structure.hazard:
        found[len(structure.nodes) + structure.hazard.factor] = WithLeaving(found.pop().risk)
        found.append(next(nodes))
    return [node.distribution if isinstance(node, Root) else node for node in found]
