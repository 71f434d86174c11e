"""Plot the curves of a fit's smooths."""

from matplotlib.axes import Axes

from tfp_augbeta.analysis.results import Results
from tfp_augbeta.output.plots import style


def smooth_terms(fit: Results) -> list[tuple[str, str]]:
    """List each smooth's parameter and term."""
    predictors = fit.specification.all_predictors
    return [(p.name, term.name) for p in predictors if p.formula for term in p.formula.smooths]


def smooth(
    fit: Results,
    term: str | None = None,
    parameter: str | None = None,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Plot one of `fit.smooths()` with its band. A smooth by a factor has a curve per level.

    `term` is such as "s(time, by=trt)". If left out, it is the first of the `parameter`'s formula.
    """
    style.check_fit(fit)
    table, known = fit.smooths(level=level), smooth_terms(fit)
    if parameter is not None:
        style.one_of(parameter, dict(known), "formula with a smooth for")
        known = [pair for pair in known if pair[0] == parameter]
    terms = [name for _, name in known]
    compact = {"".join(name.split()): name for name in terms}
    term = terms[0] if term is None else compact.get("".join(str(term).split()), term)
    parameter = known[terms.index(style.one_of(term, terms, "smooth"))][0]
    predictor = next(p for p in fit.specification.all_predictors if p.name == parameter)
    assert predictor.design
    splines = [spline for spline in predictor.design.splines if spline.name.startswith(term)]
    by, varying = splines[0].by, splines[0].by and splines[0].level is None
    quantity = f"Effect of {by}" if varying else "Centred effect"
    ax = style.axes(ax, splines[0].variable, f"{quantity} on {predictor.link}({parameter})")
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    for spline, look in zip(splines, style.styles(), strict=False):
        curve = table[(table["parameter"] == parameter) & (table["smooth"] == spline.name)]
        label = term if spline.level is None else f"{by} = {spline.level}"
        band = curve["x"], curve["lower"], curve["upper"]
        ax.fill_between(*band, color=look["color"], alpha=0.15, linewidth=0)
        look["marker"] = ""
        ax.plot(curve["x"], curve["estimate"], label=style.plain(label), **look)
    style.legend(ax, f"Estimates and pointwise {style.interval_name(level)}s")
    return ax
