"""Fit the transport's sites to a linearisation of the rows.

The linearised model is Gaussian in all the effects. Its precision is factorised from the inner
factor outwards, keeping only the blocks of levels that share a row, and the sites are then set
so that the transport has that model's exact mean, and its exact response to the coefficients.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfp_augbeta.effect_laws.base import EffectLaw
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.reparam.elimination import Elimination
from tfp_augbeta.inference.reparam.transport import Site, Sites

_FIRST_CURVATURE = 4  # Each row starts with this curvature, as if its predictor had an sd of 0.5.
_MOST_SQUARED_MOVE = 25  # No level counts for over 5 sds in the typical size of a step.


class Linearisation(NamedTuple):
    """This is a quadratic approximation to the rows' log-likelihood in their A predictors.

    It has mean scores `[A, height, tiles]`, weights `[A, A, height, tiles]`, and the mean effects.

    `block_scores` has each factor's `[K, levels]` mean score of the likelihood's other blocks.
    Their curvature is slight, and leaving it out only widens the nodes.
    """

    scores: np.ndarray
    weights: np.ndarray
    centres: list[np.ndarray]
    block_scores: list[np.ndarray]


def first_sites(problem: Problem, theta: np.ndarray) -> Sites:
    """Make sites that keep every effect near zero, so that the first nodes do not overflow."""
    layout, factors = problem.layout, []
    for index, (size, count) in enumerate(problem.noise_shapes):
        squares = [layout.total(index, z * z) for z in _loadings(problem, index)]
        couplings = tuple(
            np.zeros(
                (
                    size,
                    other,
                    max(len(layout.levels[index]), len(layout.levels[earlier])),
                    layout.mask.shape[1],
                )
            )
            for earlier, (other, _) in enumerate(problem.noise_shapes[:index])
        )
        response = np.zeros((len(theta), size * count))
        curvature = _FIRST_CURVATURE * np.eye(size)[:, :, None] * squares
        share = np.ones(count) if problem.structure.factors[index].effect_law.heavy_tailed else None
        factors.append(Site(curvature, np.zeros((size, count)), response, couplings, share))
    return Sites(problem.features(theta), tuple(factors))


def _loadings(problem: Problem, factor: int) -> list[np.ndarray]:
    mask = problem.arrays.mask
    return [mask if z is None else z * mask for z in problem.arrays.groups[factor].loadings]


def precision_shares(
    law: EffectLaw, df: Any, precision: np.ndarray, centres: np.ndarray, wholes: np.ndarray
) -> np.ndarray:
    """Ask the law for each level's share, given the mean and the precision of its effects."""
    squares = np.einsum("ik,kl,il->i", centres, precision, centres)
    squares += np.einsum("kl,ilk->i", precision, np.linalg.inv(wholes))
    return law.precision_shares(df, squares, len(precision))


def fit_sites(
    problem: Problem,
    theta: np.ndarray,
    last: Sites,
    rows: Linearisation,
    rate: float,
    longest: float,
    lost: float = np.inf,
) -> tuple[Sites, float]:
    """Return the sites after a damped Newton step of the effects, and its typical size in sds.

    No level moves by more than `longest` sds, unless it is over `lost` sds from its mode.
    """
    structure, layout = problem.structure, problem.layout
    precisions, held = problem.effect_precisions(theta), list(last.factors)
    for index, (factor, site) in enumerate(zip(structure.factors, last.factors, strict=True)):
        if site.share is not None:
            df, precision = factor.df and problem.whole_nodes(theta)(factor.df), precisions[index]
            centres, wholes = rows.centres[index].T, site.whole(precision)
            share = precision_shares(factor.effect_law, df, precision, centres, wholes)
            held[index] = site._replace(share=share)
    precisions = [site.holding(p) for site, p in zip(held, precisions, strict=True)]
    loadings = [_loadings(problem, index) for index in range(len(precisions))]
    entered = [[structure.varying.index(p) for p in f.parameters] for f in structure.factors]

    def cell_weights(one: int, other: int) -> np.ndarray:
        return np.array(
            [
                [
                    rows.weights[a, b] * z * w
                    for b, w in zip(entered[other], loadings[other], strict=True)
                ]
                for a, z in zip(entered[one], loadings[one], strict=True)
            ]
        )

    sides = []
    for index, (precision, centre) in enumerate(zip(precisions, rows.centres, strict=True)):
        side = np.zeros((centre.shape[1], len(centre), 1 + structure.size))
        for k, (a, z) in enumerate(zip(entered[index], loadings[index], strict=True)):
            side[:, k, 0] = layout.total(index, rows.scores[a] * z)
            side[:, k, 0] -= (precision[:, k] * centre.T).sum(axis=1)
            for name, _, node in structure.predictors:
                if name in structure.varying:
                    weight = rows.weights[a, structure.varying.index(name)] * z
                    for place, column in enumerate(node.free):
                        cells = weight * problem.arrays.designs[name][column].reshape(z.shape)
                        side[:, k, 1 + structure.spans[node.name].start + place] = layout.total(
                            index, cells
                        )
        side[..., 0] += rows.block_scores[index].T
        sides.append(side)

    system = Elimination(layout, cell_weights, precisions)
    solutions = system.solve(sides)
    moves = [
        np.einsum("ik,ikl,il->i", s[..., 0], b, s[..., 0])
        for s, b in zip(solutions, system.blocks, strict=True)
    ]
    for index, (solution, centre) in enumerate(zip(solutions, rows.centres, strict=True)):
        lengths = np.sqrt(moves[index] + 1e-12)
        shares = np.where(lengths > lost, 1, np.minimum(rate, longest / lengths))
        step = solution[..., 0] * shares[:, None]
        solution[..., 0] = (
            centre.T + step / np.maximum(_reach(problem, index, loadings[index], step), 1)[:, None]
        )
    factors = tuple(
        Site(
            np.moveaxis(system.curvatures[index], 0, -1),
            terms[..., 0].T,
            terms[..., 1:].T.reshape(structure.size, -1),
            system.cell_couplings(index),
            held[index].share,
        )
        for index, terms in enumerate(system.linear_terms(solutions))
    )
    return Sites(problem.features(theta), factors), float(
        np.sqrt(max(np.minimum(m, _MOST_SQUARED_MOVE).mean() for m in moves))
    )


def _reach(
    problem: Problem, factor: int, loadings: Sequence[np.ndarray], step: np.ndarray
) -> np.ndarray:
    """Measure how far a step moves each level's predictors. The quadratic is trusted up to 1."""
    rows = np.maximum(problem.layout.total(factor, problem.arrays.mask), 1)
    squares = np.array([problem.layout.total(factor, z * z) for z in loadings]) / rows
    return np.sqrt((squares.T * step * step).sum(axis=1))


def narrowed(problem: Problem, sites: Sites, theta: np.ndarray) -> Sites:
    """Return sites with the same centres and half the spread."""
    factors = []
    for site, precision in zip(sites.factors, problem.effect_precisions(theta), strict=True):
        curvature = 4 * site.curvature + 3 * np.moveaxis(site.holding(precision), 0, -1)
        couplings = tuple(4 * part for part in site.couplings)
        factors.append(Site(curvature, 4 * site.pull, 4 * site.response, couplings, site.share))
    return sites._replace(factors=tuple(factors))


def recentred(problem: Problem, sites: Sites, thetas: np.ndarray, centres: np.ndarray) -> Sites:
    """Take out the linear trend that the subjects' mean noise, `[thetas, K, subjects]`, still has.

    This catches what the linearisation leaves out, such as the response to alpha or a shape.
    """
    design = np.c_[np.ones(len(thetas)), problem.features(thetas) - sites.anchor]
    sizes = np.linalg.norm(design, axis=0)
    fitting = (np.linalg.pinv(design / sizes) / sizes[:, None]).astype(centres.dtype)
    slopes = fitting @ centres.reshape(len(thetas), -1)
    site, precision = sites.factors[-1], problem.effect_precisions(thetas.mean(axis=0))[-1]
    root = np.linalg.cholesky(site.whole(precision))
    terms = np.einsum(
        "ikl,gli->gki", root.astype(slopes.dtype), slopes.reshape(-1, *site.pull.shape)
    )
    response = site.response - terms[1:].reshape(site.response.shape)
    site = site._replace(pull=site.pull + terms[0], response=response)
    return sites._replace(factors=(*sites.factors[:-1], site))
