"""A mergeable summary of each column's distribution, in bounded memory.

Up to `CAPACITY` rows are kept exactly. A level that grows past that is thinned to `POINTS` evenly
ranked values, which join the next level. A row passes through each level once, and each pass moves
ranks by at most `1 / (2 * POINTS)`; every level needs three times the batches of the one below, so
a billion batches stay within 0.5%.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from scalefx.base.arrays import Array, float_type
from scalefx.base.blocks import map_threads, spans
from scalefx.base.precise import Precise
from scalefx.base.pytree import Tree, record
from scalefx.scalers.order import Sorted, from_sorted, sort_columns
from scalefx.scalers.rows import Rows

POINTS = 2048
CAPACITY = 2 * POINTS
_STRIP_COLUMNS = 16

Level = tuple[np.ndarray, np.ndarray]  # values and weights, both columns by points


@record("Sketch")
class Sketch(Tree):
    """Weighted points that stand for each column, relative to `origin`."""

    levels: tuple[Level, ...]
    origin: np.ndarray
    repeat: np.ndarray  # the weight that counts as one row; see `Sorted`
    observed: np.ndarray

    def merge(self, other: "Sketch") -> "Sketch":
        """The sketch of both sets of rows."""
        ours = self.observed & (~other.observed | (abs(self.origin) <= abs(other.origin)))
        origin = np.where(ours, self.origin, other.origin)
        levels: list[Level] = []
        carried = None
        for pair in itertools.zip_longest(self._levels_from(origin), other._levels_from(origin)):
            level, carried = _join([part for part in (*pair, carried) if part is not None]), None
            if level[0].shape[1] > CAPACITY:
                level, carried = _empty(len(origin)), _thin(_map_sorted(level, None, _thinned))
            levels.append(level)
        levels += [] if carried is None else [carried]
        repeat = np.minimum(self.repeat, other.repeat)
        return Sketch(tuple(levels), origin, repeat, self.observed | other.observed)

    def _levels_from(self, origin: np.ndarray) -> Sequence[Level]:
        shift = np.where(self.observed, self.origin - origin, 0)[:, None]
        return [(x + shift, weights) for x, weights in self.levels] if shift.any() else self.levels

    def from_sorted(self, function: Callable[[Sorted], Sequence[Array]]) -> Sequence[Array]:
        """`function` of the sorted points."""
        return _map_sorted(_join(self.levels), self.repeat, function)

    def locate(self, offset: Array, rest: Array) -> Precise:
        """The position in the data's own terms of `offset + rest`."""
        return Precise.of(self.origin, offset).plus(rest)


def find_sketch(rows: Rows) -> Sketch:
    """Sketches the rows."""
    x, width = rows.offsets, rows.layout.width
    if len(x) > CAPACITY:
        levels: tuple[Level, ...] = (_empty(width), _thin(from_sorted(rows, _thinned)))
    else:
        weights = np.ones(len(x), np.float32) if rows.weights is None else rows.weights.copy()
        levels = ((np.array(x.T, float_type(x), order="C"), np.broadcast_to(weights, x.T.shape)),)
    repeat = np.ones(width)
    if rows.weights is not None:
        repeat = np.where(x == x, rows.weights[:, None], 1).min(0, initial=1)
    origin = np.zeros(width) if rows.origin is None else rows.origin
    return Sketch(levels, origin, repeat, rows.extremes.observed)


def _empty(width: int) -> Level:
    return np.empty((width, 0), np.float32), np.empty((width, 0), np.float32)


def _join(levels: Sequence[Level]) -> Level:
    filled = [level for level in levels if level[0].size] or levels[:1]
    if len(filled) == 1:
        return filled[0]
    values, weights = (np.concatenate(parts, axis=1) for parts in zip(*filled, strict=True))
    return values, weights


def _thinned(columns: Sorted) -> tuple[np.ndarray, np.ndarray]:
    share = np.broadcast_to(columns.total / POINTS, (len(columns.values), 1))
    return columns.evenly_spaced(POINTS), share


def _thin(thinned: Sequence[np.ndarray]) -> Level:
    values, share = thinned
    return values, np.broadcast_to(share, values.shape)


def _map_sorted(
    level: Level, repeat: np.ndarray | None, function: Callable[[Sorted], Sequence[Array]]
) -> Sequence[Array]:
    values, weights = level

    def run(strip: slice) -> Sequence[Array]:
        own = weights[strip]
        if (own == 1).all():
            return function(sort_columns(values[strip].copy(), None))
        one_row = 1.0 if repeat is None else repeat[strip, None]
        return function(sort_columns(values[strip], own.astype(float), one_row))

    parts = map_threads(run, spans(len(values), _STRIP_COLUMNS), values.size * 8)
    return list(map(np.concatenate, zip(*parts, strict=True)))
