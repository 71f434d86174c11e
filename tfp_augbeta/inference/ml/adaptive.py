"""The likelihood by adaptive quadrature on the transport's nodes, refined until it settles."""

from typing import Any, NamedTuple

import numpy as np

from tfp_augbeta.inference.ascent import Peak, SiteFitter
from tfp_augbeta.inference.bound import Bound
from tfp_augbeta.inference.ml.clusters import ClusterRule, Clusters
from tfp_augbeta.inference.progress import Report
from tfp_augbeta.inference.rules import GaussHermite, Lattice, Quadrature
from tfp_augbeta.inference.summit import Summit, climb, information

type Rule = Quadrature | ClusterRule

_SETTLED = 0.003  # The change in the log-likelihood when the nodes double.
_SETTLED_CLUSTERS = 0.03  # Their rules cost ten times as much, and gain less from each doubling.
_SMOOTH = 1e-4  # An integrand with kinks does not settle this far.
_MOST_NODES = 8192
_AFFORDABLE = 6e7  # Nodes times `Problem.work`, for one evaluation.
_CALL_OVERHEAD = 3000  # In `Problem.work`: what calling the program adds for each node.


class Maximum(NamedTuple):
    """The estimate, the information there, and how far a finer rule disagrees.

    Attributes
    ----------
    details
        The name of the `integration`, its `nodes`, and the log-likelihood's `integration_error`.
    slope_error
        The difference between the gradients of two rules, of which one is finer.
    """

    summit: Summit
    information: np.ndarray
    details: dict[str, Any]
    slope_error: np.ndarray


def _first_lattice(bound: Bound, times: int = 1) -> Lattice:
    """It has 16 nodes for one effect, and twice as many for each further one, up to four."""
    per_call, effects = bound.inner.shape[:2]
    return Lattice(bound, times * per_call * -(-8 * 2 ** min(effects, 4) // per_call))


def _adapted_clusters(fitter: SiteFitter, theta: np.ndarray) -> Clusters:
    clusters = Clusters(fitter.bound)
    clusters.adapt(theta)
    return clusters


def _first_outer(clusters: Clusters) -> int:
    return 8 if clusters.widest == 1 else 16


def _is_affordable(rule: Rule, first: Rule, bound: Bound) -> bool:
    if isinstance(rule, ClusterRule):
        cost = rule.count * (bound.problem.work + _CALL_OVERHEAD)
        return rule.count <= 4 * first.count or cost <= _AFFORDABLE / 2
    most = min(_MOST_NODES, _AFFORDABLE / bound.problem.work)
    return rule.count <= max(4 * first.count, most)


def _gap(coarse: Rule, fine: Rule, theta: np.ndarray) -> float:
    """The change in the total, or its usual size if the units' changes cancel by chance."""
    changes = fine.terms(theta)[0] - coarse.terms(theta)[0]
    return float(max(abs(changes.sum()), np.linalg.norm(changes)))


def _finer(rule: Rule, theta: np.ndarray) -> Rule:
    """Double the nodes. With clusters, double the subjects' only if they have not settled."""
    if not isinstance(rule, ClusterRule):
        return Lattice(rule.bound, 2 * rule.count)
    clusters, inner = rule.clusters, rule.inner
    doubled = Lattice(inner.bound, 2 * inner.count)
    change = _gap(ClusterRule(clusters, 2, inner), ClusterRule(clusters, 2, doubled), theta)
    return ClusterRule(clusters, 2 * rule.outer, inner if change < _SETTLED_CLUSTERS else doubled)


def reference_rule(fitter: SiteFitter, theta: np.ndarray, times: int = 4) -> Rule:
    """A rule that is fine enough to judge the Laplace approximation, or a few given nodes."""
    inner = _first_lattice(fitter.bound, times)
    if len(fitter.bound.problem.noise_shapes) == 1:
        return inner
    clusters = _adapted_clusters(fitter, theta)
    return ClusterRule(clusters, times * _first_outer(clusters), inner)


def on_given_nodes(fitter: SiteFitter, start: Peak, each: int, to_units: np.ndarray) -> Maximum:
    """Maximise on `each` Gauss-Hermite nodes for each effect, and compare with a finer rule."""
    bound, factors = fitter.bound, len(fitter.bound.problem.noise_shapes)
    inner = GaussHermite(bound, each)
    rule: Rule = inner
    if factors > 1:
        clusters = _adapted_clusters(fitter, start.theta)
        rule = ClusterRule(clusters, 2 * -(-(each ** min(clusters.widest, 2)) // 2), inner)
    summit = climb(rule, start, to_units)
    finer = rule
    if isinstance(rule, ClusterRule):
        lattice = Lattice(bound, max(2 * inner.count, _first_lattice(bound).count))
        finer = ClusterRule(rule.clusters, max(2 * rule.outer, _first_outer(clusters)), lattice)
    elif factors:
        finer = Lattice(bound, 4 * max(rule.count, _first_lattice(bound).count))
    error, slope_error = _disagreement(rule, finer, summit.theta)
    details = _details("Gauss-Hermite" if factors else "none", rule, error)
    matrix = information(rule, summit, to_units, error > _SMOOTH)
    return Maximum(summit, matrix, details, slope_error)


def until_settled(fitter: SiteFitter, start: Peak, to_units: np.ndarray, report: Report) -> Maximum:
    """Maximise on lattices, and double their nodes until that changes next to nothing."""
    # A rule whose error is under `enough` gives the information, for half the finer one's cost.
    bound, settled, enough = fitter.bound, _SETTLED, _SMOOTH
    rule: Rule = _first_lattice(bound)
    if len(bound.problem.noise_shapes) > 1:
        settled = enough = _SETTLED_CLUSTERS
        clusters = _adapted_clusters(fitter, start.theta)
        rule = ClusterRule(clusters, _first_outer(clusters), _first_lattice(bound))
    first, summit, matrix = rule, climb(rule, start, to_units), None
    error, slope_error = np.inf, np.zeros(len(summit.theta))
    while not error < settled and _is_affordable(finer := _finer(rule, summit.theta), first, bound):
        report(f"Quadrature with {finer.count:,} nodes", 0, None)
        error, slope_error = _disagreement(rule, finer, summit.theta)
        costly = finer.count * bound.problem.work * len(summit.theta) > _AFFORDABLE
        if matrix is None and (error < enough or costly):
            matrix = information(rule, summit, to_units, error > _SMOOTH)
        rule, summit = finer, climb(finer, summit, to_units)
    if matrix is None:
        matrix = information(rule, summit, to_units, error > _SMOOTH)
    return Maximum(summit, matrix, _details("lattice", rule, error), slope_error)


def _disagreement(coarse: Rule, fine: Rule, theta: np.ndarray) -> tuple[float, np.ndarray]:
    return _gap(coarse, fine, theta), fine.terms(theta)[1] - coarse.terms(theta)[1]


def _details(integration: str, rule: Rule, error: float) -> dict[str, Any]:
    return {"integration": integration, "nodes": rule.count, "integration_error": error}
