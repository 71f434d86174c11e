"""Split the coroutine's log density into named parts, or evaluate it whole for NUTS."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from tfp_augbeta.backend.joints import unchecked_log_prob
from tfp_augbeta.backend.runtime import Tensor
from tfp_augbeta.joint import coroutine as model
from tfp_augbeta.joint.arrays import Arrays
from tfp_augbeta.joint.coroutine import Coroutine, Population, Root, observations
from tfp_augbeta.joint.effects import Effects
from tfp_augbeta.joint.response import Response
from tfp_augbeta.joint.structure import Structure
from tfp_augbeta.spec.covariance import total


@dataclass(frozen=True, eq=False)
class Terms:
    """This holds the coroutine's nodes at some values. The log density has three kinds of term.

    They are `prior_terms`, each factor's `level_terms`, and the response's `row_terms`.

    Attributes
    ----------
    priors
        Each population node, with its value.
    effects
        The node of each factor's effects.
    blocks
        The other observed nodes, such as dropout. Each has a `factor`, and a `level_log_prob`
        that gives one term for each of that factor's levels.
    """

    priors: list[tuple[Any, Tensor]]
    effects: list[Effects]
    blocks: list[Any]
    response: Response

    def prior_terms(self) -> list[Tensor]:
        """Return the log prior of each population node."""
        return [node.log_prob(value) for node, value in self.priors]

    def block_terms(self, factor: int, effects: Tensor) -> list[Tensor]:
        """Return the `[..., levels]` log-likelihoods of the blocks that belong to this factor."""
        return [block.level_log_prob(effects) for block in self.blocks if block.factor == factor]

    def level_terms(self, factor: int, effects: Tensor) -> Tensor:
        """Return each level's log density of these effects and of its own blocks."""
        own = self.effects[factor].level_log_prob(effects)
        return total([own, *self.block_terms(factor, effects)])


def terms(
    structure: Structure, arrays: Arrays, population: Sequence[Tensor], effects: Sequence[Tensor]
) -> Terms:
    """Run the coroutine at these values of the population nodes and of the effects."""
    return _read(model.coroutine(structure, arrays), arrays, population, effects)


def terms_given(
    structure: Structure, arrays: Arrays, population: Population, effects: Sequence[Tensor]
) -> Terms:
    """Run the coroutine from where the priors end, so that there are no prior terms."""
    return _read(model.given_population(structure, arrays, population), arrays, [], effects)


def _read(
    run: Coroutine, arrays: Arrays, population: Sequence[Tensor], effects: Sequence[Tensor]
) -> Terms:
    *given, _ = *population, *effects, *observations(arrays).values()
    *nodes, response = map(_plain, [next(run), *map(run.send, given)])
    first, last = len(population), len(population) + len(effects)
    priors = list(zip(nodes[:first], population, strict=True))
    return Terms(priors, nodes[first:last], nodes[last:], response)


def _plain(node: Any) -> Any:
    return node.distribution if isinstance(node, Root) else node


def joint_log_prob(structure: Structure, arrays: Arrays, values: Sequence[Tensor]) -> Tensor:
    """Evaluate the joint's own `log_prob` at the data, given the values of the other nodes."""
    values = (*values, *observations(arrays).values())
    return unchecked_log_prob(partial(model.coroutine, structure, arrays), values, arrays.y.dtype)


def sample_given(
    structure: Structure, arrays: Arrays, population: Population, seeds: Sequence[Tensor]
) -> list[Tensor]:
    """Draw each node that follows the priors, with a seed for each."""
    run, drawn = model.given_population(structure, arrays, population), [None]
    for seed in seeds:
        drawn.append(_plain(run.send(drawn[-1])).sample(seed=seed))
    return drawn[1:]
