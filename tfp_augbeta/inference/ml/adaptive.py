"""Maximise the likelihood by adaptive quadrature, adding nodes until the result settles."""

from typing import Any, NamedTuple

import numpy as np

from tfp_augbeta.inference.marginal.optimize import Mode, Optimum, bfgs, information
from tfp_augbeta.inference.marginal.posterior import MarginalPosterior
from tfp_augbeta.inference.marginal.rules import GaussHermite, Lattice, Quadrature
from tfp_augbeta.inference.marginal.site_fitter import SiteFitter
from tfp_augbeta.inference.ml.clusters import ClusterRule, Clusters
from tfp_augbeta.inference.progress import Report
from tfp_augbeta.inference.tuning import CALL_OVERHEAD, QUADRATURE_BUDGET

type Rule = Quadrature | ClusterRule

_SETTLED = 0.003  # A rule is fine enough if doubling it changes the log-likelihood by less.
_SETTLED_CLUSTERS = 0.03  # Their rules cost ten times as much, and gain less from each doubling.
_SMOOTH = 1e-4  # An integrand with kinks does not settle this far.
_MOST_NODES = 8192  # Doubling stops at this many nodes a subject, however small the data.
_FIRST_OUTER_SINGLE = 8  # The first rule has this many nodes for a cluster with one outer effect,
_FIRST_OUTER = 16  # and this many if any cluster has more.
_ALWAYS_AFFORDABLE = 4  # The first rule may grow this many times, whatever that costs.
_REFERENCE = 4  # A rule that checks another has this many times the first lattice's nodes, or more.


class Maximum(NamedTuple):
    """This holds the estimate, the information there, and how far a finer rule disagrees.

    Attributes
    ----------
    details
        The name of the `integration`, its `nodes`, and the log-likelihood's `integration_error`.
    slope_error
        The difference between the gradients of two rules, of which one is finer.
    """

    optimum: Optimum
    information: np.ndarray
    details: dict[str, Any]
    slope_error: np.ndarray


def _first_lattice(marginal: MarginalPosterior, times: int = 1) -> Lattice:
    """Make a lattice of 16 nodes for one effect, doubled for each further one up to four."""
    per_call, effects = marginal.inner.shape[:2]
    return Lattice(marginal, times * per_call * -(-8 * 2 ** min(effects, 4) // per_call))


def _adapted_clusters(fitter: SiteFitter, theta: np.ndarray) -> Clusters:
    clusters = Clusters(fitter.marginal)
    clusters.adapt(theta)
    return clusters


def _first_outer(clusters: Clusters) -> int:
    return _FIRST_OUTER_SINGLE if clusters.widest == 1 else _FIRST_OUTER


def _is_affordable(rule: Rule, first: Rule, marginal: MarginalPosterior) -> bool:
    if isinstance(rule, ClusterRule):
        cost = rule.count * (marginal.problem.work + CALL_OVERHEAD)
        return rule.count <= _ALWAYS_AFFORDABLE * first.count or cost <= QUADRATURE_BUDGET / 2
    most = min(_MOST_NODES, QUADRATURE_BUDGET / marginal.problem.work)
    return rule.count <= max(_ALWAYS_AFFORDABLE * first.count, most)


def _gap(coarse: Rule, fine: Rule, theta: np.ndarray) -> float:
    """Return the change in the log-likelihood, or its usual size if its terms' changes cancel."""
    changes = fine.terms(theta)[0] - coarse.terms(theta)[0]
    return float(max(abs(changes.sum()), np.linalg.norm(changes)))


def _finer(rule: Rule, theta: np.ndarray) -> Rule:
    """Double the nodes. With clusters, double the subjects' only if they have not settled."""
    if not isinstance(rule, ClusterRule):
        return Lattice(rule.marginal, 2 * rule.count)
    clusters, inner = rule.clusters, rule.inner
    doubled = Lattice(inner.marginal, 2 * inner.count)
    change = _gap(ClusterRule(clusters, 2, inner), ClusterRule(clusters, 2, doubled), theta)
    return ClusterRule(clusters, 2 * rule.outer, inner if change < _SETTLED_CLUSTERS else doubled)


def reference_rule(fitter: SiteFitter, theta: np.ndarray, times: int = _REFERENCE) -> Rule:
    """Make a rule fine enough to judge the Laplace approximation, or a rule of few nodes."""
    inner = _first_lattice(fitter.marginal, times)
    if len(fitter.marginal.problem.noise_shapes) == 1:
        return inner
    clusters = _adapted_clusters(fitter, theta)
    return ClusterRule(clusters, times * _first_outer(clusters), inner)


def on_given_nodes(fitter: SiteFitter, start: Mode, each: int, to_units: np.ndarray) -> Maximum:
    """Maximise on `each` Gauss-Hermite nodes for each effect, and compare with a finer rule."""
    marginal, factors = fitter.marginal, len(fitter.marginal.problem.noise_shapes)
    inner = GaussHermite(marginal, each)
    rule: Rule = inner
    if factors > 1:
        clusters = _adapted_clusters(fitter, start.theta)
        rule = ClusterRule(clusters, 2 * -(-(each ** min(clusters.widest, 2)) // 2), inner)
    optimum = bfgs(rule, start, to_units)
    finer = rule
    if isinstance(rule, ClusterRule):
        lattice = Lattice(marginal, max(2 * inner.count, _first_lattice(marginal).count))
        finer = ClusterRule(rule.clusters, max(2 * rule.outer, _first_outer(clusters)), lattice)
    elif factors:
        finer = Lattice(marginal, _REFERENCE * max(rule.count, _first_lattice(marginal).count))
    error, slope_error = _disagreement(rule, finer, optimum.theta)
    details = _details("Gauss-Hermite" if factors else "none", rule, error)
    matrix = information(rule, optimum, to_units, error > _SMOOTH)
    return Maximum(optimum, matrix, details, slope_error)


def until_settled(fitter: SiteFitter, start: Mode, to_units: np.ndarray, report: Report) -> Maximum:
    """Maximise on lattices, and double their nodes until that changes next to nothing."""
    # A rule whose error is under `enough` gives the information, for half the finer one's cost.
    marginal, settled, enough = fitter.marginal, _SETTLED, _SMOOTH
    rule: Rule = _first_lattice(marginal)
    if len(marginal.problem.noise_shapes) > 1:
        settled = enough = _SETTLED_CLUSTERS
        clusters = _adapted_clusters(fitter, start.theta)
        rule = ClusterRule(clusters, _first_outer(clusters), _first_lattice(marginal))
    first, optimum, matrix = rule, bfgs(rule, start, to_units), None
    error, slope_error = np.inf, np.zeros(len(optimum.theta))
    while not error < settled and _is_affordable(
        finer := _finer(rule, optimum.theta), first, marginal
    ):
        report(f"Quadrature with {finer.count:,} nodes", 0, None)
        error, slope_error = _disagreement(rule, finer, optimum.theta)
        costly = finer.count * marginal.problem.work * len(optimum.theta) > QUADRATURE_BUDGET
        if matrix is None and (error < enough or costly):
            matrix = information(rule, optimum, to_units, error > _SMOOTH)
        rule, optimum = finer, bfgs(finer, optimum, to_units)
    if matrix is None:
        matrix = information(rule, optimum, to_units, error > _SMOOTH)
    return Maximum(optimum, matrix, _details("lattice", rule, error), slope_error)


def _disagreement(coarse: Rule, fine: Rule, theta: np.ndarray) -> tuple[float, np.ndarray]:
    return _gap(coarse, fine, theta), fine.terms(theta)[1] - coarse.terms(theta)[1]


def _details(integration: str, rule: Rule, error: float) -> dict[str, Any]:
    return {"integration": integration, "nodes": rule.count, "integration_error": error}
