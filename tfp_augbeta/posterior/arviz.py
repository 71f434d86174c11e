"""Convert a posterior to ArviZ's format."""

from typing import Any

import numpy as np

from tfp_augbeta.posterior.record import Posterior
from tfp_augbeta.spec.dataset import Dataset
from tfp_augbeta.spec.records import Specification


def to_arviz(
    posterior: Posterior, specification: Specification, dataset: Dataset, rows: Any
) -> Any:
    """Build a DataTree in which a label such as `b_mean[age]` is one entry of variable `b_mean`."""
    from arviz_base import from_dict

    members: dict[str, dict[str, np.ndarray]] = {}
    for label, values in posterior.values.items():
        name, _, entry = label.partition("[")
        members.setdefault(name.replace("/", "_"), {})[entry[:-1]] = values
    variables, dims, coords = {}, {}, {}
    for name, entries in members.items():
        variables[name] = entries[""] if "" in entries else np.stack(list(entries.values()), -1)
        if "" not in entries:
            dims[name], coords[f"{name}_term"] = [f"{name}_term"], list(entries)
    groups = {"posterior": variables}
    if posterior.statistics:
        groups["sample_stats"] = posterior.statistics
    if dataset.y is not None:
        groups["observed_data"] = {"y": specification.response.write(dataset.y)}
        dims["y"], coords["row"] = ["row"], _plain(rows)
    effects = {}
    for factor, grouping in zip(specification.factors, dataset.groupings, strict=True):
        name = factor.node_name
        effects[name] = posterior.effects()[factor.name]
        dims[name] = [f"{name}_level", f"{name}_effect"]
        coords |= dict(
            zip(dims[name], (_plain(grouping.levels), list(factor.effects)), strict=True)
        )
    if effects:
        groups["group_effects"] = effects
    tree = from_dict(groups, coords=coords, dims=dims, check_conventions=False)
    if effects:
        kept = tree["group_effects"].to_dataset()
        tree["group_effects"] = kept.assign_coords(draw=kept["draw"] * posterior.effect_step)
    return tree


def _plain(index: Any) -> list[Any]:
    return [":".join(map(str, key)) if isinstance(key, tuple) else key for key in index]
