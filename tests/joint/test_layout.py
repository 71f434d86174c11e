import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

import tfp_augbeta as ab
from tfp_augbeta.joint.layout import capacity_for, tiled_layout


def laid_out(sizes, formula="y ~ (1 | id) + (1 | rater)"):
    random = np.random.default_rng(len(sizes))
    subject = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    rows = np.arange(len(subject))
    data = pd.DataFrame({"id": subject, "rater": rows % 2, "y": rows % 3})
    dataset = ab.Model(formula, data, "poisson").dataset
    return dataset, tiled_layout(dataset, capacity_for(dataset))


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(1, 50), min_size=3, max_size=30))
def test_each_row_counts_once_under_its_own_levels(sizes):
    dataset, layout = laid_out(sizes)
    assert sorted(layout.rows[layout.mask]) == list(range(sum(sizes)))
    for place, index in enumerate(layout.capacity.order):
        totals = layout.total(place, layout.mask * dataset.y[layout.rows])[layout.slots[place]]
        np.testing.assert_array_equal(
            totals, np.bincount(dataset.groupings[index].codes, dataset.y)
        )


def test_one_long_subject_does_not_pad_the_others():
    dataset, layout = laid_out([5000] + [3] * 3000, "y ~ (1 | id)")
    assert layout.mask.size < 1.1 * len(dataset)
