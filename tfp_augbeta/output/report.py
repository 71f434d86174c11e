"""Write one self-contained HTML page about a fit."""

import os
from collections.abc import Mapping
from contextlib import suppress
from inspect import signature
from typing import Any

from jinja2 import Environment, PackageLoader

from tfp_augbeta import __version__
from tfp_augbeta.analysis.predict.settings import listed
from tfp_augbeta.analysis.results import Results
from tfp_augbeta.errors import InputError, choices
from tfp_augbeta.inference.settings import check_seed
from tfp_augbeta.output.equations import equations
from tfp_augbeta.output.plots.estimates import usual_times
from tfp_augbeta.output.privacy import Privacy
from tfp_augbeta.output.question import arm_and_time
from tfp_augbeta.output.sections import Section, Sections
from tfp_augbeta.posterior.summary import check_level
from tfp_augbeta.storage.files import check_writable, replacing


def write_report(
    fit: Results,
    path: str | os.PathLike[str],
    *,
    rows: bool = False,
    subject: str | None = None,
    contrasts: Any = None,
    time: str | None = None,
    title: str | None = None,
    level: float = 0.95,
    seed: int | None = None,
) -> None:
    """Write the model, priors, data, estimates, diagnostics, contrasts, checks and influence.

    Parameters
    ----------
    path
        The page takes its place only once it is complete.
    rows
        Whether to show individual rows and ids, in tables and in pictures. Without it, a
        coefficient or a contrast that could be one person's is left out.
    subject
        The column or grouping factor whose levels are the people, or "row", if that is unclear.
    contrasts
        A covariate's name, a mapping of the keywords of `fit.contrast`, or a list of those. If
        left out, the first covariate of the mean that looks like an arm.
    time
        The covariate at whose values a named contrast is taken. If left out, one that varies
        within subjects and interacts with that arm.
    title
        The page's heading.
    level
        The probability of the intervals.
    seed
        For the checks; if left out, the fit's own.
    """
    if not isinstance(rows, bool):
        raise InputError(f"rows must be True or False, not {rows!r}.")
    if rows and fit.rows is None:
        raise InputError("The fit was saved without its data, so it has no rows. Remove rows=True.")
    level, seed = check_level(level), check_seed(fit.seed if seed is None else seed)
    check_writable(path)
    specification, privacy = fit.specification, Privacy(fit, rows, subject)
    sections = Sections(fit, privacy, level, seed)
    arm, usual_time = arm_and_time(fit) if fit.rows else (None, None)
    if time is None:
        time = usual_time
    else:
        usual_times(fit, time)  # Refuses a name that is not a covariate.

    def compared(asked: Any) -> list[Section]:
        several = [asked] if isinstance(asked, Mapping) else listed(asked)
        # Averages weigh the same people equally, if a column names them.
        people = {"subject": subject} if fit.rows and subject in list(fit.data) else {}
        return [sections.contrast({**people, **_request(fit, one, time)}, time) for one in several]

    shown = compared(contrasts)
    if contrasts is None:
        with suppress(InputError):  # A guess that does not suit the model costs only its section.
            shown = compared(arm)
    pieces, bayesian = equations(specification, privacy.hidden), not fit.posterior.point
    environment = Environment(
        loader=PackageLoader("tfp_augbeta.output"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html").render(
        title=f"A model of {specification.response.name}" if title is None else title,
        fit=fit,
        specification=specification,
        equations=pieces,
        rows=rows,
        privacy=privacy,
        level=level,
        bayesian=bayesian,
        version=__version__,
        contrasts=shown,
        parameters=sections.parameters(),
        data=sections.data(time) if fit.rows else {},
        priors=sections.priors(),
        estimates=sections.estimates(pieces.numbers),
        diagnostics=sections.diagnostics(),
        checks=sections.checks() if fit.rows else {},
        influence=sections.influence() if fit.rows and bayesian else {},
    )
    with replacing(path) as stream:
        stream.write(page.encode(errors="replace"))


def _request(fit: Results, asked: Any, time: str | None) -> Mapping[str, Any]:
    """Turn one requested contrast into the keywords of `fit.contrast`."""
    if isinstance(asked, str):
        at = None if time in (None, asked) else {time: usual_times(fit, str(time))}
        asked = {"variable": asked, "at": at}
    if not (isinstance(asked, Mapping) and "variable" in asked):
        raise InputError(
            "Each of contrasts must be a name, like 'trt', or keywords, like "
            f"{{'variable': 'trt', 'kind': 'ratio'}}, not {asked!r}."
        )
    known = [name for name in signature(fit.contrast).parameters if name not in ("level", "draws")]
    for name in asked:
        if name not in known:
            raise InputError(f"A report's contrast takes no {name!r}. {choices(name, known)}")
    return asked
