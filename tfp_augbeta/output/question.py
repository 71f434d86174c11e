"""Choose the comparison that a report makes when the user asks for none."""

from tfp_augbeta.analysis.effects import possible_subjects
from tfp_augbeta.analysis.predict.settings import fitted_covariates
from tfp_augbeta.posterior.fitted import Fitted
from tfp_augbeta.spec.design import FEW_LEVELS
from tfp_augbeta.spec.formula.parse import variables
from tfp_augbeta.spec.formula.terms import read_terms


def arm_and_time(fit: Fitted) -> tuple[str | None, str | None]:
    """Guess the arm in the mean's formula, and a time variable that it interacts with.

    The arm is the first column with two values or a few levels, and one that is constant within
    subjects goes before one that is not.
    """
    design = fit.specification.predictors[0].design
    if design is None:
        return None, None
    rows = fitted_covariates(fit, list(fit.data.columns))

    def read(code: str) -> list[str]:
        return [code] if code in rows else [n for n in variables(code, rows.columns) if n in rows]

    subjects = [fit.dataset.groupings[place].codes for place in possible_subjects(fit)[:1]]

    def varies(name: str) -> bool:
        return any(rows[name].groupby(codes).nunique().max() > 1 for codes in subjects)

    terms = [
        [name for factor in term.factors for name in read(factor.expr)]
        for term in read_terms(design.terms).formula
    ]
    groups = {name for factor in fit.specification.factors for name in factor.columns}
    names = [n for n in dict.fromkeys(name for term in terms for name in term) if n not in groups]
    factors = {name for code in design.levels for name in read(code)}
    arms = [
        name for name in names if rows[name].nunique() <= (FEW_LEVELS if name in factors else 2)
    ]
    arm = min(arms, key=varies, default=None)
    partners = (name for term in terms if arm in term for name in term if name in names)
    return arm, next((name for name in partners if name != arm and varies(name)), None)
