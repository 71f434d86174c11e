"""This module defines `Model`, which joins formulas, a family and priors to some data."""

import os
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from copy import replace
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from tfp_augbeta.analysis.counts.moments import moments
from tfp_augbeta.analysis.counts.probability import probability
from tfp_augbeta.analysis.simulation import simulate
from tfp_augbeta.errors import FitWarning, InputError, choices
from tfp_augbeta.families.builtin import find_family
from tfp_augbeta.families.record import Family
from tfp_augbeta.fit import Fit
from tfp_augbeta.inference.progress import reporting
from tfp_augbeta.inference.settings import check_settings
from tfp_augbeta.joint.layout import Capacity, capacity_for
from tfp_augbeta.posterior.fitted import Rows, frame_of, require_rows
from tfp_augbeta.spec.build import specify
from tfp_augbeta.spec.columns import as_frame
from tfp_augbeta.spec.dataset import Dataset, read_dataset
from tfp_augbeta.spec.describe import describe, prior_table
from tfp_augbeta.spec.labelled import free_nodes, to_labels
from tfp_augbeta.spec.records import Specification
from tfp_augbeta.spec.schedule import Dropout
from tfp_augbeta.spec.selection import select_for
from tfp_augbeta.spec.weak_spots import weak_spots

if TYPE_CHECKING:
    from tfp_augbeta.joint.view import PlainView


class Model:
    """Describe a mixed model of a bounded score or a count.

    Parameters
    ----------
    formula
        The response and the mean's terms, such as `"y ~ trt * time + (1 | id)"`.
    data
        One row for each observation. Rows with a missing value in a column that the model uses
        are dropped and counted. Without the response's column, the model can only simulate.
    family
        "beta", "beta_rectangular", "ordered_beta", "poisson", "nb1", "nb2", "binomial",
        "beta_binomial", or a `Family`.
    bounds
        The ends of a score's scale; (0, 1) if left out. Each bound that occurs gets a mass.
    resolution
        The step that scores were rounded to. If left out, it is read from the data where the
        precision has group effects; 0 gives the plain density.
    hurdle
        For counts, `zero` is then P(y = 0) and the family's law is cut off below 1. Without it,
        a formula for `zero` adds extra zeros to the family's own.
    trials
        For a binomial family: the column that has each row's number of trials, or one number.
    group_distribution
        `{"id": "student"}` gives the effects of `id` heavy tails. `{"id": "gamma"}` makes its one
        intercept the logarithm of a gamma variable with mean 1. Effects are otherwise "normal".
    dropout
        A `Dropout`, to model leaving the study together with the response.
    links
        Such as `{"mean": "probit", "one": "cloglog"}`.
    priors
        "paper", or a mapping from a class ("b", "sd", "cor"), a label's prefix or a label to text
        such as "normal(0, 10)" or to a TFP distribution, in the user's units.
    **formulas
        A formula for any other parameter, such as `precision="~ time + (1 | id)"`.

    Raises
    ------
    InputError
        For bad data or a bad formula, before TensorFlow is imported.
    """

    def __init__(
        self,
        formula: str,
        data: pd.DataFrame,
        family: str | Family | None = None,
        *,
        bounds: tuple[float, float] | None = None,
        resolution: float | None = None,
        hurdle: bool = False,
        trials: str | int | None = None,
        group_distribution: Mapping[str, str] | None = None,
        dropout: Dropout | None = None,
        links: Mapping[str, str] | None = None,
        priors: str | Mapping[str, Any] | None = None,
        **formulas: str | None,
    ):
        if "mean" in formulas:
            raise InputError("The first formula is the mean's. Remove mean=.")
        texts = {"mean": formula} | {k: v for k, v in formulas.items() if v is not None}
        data = as_frame(data)
        specification, selection = specify(
            texts,
            data,
            find_family(family),
            bounds=bounds,
            resolution=resolution,
            hurdle=hurdle,
            group_distribution=group_distribution,
            trials=trials,
            dropout=dropout,
            links=links,
            priors=priors,
        )
        self._attach(specification, (data, read_dataset(specification, selection)))

    def _attach(
        self, specification: Specification, rows: Rows | None, capacity: Capacity | None = None
    ) -> None:
        self.specification, self._rows = specification, rows
        self._capacity = capacity_for(rows[1], capacity) if rows else None

    @classmethod
    def _of(
        cls, specification: Specification, rows: Rows | None, capacity: Capacity | None = None
    ) -> Self:
        model = object.__new__(cls)
        model._attach(specification, rows, capacity)
        return model

    @property
    def data(self) -> pd.DataFrame:
        """Give a copy of the frame that the model was given, dropped rows included."""
        return frame_of(self._rows)

    @property
    def dataset(self) -> Dataset:
        return require_rows(self._rows)[1]

    moments = moments
    probability = probability

    @wraps(simulate)
    def simulate(self, parameters: Any = None, *, seed: int | None = None) -> pd.DataFrame:
        if parameters is None:
            self._require_priors()
        return simulate(self, parameters, seed=seed)

    def with_data(self, data: pd.DataFrame) -> Self:
        """Give a model with the same levels, knots, masses and priors on other rows.

        Data of about the same size run the programs that were compiled for this model.
        """
        data, specification = as_frame(data), self.specification
        return self._with_rows((data, read_dataset(specification, select_for(specification, data))))

    def _with_rows(self, rows: Rows) -> Self:
        return self._of(self.specification, rows, self._capacity)

    @property
    def labels(self) -> list[str]:
        """List the names of the parameters, as in a summary."""
        return self.specification.labels

    @property
    def priors(self) -> pd.DataFrame:
        """Tabulate each label's `prior`, what that is `on`, and whether it is the `default`."""
        return prior_table(self.specification)

    def fit(
        self,
        method: str = "nuts",
        *,
        chains: int | None = None,
        draws: int | None = None,
        warmup: int | None = None,
        thin: int | None = None,
        nodes: int | None = None,
        seed: int | None = None,
        device: str | None = None,
        dtype: str | None = None,
        progress: bool | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        batched: bool = False,
        strategy: Any = None,
    ) -> Fit[Model]:
        """Estimate the parameters. A fit with problems gives a `FitWarning`.

        Parameters
        ----------
        method
            "nuts" for the posterior, "advi" for a quick approximation that goes on to NUTS if it
            fails its checks, or "ml" for marginal maximum likelihood, which uses no prior but the
            constants.
        chains, draws, warmup
            NUTS runs 4 chains of 1,000 draws, after as long a warm-up as the posterior needs.
            ADVI makes 4,000 draws. Ctrl-C during the draws keeps those made so far.
        thin
            NUTS keeps one transition in this many. If left out it is 1, and doubles, up to 8,
            where the chains need to run longer. Giving `warmup` and `thin` fixes the length.
        nodes
            For "ml", the quadrature's nodes for each effect; 1 is the Laplace approximation. If
            left out, they are refined until the log-likelihood settles.
        seed
            Repeats the result on the same machine and versions.
        device
            "cpu", "gpu" or "tpu". If left out, NUTS uses any GPU for a large job, and all else
            runs on the CPU.
        dtype
            "float32" or "float64". If left out, float32 is used only where it agrees with float64.
        progress
            Whether to report on standard error; if left out, only in a terminal or a notebook.
        checkpoint
            A file in which NUTS saves its progress. The same call then goes on from there, to the
            same draws. A file from another model, data or settings is refused.
        batched
            Run the chains as one batch on a CPU too, as they always are on an accelerator.
        strategy
            A `tf.distribute` strategy, among whose replicas NUTS shares out the subjects.
        """
        general = method, chains, draws, warmup, thin, nodes, seed, device, dtype
        settings = check_settings(self.specification, *general, batched, strategy, checkpoint)
        self._require_response()
        self._require_priors()
        task = self.specification, self.dataset, capacity_for(self.dataset, self._capacity)
        with ExitStack() as stack:
            file = None
            if checkpoint is not None:
                from tfp_augbeta.inference.mcmc.checkpoint import fingerprints, opened

                file = stack.enter_context(opened(checkpoint, fingerprints(*task), settings))
                settings = file.settings
            report = stack.enter_context(reporting(progress))
            report("Loading TensorFlow", 0, None)
            from tfp_augbeta.inference.run import run

            posterior = run(*task, settings, report, file)
        problems = (*weak_spots(self.specification, self.dataset), *posterior.problems)
        fit: Fit[Model] = Fit(self, replace(posterior, problems=problems))
        if not fit.diagnostics.ok:
            warnings.warn(str(fit.diagnostics), FitWarning, stacklevel=2)
        return fit

    @property
    def joint(self) -> Any:
        """Give the `tfd.JointDistributionCoroutine` whose density NUTS samples, in float64."""
        self._require_priors()
        return self._view.joint

    @property
    def pinned(self) -> Any:
        """Give `joint` pinned to the observed responses and any dropout."""
        self._require_response()
        self._require_priors()
        return self._view.pinned

    def unpack(self, values: Any) -> pd.DataFrame:
        """Tabulate values of `joint` or `pinned`, with a column per label and a row per draw."""
        if isinstance(values, list | tuple) and not hasattr(values, "_asdict"):
            values = dict(zip(self.joint.dtype._fields, values, strict=False))
        labelled = to_labels(self.specification, free_nodes(self.specification, values))
        return pd.DataFrame({label: draws.ravel() for label, draws in labelled.items()})

    @cached_property
    def _view(self) -> PlainView:
        from tfp_augbeta.joint.view import PlainView

        return PlainView(self.specification, self.dataset)

    def _require_response(self) -> None:
        if self.dataset.y is None:
            name = self.specification.response.name
            advice = "It is all missing." if name in self.data else choices(name, self.data.columns)
            raise InputError(f"The data have no values of the response '{name}'. {advice}")

    def _require_priors(self) -> None:
        if not self.specification.has_priors:
            raise InputError(
                "This needs the default priors, whose scales came from data that were left out "
                "when the fit was saved with data=False. Build a new Model on your own data."
            )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_view"}

    def __repr__(self) -> str:
        return describe(self.specification, self._rows[1] if self._rows else None)
