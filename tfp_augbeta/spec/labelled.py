"""Convert between the joint distribution's nodes and labelled values in the user's units."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfp_augbeta.errors import InputError, choices, some
from tfp_augbeta.families.links import LINKS
from tfp_augbeta.spec.covariance import scale_triangle
from tfp_augbeta.spec.laws import PriorSpec
from tfp_augbeta.spec.records import Factor, Node, Specification, correlated_pairs


def to_labels(specification: Specification, nodes: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Convert the nodes' `[..., free entries]` values to labelled values in the user's units."""
    batch = np.broadcast_shapes(*(np.shape(values)[:-1] for values in nodes.values()))

    def whole(node: Node) -> np.ndarray:
        return np.broadcast_to(whole_node(node, nodes), (*batch, len(node.laws)))

    labelled: dict[str, np.ndarray] = {}
    for node, labels in specification.labelled_nodes:
        labelled.update(zip(labels, np.moveaxis(whole(node), -1, 0), strict=True))
    for predictor in specification.all_predictors:
        values = whole(node := predictor.node)
        if node.sds:
            values = values * (whole(node.sds) @ node.owners + (1 - node.owners.sum(axis=0)))
        values = (values + predictor.location) @ predictor.basis.T
        labelled.update(zip(predictor.labels, np.moveaxis(values, -1, 0), strict=True))
    for factor in specification.factors:
        root = factor.basis @ dense_scale(whole(factor.sd), whole(factor.cor), factor.blocks)
        sds = np.linalg.norm(root, axis=-1)
        unit = root / sds[..., None]
        pairs = correlated_pairs(factor.blocks)
        correlations = [(unit[..., i, :] * unit[..., j, :]).sum(-1) for i, j in pairs]
        labelled.update(zip(factor.labels, [*np.moveaxis(sds, -1, 0), *correlations], strict=True))
    for label, value in constants(specification).items():
        labelled[label] = np.full(batch, value)
    return {label: labelled[label] for label in specification.labels}


def free_nodes(specification: Specification, values: Any) -> dict[str, np.ndarray]:
    """Extract the population nodes from a mapping or named tuple of the joint's values."""
    given = values._asdict() if hasattr(values, "_asdict") else values
    nodes = {}
    for node in (node for node in specification.nodes if node.free):
        found = isinstance(given, Mapping) and node.name in given
        if not found or np.shape(given[node.name])[-1:] != (len(node.free),):
            raise InputError(
                f"These values need a node '{node.name}' whose last axis has length "
                f"{len(node.free)}. Give them as model.joint or model.pinned draws them."
            )
        nodes[node.name] = np.asarray(given[node.name])
    return nodes


def whole_node(node: Node, nodes: Mapping[str, Any]) -> np.ndarray:
    """Return a node's free entries with its constants put back."""
    free = np.asarray(nodes[node.name]) if node.free else np.zeros(0)
    values = np.zeros((*free.shape[:-1], len(node.laws)))
    values[...] = [law.arguments[0] if law.is_constant else 0 for law in node.laws]
    values[..., node.free] = free
    return values


def constants(specification: Specification) -> dict[str, float]:
    """Return the value of each label that a constant prior holds fixed."""
    return {
        label: law.arguments[0]
        for node, labels in specification.labelled_nodes
        for label, law in zip(labels, node.laws, strict=True)
        if law.is_constant
    }


def dense_scale(
    sds: np.ndarray, partials: np.ndarray, blocks: tuple[tuple[int, ...], ...]
) -> np.ndarray:
    """Return the `[..., K, K]` Cholesky factor of the effects' covariance."""
    entries = scale_triangle(
        list(np.moveaxis(sds, -1, 0)), list(np.moveaxis(partials, -1, 0)), blocks
    )
    flat = np.stack(np.broadcast_arrays(*(entry for row in entries for entry in row)), axis=-1)
    return flat.reshape(*sds.shape, sds.shape[-1])


def from_labels(specification: Specification, given: Any) -> dict[str, np.ndarray]:
    """Convert labelled values to whole nodes, constants included.

    Each factor gets a triangular root of its covariance in place of its sds and correlations.
    The weights of smooths are taken as given, so their sds are 1.
    """
    values = _checked(specification, given)
    nodes = {
        node.name: np.array([values[label] for label in labels])
        for node, labels in specification.labelled_nodes
        if node.kind in ("df", "loading")
    }
    for factor in specification.factors:
        if factor.df and not values[factor.df_label] > 0:
            raise InputError(f"'{factor.df_label}' must be above 0.")
    for predictor in specification.all_predictors:
        if sds := predictor.node.sds:
            nodes[sds.name] = np.ones(len(sds.laws))
        own = np.array([values[label] for label in predictor.labels])
        low, high = LINKS[predictor.link].range
        if not predictor.design and not (low < own[0] < high or (own[0], high) == (0, 1)):
            raise InputError(
                f"'{predictor.name}' must lie between {low:g} and {high:g}, not {own[0]:g}."
            )
        nodes[predictor.node.name] = np.linalg.solve(predictor.basis, own) - predictor.location
    for factor in specification.factors:
        root = np.linalg.solve(factor.basis, covariance_root(factor, values))
        nodes[factor.node_name] = np.linalg.qr(root.T).R.T
    return nodes


def _checked(specification: Specification, given: Any) -> dict[str, float]:
    labels = specification.labels
    try:
        values = constants(specification) | {key: float(value) for key, value in given.items()}
    except AttributeError, TypeError, ValueError:
        raise InputError("parameters must map each of model.labels to one number.") from None
    for key, value in values.items():
        if key not in labels:
            raise InputError(f"The model has no parameter '{key}'. {choices(key, labels)}")
        if not np.isfinite(value):
            raise InputError(f"'{key}' must be a finite number, not {value}.")
    if absent := [label for label in labels if label not in values]:
        raise InputError(f"parameters has no value for {some(absent)}. Give every label one.")
    return values


def covariance_root(factor: Factor, values: Mapping[str, Any]) -> np.ndarray:
    """Return a `[..., K, K]` root of the effects' covariance, from each label's `[...]` values."""
    size = len(factor.effects)
    sds = np.stack([values[label] for label in factor.labels[:size]], axis=-1)
    if (sds < 0).any():
        label = factor.labels[sds.argmin() % size]
        raise InputError(f"'{label}' is a standard deviation, so not negative.")
    correlation = np.eye(size) + np.zeros((*sds.shape, size))
    for (i, j), label in zip(correlated_pairs(factor.blocks), factor.labels[size:], strict=True):
        correlation[..., i, j] = correlation[..., j, i] = values[label]
    spectrum, axes = np.linalg.eigh(correlation)
    if spectrum.min() < -1e-10:
        raise InputError(
            f"No effects can have these values of cor_{factor.name} together: they do not form a "
            "correlation matrix. Move them towards zero."
        )
    # The symmetric root moves smoothly from draw to draw, which eigenvectors alone do not.
    return sds[..., None] * (axes * np.sqrt(spectrum.clip(0))[..., None, :]) @ axes.swapaxes(-1, -2)


def label_ranges(specification: Specification) -> dict[str, tuple[float, float]]:
    """Return the range of values that each label can have under any prior."""
    kinds = {"sd": (0, np.inf), "df": (0, np.inf), "cor": (-1, 1)}
    ranges: dict[str, tuple[float, float]] = {
        label: kinds.get(node.kind, (-np.inf, np.inf))
        for node, labels in specification.labelled_nodes
        for label in labels
    }
    ranges |= {p.name: LINKS[p.link].range for p in specification.predictors if not p.design}
    return {label: ranges[label] for label in specification.labels}


def without_priors(specification: Specification) -> Specification:
    """Return the model with each prior flat over its parameter's whole range. Constants stay."""
    ranges = label_ranges(specification)
    return specification.with_laws(
        lambda label, law: (
            law if law.is_constant else PriorSpec("flat", ranges[label], ranges[label])
        )
    )
