"""What an effect law must say of itself, for fitting, simulating and predicting to follow it.

A law other than the normal is a `ScaleMixture` or a `SingleEffect`. Those are the two kinds over
which a population mean can be integrated with one more axis of nodes.

In NumPy, `roots` is `[S, K, K]`: a root of the effects' scale matrix at each of S draws. `df` is
`[S]`, or None for a law with no `df_prior`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from tfp_augbeta.errors import InputError, some

type Tensor = Any


class Scale(Protocol):
    """The parameters of one factor's law in the joint distribution, as tensors.

    Attributes
    ----------
    scale
        The lower Cholesky factor, as rows of `[..., 1]` entries.
    df
        `[..., 1]`, if the law has a `df_prior`.
    """

    scale: Any
    df: Tensor

    def precision(self) -> Any:
        """Return the lower half of the inverse of the scale matrix."""

    def normal_terms(self, effects: Tensor) -> tuple[Tensor, Tensor]:
        """Return each level's squared Mahalanobis distance, and the normal law's log constant."""

    def normal_draws(self, n: Tensor, seed: Any) -> Tensor:
        """Draw `[n, ..., K, levels]` normal effects with this scale."""


class EffectLaw(ABC):
    """The distribution of one level's K effects.

    Attributes
    ----------
    df_prior
        The default prior of the law's degrees of freedom, if it has any. Their label is `df_` and
        the factor's name.
    symmetric
        Whether an effect and its negative are equally likely.
    heavy_tailed
        Whether exp(effect) has no mean. Predictions under a log link are then medians, and the
        normal stand-in follows `precision_shares`.
    """

    df_prior: str | None = None
    symmetric = True
    heavy_tailed = False

    @abstractmethod
    def level_log_prob(self, given: Scale, effects: Tensor) -> Tensor:
        """Return the `[..., levels]` log densities of `[..., K, levels]` effects."""

    @abstractmethod
    def sample(self, given: Scale, n: Tensor, seed: Any) -> Tensor:
        """Draw `[n, ..., K, levels]` effects for the joint distribution."""

    def draw(self, roots: np.ndarray, df: Any, random: np.random.Generator) -> np.ndarray:
        """Draw one new level's `[S, K]` effects for a prediction."""
        return np.einsum("skl,sl->sk", roots, random.standard_normal(roots.shape[:2]))

    def at_scores(self, roots: np.ndarray, df: Any, scores: np.ndarray) -> np.ndarray:
        """Turn `[people, K + 1]` standard normal scores into `[people, S, K]` effects."""
        return np.einsum("skl,pl->psk", roots, scores[:, :-1])

    def precision_shares(self, df: Any, squares: np.ndarray, size: int) -> np.ndarray:
        """Return the share of the scale's precision that each level's normal stand-in has.

        `squares` is each level's expected squared Mahalanobis distance, over its `size` effects.
        """
        return np.ones_like(squares)

    def check(self, factor: str, effects: Sequence[str], link: str) -> None:
        """Refuse effects that cannot have this law. `link` is that of the first one's parameter."""
        return

    def describe(self, factor: str, parameter: str, sd_label: str) -> str | None:
        """Return a sentence for the printed model, if the law needs one."""
        return None


class ScaleMixture(EffectLaw):
    """Normal effects, all of a level's being multiplied by one positive variable."""

    @abstractmethod
    def widening(self, df: Any, scores: np.ndarray | float) -> np.ndarray:
        """Return that variable, as a monotone function of a standard normal score."""

    def draw(self, roots: np.ndarray, df: Any, random: np.random.Generator) -> np.ndarray:
        normal = super().draw(roots, df, random)
        return normal * self.widening(df, random.standard_normal(len(roots)))[:, None]

    def at_scores(self, roots: np.ndarray, df: Any, scores: np.ndarray) -> np.ndarray:
        return super().at_scores(roots, df, scores) * self.widening(df, scores[:, -1:])[..., None]


class SingleEffect(EffectLaw):
    """One intercept with any distribution that its sd determines."""

    @abstractmethod
    def quantile(self, sd: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return the effect that has the rank of each standard normal score."""

    @abstractmethod
    def log_mean_exp(self, sd: np.ndarray) -> np.ndarray:
        """Return the logarithm of the mean of exp(effect)."""

    def steepness(self, sd: np.ndarray) -> np.ndarray:
        """Return about twice the slope of `quantile`, which sets the nodes that it needs."""
        return 2 * sd

    def draw(self, roots: np.ndarray, df: Any, random: np.random.Generator) -> np.ndarray:
        return self.quantile(roots[:, 0], random.standard_normal(roots.shape[:2]))

    def at_scores(self, roots: np.ndarray, df: Any, scores: np.ndarray) -> np.ndarray:
        return self.quantile(roots[:, 0], scores[:, :1, None])

    def check(self, factor: str, effects: Sequence[str], link: str) -> None:
        if len(effects) > 1 or not effects[0].endswith(":Intercept"):
            raise InputError(
                f"A {type(self).__name__.lower()} effect is a single intercept, and '{factor}' has "
                f"{some(effects)}. Keep one (1 | {factor}), or leave the effects normal."
            )
