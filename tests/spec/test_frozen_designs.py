"""A design means on new rows what it meant on the first ones, or refuses them."""

import numpy as np
import pytest
from saved_fits import trial

import tfp_augbeta as ab

DATA = trial().assign(visit=np.tile([1, 2, 3, 4], 12))
CATEGORICAL = DATA.astype({"visit": "category"})


def test_numbered_levels_need_not_be_categorical_again():
    model = ab.Model("count ~ visit", CATEGORICAL, "poisson")
    np.testing.assert_equal(model.with_data(DATA).dataset.matrices, model.dataset.matrices)


def test_code_on_a_category_stays_a_factor():
    model = ab.Model("count ~ I(visit)", CATEGORICAL, "poisson")
    np.testing.assert_equal(model.with_data(DATA).dataset.matrices, model.dataset.matrices)


def test_an_offset_cannot_learn_from_the_rows():
    with pytest.raises(ab.InputError, match="learns from the rows"):
        ab.Model("count ~ offset(center(days))", DATA, "poisson")


def test_a_name_with_a_quote_can_be_added_to():
    data = DATA.rename(columns={"age": "Crohn's years"})
    model = ab.Model("count ~ offset(`Crohn's years` + 1)", data, "poisson")
    np.testing.assert_equal(model.dataset.offsets["mean"], DATA["age"].to_numpy() + 1)
