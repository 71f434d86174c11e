"""The coroutine is the one source of the model, and an effect law is one class."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import expit, logit, ndtr
from support import count_data, count_model

import tfp_augbeta as ab
from tfp_augbeta.analysis.parameters import parameters_from
from tfp_augbeta.analysis.predict.marginal import marginal
from tfp_augbeta.analysis.predict.targets import Target
from tfp_augbeta.backend import programs
from tfp_augbeta.backend.runtime import HOST, tf
from tfp_augbeta.effect_laws import EFFECT_LAWS
from tfp_augbeta.effect_laws.base import SingleEffect
from tfp_augbeta.inference.mcmc import shards
from tfp_augbeta.inference.mcmc.chains import first_geometry
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.joint import coroutine
from tfp_augbeta.joint.response import Response

pytestmark = pytest.mark.slow
SHIFT = 0.7
# A default prior is centred on the data less any offset, so the two models need a stated one.
PRIORS = {"b": "normal(0, 10)"}


class Shifted(Response):
    """The response's node with its log mean raised, which is what an offset does."""

    @property
    def _rows(self):
        raised = self.predictors | {"mean": self.predictors["mean"] + SHIFT}
        return Response(self._structure, self._arrays, raised)._rows


def answers(model):
    """What each part of the package says of a model."""
    problem = Problem(model.specification, model.dataset, model._capacity, HOST)
    surrogate, sites, origin = first_geometry(problem)
    surrogate = surrogate._replace(mean=np.full_like(surrogate.mean, 0.2))
    sites = sites._replace(anchor=surrogate.mean)
    rest = problem.tensors((surrogate, origin, np.full((1, problem.dimension), 0.1)), "float64")
    parts = (shards.shard_of(problem, problem.arrays, sites, index, 2) for index in range(2))
    shares = [shards._share(problem.structure, problem.tensors(p, "float64"), *rest) for p in parts]
    # The subjects' order depends on their rows, so only the density and its slope in θ compare.
    nuts = model.fit(seed=1, chains=2, thin=1)
    truth = {"b_mean[Intercept]": 1, "b_mean[x]": 0.3, "sd_id[mean:Intercept]": 0.5}
    return {
        "nuts": nuts.summary()["estimate"],
        "advi": model.fit("advi", seed=1).summary()["estimate"],
        "quadrature": model.fit("ml").summary()["estimate"],
        "laplace": model.fit("ml", nodes=1).summary()["estimate"],
        "shards": sum(shares).numpy()[:, : 1 + problem.structure.size],
        "cpo": nuts.criteria(draws=500).lpml,
        "simulate": model.simulate(truth, seed=1)["y"],
    }


def test_every_method_follows_a_change_to_one_node_of_the_coroutine(monkeypatch):
    data = count_data().assign(raised=SHIFT)
    expected = answers(count_model(data, "y ~ x + offset(raised) + (1 | id)", priors=PRIORS))
    plain = coroutine.given_population

    def changed(structure, arrays, population):
        run, value = plain(structure, arrays, population), None
        while not isinstance(node := run.send(value), Response):
            value = yield node
        yield Shifted(structure, arrays, node.predictors)

    monkeypatch.setattr(coroutine, "given_population", changed)
    monkeypatch.setattr(programs, "_programs", programs._Programs(programs._MOST_TRACES))
    found = answers(count_model(data, priors=PRIORS))
    # A method that missed the change would be out by SHIFT, or for CPO by over 50.
    errors = {"nuts": 0.02, "advi": 0.02, "quadrature": 1e-3, "laplace": 1e-3, "cpo": 1}
    for part, answer in expected.items():
        np.testing.assert_allclose(found[part], answer, atol=errors.get(part, 1e-8), err_msg=part)


UNIT = np.sqrt(3) / np.pi  # The scale of a logistic distribution whose sd is 1.


class Logistic(SingleEffect):
    def level_log_prob(self, given, effects):
        scale = UNIT * given.scale[0][0]
        z = effects[..., 0, :] / scale
        return tf.math.log_sigmoid(z) + tf.math.log_sigmoid(-z) - tf.math.log(scale)

    def sample(self, given, n, seed):
        sd = given.scale[0][0][..., None]
        scores = given.normal_draws(n, seed) / sd
        return (
            UNIT
            * sd
            * (tf.math.log(tf.math.erfc(-scores / 2**0.5) / tf.math.erfc(scores / 2**0.5)))
        )

    def quantile(self, sd, scores):
        return UNIT * sd * logit(ndtr(scores))

    def log_mean_exp(self, sd):
        return -np.log(np.sinc(UNIT * sd))


@pytest.fixture
def logistic(monkeypatch):
    monkeypatch.setitem(EFFECT_LAWS, "logistic", Logistic())
    return {"group_distribution": {"id": "logistic"}}


def averaged(function, sd):
    law = stats.logistic(scale=UNIT * sd)
    return integrate.quad(lambda u: function(u) * law.pdf(u), -30 * sd, 30 * sd, points=[0])[0]


def test_a_new_effect_law_fits_and_predicts(logistic):
    model = count_model(**logistic)
    fit, nuts = model.fit("ml"), model.fit(seed=1)
    intercept, slope, sd = estimate = fit.summary()["estimate"]

    def likelihood(rows):
        eta, y = intercept + slope * rows.x.to_numpy(), rows.y.to_numpy()
        return averaged(lambda u: 1e6 * stats.poisson.pmf(y, np.exp(eta + u)).prod(), sd) / 1e6

    exact = sum(np.log(likelihood(rows)) for _, rows in model.data.groupby("id"))
    assert fit.log_likelihood == pytest.approx(exact, abs=0.01)
    assert ((nuts.summary()["estimate"] - estimate) / nuts.summary()["sd"]).abs().max() < 0.5
    new = pd.DataFrame({"x": [1.0]})
    mean = averaged(lambda u: np.exp(intercept + slope + u), sd)
    assert fit.predict(new)["estimate"].item() == pytest.approx(mean, rel=1e-6)
    first = model.data[model.data.id == 0]
    assert fit.probability(first)["estimate"].item() == pytest.approx(likelihood(first), rel=0.01)
    assert np.isfinite(nuts.criteria(draws=200).lpml)


def test_a_new_effect_law_simulates_and_averages_under_another_link(logistic):
    data = pd.DataFrame({"id": np.arange(3000).repeat(2), "n": 10**6, "y": np.arange(6000)})
    truth = {"b_mean[Intercept]": 1.0, "sd_id[mean:Intercept]": 0.8}
    model = ab.Model("y ~ (1 | id)", data, "binomial", trials="n", **logistic)
    effects = logit(model.simulate(truth, seed=1)["y"][::2] / 10**6) - 1
    assert stats.kstest(effects, stats.logistic(scale=0.8 * UNIT).cdf).pvalue > 0.01
    assert stats.kurtosis(effects) > 0.6
    target = Target(model.specification, "mean")
    given = model.dataset, parameters_from(model.specification, truth), np.arange(1)
    assert marginal(target, *given).item() == pytest.approx(
        averaged(lambda u: expit(1 + u), 0.8), 1e-5
    )
