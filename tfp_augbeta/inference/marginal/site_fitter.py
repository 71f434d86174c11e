"""Keep the transport's sites centred on the effects as the population parameters move."""

import numpy as np

from tfp_augbeta.inference.marginal.linearise import linearise
from tfp_augbeta.inference.marginal.posterior import MarginalPosterior
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.reparam.sites import first_sites, fit_sites, narrowed
from tfp_augbeta.inference.reparam.transport import Sites

_LOST = 3.0  # A subject this many sds from its site is lost: the outermost nodes lie just beyond.
_MOST_RECOVERIES = 12  # Refits to recover lost subjects. Each moves a predictor by up to 1.
TRUST = 0.85  # The importance weights' share in a refit, once the sites are roughly right.
_MOST_SETTLING_STEPS = 12  # Refits that bring the first sites towards their subjects' modes.
_SETTLED = 0.5  # Those refits stop once the effects are within this many sds of their sites.
_RATE = 0.7  # A refit takes this share of Newton's step. Less is steadier but slower.
_LONGEST_STEP = 1.5  # In sds. Importance weights say little about what lies beyond the nodes.


class SiteFitter:
    """This refits the sites of a `MarginalPosterior` as the population parameters change."""

    def __init__(self, marginal: MarginalPosterior, sites: Sites):
        self.marginal, self.sites = marginal, sites
        self._weights: np.ndarray | None = None
        pairs, crossed = 2 + len(marginal.problem.structure.varying), len(marginal.draws) > 1
        self._draws = marginal.outer_draws(pairs) if crossed else marginal.draws

    @classmethod
    def starting(cls, problem: Problem, dtype: str, random: np.random.Generator) -> SiteFitter:
        """Make a fitter whose first sites keep every effect near zero."""
        sites = first_sites(problem, problem.start())
        return cls(MarginalPosterior(problem, dtype, sites, random), sites)

    def use(self, sites: Sites) -> None:
        self.sites = sites
        self.marginal.use(sites)

    def settle(self, theta: np.ndarray) -> None:
        """Bring the first sites near their subjects' modes."""
        for _ in range(_MOST_SETTLING_STEPS):
            if self.refit(theta, trust=0) < _SETTLED:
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
        self, theta: np.ndarray, trust: float, rate: float = _RATE, lost: float = np.inf
    ) -> float:
        """Take one damped Newton step, and return the undamped step's typical size in sds."""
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
        longest = _LONGEST_STEP if trust else np.inf
        sites, distance = fit_sites(
            self.marginal.problem, theta, self.sites, rows, rate, longest, lost
        )
        self.use(sites)
        return distance
