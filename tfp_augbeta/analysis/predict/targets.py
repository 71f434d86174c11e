"""What is predicted, as a function of the predictors: the overall mean, or one parameter."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tfp_augbeta.analysis.parameters import law_at
from tfp_augbeta.errors import InputError, choices
from tfp_augbeta.families.links import LINKS
from tfp_augbeta.spec.records import Predictor, Specification
from tfp_augbeta.spec.response import MASSES, TRIALS

_PROBES = 16  # A target's inputs are tested at several points, so that no single one misleads.
MEDIAN = "Population median: under Student effects and a log link, the mean is infinite."


@dataclass(frozen=True, eq=False)
class Target:
    """The quantity to predict: the parameter `what`, or E[y] if None. A mass is a probability."""

    specification: Specification
    what: str | None

    def __post_init__(self) -> None:
        names = [predictor.name for predictor in self.specification.predictors]
        names += self.specification.response.atoms if self.specification.response.closed else ()
        if self.what is not None and self.what not in names:
            raise InputError(
                f"The model has no parameter {self.what!r}. {choices(self.what, names)} "
                "Leave out what= for the overall mean."
            )

    def __call__(self, predictors: Mapping[str, np.ndarray]) -> np.ndarray:
        """Evaluate the target, broadcasting over the predictors. Scores run from 0 to 1."""
        from tfp_augbeta.backend.runtime import tf
        from tfp_augbeta.distributions.links import INVERSE_LINKS

        masses = self.specification.response.masses
        if self.what is None:
            try:
                return np.asarray(law_at(self.specification, predictors).mean())
            except NotImplementedError:
                raise InputError(
                    f"The distribution of the {self.specification.family.name} family has no "
                    "mean(). Give it one, or ask for what='mean', the parameter."
                ) from None
        if self.specification.response.closed and self.what in MASSES:
            return np.asarray(law_at(self.specification, predictors).prob(MASSES[self.what]))
        if self.what in masses and len(masses) == 2:
            return np.asarray(law_at(self.specification, predictors).parameters[self.what])
        value = predictors[self.what]
        if not self.predictor.design:
            return value
        return np.asarray(INVERSE_LINKS[self.predictor.link](tf.constant(value))[0])

    @property
    def predictor(self) -> Predictor:
        """Return the predictor of the target parameter, or else that of the mean."""
        predictors = self.specification.predictors
        return next((p for p in predictors if p.name == self.what), predictors[0])

    @property
    def exponential(self) -> bool:
        """Say whether the target grows like the exponential of its own predictor."""
        return self.predictor.link == "log" and self.what not in self.specification.response.masses

    @property
    def heavy(self) -> bool:
        """Say whether Student effects make the target's population mean infinite."""
        factors = self.specification.factors
        return self.exponential and any(
            f.effect_law.heavy_tailed and self.predictor.name in f.parameters for f in factors
        )

    @property
    def share(self) -> bool:
        """Say whether the target lies between 0 and 1."""
        response = self.specification.response
        if self.what is None:
            return bool(response.bounds)
        return self.what in response.masses or LINKS[self.predictor.link].range == (0, 1)

    @cached_property
    def inputs(self) -> list[str]:
        """List the parameters that the target depends on, found numerically to suit any family."""
        return [name for name, ratio in self._ratios.items() if np.abs(ratio - 1).max() > 1e-10]

    @cached_property
    def proportional(self) -> bool:
        """Say whether the target is proportional to exp(predictor); under a hurdle it is not."""
        return bool(np.allclose(self._ratios[self.predictor.name], np.exp(0.4), rtol=1e-10))

    @cached_property
    def _ratios(self) -> dict[str, np.ndarray]:
        """Return the target's ratio after a step of 0.4 in each predictor, within any range."""
        names = [predictor.name for predictor in self.specification.predictors]
        points = np.random.default_rng(0).uniform(0.05, 0.55, (len(names), 1, _PROBES))
        steps = 0.4 * np.eye(len(names), len(names) + 1)[..., None]
        values = self(dict(zip(names, points + steps, strict=True)) | {TRIALS: np.array(10.0)})
        return dict(zip(names, values[:-1] / values[-1], strict=True))

    def in_units(self, values: np.ndarray) -> np.ndarray:
        """Rescale a score's mean from the unit interval to the response's bounds."""
        bounds = self.specification.response.bounds
        if bounds is None or self.what not in (None, "mean"):
            return values
        return bounds[0] + (bounds[1] - bounds[0]) * values
