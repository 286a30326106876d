"""Which rows each step trains on."""

import numpy as np

_ROWS_AT_ONCE = 2**13  # short epochs are shuffled several at a time


class Batches:
    """Epochs laid end to end and cut into equal batches.

    Every epoch holds every row once. A batch that reaches the end of one epoch is filled from the
    next, so no row is left out and no batch is padded. `seed=None` keeps the rows in order.
    """

    def __init__(self, rows: int, size: int, seed: int | None) -> None:
        self._rows, self._size, self._seed = rows, size, seed
        self._epochs = max(1, _ROWS_AT_ONCE // rows)
        self._latest: tuple[int, np.ndarray] | None = None

    def fill(self, table: np.ndarray, begin: int, end: int) -> None:
        """Writes the row numbers of steps `begin` to `end` into the first lines of `table`."""
        wanted = table.reshape(-1)[: (end - begin) * self._size]
        position = begin * self._size
        while len(wanted):
            index, offset = divmod(position, self._epochs * self._rows)
            rows = self._block(index)[offset : offset + len(wanted)]
            wanted[: len(rows)] = rows
            wanted, position = wanted[len(rows) :], position + len(rows)

    def _block(self, index: int) -> np.ndarray:
        if self._latest is None or self._latest[0] != index:
            epochs = np.tile(np.arange(self._rows), (self._epochs, 1))
            if self._seed is not None:
                np.random.default_rng([self._seed, index]).permuted(epochs, axis=1, out=epochs)
            self._latest = index, epochs.reshape(-1)
        return self._latest[1]
