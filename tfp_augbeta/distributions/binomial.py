"""The binomial and beta-binomial distributions, for successes in a known number of trials.

Each takes its density from two independent counts, Poisson or negative binomial, given their sum.
"""

from typing import Any

from tfp_augbeta.backend.runtime import Tensor, tf, tfd, tfp
from tfp_augbeta.distributions.base import Prepared, ResponseDistribution, in_float64, is_count
from tfp_augbeta.distributions.beta import Beta
from tfp_augbeta.distributions.counts import NegativeBinomial2, Poisson
from tfp_augbeta.distributions.special import saturated_poisson
from tfp_augbeta.distributions.stock import Unprepared

_TERMS_AT_ONCE = 250_000  # A tail is summed in chunks of this size, which bounds its memory.


class Binomial(ResponseDistribution):
    """The binomial distribution, with a log density that stays accurate over many trials.

    Parameters
    ----------
    mean
        The probability of a success; `mean()` is `trials` times that.
    trials
        A whole number of at least 1.
    mean_complement
        `1 - mean`, for callers who have it more exactly than the subtraction would give it.
    """

    def __init__(
        self,
        mean: Tensor,
        trials: Tensor,
        *,
        mean_complement: Tensor | None = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Binomial",
    ):
        super().__init__(dict(locals()), ("mean", "trials", "mean_complement"))

    def supports(self, y: Tensor) -> Tensor:
        return is_count(y) & (y <= self._value("trials"))

    def prepare(self, y: Tensor) -> Prepared:
        y, trials = tf.where(self.supports(y), y, tf.zeros_like(y)), self._value("trials")
        rest = trials - y
        return y, rest, saturated_poisson(y) + saturated_poisson(rest) - saturated_poisson(trials)

    def _part(self, count: Tensor, share: Tensor) -> Tensor:
        """Compute the log density of the successes or of the failures, less its saturated term."""
        return Poisson(self._value("trials") * share).prepared_log_prob((count, 0))

    def prepared_log_prob(self, prepared: Prepared) -> Tensor:
        y, rest, constant = prepared
        parts = self._part(y, self._value("mean")) + self._part(rest, self._complement("mean"))
        return constant + parts

    def log_prob_of_zero(self) -> Tensor:
        """Compute log P(y = 0), keeping its relative accuracy when it is near 0."""
        mean, half = self._value("mean"), tf.constant(0.5, self.dtype)
        small = tf.math.log1p(-tf.minimum(mean, half))
        large = tf.math.log(tf.minimum(self._complement("mean"), half))
        return self._value("trials") * tf.where(mean < half, small, large)

    def sample_above_zero(self, shape: Tensor, seed: Any) -> Tensor:
        return Unprepared(self).sample_above_zero(shape, seed)

    def _tail(self, y: Tensor, upper: bool) -> Tensor:
        """Compute P(count > y) if `upper`, and otherwise P(count <= y)."""
        y, trials = in_float64(y, self._value("trials"))
        inside = self._inner_tail(tf.minimum(tf.floor(tf.maximum(y, 0)), trials - 1), upper)
        first = tf.constant(float(upper), tf.float64)
        tail = tf.where(y < 0, first, tf.where(y >= trials, 1 - first, inside))
        return tf.cast(tail, self.dtype)

    def _inner_tail(self, y: Tensor, upper: bool) -> Tensor:
        mean, complement = in_float64(self._value("mean"), self._complement("mean"))
        rest = tf.cast(self._value("trials"), y.dtype) - y
        return tfp.math.betainc(*((y + 1, rest, mean) if upper else (rest, y + 1, complement)))

    def _cdf(self, y: Tensor) -> Tensor:
        return self._tail(y, upper=False)

    def _survival_function(self, y: Tensor) -> Tensor:
        return self._tail(y, upper=True)

    def _mean(self) -> Tensor:
        return self._over_batch(self._value("trials") * self._value("mean"))

    def _variance(self) -> Tensor:
        return self._mean() * self._complement("mean")

    def _sample_n(self, n: Tensor, seed: Any = None) -> Tensor:
        chance = self._over_batch(self._value("mean"))
        return tfd.Binomial(self._value("trials"), probs=chance).sample(n, seed=seed)

    def _default_event_space_bijector(self) -> None:
        return None

    def _rules(self) -> dict[str, Tensor]:
        return super()._rules() | {"`mean` must be below 1": self._complement("mean") > 0}


class BetaBinomial(Binomial):
    """A binomial distribution whose success probability is Beta distributed.

    Parameters
    ----------
    mean, precision, mean_complement
        As for `Beta`.
    trials
        As for `Binomial`.
    """

    def __init__(
        self,
        mean: Tensor,
        precision: Tensor,
        trials: Tensor,
        *,
        mean_complement: Tensor | None = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "BetaBinomial",
    ):
        tensors = ("mean", "precision", "trials", "mean_complement")
        ResponseDistribution.__init__(self, dict(locals()), tensors)

    def _part(self, count: Tensor, share: Tensor) -> Tensor:
        law = NegativeBinomial2(self._value("trials") * share, self._value("precision") * share)
        return law.prepared_log_prob((count, 0))

    def prepared_log_prob(self, prepared: Prepared) -> Tensor:
        whole = self._part(self._value("trials"), tf.ones([], self.dtype))
        return super().prepared_log_prob(prepared) - whole

    def log_prob_of_zero(self) -> Tensor:
        return self.prepared_log_prob(self.prepare(tf.zeros([], self.dtype)))

    def _inner_tail(self, y: Tensor, upper: bool) -> Tensor:
        """Compute a tail probability, which has no closed form, by summing the shorter side."""
        shape = tf.broadcast_dynamic_shape(tf.shape(y), self.batch_shape_tensor())
        given = self._value("mean"), self._complement("mean"), self._value("precision")
        y, *parameters, trials = (
            tf.reshape(tf.broadcast_to(part, shape), [-1])
            for part in in_float64(y, *given, self._value("trials"))
        )
        above = 2 * (y + 1) > trials
        sizes = tf.where(above, trials - y, y + 1)
        ends = tf.cumsum(sizes)

        def add(first: Tensor, sums: Tensor) -> tuple[Tensor, Tensor]:
            terms = tf.range(first, tf.minimum(first + _TERMS_AT_ONCE, ends[-1]))
            owners = tf.searchsorted(ends, terms, side="right")
            mean, complement, precision, n, flip, end = (
                tf.gather(part, owners) for part in (*parameters, trials, above, ends)
            )
            law, step = (
                BetaBinomial(mean, precision, n, mean_complement=complement),
                end - terms - 1,
            )
            each = law.prob(tf.where(flip, n - step, step))
            added = tf.math.unsorted_segment_sum(each, owners, tf.size(sums))
            return first + _TERMS_AT_ONCE, sums + tf.reshape(added, tf.shape(sums))

        start = tf.zeros([], tf.float64), tf.zeros_like(y)
        sums = tf.while_loop(lambda first, _: first < tf.reduce_sum(sizes), add, start)[1]
        tail = tf.where(tf.equal(above, upper), sums, 1 - sums)
        return tf.reshape(tf.clip_by_value(tail, 0, 1), shape)

    def _variance(self) -> Tensor:
        precision = self._value("precision")
        return super()._variance() * (precision + self._value("trials")) / (precision + 1)

    def _sample_n(self, n: Tensor, seed: Any = None) -> Tensor:
        chance_seed, count_seed = tfp.random.split_seed(seed)
        mean, complement = self._over_batch(self._value("mean")), self._complement("mean")
        chances = Beta(mean, self._value("precision"), mean_complement=complement)
        law = tfd.Binomial(self._value("trials"), probs=chances.sample(n, seed=chance_seed))
        return law.sample(seed=count_seed)
