import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from scalefx.training.batches import Batches


def order(rows, size, seed, begin, end):
    table = np.zeros((end - begin, size), np.int32)
    Batches(rows, seed).fill(table, begin, end)
    return table


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(2, 20_000), st.floats(0, 1), st.integers(0, 2**32 - 1), st.floats(0, 1))
def test_each_epoch_holds_each_row_once_wherever_the_steps_are_cut(rows, share, seed, cut):
    size = max(1, int(share * (rows - 1)))
    steps = -(-3 * rows // size)
    whole = order(rows, size, seed, 0, steps)
    epochs = whole.ravel()[: 3 * rows].reshape(3, rows)
    assert (np.sort(epochs) == np.arange(rows)).all()
    assert rows < 20 or (epochs[0] != epochs[1]).any()
    begin = int(cut * steps)
    assert (order(rows, size, seed, begin, steps) == whole[begin:]).all()


def test_in_order_a_short_batch_is_filled_from_the_next_epoch():
    assert order(5, 2, None, 0, 4).tolist() == [[0, 1], [2, 3], [4, 0], [1, 2]]
