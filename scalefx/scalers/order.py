"""Order statistics of each column, with or without weights."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from scalefx.base.arrays import Array, float_type, namespace
from scalefx.base.blocks import is_column_major, map_threads, spans, threads_for, transposed
from scalefx.scalers.rows import Rows

_STRIP_VALUES = 2**18
_CACHE_LINE = 64  # bytes


@dataclasses.dataclass(frozen=True, eq=False)
class Sorted:
    """Columns by sorted values, NaN last.

    A weight counts as repeats of a value. Where a column has weights below 1, its smallest
    counts as one repeat, so equal weights always give the unweighted answer.
    """

    values: Array
    count: Array  # of values that are not NaN, shaped (columns, 1)
    cumulative: Array | None = None  # running sum of the weights
    repeat: Array = 1.0

    @property
    def total(self) -> Array:
        """The weight of each column."""
        return self.count if self.cumulative is None else self.cumulative[:, -1:]

    def quantiles(self, steps: Array, out_of: Array) -> tuple[Array, Array]:
        """The quantiles `steps / out_of`, each as the value below it and the rest."""
        xp = namespace(self.values)
        position = steps * xp.maximum(self.total - self.repeat * 1.0, 0) / out_of
        last = xp.maximum(self.count - 1, 0)
        if self.cumulative is None:
            index = position.astype(last.dtype)
            fraction = position - index
        else:
            index = xp.minimum(self.locate(position), last)
            overlap = position + self.repeat - _pick(self.cumulative, index)
            fraction = xp.clip(overlap / self.repeat, 0, 1)
        below, above = _pick(self.values, index), _pick(self.values, xp.minimum(index + 1, last))
        below = below.astype(position.dtype)
        return below, 2 * fraction * (above / 2 - below / 2)

    def locate(self, weight: Array) -> Array:
        """The index of the value at which each column's running weight passes `weight`."""
        if self.cumulative is None:
            return weight.astype(int)
        xp = namespace(self.cumulative)
        columns, size = self.cumulative.shape
        starts = xp.arange(columns)[:, None] * size
        index = last_at_most(self.cumulative.ravel(), starts, size, weight) - starts
        return index + (_pick(self.cumulative, index) <= weight)

    def evenly_spaced(self, points: int) -> Array:
        """The values at the middles of `points` equal shares of each column's weight."""
        index = self.locate((np.arange(points) + 0.5) * self.total / points)
        return _pick(self.values, np.minimum(index, np.maximum(self.count - 1, 0)))


def _pick(table: Array, index: Array) -> Array:
    if len(index) == 1:
        return table.take(index[0], axis=1)
    return namespace(table).take_along_axis(table, index, axis=1)


def last_at_most(tables: Array, starts: Array, size: int, x: Array) -> Array:
    """The index of the last entry at most `x`, or of the first, in `tables[start:start + size]`.

    A binary search with no branches, of many sorted tables at once.
    """
    xp = namespace(tables, x)
    index = xp.broadcast_to(starts, xp.broadcast_shapes(starts.shape, x.shape))
    while size > 1:
        half = size // 2
        index = index + (tables[half:].take(index, mode="clip") <= x) * half
        size -= half
    return index


def sort_columns(values: Array, weights: Array | None, repeat: Array | None = None) -> Sorted:
    """Sorts columns by values, in place if it is an unweighted NumPy array."""
    xp = namespace(values)
    if weights is None and xp is np:
        values.sort(axis=1)
        if not np.isnan(values[:, -1]).any():
            return Sorted(values, np.full((1, 1), values.shape[1]))
    count = (~xp.isnan(values)).sum(1, keepdims=True)
    if weights is None:
        return Sorted(values if xp is np else xp.sort(values, axis=1), count)
    order = xp.argsort(values, axis=1)
    values = xp.take_along_axis(values, order, axis=1)
    weights = xp.take_along_axis(xp.broadcast_to(weights, values.shape), order, axis=1)
    missing = xp.isnan(values)
    if repeat is None:
        repeat = xp.where(missing, 1, weights).min(1, keepdims=True, initial=1)
    return Sorted(values, count, xp.cumsum(xp.where(missing, 0, weights), axis=1), repeat)


def by_strips(
    x: np.ndarray, function: Callable[[np.ndarray, slice], Sequence[Array]], narrow: bool = False
) -> list[Array]:
    """Joins `function(columns by rows, which columns)` over strips of `x`, each a fresh copy."""
    n, width = x.shape
    step = max(
        _STRIP_VALUES // (max(n, 1) * (8 if narrow else 1)),
        1 if narrow or is_column_major(x) else _CACHE_LINE // x.itemsize,
    )
    step = min(step, -(-width // threads_for(x.size)))

    def run(columns: slice) -> Sequence[Array]:
        return function(transposed(x[:, columns], float_type(x)), columns)

    parts = map_threads(run, spans(width, step), x.size)
    return (
        list(parts[0]) if len(parts) == 1 else list(map(np.concatenate, zip(*parts, strict=True)))
    )


def from_sorted(rows: Rows, function: Callable[[Sorted], Sequence[Array]]) -> Sequence[Array]:
    """`function` of the rows' sorted columns. Its results must each start with a column axis."""
    if namespace(rows.offsets) is not np:
        return function(sort_columns(rows.offsets.T, rows.weights))
    return by_strips(rows.offsets, lambda strip, _: function(sort_columns(strip, rows.weights)))
