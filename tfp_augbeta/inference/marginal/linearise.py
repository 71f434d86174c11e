"""Replace each row's log-likelihood by a quadratic in the predictors that have group effects.

The row's score is regressed on its predictors across the nodes. That needs only first derivatives,
has no step size to choose, and averages over kinks and the stretches that are not log-concave.
"""

from collections.abc import Sequence

import numpy as np

from tfp_augbeta.backend.cores import on_all_cores
from tfp_augbeta.inference.marginal.log_prob import Nodes
from tfp_augbeta.inference.marginal.posterior import MarginalPosterior
from tfp_augbeta.inference.reparam.sites import Linearisation
from tfp_augbeta.spec.covariance import cholesky, solve_lower, solve_upper

_RIDGE = 1e-4  # This relative ridge keeps the regression solvable when predictors are collinear.


def linearise(
    marginal: MarginalPosterior, theta: np.ndarray, draws: Sequence[Nodes], trust: float
) -> Linearisation | None:
    """Regress the scores on the predictors, by weighted least squares over the nodes.

    The weights mix the importance weights, with share `trust`, and the quadrature weights.

    Returns None if the density overflows at a node.
    """
    problem = marginal.problem
    subject = problem.layout.levels[-1][0]

    def gather(nodes: Nodes) -> tuple[np.ndarray, ...]:
        found = marginal.read(theta, nodes)
        own = marginal.probabilities[:, None].astype(marginal.dtype)
        shares = (trust * found.weights.numpy() + (1 - trust) * own) / len(draws)
        effects = [effect.numpy() for effect in found.effects]

        def mean(values: np.ndarray) -> np.ndarray:
            """Average the effects over the outer draws, and the subjects' over the nodes too."""
            outer = values.ndim == 2
            return values / len(draws) if outer else np.einsum("mi,mki->ki", shares, values)

        centres = list(map(mean, effects))
        block_scores = [
            np.zeros_like(centre) if slopes is None else mean(slopes.numpy())
            for centre, slopes in zip(centres, found.block_scores, strict=True)
        ]
        scores = np.stack([part.numpy() for part in found.scores])
        predictors = np.zeros_like(scores)
        for factor, group, levels, values in zip(
            problem.structure.factors,
            marginal.arrays.groups,
            problem.layout.levels,
            effects,
            strict=True,
        ):
            for k, (name, loading) in enumerate(
                zip(factor.parameters, group.loadings, strict=True)
            ):
                cells = np.take(values[..., k, :], levels, axis=-1)
                place = problem.structure.varying.index(name)
                predictors[place] += cells if loading is None else cells * loading.numpy()
        return shares[:, subject], predictors, scores, *centres, *block_scores

    with np.errstate(all="ignore"):
        parts = list(zip(*on_all_cores(gather, draws), strict=True))
        shares = np.concatenate(parts[0])[:, None]
        predictors, scores = (np.concatenate(part, axis=1) for part in parts[1:3])
        mean_scores = (shares * scores).sum(axis=1, dtype=float)
        predictors -= predictors[:, :1].copy()
        predictors -= (shares * predictors).sum(axis=1, keepdims=True)
        scores -= mean_scores[:, None].astype(scores.dtype)
        weighted = shares * predictors
        size = len(predictors)

        def moment(left: np.ndarray, right: np.ndarray) -> np.ndarray:
            return np.einsum("mts,mts->ts", left, right).astype(float)

        spread = [[moment(weighted[a], predictors[b]) for b in range(a + 1)] for a in range(size)]
        for row in spread:
            row[-1] = row[-1] * (1 + _RIDGE) + 1e-14
        factor = cholesky(spread, lambda entry: entry**-0.5)
        slopes = np.array(
            [
                solve_upper(factor, solve_lower(factor, [moment(w, score) for w in weighted]))
                for score in scores
            ]
        )
        weights = -0.5 * (slopes + slopes.swapaxes(0, 1))
    if not (np.isfinite(weights).all() and np.isfinite(mean_scores).all()):
        return None
    means = [np.sum(part, axis=0, dtype=float) for part in parts[3:]]
    return Linearisation(mean_scores, weights, means[: len(means) // 2], means[len(means) // 2 :])
