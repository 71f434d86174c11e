"""A plot that is given the wrong kind of thing says what it needs."""

from inspect import signature

import pytest
from chosen_fits import chosen_fit, visits
from matplotlib.figure import Figure

import tfp_augbeta as ab

DATA = visits().assign(y=lambda frame: frame.days)
MODEL = ab.Model("y ~ trt * age + (1 | id)", DATA, "poisson")


@pytest.mark.parametrize("name", sorted(set(ab.plots.__all__) - {"densities"}))
def test_a_table_or_an_unfitted_model_is_refused(name):
    plot = getattr(ab.plots, name)
    parameters = signature(plot).parameters
    required = [p for p in parameters.values() if p.default is p.empty]
    first, *rest = (p.name for p in required if p.kind is not p.VAR_KEYWORD)
    for wrong in [DATA] if first == "source" else [DATA, MODEL]:
        with pytest.raises(ab.InputError, match=f"fit, not a {type(wrong).__name__}"):
            plot(wrong, *rest)


def test_arms_names_its_own_keyword_for_the_values_of_a_number():
    with pytest.raises(ab.InputError, match=r"as in at=\{'age': \[0, 1\]\}"):
        ab.plots.arms(chosen_fit(MODEL), "age", "trt")


def test_a_title_stands_clear_of_the_legend():
    figure = Figure((4, 3), layout="constrained")
    ax = ab.plots.densities(ax=figure.subplots())
    title = ax.set_title("A title")
    figure.draw_without_rendering()
    top = title.get_window_extent()
    assert ax.get_legend().get_window_extent().y1 <= top.y0 + 1 and top.y1 <= figure.bbox.y1
