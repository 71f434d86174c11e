"""The log-likelihood of each row or group at each draw, a few of them at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from tfp_augbeta.analysis.loo.blocks import Block, Sets
from tfp_augbeta.analysis.loo.integrator import Evaluator, Integrator
from tfp_augbeta.backend.cores import on_all_cores

_BLOCKS_AT_ONCE = 16  # Blocks run in parallel, and this bounds the results held in memory.
_CROWDING = 3.0  # A row gets nodes of its own if leaving it out crowds the shared ones this much.
_MOST_CROWDING = 0.5  # It also does if the shared nodes' effective sample size falls to 2.
_MOST_WAITING = 2000  # Rows that need their own nodes are batched, and this bounds their memory.


class Terms(NamedTuple):
    """The log-likelihoods at each draw of some `units`, which are rows or groups.

    Attributes
    ----------
    log_likelihood
        `[units, draws]`, of each unit given the other rows and whatever was not integrated out.
    expected
        `[units, draws]`: the mean, over the integrated effects, of the log-likelihood given them.
    """

    units: np.ndarray
    log_likelihood: np.ndarray
    expected: np.ndarray

    def take(self, chosen: np.ndarray) -> Terms:
        return Terms(*(part[chosen] for part in self))


def _joined(parts: Iterable[Terms]) -> Terms:
    return Terms(*map(np.concatenate, zip(*parts, strict=True)))


def _each_block[Result](
    function: Callable[[Block], Result], blocks: Iterator[Block]
) -> Iterator[Result]:
    while some := list(islice(blocks, _BLOCKS_AT_ONCE)):
        yield from on_all_cores(function, some)


def _by_row(cells: np.ndarray, block: Block) -> np.ndarray:
    """Rearrange `[draws, height, tiles]` as `[rows, draws]`, in the order of the sets' rows."""
    return np.ascontiguousarray(cells.transpose(2, 1, 0)[block.mask.T])


def rows_given_effects(evaluator: Evaluator, rows: np.ndarray) -> Iterator[Terms]:
    """Yield the log-likelihoods of these rows, in order, given the drawn group effects."""

    def evaluate(block: Block) -> Terms:
        values = _by_row(evaluator.given_effects(block), block)
        return Terms(rows[block.sets], values, values)

    return _each_block(evaluate, evaluator.shape.cut(Sets(rows, np.ones(len(rows), int))))


def sets_integrated(integrator: Integrator, sets: Sets) -> Iterator[Terms]:
    """Yield each set's marginal log-likelihood, in order, with its position as the unit.

    The rows of a set must all belong to one level.
    """

    def evaluate(block: Block) -> Terms:
        found, sizes = integrator.integrals(block), sets.sizes[block.sets]
        expected = np.add.reduceat(_by_row(found.expected, block), np.cumsum(sizes) - sizes)
        return Terms(block.sets, np.ascontiguousarray(found.sets[:, : len(sizes)].T), expected)

    return _each_block(evaluate, integrator.shape.cut(sets))


def rows_integrated(integrator: Integrator, wanted: np.ndarray | None) -> Iterator[Terms]:
    """Yield log p(row | the other rows of its level) for the `wanted` rows or all, in any order.

    Most rows use the same nodes for their level's integral with and without them.
    """
    levels = integrator.levels
    if wanted is not None:
        levels = levels.take(np.unique(integrator.codes[wanted]))
    waiting: list[tuple[Terms, np.ndarray]] = []

    def evaluate(block: Block) -> tuple[Terms, tuple[Terms, np.ndarray]]:
        found, rows = integrator.integrals(block), block.rows.T[block.mask.T]
        slots = np.broadcast_to(block.slots, block.mask.shape).T[block.mask.T]
        terms = Terms(rows, _by_row(found.rows, block), _by_row(found.expected, block))
        alone = integrator.levels.sizes[integrator.codes[rows]] == 1
        terms.log_likelihood[alone] = found.sets.T[slots[alone]]
        crowding = found.row_crowding.mean(axis=0).T[block.mask.T]
        covered = crowding < (_CROWDING * found.set_crowding.mean(axis=0)[slots]).clip(
            max=_MOST_CROWDING
        )
        kept = np.full(len(rows), True) if wanted is None else np.isin(rows, wanted)
        again = kept & ~alone & ~covered
        return terms.take(kept & ~again), (terms.take(again), found.sets.T[slots[again]])

    def with_own_nodes() -> Iterator[Terms]:
        terms, whole = _joined(part for part, _ in waiting), np.concatenate([w for _, w in waiting])
        waiting.clear()
        if len(whole):
            yield terms._replace(log_likelihood=whole - _rest_of_level(integrator, terms.units))

    for done, pending in _each_block(evaluate, integrator.shape.cut(levels)):
        yield done
        waiting.append(pending)
        if sum(len(whole) for _, whole in waiting) > _MOST_WAITING:
            yield from with_own_nodes()
    if waiting:
        yield from with_own_nodes()


def _rest_of_level(integrator: Integrator, rows: np.ndarray) -> np.ndarray:
    """Return the `[rows, draws]` log-likelihood of each row's level (of two or more) without it."""
    sets = integrator.levels.take(integrator.codes[rows]).less(rows)
    return np.concatenate([part.log_likelihood for part in sets_integrated(integrator, sets)])


def summed(parts: Iterable[Terms], groups: np.ndarray) -> Iterator[Terms]:
    """Sum the terms within groups. Units must arrive group by group; `groups` has each one's."""
    carried: list[Terms] = []
    for part in parts:
        terms = _joined([*carried, part._replace(units=groups[part.units])])
        starts = np.flatnonzero(np.diff(terms.units, prepend=-1))
        sums = (np.add.reduceat(values, starts, dtype=float) for values in terms[1:])
        totals = Terms(terms.units[starts], *sums)
        carried = [totals.take(np.array([-1]))]
        yield totals.take(np.arange(len(starts) - 1))
    yield from carried
