"""Which rows each step trains on."""

from collections.abc import Callable

import numpy as np

ROWS_AT_ONCE = 2**13  # short epochs are shuffled several at a time


def epochs(rows: int, seed: int | None, block: int) -> np.ndarray:
    """The row numbers of one block of whole epochs. `seed=None` keeps them in order."""
    order = np.tile(np.arange(rows), (max(1, ROWS_AT_ONCE // rows), 1))
    if seed is not None:
        np.random.default_rng([seed, block]).permuted(order, axis=1, out=order)
    return order.reshape(-1).astype(np.int32)


Epochs = Callable[[int, int | None, int], np.ndarray]


class Batches:
    """Epochs laid end to end and cut into equal batches.

    Every epoch holds every row once. A batch that reaches the end of one epoch is filled from the
    next, so no row is left out and no batch is padded.
    """

    def __init__(self, rows: int, seed: int | None, source: Epochs = epochs) -> None:
        self._rows, self._seed, self._source = rows, seed, source
        self._block, self._order = 0, source(rows, seed, 0)

    def fill(self, table: np.ndarray, begin: int, end: int) -> None:
        """Writes the row numbers of steps `begin` to `end`, a batch to a line of `table`."""
        wanted, position = table[: end - begin].reshape(-1), begin * table.shape[1]
        while len(wanted):
            block, offset = divmod(position, len(self._order))
            if block != self._block:
                self._block, self._order = block, self._source(self._rows, self._seed, block)
            rows = self._order[offset : offset + len(wanted)]
            wanted[: len(rows)] = rows
            wanted, position = wanted[len(rows) :], position + len(rows)
