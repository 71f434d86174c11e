"""Save a fit to one file, and read it back. docs/files.md describes the format."""

import json
import os
import platform
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import distributions
from typing import Any

import numpy as np

from tfp_augbeta import __version__
from tfp_augbeta.errors import InputError
from tfp_augbeta.posterior.fitted import Fitted, Rows
from tfp_augbeta.posterior.record import Posterior
from tfp_augbeta.spec.dataset import read_dataset
from tfp_augbeta.spec.records import Specification
from tfp_augbeta.spec.selection import select_for
from tfp_augbeta.storage import container, frames
from tfp_augbeta.storage.absent import with_family, with_priors
from tfp_augbeta.storage.allowed import check_formulas
from tfp_augbeta.storage.container import Members
from tfp_augbeta.storage.format1 import POSTERIOR, VERSION
from tfp_augbeta.storage.migrations import upgrade
from tfp_augbeta.storage.sharing import check_shareable, for_sharing
from tfp_augbeta.storage.values import UnknownContentError, attributes, written_fields

FORMAT = "tfp-augbeta fit"
_LIBRARIES = ("numpy", "pandas", "scipy", "formulaic", "tensorflow", "tensorflow-probability")


@dataclass(frozen=True, eq=False)
class SavedPosterior(Posterior):
    """A loaded posterior keeps the file's header as `origin`: `seed`, `versions` and `sha256`."""

    origin: dict[str, Any] = field(default_factory=dict)


def save(
    fit: Fitted, path: str | os.PathLike[str], data: bool = True, *, subject: str | None = None
) -> None:
    """Write the fit to one file, which `ab.load` opens. A failure leaves the path as it was.

    Parameters
    ----------
    data
        Whether to include the columns that the model uses, the index and the groups' effects.
        False writes a file for sharing, which holds no individual's rows, ids or effects.
    subject
        For such a file, the column or grouping factor whose levels are the people, or "row". If
        left out, the model is refused if it could single out a person by any reading of the data.
    """
    if not isinstance(data, bool | np.bool_):
        raise InputError(f"data must be True or False, not {type(data).__name__}.")
    specification, posterior = fit.specification, fit.posterior
    header = {"seed": posterior.details.get("seed"), "versions": _versions()}
    header |= posterior.origin if isinstance(posterior, SavedPosterior) else {}
    members: Members = {}
    if fit.rows:
        names = [*select_for(specification, fit.data).rows]
        if specification.hazard and specification.hazard.dropout.end:
            names.append(specification.hazard.dropout.end)
        table = fit.data.loc[:, fit.data.columns.isin(names)]
        packed = container.pack("data", frames.take_apart(table))
        header["sha256"] = container.digest("data", packed)
        if data:
            members = packed | container.pack("effects", _effects(fit))
        else:
            check_shareable(specification, fit.rows, subject)
    if not data:
        specification = for_sharing(specification, fit.rows)
    header |= {"format": FORMAT, "version": VERSION, "has_data": bool(members)}
    content = written_fields(POSTERIOR, posterior)
    members = {
        "header.json": json.dumps(header, indent=1).encode(),
        **container.pack("model", specification),
        **container.pack("posterior", content | {"log_weights": posterior.log_weights()}),
        **members,
    }
    _restore(members, header, trust=True)  # What could not be loaded is refused now.
    container.write(path, members)


def _versions() -> dict[str, str]:
    found = {name: d.version for name in _LIBRARIES for d in distributions(name=name)}
    return {"tfp-augbeta": __version__, "python": platform.python_version(), **found}


def _effects(fit: Fitted) -> dict[str, Any]:
    draws = fit.posterior.effects()
    return {
        factor.name: {"levels": frames.index_parts(grouping.levels), "draws": draws[factor.name]}
        for factor, grouping in zip(fit.specification.factors, fit.dataset.groupings, strict=True)
        if factor.name in draws
    }


def read_fit(
    path: str | os.PathLike[str], *, family: Any = None, priors: Any = None, trust: bool = False
) -> Fitted:
    """Read and check a file that `save` wrote. The keywords are those of `ab.load`."""
    try:
        members = container.read(path)
        header = json.loads(members["header.json"])
        if header["format"] != FORMAT or header["version"] < 1:
            raise ValueError("it has another format")
        if header["version"] > VERSION:
            raise UnknownContentError(f"format {header['version']}")
        fit = _restore(upgrade(members, header["version"]), header, trust is True)
    except InputError as error:
        raise InputError(f"Cannot load '{path}'. {error}") from None
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read '{path}': {error.strerror}. Check the path.") from None
    except UnknownContentError as error:
        raise InputError(
            f"'{path}' was saved by a newer tfp-augbeta: version {__version__} does not know its "
            f"'{error}'. Upgrade the package."
        ) from None
    except Exception as error:  # Damage can surface as nearly any exception.
        raise InputError(
            f"'{path}' is damaged, or is not a saved fit ({type(error).__name__}: {error}). "
            "Copy it or save it again."
        ) from None
    specification = fit.specification
    if family is not None:
        specification = with_family(specification, family)
    if priors is not None:
        specification = with_priors(specification, priors)
    return Fitted(specification, fit.posterior, fit.rows)


def _restore(members: Members, header: dict[str, Any], trust: bool) -> Fitted:
    """Build and check a fit from members that are in the current format."""
    specification = container.unpack("model", members)
    _require(isinstance(specification, Specification), "it has no model")
    if not trust:
        check_formulas(specification)
    rows, effects = None, {}
    content = container.unpack("posterior", members)
    if header["has_data"]:
        _require(container.digest("data", members) == header["sha256"], "its data have changed")
        data = frames.assemble(container.unpack("data", members))
        selection = select_for(specification, data)
        rows = data, read_dataset(specification, selection)
        saved = container.unpack("effects", members)
        effects = _matched_effects(saved, specification, rows)
    content["log_weights"] = partial(np.asarray, content["log_weights"])
    posterior = SavedPosterior(
        **attributes(POSTERIOR, content), effects=partial(dict, effects), origin=header
    )
    _check_draws(posterior, specification)
    return Fitted(specification, posterior, rows)


def _matched_effects(
    saved: dict[str, Any], specification: Specification, rows: Rows
) -> dict[str, np.ndarray]:
    """Match the saved effects to the groups by label, so that the levels' order cannot matter."""
    effects = {}
    for factor, grouping in zip(specification.factors, rows[1].groupings, strict=True):
        if factor.name in saved:
            levels, draws = (
                frames.index_from(saved[factor.name]["levels"]),
                saved[factor.name]["draws"],
            )
            order = levels.get_indexer(grouping.levels)
            whole = draws.shape[2:] == (len(levels), len(factor.effects))
            _require(whole and order.min() >= 0, "its effects are not those of its groups")
            effects[factor.name] = draws.take(order, axis=2)
    return effects


def _check_draws(posterior: Posterior, specification: Specification) -> None:
    labels = set(specification.labels)
    _require(set(posterior.values) == labels, "its draws are not those of its model")
    _require(set(posterior.point) in (set(), labels), "its estimates are not those of its model")
    shapes = {draws.shape for draws in posterior.values.values()}
    _require([len(shape) for shape in shapes] == [2], "its draws differ in number")


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
