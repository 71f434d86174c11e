"""The laws behave as ordinary TFP distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tfp_augbeta import distributions as laws
from tfp_augbeta.backend.runtime import tf, tfd

COLUMN, ROW = np.array([[0.2], [0.7]]), np.array([2.0, 5.0, 9.0])
SEED = [1, 2]
BATCHES = {
    "beta": (laws.Beta(COLUMN, ROW), 0.4),
    "rectangular": (laws.BetaRectangular(0.3, ROW, COLUMN), 0.4),
    "poisson": (laws.Poisson(COLUMN * ROW), 3.0),
    "nb2": (laws.NegativeBinomial2(COLUMN, ROW), 3.0),
    "nb1": (laws.NegativeBinomial1(ROW, COLUMN), 3.0),
    "augmented": (laws.BoundaryAugmented(laws.Beta(0.3, ROW), COLUMN, 0.1), 0.4),
    "augmented stock": (laws.BoundaryAugmented(tfd.Beta(ROW, ROW), one=COLUMN), 0.4),
    "zero-inflated": (laws.ZeroInflated(laws.Poisson(ROW), COLUMN), 0.0),
    "hurdle": (laws.Hurdle(laws.NegativeBinomial2(3.0, ROW), COLUMN), 3.0),
    "hurdle stock": (laws.Hurdle(tfd.Poisson(ROW), COLUMN), 3.0),
}
each_law = pytest.mark.parametrize(("law", "y"), BATCHES.values(), ids=BATCHES)


@each_law
def test_batch_shapes(law, y):
    assert law.batch_shape == law.batch_shape_tensor().numpy().tolist() == [2, 3]
    for value in (law.log_prob(y), law.cdf(y), law.mean(), law.variance(), law.stddev()):
        assert (value.shape, value.dtype) == ([2, 3], tf.float64)
    draws = law.sample(4000, seed=SEED).numpy()
    assert (np.abs(draws.mean(0) - law.mean()) < 4.5 * law.stddev() / 4000**0.5).numpy().all()
    # One noise draw shared across the batch would correlate its members.
    assert np.abs(np.corrcoef(draws.reshape(4000, 6).T) - np.eye(6)).max() < 4.5 / 4000**0.5


@each_law
def test_slicing_and_copying(law, y):
    whole = law.log_prob(y).numpy()
    for index in (1, (slice(None), 2), (..., slice(1, None)), (0, None)):
        assert_allclose(law[index].log_prob(y), whole[index], strict=True)
    assert_allclose(law.copy(validate_args=True).log_prob(y), whole)
    assert_allclose(law[1].copy()[2].log_prob(y), whole[1, 2])


def test_copy_takes_new_parameters():
    assert float(laws.Beta(0.2, 5.0).copy(mean=0.75).mean()) == 0.75


@each_law
def test_inside_stock_wrappers(law, y):
    whole, cells = law.log_prob(y).numpy(), np.full((2, 3), y)
    independent = tfd.Independent(law, 1)
    assert_allclose(independent.log_prob(cells), whole.sum(1))
    assert_allclose(independent[1].log_prob(cells[1]), whole[1].sum())
    assert_allclose(tfd.Sample(law, 4).log_prob(np.full(4, y)), 4 * whole)
    wide = tfd.BatchBroadcast(law, to_shape=[5, 2, 3])
    assert_allclose(wide.log_prob(y)[4], whole)
    assert wide.sample(seed=SEED).shape == [5, 2, 3]
    mixture = tfd.MixtureSameFamily(tfd.Categorical(logits=np.zeros(3)), law)
    assert_allclose(mixture.prob(y), np.exp(whole).mean(1))
    assert mixture.sample(7, seed=SEED).shape == [7, 2]
    assert_allclose(tfd.Masked(law, [True, False, True]).log_prob(y), whole * [1, 0, 1])
    assert_allclose(tfd.JointDistributionNamed({"y": law}).log_prob({"y": cells}), whole)


def test_variables_stay_live():
    mean = tf.Variable(0.3)
    law = laws.BoundaryAugmented(laws.Beta(mean, 5.0), zero=0.1)
    with tf.GradientTape() as tape:
        value = law.log_prob([0.0, 0.6])
    assert [float(slope) > 0 for slope in tape.gradient(value, law.trainable_variables)] == [True]
    mean.assign(0.5)
    assert float(law.mean()) == pytest.approx(0.45)


def test_numpy_and_integer_parameters_take_the_width_of_a_tensor():
    law = laws.NegativeBinomial2(np.array([3.0]), tf.constant(2.0))
    assert law.dtype == tf.float32
    assert_allclose(law.log_prob(1), laws.NegativeBinomial2(tf.constant(3), 2).log_prob(1))


@pytest.mark.parametrize(
    ("maker", "arguments", "name"),
    [
        (laws.Beta, (1.0, 5.0), "mean"),
        (laws.Beta, (0.5, 0.0), "precision"),
        (laws.BetaRectangular, (0.5, 5.0, 1.0), "alpha"),
        (laws.Poisson, (-1.0,), "mean"),
        (laws.NegativeBinomial2, (1.0, 0.0), "shape"),
        (laws.NegativeBinomial1, (1.0, np.nan), "dispersion"),
        (laws.BoundaryAugmented, (laws.Beta(0.5, 5.0), 0.6, 0.6), "zero"),
        (laws.Hurdle, (laws.Poisson(0.5), 1.5), "zero"),
    ],
)
def test_validate_args_names_the_parameter(maker, arguments, name):
    with pytest.raises(tf.errors.InvalidArgumentError, match=name):
        maker(*arguments, validate_args=True).log_prob(0.0)
