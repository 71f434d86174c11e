"""What the plots draw, read back from their artists."""

import re
from functools import cache
from io import StringIO
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats
from true_fits import fit_at, trial, true_fit

import tfp_augbeta as ab


@cache
def counts(method="advi"):
    return true_fit("poisson", trial("poisson", 40), method=method)


@cache
def scores():
    frame, effects = trial("beta", 40)
    return true_fit("beta", (frame.assign(y=100 * frame.y), effects), bounds=(0, 100))


def drawn(plot, *arguments, **options):
    ax = Figure().subplots()
    assert getattr(ab.plots, plot)(*arguments, ax=ax, **options) is ax
    return ax


def line(ax, label):
    return next(one for one in ax.lines if one.get_label() == label).get_xydata().T


def texts(ax):
    with matplotlib.rc_context({"svg.fonttype": "none"}), StringIO() as stream:
        ax.figure.savefig(stream, format="svg")
        nodes = ElementTree.fromstring(stream.getvalue()).iterfind(".//{*}text")
    return "\n".join(node.text for node in nodes)


def test_without_axes_a_plot_makes_its_own():
    ax = ab.plots.histogram(counts().model)
    assert ax.figure is pyplot.gcf()
    assert sum(bar.get_height() for bar in ax.patches) == len(counts().data)
    pyplot.close(ax.figure)


def test_the_masses_stand_outside_the_bounds():
    y, (inside, masses) = scores().data.y, drawn("histogram", scores()).containers
    assert list(masses.datavalues) == [(y == 0).sum(), (y == 100).sum()]
    assert inside.datavalues.sum() == y.between(0, 100, "neither").sum()
    assert masses[0].get_center()[0] < 0 < 100 < masses[1].get_center()[0]


@pytest.mark.parametrize("fit", [counts, scores])
def test_a_rootogram_hangs_the_histogram_from_the_overlay(fit):
    overlay, rootogram = (drawn(plot, fit(), draws=50) for plot in ("overlay", "rootogram"))
    predicted = overlay.lines[0].get_ydata()
    assert predicted.sum() == pytest.approx(len(fit().data))
    bars = sorted(rootogram.patches[: len(predicted)], key=lambda bar: bar.get_x())
    np.testing.assert_allclose([(b.get_y() + b.get_height()) ** 2 for b in bars], predicted)
    assert sum(bar.get_height() ** 2 for bar in bars) == pytest.approx(len(fit().data))


def test_densities_are_those_of_the_law():
    y, density = line(drawn("densities", 0.7, 10, [0, 0.3]), "alpha = 0")
    np.testing.assert_allclose(density, stats.beta.pdf(y, 7, 3), rtol=1e-8)


def test_profiles_mark_a_planted_outlier_and_follow_the_trend():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.repeat(range(100), 5), "t": random.uniform(0, 10, 500)})
    frame["y"] = 0.9 - 0.03 * frame.t + random.normal(0, 0.01, 500)
    frame.loc[[3, 17], "y"] = np.nan, 0.1
    model = ab.Model("y ~ (1 | id)", frame.set_axis(frame.index % 7), "beta")
    for outliers in (1, (model.data.y < 0.2).to_numpy()[model.dataset.used]):
        ax = drawn("profiles", model, "t", outliers=outliers)
        np.testing.assert_allclose(line(ax, "Outlier").ravel(), [frame.t[17], 0.1])
    times, smooth = line(ax, "Smooth of all rows")
    np.testing.assert_allclose(smooth, 0.9 - 0.03 * times, atol=0.02)
    assert len(ax.collections[0].get_segments()) == 50


def test_qq_shows_the_residuals_or_only_their_middle():
    residuals = np.sort(counts().residuals(0))
    np.testing.assert_array_equal(line(drawn("qq", counts()), "Rows")[1], residuals)
    curve = line(drawn("qq", counts(), rows=False), "Residuals")[1]
    assert residuals[4] < curve.min() < curve.max() < residuals[-5]


def test_chains_are_traced_and_ranked():
    fit, label = counts("nuts"), "b_mean[trt]"
    np.testing.assert_array_equal(
        line(drawn("trace", fit, label), "Chain 3")[1], fit.posterior.values[label][2]
    )
    steps = [patch.get_data() for patch in drawn("ranks", fit).patches]
    assert len(steps) == 4
    assert np.ptp(sum(step.values - step.baseline for step in steps)) < 1e-9
    assert list(drawn("elbo", counts()).lines[0].get_ydata()) == [-2, -0.5, 0]


def test_coefficients_of_different_models_share_their_rows():
    small = fit_at(ab.Model("y ~ week", counts().data, "poisson"), np.zeros(1), [1, 0.5])
    ax = drawn("coefficients", {"full": counts(), "small": small})
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["b_mean[trt]", "b_mean[week]"]
    np.testing.assert_allclose(line(ax, "full")[0], [-0.4, 0.05], atol=0.005)
    np.testing.assert_allclose(line(ax, "small")[0], [np.nan, 0.5], atol=0.005)


def test_effects_are_sorted_and_named():
    frame, effects = trial("poisson", 8)
    ax = drawn("effects", true_fit("poisson", (frame, effects)))
    np.testing.assert_allclose(line(ax, "Estimate")[0], np.sort(effects), atol=0.005)
    assert [int(tick.get_text()) for tick in ax.get_yticklabels()] == list(np.argsort(effects))


def test_arms_are_the_means_and_extrapolation_is_marked():
    ax = drawn("arms", scores(), "trt", "week", at={"week": [9, 0, 3]})
    means = scores().means(at={"trt": 1, "week": [0, 3, 9]})
    np.testing.assert_allclose(line(ax, "trt = 1")[1], means.estimate)
    hollow = [one.get_ydata() for one in ax.lines if one.get_markerfacecolor() == "white"]
    np.testing.assert_allclose(hollow[1], means.estimate[2:])


def test_the_correlation_is_that_of_the_moments_in_any_order_of_rows():
    new = pd.DataFrame({"trt": 0, "week": [0, 2, 4, 8]})
    ax = drawn("correlation", counts(), new.iloc[::-1], "week", starts=2)
    expected = [4, 8], counts().moments(new).correlation.iloc[1, 2:]
    np.testing.assert_allclose(line(ax, "week = 2"), expected)


def test_influence_keeps_each_rows_place_when_some_are_dropped():
    frame, effects = trial("poisson", 40)
    fit = true_fit("poisson", (frame.assign(y=frame.y.mask(frame.index < 2)), effects))
    ax = drawn("influence", {"a": counts(), "b": fit})
    place, kl = np.hstack([one.get_xydata().T for one in ax.lines[2:4]])
    np.testing.assert_array_equal(np.sort(place), np.arange(3, 241))
    np.testing.assert_array_equal(kl[np.argsort(place)], fit.criteria().pointwise.kl)


def test_the_influence_of_subjects_is_on_the_population_and_has_their_ids():
    frame, effects = trial("poisson", 40)
    frame = frame.assign(id=frame.id.map("P{:02}".format))
    frame.loc[frame.id == "P17", "y"] = [0, 0, 2, 10, 30, 80]
    fit = true_fit("poisson", (frame, effects))
    criteria = fit.criteria("id")
    top = criteria.pointwise.kl_population.nlargest(20)
    assert top.index[0] == "P17"
    assert re.findall(r"P\d\d", str(criteria))[:5] == list(top.index[:5])
    assert "above 3" not in str(criteria)
    ax = drawn("influence", fit, leave_out="id")
    assert [tick.get_text() for tick in ax.get_yticklabels()] == list(top.index)
    kl, place = np.hstack([one.get_xydata().T for one in ax.lines[:2]])
    np.testing.assert_array_equal(kl[np.argsort(place)], top)


def test_users_text_stays_text():
    frame, effects = trial("poisson", 8)
    frame.columns = group, arm, time, y, _ = "$i^$", "_$a^$", "$t^$", "$x^$", "flat"
    frame[group] = "$" + frame[group].astype(str) + "^$"
    model = ab.Model(f"`{y}` ~ `{arm}` + `{time}` + (1 | `{group}`)", frame, "poisson")
    fit = fit_at(model, effects, [1, -0.4, 0.05, 0.6], "nuts")
    for plot, arguments, expected in [
        ("histogram", [fit], [y]),
        ("rootogram", [fit], [y]),
        ("profiles", [fit, time], [y, time]),
        ("effects", [fit], [group, "$3^$"]),
        ("trace", [fit, model.labels[2]], [time]),
        ("ranks", [fit, model.labels[2]], [time]),
        ("coefficients", [{"_$m^$": fit, "other": fit}], [arm, "_$m^$"]),
        ("influence", [{"_$m^$": fit}], ["_$m^$"]),
        ("arms", [fit, arm, time], [f"{arm} = 1", time, y]),
        ("correlation", [fit, frame.head(6), time], [f"{time} = 0", y]),
    ]:
        shown = texts(drawn(plot, *arguments))
        assert all(text in shown for text in expected), (plot, shown)


@pytest.mark.parametrize(
    ("plot", "arguments", "options", "message"),
    [
        ("profiles", ["weak"], {}, "Did you mean 'week'"),
        ("profiles", ["week"], {"group": "site"}, "no grouping factor 'site'"),
        ("profiles", ["week"], {"outliers": [1, 2]}, "True and False"),
        ("trace", [], {}, "no chains"),
        ("histogram", [], {"bins": 0}, "bins"),
        ("coefficients", ["b_mean[tr]"], {}, "no parameter"),
        ("effects", ["id", "slope"], {}, "no effect"),
        ("arms", ["trt", "trt"], {}, "two different"),
        ("arms", ["trt", "day"], {}, "not a covariate"),
        ("qq", [], {"level": 95}, "level"),
        ("densities", [], {}, "numbers"),
    ],
)
def test_bad_input_is_named_and_opens_no_figure(plot, arguments, options, message):
    before = pyplot.get_fignums()
    with pytest.raises(ab.InputError, match=message):
        getattr(ab.plots, plot)(counts(), *arguments, **options)
    assert pyplot.get_fignums() == before
