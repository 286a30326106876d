"""Threads and blocks give what a plain loop gives."""

import numpy as np
import pytest

from scalefx.base import blocks


@pytest.fixture(autouse=True)
def many_threads(monkeypatch):
    monkeypatch.setattr(blocks, "THREADS", 5)
    monkeypatch.setattr(blocks, "WORTH_A_THREAD", 1)


def test_results_keep_their_order():
    assert blocks.map_threads(lambda item: -item, range(99), 99) == list(range(0, -99, -1))


@pytest.mark.parametrize("failing", [0, 50, 98])
def test_an_error_in_any_thread_reaches_the_caller(failing):
    with pytest.raises(ZeroDivisionError):
        blocks.map_threads(lambda item: 1 / (item - failing), range(99), 99)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(3, 2), (70_001, 1), (20_003, 7), (41, 20_001), (1, 200_000)])
def test_every_value_is_reduced_once(shape, order):
    x = np.random.default_rng(0).integers(0, 99, shape).copy(order)
    shift = np.arange(shape[1])
    total, top = blocks.reduce_columns(
        lambda block, shift: ((block + shift).sum(0), block.max(0)), [np.add, np.maximum], x, shift
    )
    assert (total == (x + shift).sum(0)).all()
    assert (top == x.max(0)).all()


def test_threads_can_share_out_work_of_their_own():
    def total(row):
        return sum(blocks.map_threads(lambda item: row * item, range(50), 50))

    assert blocks.map_threads(total, range(40), 40) == [1225 * row for row in range(40)]
