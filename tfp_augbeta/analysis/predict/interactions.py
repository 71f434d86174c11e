"""Say where subgroups have the same effect only because the model gives them no other."""

from collections.abc import Callable

from tfp_augbeta.analysis.predict.targets import Target
from tfp_augbeta.analysis.predict.twins import Twins
from tfp_augbeta.spec.formula.parse import variables
from tfp_augbeta.spec.formula.terms import read_terms

IMPOSED = "Imposed by the model"


def imposed_note(
    target: Target,
    compared: list[str],
    by: list[str],
    covariates: list[str],
    twins: list[Twins],
    related: Callable[[str, str], bool],
) -> str:
    """Name the columns in `by` that share no term with all the `compared` columns.

    A column that is `related` to one in such a term, as age bands are to age, shares that term.
    """
    if not (compared and by):
        return ""
    specification = target.specification
    designs = [(p.name, p.design) for p in specification.predictors]
    designs += [pair for factor in specification.factors for pair in factor.designs]
    partners: set[str] = set()
    for design in (design for name, design in designs if design and name in target.inputs):
        for term in read_terms(design.terms).formula:
            codes = [factor.expr for factor in term.factors]
            read = [[code] if code in covariates else variables(code, covariates) for code in codes]
            names = {name for part in read for name in part}
            names = names.union(*(found.sources(names) for found in twins))
            partners |= names if names >= set(compared) else set()
    others = (partners & set(covariates)) - set(compared).union(*(found.rules for found in twins))
    alone = [
        name
        for name in by
        if name not in {*partners, *compared} and not any(related(name, z) for z in others)
    ]
    if not alone:
        return ""
    return (
        f"{IMPOSED}: it has no interaction of {' and '.join(compared)} with {' or '.join(alone)}, "
        "so these rows cannot show whether the effect differs between those subgroups."
    )
