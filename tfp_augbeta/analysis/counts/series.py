"""The series of Demétrio, Molenberghs and Verbeke for the probability of one subject's counts.

Its terms of total degree T sum to (-1)^T E[prod(rate^y / y!) sum(rate)^T / T!]. That is the Taylor
series of exp(-sum(rate)) under the expectation, so the first term left out bounds the error, even
though the series diverges whenever there is a normal effect.
"""

import numpy as np
from scipy.special import gammaln

from tfp_augbeta.analysis.counts.subject import Subject
from tfp_augbeta.errors import InputError

WORST_ERROR = 1e-4  # The series diverges, so a sum with a larger relative error bound is refused.
MOST_EVENTS = 1000  # The tables of gamma moments grow with the total count.
_MOST_DEGREE = 100  # The sum ends here even if its terms are still shrinking.
_MOST_CELLS = 20_000_000  # Terms multiply with each degree, so this bounds the work.
_REMEDY = "Use method='quadrature'."


def log_series(subject: Subject, y: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the series' `[S]` log probabilities, and the largest bound on relative error."""
    if y.sum() > MOST_EVENTS:
        raise InputError(f"The series is limited to counts that total {MOST_EVENTS:,}. {_REMEDY}")
    terms = _Terms(subject, y.astype(int))
    powers = np.zeros((1, subject.rows), int)
    first, size = (part[:, 0] for part in terms.logs(powers))
    total, rounding, cells = np.ones(len(subject)), np.finfo(float).eps * (1 + size), 0
    value, error = total, np.full(len(subject), np.inf)
    for degree in range(1, _MOST_DEGREE):
        # Each vector of the next degree arises once, by raising an entry at or before the first.
        raised = (powers[~powers[:, :row].any(axis=1)] for row in range(subject.rows))
        cells += len(powers) * subject.rows * (len(subject) + subject.rows)
        if cells > _MOST_CELLS and degree > 1:
            break
        steps = np.eye(subject.rows, dtype=int)
        powers = np.concatenate([part + step for part, step in zip(raised, steps, strict=True)])
        with np.errstate(over="ignore", invalid="ignore"):
            logs, sizes = terms.logs(powers)
            parts = np.exp(logs - first[:, None])
            term = parts.sum(axis=1)
            better = term + rounding < error
            value, error = np.where(better, total, value), np.where(better, term + rounding, error)
            total = total + (-1) ** degree * term
            rounding = rounding + np.finfo(float).eps * (parts * (1 + sizes)).sum(axis=1)
        if ((term < rounding / 10) | ~(rounding < error)).all():
            break
    if not (error < WORST_ERROR * value).all():
        where = "" if len(subject) == 1 else " at some of the fit's draws"
        raise InputError(
            f"The series' terms do not shrink to {WORST_ERROR:g} of its sum{where}. It diverges "
            f"unless the rates and the variances of the effects are small. {_REMEDY}"
        )
    return first + np.log(value), float((error / (value - error)).max())


class _Terms:
    """The series' absolute terms, indexed by the vector t that is added to the rates' powers."""

    def __init__(self, subject: Subject, y: np.ndarray):
        from tfp_augbeta.distributions import NegativeBinomial2, Poisson

        law = subject.law_with_mean(subject.fixed["mean"])
        if type(law) not in (Poisson, NegativeBinomial2) or not subject.is_log_linear():
            raise InputError(
                "The series is for Poisson and NB2 counts with no mass at zero, and group effects "
                f"on the mean alone. {_REMEDY}"
            )
        self._y, self._log_means = y, np.log(law.mean().numpy())
        self._products = subject.log_products()
        variances = 1 / np.broadcast_to(law.parameters.get("shape", np.inf), law.batch_shape)
        # Each gamma variable, by the rows that it multiplies and its variance.
        gammas = list(zip(np.eye(len(y), dtype=bool), variances.T, strict=True))
        for term in subject.gamma_terms:
            gammas += [(term.codes == n, term.root[:, 0, 0] ** 2) for n in range(term.shape[0])]
        self._gammas = [
            (rows, _log_gamma_moments(variance, y[rows].sum() + _MOST_DEGREE))
            for rows, variance in gammas
        ]

    def logs(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `[S, vectors]` log terms, and the size of their summands, which sets rounding."""
        powers = self._y + t
        lognormal = (
            np.array([((powers @ each) * powers).sum(axis=1) for each in self._products]) / 2
        )
        gamma = sum(table[:, powers[:, rows].sum(axis=1)] for rows, table in self._gammas)
        factorials = gammaln(t + 1).sum(axis=1) + gammaln(self._y + 1).sum()
        return (
            self._log_means @ powers.T + lognormal + gamma - factorials,
            np.abs(self._log_means) @ powers.T + lognormal + gamma + factorials,
        )


def _log_gamma_moments(variance: np.ndarray, most: int) -> np.ndarray:
    """Return `[S, most + 1]` values of log E[theta^n] from n = 0, for gamma theta with mean 1."""
    return np.log1p(variance[:, None] * np.arange(-1, most).clip(0)).cumsum(axis=1)
