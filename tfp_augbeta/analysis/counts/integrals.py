"""Integrals over all of one subject's effects, refined until they converge."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, roots_hermitenorm

from tfp_augbeta.analysis.counts.subject import Subject
from tfp_augbeta.errors import InputError
from tfp_augbeta.inference.marginal.quadrature import lattice_rule, log_normal_density

MOST_ON_A_GRID = 4  # A grid's nodes grow exponentially with the effects, so more use a lattice.
MOST_EFFECTS = 12  # A lattice of fixed size loses accuracy as the dimension grows.
_SIZES = (6, 9, 14, 21, 32, 48, 72, 108, 162, 243)  # Nodes per axis, growing by half each time.
_MOST_NODES = 50_000  # This bounds the cost of a grid at one draw.
_MOST_CELLS = 100_000_000  # This bounds its cost over all draws: nodes times draws times rows.
_MOST_STEPS = 60  # This bounds the cost of a search for the mode that does not converge.
_SHIFTS = 8  # The spread between these random shifts of the lattice estimates its error.


class Rule(NamedTuple):
    """A quadrature rule: `[nodes, dimension]` nodes, and log weights for Lebesgue measure."""

    nodes: np.ndarray
    log_weights: np.ndarray


def _hermite_rule(size: int, dimension: int) -> Rule:
    nodes, weights = roots_hermitenorm(size)
    places = np.indices((size,) * dimension).reshape(dimension, size**dimension).T
    log_weights = np.log(weights / weights.sum())[places].sum(axis=1)
    return Rule(nodes[places], log_weights - log_normal_density(nodes[places]))


def settled_rule(
    subject: Subject,
    integral: Callable[[slice, Rule], np.ndarray],
    gap: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> tuple[Rule, float]:
    """Refine a Gauss-Hermite grid on the first few draws, and return it with its last change."""
    # An average over draws has far more Monte Carlo error than this.
    tolerance = 1e-11 if len(subject) == 1 else 1e-6
    most = min(_MOST_NODES, _MOST_CELLS // (len(subject) * subject.rows))
    sizes = [size for size in _SIZES if size**subject.dimension <= most or size <= _SIZES[1]]
    last = None
    for size in sizes:
        rule = _hermite_rule(size, subject.dimension)
        values = integral(slice(4), rule)
        change = np.inf if last is None else float(gap(values, last).max())
        if change < tolerance:
            break
        last = values
    return rule, change


def log_probability(subject: Subject, y: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the `[S]` log probabilities of the counts, effects integrated out, and their error."""
    parts = [(subject.take(rows), y[rows]) for rows in subject.independent_rows()]
    if (most := max(part.dimension for part, _ in parts)) > MOST_EFFECTS:
        raise InputError(
            f"These rows have {most} effects to integrate out together, and the limit is "
            f"{MOST_EFFECTS}. Give fewer rows, or use joint=False."
        )
    values, errors = zip(*(_linked_rows(*part) for part in parts), strict=True)
    return np.sum(values, axis=0), sum(errors)


def _linked_rows(subject: Subject, y: np.ndarray) -> tuple[np.ndarray, float]:
    if not subject.dimension:
        return subject.law_with_mean(subject.fixed["mean"]).log_prob(y).numpy().sum(axis=1), 0.0
    integral = partial(_log_integral, subject, y, *_peak(subject, y))
    if subject.dimension <= MOST_ON_A_GRID:
        rule, error = settled_rule(subject, integral, _distance)
        return integral(slice(None), rule), error
    shifts = np.random.default_rng(0).random((_SHIFTS, subject.dimension))
    rules = zip(*lattice_rule(16381 if len(subject) == 1 else 1021, shifts), strict=True)
    each = np.array([integral(slice(None), Rule(*rule)) for rule in rules])
    value = logsumexp(each, axis=0) - np.log(_SHIFTS)
    standard_error = np.sqrt((_distance(each, value) ** 2).mean() / (_SHIFTS - 1))
    return value, 3 * float(standard_error)


def _distance(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the absolute difference of two logarithms, which is zero if both are -inf."""
    with np.errstate(invalid="ignore"):
        return np.where(one == other, 0, np.abs(one - other))


def _log_joint(
    subject: Subject, y: np.ndarray, centre: np.ndarray, root: np.ndarray, nodes: np.ndarray
) -> np.ndarray:
    """Return the `[S, nodes]` log joint density at `centre + root @ node`, or -inf on overflow."""
    parts = []
    for draws in subject.blocks(len(nodes)):
        law, prior = subject[draws].at(centre[draws, None] + nodes @ root[draws].swapaxes(1, 2))
        parts.append(law.log_prob(y).numpy().sum(axis=-1) + prior)
    values = np.concatenate(parts)
    return np.where(np.isnan(values), -np.inf, values)


def _log_integral(
    subject: Subject, y: np.ndarray, centre: np.ndarray, root: np.ndarray, draws: slice, rule: Rule
) -> np.ndarray:
    terms = _log_joint(subject[draws], y, centre[draws], root[draws], rule.nodes)
    return logsumexp(terms + rule.log_weights, axis=1) + np.linalg.slogdet(root[draws])[1]


def _peak(subject: Subject, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find each draw's mode and a root of the covariance there, by Newton's method.

    Finite differences are taken in units of the last root, so they suit a peak of any width.
    """
    size, width = subject.dimension, 0.05
    axes, pairs = np.eye(size), list(combinations(range(size), 2))
    directions = np.array([*axes, *(axes[i] + axes[j] for i, j in pairs)])
    stencil = width * np.vstack([np.zeros(size), directions, -directions])
    lengths = np.r_[0, 2.0 ** np.arange(3, -2, -1), 4.0 ** np.arange(-1, -12, -1)]
    centre, root = np.zeros((len(subject), size)), np.tile(axes, (len(subject), 1, 1))
    for _ in range(_MOST_STEPS):
        values = _log_joint(subject, y, centre, root, stencil)
        values[~np.isfinite(values).all(axis=1)] = 0
        ahead, behind = np.split(values[:, 1:] - values[:, :1], 2, axis=1)
        slope, bends = (ahead - behind)[:, :size] / (2 * width), -(ahead + behind) / width**2
        curvature = bends[:, :size, None] * axes
        for place, (i, j) in enumerate(pairs, size):
            curvature[:, j, i] = (bends[:, place] - bends[:, i] - bends[:, j]) / 2
        spectrum, turn = np.linalg.eigh(curvature)
        spectrum = np.where(spectrum > 0, spectrum.clip(0.01), 1)
        turn = turn / np.sqrt(spectrum)[:, None]
        root, step = root @ turn, slope[:, None] @ turn
        if np.abs(step).max() < 0.02 and np.abs(spectrum - 1).max() < 0.2:
            break
        line = root @ step.swapaxes(1, 2)
        best = _log_joint(subject, y, centre, line, lengths[:, None]).argmax(axis=1)
        centre = centre + lengths[best, None] * line[..., 0]
    return centre, root
