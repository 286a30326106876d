"""Count, mean and variance, in a form that merges without loss even in float32."""

import numpy as np

from scalefx.base.arrays import FLOAT64, Array, constant, divide, namespace, power_of_two
from scalefx.base.blocks import reduce_columns
from scalefx.base.precise import Precise, split_integers
from scalefx.base.pytree import Tree, record
from scalefx.scalers.rows import Rows

_SAFE_TO_SQUARE = (1e-140, 1e140)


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


def find_moments(rows: Rows) -> Moments:
    """Measures the rows."""
    extremes = rows.extremes
    low, half_range = rows.offset_of(extremes.low), extremes.half_range
    middle, unit = constant(low + half_range), power_of_two(half_range)
    if namespace(rows.offsets) is np and len(rows.offsets) and rows.weights is None:
        tiny, huge = _SAFE_TO_SQUARE
        if rows.offsets.itemsize < 8 or ((unit < huge) & ((unit > tiny) | (unit == 0))).all():
            return _in_one_pass(rows, middle, unit)
    return _in_two_passes(rows, middle, unit)


def _in_two_passes(rows: Rows, middle: Array, unit: Array) -> Moments:
    """Right for any finite values, in any precision."""
    xp = namespace(rows.offsets)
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


def _in_one_pass(rows: Rows, middle: np.ndarray, unit: np.ndarray) -> Moments:
    """Faster, in float64 on the host: sums of deviations from the mean of a few rows."""
    x = rows.offsets
    sample = x[:: max(len(x) // 16, 1)] - middle
    rough = middle + np.where(np.isfinite(sample), sample, 0).sum(0) / len(sample)
    count, total, squares = reduce_columns(_sums, (np.add,) * 3, x, rough)
    rest = total / np.maximum(count, 1)
    squares = divide(np.maximum(squares - total * rest, 0), unit**2)
    return Moments(Precise.of(count), rows.locate(rough, rest), Precise.of(squares), unit)


def _sums(block: np.ndarray, rough: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    deviations = block.astype(FLOAT64)
    deviations -= rough
    count, total = np.full(len(rough), float(len(block))), np.einsum("ij->j", deviations)
    if np.isnan(total).any():
        missing = np.isnan(deviations)
        np.putmask(deviations, missing, 0)
        count, total = count - missing.sum(0), np.einsum("ij->j", deviations)
    return count, total, np.einsum("ij,ij->j", deviations, deviations)
