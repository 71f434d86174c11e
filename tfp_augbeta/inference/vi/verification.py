"""Judge the variational fit against the posterior, and its integrals against finer ones.

The fit makes three approximations, and each has its own check: the surrogate's shape, the few
nodes for each subject, and the few draws of the outer factors. Every figure is in posterior sds or
is a share of a posterior variance. `experiments/sweep.py` tests the limits.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtri, softmax

from tfp_augbeta.errors import some
from tfp_augbeta.inference.marginal.posterior import MarginalPosterior
from tfp_augbeta.inference.marginal.quadrature import log_normal_density
from tfp_augbeta.inference.population import coefficient_mask
from tfp_augbeta.inference.reparam.surrogate import Surrogate
from tfp_augbeta.inference.tuning import SHAPE_CHECK_BUDGET
from tfp_augbeta.inference.vi.bias_correction import BiasCorrected, node_error
from tfp_augbeta.inference.vi.fit import VariationalFit
from tfp_augbeta.posterior import psis
from tfp_augbeta.spec.labelled import label_ranges

FEWEST_DRAWS = 30  # At least this many draws get importance weights, however large the data.
_OUTER_DRAWS = 32  # They measure a share of a variance to about a quarter of its size.
_MOST_DRIFT = 0.5  # The last steps of a converged fit are shorter than this.
_LEAST_EFFICIENCY = 0.6  # Below this, about half the fits have an interval that is too narrow.
_MOST_EXCESS = 0.15  # Past this, a correction to second order does not restore the tails.
_MOST_PARETO_K = 0.7  # Past this, a few weights show a tail that the surrogate lacks.
_EVEN = 0.85  # An efficiency at which the weights are too alike for their Pareto k to matter.
_MOST_SHIFT = 0.3  # The importance weights may shift a mean this far.
# The outer factors may shift a mean this far. At 0.24 an interval was a fifth short.
_MOST_OUTER_SHIFT = 0.2
# The importance weights may widen an sd this much. They tend to understate it.
_MOST_WIDENING = 1.1
_STRETCH = 3.5  # The tails are searched with this many times a parameter's sd.
_SEARCH = 4000  # Draws for that search, times the excess: a long tail first shows as a small bend.
_LEAST_EACH = 8  # So many stretched draws for each parameter reach 5 sds on either side.
_MOST_NODE_ERROR = 0.3  # It would move a mean this far, or change a variance by this share.
# The share of curvature that may be lost. The true sd is then 1.2 times the fit's.
_MOST_OUTER_VARIANCE = 0.3
_NUMBERS_AT_ONCE = 20_000_000  # A batch of draws holds about this many numbers, to limit memory.
_DRAWS_PER_PARAMETER = 4  # The shape is checked on at least this many draws for each parameter,
_FEWEST_SHAPE_DRAWS = 50  # and this many in all, unless the posterior is nearly normal.
_MOST_SHAPE_DRAWS = 600  # If draws are cheap, it gets up to this many.
# The excess comes from a regression, which needs more draws a parameter than this.
_EXCESS_DRAWS = 3


class Verdict(NamedTuple):
    """This is what the checks found.

    Attributes
    ----------
    surrogate
        The fit's surrogate, with the spread that the check's gradients show it to lack.
    figures
        The checks' measurements, for the fit's diagnostics.
    doubts
        A phrase for each check that failed.
    """

    surrogate: Surrogate
    figures: dict[str, float]
    doubts: list[str]

    @property
    def needs_more_nodes(self) -> bool:
        return not self.figures["node_error"] < _MOST_NODE_ERROR


def verify(fit: VariationalFit, random: np.random.Generator) -> Verdict:
    """Run the three checks."""
    surrogate, figures, doubts = _check_shape(fit, random)
    figures |= {"drift": fit.drift, "node_error": node_error(fit.corrected, fit.surrogate, random)}
    if not fit.drift < _MOST_DRIFT:
        doubts.append("its search did not converge")
    if not figures["node_error"] < _MOST_NODE_ERROR:
        doubts.append(
            "the subjects' effects are too far from normal, so finer nodes move it by "
            f"{figures['node_error']:.1f} sds"
        )
    if (whole := fit.objective.undivided) and len(whole.problem.noise_shapes) > 1:
        shift, variance = _outer_errors(fit, whole, random)
        figures |= {"outer_shift": shift, "outer_variance": variance}
        if not (shift < _MOST_OUTER_SHIFT and variance < _MOST_OUTER_VARIANCE):
            doubts.append("it does not follow the effects of the outer factors closely enough")
    return Verdict(surrogate, figures, doubts)


def log_ratios(
    corrected: BiasCorrected, surrogate: Surrogate, x: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log ratios of the posterior to the surrogate, and the posterior's gradients."""
    thetas, log_dets = surrogate.forward(x)
    # The draws are taken in batches, since each value holds its subjects' noise.
    parts = np.array_split(
        thetas, 1 + len(thetas) * corrected.problem.dimension // _NUMBERS_AT_ONCE
    )
    log_probs, gradients = zip(
        *(v[:2] for part in parts for v in corrected.at_each(part)), strict=True
    )
    return np.array(log_probs) + log_dets - log_normal_density(x), np.array(gradients)


def _check_shape(fit: VariationalFit, random: np.random.Generator) -> Verdict:
    """Compare the surrogate's density and gradient with the posterior's, at fresh draws."""
    problem, surrogate, size = fit.objective.problem, fit.surrogate, len(fit.surrogate.mean)
    least = (
        FEWEST_DRAWS
        if fit.objective.nearly_normal
        else max(_DRAWS_PER_PARAMETER * size, _FEWEST_SHAPE_DRAWS)
    )
    count = problem.affordable(
        SHAPE_CHECK_BUDGET * problem.work // fit.objective.work,
        least,
        max(least, _MOST_SHAPE_DRAWS),
    )
    x = random.standard_normal((count, size))
    ratios, gradients = log_ratios(fit.corrected, surrogate, x)
    if not (np.isfinite(ratios).all() and np.isfinite(gradients).all()):
        doubt = "it reaches values at which the posterior's density cannot be computed"
        return Verdict(surrogate, {"pareto_k": np.inf, "efficiency": 0.0}, [doubt])
    (weights,), (pareto_k,) = psis.smoothed(ratios[None])
    efficiency = float(1 / (count * weights @ weights))
    figures, doubts = {"pareto_k": float(pareto_k), "efficiency": efficiency}, []
    if efficiency < _LEAST_EFFICIENCY:
        doubts.append(f"its importance weights keep only {efficiency:.0%} of the draws")
    elif efficiency < _EVEN and pareto_k > _MOST_PARETO_K:
        doubts.append(f"its importance weights have a heavy tail, with Pareto k {pareto_k:.2f}")
    if count <= _EXCESS_DRAWS * size:
        return Verdict(surrogate, figures, doubts)
    excess, directions = surrogate.excess(x, gradients), _directions(surrogate)
    figures["excess"] = float(np.linalg.norm(excess, 2))
    figures["coefficient_excess"] = _along(excess, directions[coefficient_mask(problem.structure)])
    if figures["excess"] > _MOST_EXCESS:
        doubts.append("the posterior has a funnel or a bend that it cannot follow")
    surrogate = surrogate.widened(x, gradients)
    searched = int(_SEARCH * figures["excess"])
    if not doubts and (missed := _missed_tails(fit.corrected, surrogate, searched, random)):
        doubts.append(f"it misses a tail of {some(missed)}")
    return Verdict(surrogate, figures, doubts)


def _directions(surrogate: Surrogate) -> np.ndarray:
    """Return, for each parameter, the unit vector in standard coordinates that moves it most."""
    return surrogate.scale / np.linalg.norm(surrogate.scale, axis=1, keepdims=True)


def _along(matrix: np.ndarray, directions: np.ndarray) -> float:
    """Return the largest value of a quadratic form at these unit vectors."""
    return float((directions @ matrix * directions).sum(axis=1).max(initial=0))


def _missed_tails(
    corrected: BiasCorrected, surrogate: Surrogate, count: int, random: np.random.Generator
) -> list[str]:
    """Find the labels whose mean or sd the posterior's tails would change.

    The surrogate's own draws never reach a plateau such as that of an sd near zero. So each draw
    here is stretched along one parameter, and the draws are then weighted twice: back to the
    surrogate, and to the posterior. The two sets of moments share their noise.
    """
    problem, directions = corrected.problem, _directions(surrogate)
    size, each = len(directions), max(count // len(directions), _LEAST_EACH)
    axes = np.repeat(directions, each, axis=0)
    lengths = np.tile(_STRETCH * ndtri((np.arange(each) + 0.5) / each), size)
    x = random.standard_normal(axes.shape)
    x += (lengths - (x * axes).sum(axis=1))[:, None] * axes
    back = -logsumexp(np.square(x @ directions.T) * (1 - _STRETCH**-2) / 2, axis=1)
    ratios = np.nan_to_num(log_ratios(corrected, surrogate, x)[0], nan=-np.inf)
    weights = softmax([back, back + ratios], axis=1)
    ranges = label_ranges(problem.specification)

    def is_missed(label: str, values: np.ndarray) -> bool:
        if "[" not in label and ranges[label] == (0, np.inf):
            values = np.log(values)  # A shape or a precision may have no finite mean.
        means = weights @ values
        own, true = np.sqrt((weights * np.square(values - means[:, None])).sum(axis=1))
        return not (true < _MOST_WIDENING * own and np.ptp(means) < _MOST_SHIFT * own)

    with np.errstate(all="ignore"):
        labelled = problem.labelled(surrogate.at(x)).items()
        return [label for label, values in labelled if np.ptp(values) and is_missed(label, values)]


def _outer_errors(
    fit: VariationalFit, marginal: MarginalPosterior, random: np.random.Generator
) -> tuple[float, float]:
    """Measure what averaging over the outer effects loses, against integrating them out.

    With f the log density at a fresh draw of those effects and g its gradient, the integral's
    gradient is E g + Cov(f, g) to second order, and its curvature is less than the average's by
    Var g. The results are the shift of a mean, and the share of the curvature that is lost.
    """
    theta, log_probs, gradients = fit.surrogate.mean, [], []
    for _ in range(_OUTER_DRAWS):
        noise = [random.standard_normal(shape) for shape in marginal.problem.noise_shapes[:-1]]
        (value,) = marginal.under(theta[None], [marginal.at_outer(noise)])
        log_probs.append(value.log_prob - sum(log_normal_density(part, None) for part in noise))
        gradients.append(value.gradient)
    slopes = (gradients - fit.corrected.at_each(theta[None])[0].gradient) @ fit.surrogate.scale
    if not (np.isfinite(log_probs).all() and np.isfinite(slopes).all()):
        return np.inf, np.inf
    moments = np.cov(log_probs, slopes.T)
    directions = _directions(fit.surrogate)
    shift = np.abs(directions @ (slopes.mean(axis=0) + moments[0, 1:])).max()
    return float(shift), _along(moments[1:, 1:], directions)
