"""Give the mode search and ADVI one interface to the marginal posterior, whole or in chunks."""

from abc import ABC, abstractmethod

import numpy as np

from tfp_augbeta.backend.cores import on_all_cores
from tfp_augbeta.inference.marginal.mode import find_mode
from tfp_augbeta.inference.marginal.optimize import Mode
from tfp_augbeta.inference.marginal.posterior import MarginalPosterior, Value
from tfp_augbeta.inference.marginal.rules import Lattice
from tfp_augbeta.inference.marginal.site_fitter import TRUST, SiteFitter
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.reparam.transport import Sites
from tfp_augbeta.inference.tuning import REFINEMENT


class Objective(ABC):
    """An objective gives the marginal log posterior of θ and its gradient, by quadrature.

    It has a usual rule, which is cheap, and a finer one that corrects and checks it.

    Attributes
    ----------
    work
        The rough cost of one evaluation, in the units of `Problem.work`.
    fitters
        One for each part of the data that a call of the compiled program takes.
    undivided
        The evaluator of all the rows, if one call takes them all. The check of outer factors
        needs it, and so do the moves between a subject's modes in `mcmc/jumps.py`.
    nearly_normal
        Whether the sample is so large that the posterior is close to a normal at its mode.
    """

    problem: Problem
    work: int
    fitters: list[SiteFitter]
    undivided: MarginalPosterior | None = None
    nearly_normal = False

    @property
    @abstractmethod
    def sites(self) -> Sites:
        """Return the transport's present sites, in the layout of the whole problem."""

    @abstractmethod
    def at_each(self, thetas: np.ndarray) -> list[Value]:
        """Evaluate on the usual rule at each row of `thetas`."""

    @abstractmethod
    def finer_gradient(self, theta: np.ndarray, seed: int) -> np.ndarray:
        """Return the gradient on a finer rule, whose nodes the seed places anew."""

    @abstractmethod
    def find_mode(self) -> Mode:
        """Search for the mode, fitting the sites on the way."""

    def at(self, theta: np.ndarray) -> Value:
        """Evaluate on the usual rule at one θ."""
        return self.at_each(theta[None])[0]

    def refit(self, theta: np.ndarray) -> None:
        """Move the sites one step towards the effects' posterior at this θ."""
        on_all_cores(lambda fitter: fitter.refit(theta, TRUST), self.fitters)

    def use_more_nodes(self) -> bool:
        """Make the usual rule finer from now on, if that can be done, and say whether it was."""
        return False


class WholeData(Objective):
    """This objective evaluates the whole data set in one call of the compiled program."""

    undivided: MarginalPosterior

    def __init__(self, problem: Problem, dtype: str, random: np.random.Generator):
        self.problem, self.fitters = problem, [SiteFitter.starting(problem, dtype, random)]
        self.undivided = self.fitters[0].marginal
        self.work = self.undivided.work

    @property
    def sites(self) -> Sites:
        return self.fitters[0].sites

    def at_each(self, thetas: np.ndarray) -> list[Value]:
        return self.undivided.at_each(thetas)

    def finer_gradient(self, theta: np.ndarray, seed: int) -> np.ndarray:
        """Use several times the nodes, or twice the nodes and several new outer draws."""
        marginal = self.undivided
        draws = marginal.outer_draws(REFINEMENT // 2, np.random.default_rng(seed))
        count = len(marginal.inner) * (2 if len(draws) > 1 else REFINEMENT)
        rules = (Lattice(marginal, count, seed + n, at.noise[:-1]) for n, at in enumerate(draws))
        return np.mean([rule(theta)[1] for rule in rules], axis=0)

    def find_mode(self) -> Mode:
        return find_mode(self.fitters[0], self.problem.start())
