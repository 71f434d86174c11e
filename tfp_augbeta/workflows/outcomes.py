"""One design, and a model of each outcome on it."""

from collections.abc import Mapping
from copy import replace
from functools import partial

import numpy as np
import pandas as pd

from tfp_augbeta.errors import InputError
from tfp_augbeta.fit import Fit
from tfp_augbeta.inference.settings import Settings
from tfp_augbeta.joint.layout import Capacity, capacity_for
from tfp_augbeta.model import Model
from tfp_augbeta.spec import columns
from tfp_augbeta.spec.build import AbsentMassError, build
from tfp_augbeta.spec.dataset import Dataset, Grouping, read_dataset
from tfp_augbeta.spec.formula.parse import Formula, as_code, parse, unquoted, variables
from tfp_augbeta.spec.predictors import Designs
from tfp_augbeta.spec.recipe import PLACEHOLDER, STAND_IN, Recipe, WithRecipe
from tfp_augbeta.spec.records import Specification
from tfp_augbeta.spec.selection import columns_beside
from tfp_augbeta.spec.weak_spots import weak_spots


def general_recipe(model: Model) -> Recipe:
    """Return the model's recipe with a stand-in as its outcome, so that outcomes share labels."""
    if not isinstance(model, Model):
        raise InputError(f"screen needs a Model, not {type(model).__name__}.")
    if not isinstance(model.specification, WithRecipe):
        raise InputError("A saved fit's model cannot be screened. Build it again with ab.Model.")
    recipe = model.specification.recipe.filled(STAND_IN)
    response = parse(recipe.texts["mean"], "mean", model.data.columns).response or ""
    if STAND_IN in response:
        return recipe
    if unquoted(response) == response and not response.replace(".", "_").isidentifier():
        raise InputError(
            f"The response '{response}' is code, so say where each outcome goes, as in "
            f"'{PLACEHOLDER} / n ~ trt'."
        )
    return recipe.with_response(STAND_IN)


class SharedDesign:
    """The design that all the outcomes of a screen share.

    Levels, knots, slopes' priors and the programs' shapes come from all the design's rows. So a
    label means the same for every outcome, and one that is absent from an arm still has it.

    Attributes
    ----------
    own, responses
        The columns that each outcome has its own of, and those of them that the response reads.
    data
        The other columns, with any `extra` ones.
    """

    def __init__(self, recipe: Recipe, data: pd.DataFrame, extra: list[str]):
        self.recipe = recipe
        formulas = [parse(text, name, data.columns) for name, text in recipe.texts.items()]
        response = variables(formulas[0].response or "", data.columns)
        self.covariates = [name for f in formulas for name in f.variables(data.columns)]
        known = columns_beside(
            recipe.trials and as_code(str(recipe.trials), data.columns),
            recipe.dropout,
            data.columns,
        )
        known += [recipe.dropout.end] if recipe.dropout and recipe.dropout.end else []
        names = list(dict.fromkeys([*response, *self.covariates, *known, *extra]))
        self.own = [name for name in names if STAND_IN in name]
        self.responses = [name for name in response if STAND_IN in name]
        self.data = columns.select(data, [name for name in names if STAND_IN not in name])
        if any(STAND_IN in name for f in formulas for term in f.groups for name in term.factor):
            raise InputError(f"The outcomes share their groups. Remove {PLACEHOLDER} from the ids.")
        self._designs: dict[tuple[str, ...], Designs] = {}
        self._capacities: dict[tuple[str, ...], Capacity] = {}

    def fit(self, own: pd.DataFrame, settings: Settings) -> tuple[Fit, list[str]]:
        """Fit one outcome's columns, and return the fit with any masses that it left out."""
        from tfp_augbeta.inference.run import run

        data = self.data.assign(**{name: column.array for name, column in own.items()})
        recipe, absent = self.recipe, []
        for name in self.responses:
            if columns.select(data, [name])[name].isna().all():
                raise InputError(f"Every value of '{name}' is missing.")
        while True:
            try:
                specification, selection = build(recipe, data, partial(self._designs_for, data))
                break
            except AbsentMassError as error:
                recipe = recipe.without(error.mass)
                absent.append(error.mass)
        dataset = read_dataset(specification, selection)
        # Model.fit would compile smaller programs for an outcome with many missing values.
        capacity = self._capacity(tuple(sorted(recipe.texts)), specification)
        posterior = run(specification, dataset, capacity, settings, lambda *_: None)
        problems = (*weak_spots(specification, dataset), *posterior.problems)
        model = Model._of(specification, (data, dataset), capacity)
        return Fit(model, replace(posterior, problems=problems)), absent

    def _designs_for(self, data: pd.DataFrame, formulas: Mapping[str, Formula]) -> Designs:
        names = list(dict.fromkeys(n for f in formulas.values() for n in f.variables(data.columns)))
        key, own = tuple(sorted(formulas)), [name for name in names if STAND_IN in name]
        shared = self.data[[name for name in names if name not in own]]
        if key not in self._designs:
            self._designs[key] = Designs(columns.complete(shared)[1])
        if not own:
            return self._designs[key]
        chosen = columns.select(data, own)[shared.notna().all(axis=1).to_numpy()]
        filled = pd.DataFrame({name: _without_gaps(column) for name, column in chosen.items()})
        parts = {name: column.array for name, column in columns.complete(filled)[1].items()}
        return Designs(self._designs[key].rows.assign(**parts))

    def _capacity(self, key: tuple[str, ...], specification: Specification) -> Capacity:
        if key not in self._capacities:
            rows = self._designs[key].rows
            keys = [rows[list(f.columns)].reset_index(drop=True) for f in specification.factors]
            groupings = tuple(map(_levels, keys))
            whole = Dataset(np.full(len(rows), True), {}, None, {}, {}, groupings)
            self._capacities[key] = capacity_for(whole)
        return self._capacities[key]


def _levels(keys: pd.DataFrame) -> Grouping:
    """Build a grouping from these ids, without loadings, which do not affect the shapes."""
    codes = columns.numbered(keys)
    return Grouping(codes, pd.RangeIndex(codes.max() + 1), np.zeros(0))


def _without_gaps(column: pd.Series) -> pd.Series:
    """Fill missing values from other rows. The filled values set scales, and are never fitted."""
    places, gaps = np.arange(len(column)), column.isna().to_numpy()
    present = places[~gaps]
    places[gaps] = present[np.linspace(0, len(present) - 1, gaps.sum()).astype(int)]
    return column.iloc[places].reset_index(drop=True)
