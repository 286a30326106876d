"""Count, mean and variance, in a form that merges without loss even in float32."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np

from scalefx.base.arrays import FLOAT64, Array, constant, divide, namespace, power_of_two, shortcut
from scalefx.base.blocks import (
    BLOCK_BYTES,
    LONG_BLOCK_BYTES,
    Scratch,
    reduce_columns,
    sample_rows,
    threads_for,
)
from scalefx.base.precise import Precise, split_integers
from scalefx.base.pytree import Tree, record
from scalefx.scalers.extremes import Extremes, inferred_extremes, narrows_safely
from scalefx.scalers.reductions import Figures, can_be_cut, reduce_rows
from scalefx.scalers.rows import Rows

_SAFE_TO_SQUARE = (1e-140, 1e140)
_MOST_CANCELLATION = 1e3
_SAMPLE = 32  # rows that give a rough mean on a device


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
    if len(rows.offsets) and namespace(rows.offsets) is np:
        return _on_host(rows)
    if len(rows.offsets) and rows.weights is None and can_be_cut(rows.offsets):
        return _on_device(rows)
    return _carefully(rows)


def _on_host(rows: Rows) -> tuple[Extremes, Moments]:
    with np.errstate(all="ignore"):
        count, rough, rest, squares = _in_one_pass(rows.offsets, rows.weights)
        mean, deviation = rows.locate(rough, rest), np.sqrt(squares / count)
        lightest = 1 if rows.weights is None else rows.weights.min()
        magnitude = abs(mean.value) + np.sqrt(squares / lightest)
        ordinary = narrows_safely(rows, magnitude, deviation)
    extremes = inferred_extremes(rows, mean, deviation) if ordinary else rows.extremes
    unit, (tiny, huge) = power_of_two(extremes.half_range), _SAFE_TO_SQUARE
    if not (ordinary or ((unit < huge) & ((unit > tiny) | (unit == 0)) & (squares < np.inf)).all()):
        return _carefully(rows)
    return extremes, Moments(Precise.of(count), mean, Precise.of(divide(squares, unit**2)), unit)


def _on_device(rows: Rows) -> tuple[Extremes, Moments]:
    """The plain formula where it proves to be right, which is nearly always."""
    n, width = rows.offsets.shape

    def sums(x: Array) -> tuple[Array, Array, Array]:
        rough = x[:: max(n // _SAMPLE, 1)][:_SAMPLE].mean(0)
        total, squares = reduce_rows(lambda b: (b - rough, (b - rough) ** 2), _add, (0, 0), x)
        return rough, total / n, squares / n - (total / n) ** 2

    def measure(x: Array) -> tuple[Extremes, Moments]:
        rough, rest, variance = sums(x)

        def plainly() -> tuple[Extremes, Moments]:
            mean, deviation = rows.locate(rough, rest), jnp.sqrt(variance)
            count, unit = Precise.of(*split_integers(jnp.full(width, n))), power_of_two(deviation)
            moments = Moments(count, mean, Precise.of(variance / unit**2 * n), unit)
            return inferred_extremes(rows, mean, deviation), moments

        ordinary = (variance < 1e30) & (variance > jnp.maximum(rest**2, 1e-30))
        return jax.lax.cond(ordinary.all(), plainly, lambda: careful(x))

    def careful(x: Array) -> tuple[Extremes, Moments]:
        return _carefully(dataclasses.replace(rows, offsets=x))

    return shortcut(measure, careful)(rows.offsets)


def _add(a: Figures, b: Figures) -> Figures:
    return a[0] + b[0], a[1] + b[1]


def _carefully(rows: Rows) -> tuple[Extremes, Moments]:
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
    mean = rows.locate(rough * size, rest * size)
    return rows.extremes, Moments(count, mean, Precise.of(squares), unit)


def _in_one_pass(x: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """Count, mean in two parts, and squares, from float64 deviations about a rough centre."""
    sample = sample_rows(x)
    low, high = np.fmin.reduce(sample).astype(FLOAT64), np.fmax.reduce(sample)
    rough = low + (high - low) / 2  # exact for a constant column
    rough[~np.isfinite(rough)] = 0
    if (abs(rough) <= 8 * (high - low)).all():
        rough[:] = 0  # near enough, and it saves a subtraction
    # Long blocks, where they take no more than an eighth of the input's memory.
    size = min(max(x.nbytes // (8 * threads_for(x.size)), BLOCK_BYTES), LONG_BLOCK_BYTES) // 8
    for may_repeat in (True, False):
        sums = functools.partial(_sums, weights=weights, shift=rough.any(), scratch=Scratch())
        if weights is None:
            count, total, squares = reduce_columns(sums, [np.add] * 3, x, rough, size=size)
        else:
            count, total, squares = sums(x, rough)
        count = count + np.zeros(len(rough))
        rest = divide(total, count)
        squares = np.maximum(squares - total * rest, 0)
        if not (may_repeat and (total * rest > _MOST_CANCELLATION * squares).any()):
            break
        rough = rough + rest  # the few rows misled
    return count, rough, rest, squares


def _sums(
    block: np.ndarray, rough: np.ndarray, weights: np.ndarray | None, shift: bool, scratch: Scratch
) -> tuple[Array, Array, Array]:
    deviations = block
    if shift or block.dtype != FLOAT64:
        deviations = scratch.like(block)
        deviations[...] = block
    if shift:
        deviations -= rough
    count, weighted = len(block), deviations
    if weights is not None:
        count, weighted = weights.sum(), deviations * weights[:, None]
    total = np.einsum("ij->j", weighted)
    if np.isnan(total.sum()):
        present, bits = deviations == deviations, deviations.view(np.int64)
        # Clearing the bits of each NaN is several times faster than selecting.
        deviations = np.multiply(bits, present, scratch.like(block).view(np.int64)).view(FLOAT64)
        count, weighted = present.sum(0), deviations
        if weights is not None:
            count, weighted = weights @ present, deviations * weights[:, None]
        total = np.einsum("ij->j", weighted)
    return count, total, np.einsum("ij,ij->j", weighted, deviations)
