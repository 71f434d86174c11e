import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tfp_augbeta.analysis.loo.blocks import Sets, Shape

SIZES = st.lists(st.integers(1, 12) | st.just(1500), min_size=1, max_size=300)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(SIZES)
def test_blocks_hold_each_set_whole_and_in_order(sizes):
    codes = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    sets = Sets.by_code(codes)
    shape, seen = Shape.holding(sets.sizes), []
    for block in shape.cut(sets):
        assert block.rows.shape == (shape.height, shape.tiles) > (0, block.slots.max())
        slots = np.broadcast_to(block.slots, block.mask.shape)[block.mask]
        assert (block.sets[slots] == codes[block.rows[block.mask]]).all()
        assert not shape.single or (block.slots[0] == np.arange(shape.tiles)).all()
        seen += list(block.rows.T[block.mask.T])
    assert seen == list(sets.rows)


def test_a_set_can_be_taken_twice_and_lose_another_row_each_time():
    sets = Sets.by_code(np.array([1, 0, 1, 1, 0])).take(np.array([1, 1, 0]))
    found = sets.less(np.array([2, 0, 4]))
    assert (list(found.rows), list(found.sizes)) == ([0, 3, 2, 3, 1], [2, 2, 1])
