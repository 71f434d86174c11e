"""Keep the transport's sites centred on the effects as the population parameters move."""

import numpy as np

from tfp_augbeta.inference.marginal.linearise import linearise
from tfp_augbeta.inference.marginal.posterior import MarginalPosterior
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.reparam.sites import first_sites, fit_sites, narrowed
from tfp_augbeta.inference.reparam.transport import Sites

_LOST = 3.0  # In sds: the outermost nodes lie a little beyond this.
_MOST_RECOVERIES = 12  # Each moves a predictor by up to 1.
TRUST = 0.85  # The importance weights' share in a refit of the sites, once these are fair.


class SiteFitter:
    """Keeps a bound's sites up to date with the population parameters."""

    def __init__(self, marginal: MarginalPosterior, sites: Sites):
        self.marginal, self.sites = marginal, sites
        self._weights: np.ndarray | None = None
        pairs, crossed = 2 + len(marginal.problem.structure.varying), len(marginal.draws) > 1
        self._draws = marginal.outer_draws(pairs) if crossed else marginal.draws

    @classmethod
    def starting(cls, problem: Problem, dtype: str, random: np.random.Generator) -> SiteFitter:
        """On sites that keep every effect near zero."""
        sites = first_sites(problem, problem.start())
        return cls(MarginalPosterior(problem, dtype, sites, random), sites)

    def use(self, sites: Sites) -> None:
        self.sites = sites
        self.marginal.use(sites)

    def settle(self, theta: np.ndarray) -> None:
        """Bring the first sites near their subjects' modes."""
        for _ in range(12):
            if self.refit(theta, trust=0) < 0.5:
                break

    def recover(self, theta: np.ndarray) -> bool:
        """Bring back any subject whose mode lies beyond its nodes, and say whether there was one.

        A subject with very large counts can be thousands of its own sds away, which the usual
        short steps would never cover, while the other subjects look settled.
        """
        for number in range(_MOST_RECOVERIES):
            if not (np.linalg.norm(self.marginal.at(theta).noise, axis=0) > _LOST).any():
                return number > 0
            self.refit(theta, TRUST, lost=_LOST)
        return True

    def refit(
        self, theta: np.ndarray, trust: float, rate: float = 0.7, lost: float = np.inf
    ) -> float:
        """Take one damped step, and return how far the effects were from their means, in sds."""
        if not self.sites.factors:
            return 0.0
        rows = linearise(self.marginal, theta, self._draws, trust)
        if rows is None:
            # Wide nodes overflowed the density: narrow them about the same centres.
            self.use(narrowed(self.marginal.problem, self.sites, theta))
            return np.inf
        if self._weights is not None:
            rows = rows._replace(weights=rate * rows.weights + (1 - rate) * self._weights)
        self._weights = rows.weights.astype(self.marginal.dtype)
        longest = 1.5 if trust else np.inf
        sites, distance = fit_sites(
            self.marginal.problem, theta, self.sites, rows, rate, longest, lost
        )
        self.use(sites)
        return distance
