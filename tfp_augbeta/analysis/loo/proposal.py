"""Fit the Gaussian proposal that centres each set's nodes on the posterior of its effects."""

from collections.abc import Callable, Sequence

import numpy as np

from tfp_augbeta.analysis.loo.blocks import Block
from tfp_augbeta.analysis.loo.programs import Proposal, Survey
from tfp_augbeta.effect_laws.base import EffectLaw
from tfp_augbeta.inference.reparam.elimination import semidefinite
from tfp_augbeta.inference.reparam.sites import precision_shares

_MOST_STEPS = 40  # This bounds the cost of a search that does not converge.
_RATE = 0.8  # Steps are damped, since each rests on an estimate from a few nodes.
_TRUSTS = (0.6, 0.9, 0.9)  # The importance weights' share in each moment-matching step.
_CONVERGED = 0.5  # Newton steps end at a move this short, in sds, and moment matching refines it.


def fit_proposal(
    survey: Callable[[Proposal, float], Survey],
    block: Block,
    loadings: Sequence[tuple[str, np.ndarray]],
    anchor: dict[str, np.ndarray],
    precision: np.ndarray,
    centre: np.ndarray,
    law: EffectLaw,
    df: float | None,
) -> Proposal:
    """Fit the proposal by damped Newton steps and then by moment matching.

    The curvature is estimated by regressing the scores on the effects across the nodes.

    Parameters
    ----------
    loadings
        For each effect, the predictor that it enters and its `[height, tiles]` loading.
    precision, centre
        The effects' `[K, K]` prior precision, and the `[slots, K]` at which to start.
    law, df
        The effect law, and any degrees of freedom that it has.
    """
    slots = block.slots[0]

    def by_slot(cells: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(slots), *cells.shape[:-2]))
        np.add.at(sums, slots, np.moveaxis(cells.sum(axis=-2), -1, 0))
        return sums

    squares = by_slot(np.array([z * z * block.mask for _, z in loadings]))
    typical = squares / np.maximum(by_slot(block.mask * 1.0), 1)[:, None]
    curvature = 4 * squares[:, :, None] * np.eye(len(precision))
    responses = {name: np.zeros((len(precision), *block.mask.shape)) for name in anchor}

    share = np.ones(len(slots))

    def held() -> np.ndarray:
        return share[:, None, None] * precision

    def proposal() -> Proposal:
        pull = np.einsum("ikl,il->ki", curvature + held(), centre)
        return Proposal(
            np.moveaxis(curvature, 0, -1),
            pull,
            anchor,
            responses,
            share if law.heavy_tailed else None,
        )

    def step(trust: float, rate: float) -> float:
        """Update the proposal, and return the longest undamped move, in sds."""
        nonlocal curvature, centre, responses, share
        found = survey(proposal(), trust)
        spread = np.moveaxis(found.covariance, -1, 0)
        spread = spread + (1e-5 * spread + 1e-20) * np.eye(len(precision))
        inverse = np.linalg.inv(np.where(np.isfinite(spread), spread, np.eye(len(precision))))
        slopes = {
            name: -np.einsum("tkl,lht->kht", inverse[slots], cross)
            for name, cross in found.crosses.items()
        }
        own = by_slot(np.array([z * slopes[name] for name, z in loadings]))
        slope = by_slot(np.array([z * found.scores[name] for name, z in loadings])) + found.pull.T
        sound = np.isfinite(own).all(axis=(1, 2)) & np.isfinite(slope + found.mean.T).all(axis=1)
        own = semidefinite(np.where(sound[:, None, None], (own + own.swapaxes(1, 2)) / 2, 0))
        # Where wide nodes overflowed the density, narrow them about the same centre.
        curvature = np.where(
            sound[:, None, None], rate * own + (1 - rate) * curvature, 4 * curvature + 3 * held()
        )
        responses = {
            name: np.where(sound[slots], rate * slopes[name] + (1 - rate) * old, old)
            for name, old in responses.items()
        }
        if law.heavy_tailed:
            share = precision_shares(law, df, precision, centre, curvature + held())
        whole = curvature + held()
        newton = np.linalg.solve(whole, slope[..., None])[..., 0]
        move = np.where(sound[:, None], found.mean.T - centre + (1 - trust) * newton, 0)
        # A quadratic is not to be believed where a predictor moves by more than 1.
        reach = np.sqrt((typical * move * move).sum(axis=1, keepdims=True))
        centre = centre + _RATE * move / np.maximum(reach, 1)
        lengths = np.einsum("ik,ikl,il->i", move, whole, move)
        return float(np.sqrt(np.where(sound, lengths, np.inf).max()))

    with np.errstate(invalid="ignore", over="ignore"):
        for number in range(_MOST_STEPS):
            if step(0, _RATE if number else 1) < _CONVERGED and number:
                break
        for trust in _TRUSTS:
            step(trust, _RATE)
    return proposal()
