"""Count, mean and variance, in a form that merges without loss even in float32."""

import numpy as np

from scalefx.base.arrays import FLOAT64, Array, constant, divide, namespace, power_of_two
from scalefx.base.blocks import reduce_columns
from scalefx.base.precise import Precise, split_integers
from scalefx.base.pytree import Tree, record
from scalefx.scalers.extremes import Extremes, infer_extremes
from scalefx.scalers.rows import Rows

_SAFE_TO_SQUARE = (1e-140, 1e140)
_MOST_CANCELLATION = 1e3


@record("Moments")
class Moments(Tree):
    """For each column; `squares` sums the squared deviations, measured in `unit`."""

    count: Precise
    mean: Precise
    squares: Precise
    unit: Array  # a power of two near the range, so that squares neither overflow nor vanish

    def deviation(self, ddof: float = 0) -> Array:
        """The standard deviation; zero, with a finite gradient, where there is none."""
        xp = namespace(self.unit)
        variance = divide(self.squares.value, xp.maximum(self.count.value - ddof, 0))
        return xp.where(variance > 0, xp.sqrt(xp.where(variance > 0, variance, 1)), 0) * self.unit

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows (Chan, Golub and LeVeque)."""
        xp = namespace(self.unit, other.unit)
        ours, theirs = self.count.value, other.count.value
        count = self.count.plus(*other.count.words())
        half_gap = xp.where((ours > 0) & (theirs > 0), self.mean.half_gap(other.mean), 0)
        # Stepping from the heavier side keeps the step, and so its rounding, small.
        heavier = ours >= theirs
        step = divide(xp.where(heavier, theirs, -ours), count.value) * 2 * half_gap
        mean = self.mean.where(heavier, other.mean).plus(step)
        unit = xp.maximum(xp.maximum(self.unit, other.unit), power_of_two(half_gap))
        between = 4 * divide(half_gap, unit) ** 2 * ours * divide(theirs, count.value)
        squares = Precise.of(between).plus(*self._squares_in(unit)).plus(*other._squares_in(unit))
        return Moments(count, mean, squares, unit)

    def _squares_in(self, unit: Array) -> tuple[Array, Array]:
        factor = divide(self.unit, unit) ** 2
        head, tail = self.squares.words()
        return head * factor, tail * factor


def find_moments(rows: Rows) -> tuple[Extremes, Moments]:
    """Measures the rows."""
    x = rows.offsets
    if namespace(x) is not np or not len(x):
        return rows.extremes, _in_two_passes(rows)
    with np.errstate(all="ignore"):
        count, rough, rest, squares = _in_one_pass(x, rows.weights)
        mean = rows.locate(rough, rest)
        extremes = infer_extremes(rows, mean.value, count, squares) or rows.extremes
    unit, (tiny, huge) = power_of_two(extremes.half_range), _SAFE_TO_SQUARE
    in_range = (unit < huge) & ((unit > tiny) | (unit == 0)) & np.isfinite(squares)
    if not in_range.all():
        return extremes, _in_two_passes(rows)
    return extremes, Moments(Precise.of(count), mean, Precise.of(divide(squares, unit**2)), unit)


def _in_two_passes(rows: Rows) -> Moments:
    """Right for any finite values, in any precision."""
    xp = namespace(rows.offsets)
    low, half_range = rows.offset_of(rows.extremes.low), rows.extremes.half_range
    middle, unit = constant(low + half_range), power_of_two(half_range)
    present = xp.isfinite(rows.offsets)
    if rows.weights is None:
        weights, count = 1, Precise.of(*split_integers(present.sum(0)))
    else:
        weights = rows.weights[:, None]
        count = Precise.of((present * weights).sum(0))
    size = xp.where(unit > 0, unit, 1)
    scaled = xp.where(present, rows.offsets, middle) * (1 / size)
    middle = middle / size
    rough = constant(middle + divide((weights * (scaled - middle)).sum(0), count.value))
    deviations = xp.where(present, scaled - rough, 0)
    total, squares = (weights * deviations).sum(0), (weights * deviations**2).sum(0)
    rest = divide(total, count.value)
    squares = xp.maximum(squares - total * rest, 0)
    return Moments(count, rows.locate(rough * size, rest * size), Precise.of(squares), unit)


def _in_one_pass(x: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """Count, mean in two parts, and squares, from float64 deviations about a few rows' mean."""
    sample = x[:: max(len(x) // 8, 1)].astype(FLOAT64)
    top = np.fmax.reduce(sample)
    rough = top + np.fmin(sample - top, 0).mean(0)  # exact for a constant column
    rough[~np.isfinite(rough)] = 0
    for may_repeat in (True, False):
        if weights is None:
            count, total, squares = reduce_columns(_sums, (np.add,) * 3, x, rough)
        else:
            count, total, squares = _sums(x, rough, weights)
        rest = divide(total, count)
        squares = np.maximum(squares - total * rest, 0)
        if not (may_repeat and (total * rest > _MOST_CANCELLATION * squares).any()):
            break
        rough = rough + rest  # the few rows misled
    return count, rough, rest, squares


def _sums(
    block: np.ndarray, rough: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    deviations = block.astype(FLOAT64)
    deviations -= rough
    weighted = deviations if weights is None else deviations * weights[:, None]
    count = np.full(len(rough), float(len(block)) if weights is None else weights.sum())
    total = np.einsum("ij->j", weighted)
    if np.isnan(total).any():
        present = deviations == deviations
        # Clearing the bits of each NaN is several times faster than selecting.
        for array in [deviations] if weights is None else [deviations, weighted]:
            np.multiply(array.view(np.int64), present, out=array.view(np.int64))
        count = present.sum(0, dtype=np.int32) * 1.0 if weights is None else weights @ present
        total = np.einsum("ij->j", weighted)
    return count, total, np.einsum("ij,ij->j", weighted, deviations)
