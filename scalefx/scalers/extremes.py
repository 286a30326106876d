"""Each column's range, with what a fit must refuse: infinity, no values, loss in 32 bits."""

import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np

from scalefx.base.arrays import FLOAT32, FLOAT64, Array, namespace, shortcut
from scalefx.base.blocks import (
    LONG_BLOCK_BYTES,
    is_column_major,
    map_threads,
    reduce_columns,
    sample_rows,
    spans,
)
from scalefx.base.precise import Precise
from scalefx.base.pytree import Tree, record
from scalefx.base.tables import Matrix
from scalefx.scalers.layout import Layout
from scalefx.scalers.reductions import Figures, can_be_cut, reduce_rows

if TYPE_CHECKING:
    from scalefx.scalers.rows import Rows

TOLERATED_BLUR = 0.01  # of a standard deviation
ROUNDING = 4 * 2.0**-52  # a relative spread that float64 arithmetic leaves in a constant
_SMALLEST_FLOAT32 = float(np.finfo(FLOAT32).tiny)  # XLA takes anything smaller for zero


@record("Extremes")
class Extremes(Tree):
    """The part of a summary that every scaler has. Each field has one value for each column."""

    low: Precise
    high: Precise
    any_rows: Array
    observed: Array  # has a finite value; if not, `low` and `high` are zero
    infinite: Array
    resolution: Array
    wraps: Array  # holds an integer beyond 32 bits
    blur: Array  # how far float32 moves a value, where that could matter
    deviation: Array  # the standard deviation, where `blur` was measured

    @property
    def half_range(self) -> Array:
        """Half of `high - low`, which cannot overflow."""
        return self.low.half_gap(self.high)

    def is_noise(self, half_spread: Array, around: Array) -> Array:
        """Whether a spread is within the float64 rounding of values near `around`."""
        return half_spread <= abs(around) * (ROUNDING / 2) * (self.resolution > 0)

    @property
    def constant(self) -> Array:
        """Which columns have no spread beyond rounding."""
        return self.is_noise(self.half_range, self.low.value)

    def merge(self, other: "Extremes") -> "Extremes":
        """The extremes of both sets of rows."""
        xp = namespace(self.observed, other.observed)
        low_gap, high_gap = self.low.half_gap(other.low), self.high.half_gap(other.high)
        # Without the rows, the distance between the two ranges stands in for their joint spread.
        apart = xp.where(self.observed & other.observed, abs(low_gap / 2 + high_gap / 2), 0)
        return Extremes(
            self.low.where(~other.observed | (self.observed & (low_gap >= 0)), other.low),
            self.high.where(~other.observed | (self.observed & (high_gap <= 0)), other.high),
            self.any_rows | other.any_rows,
            self.observed | other.observed,
            self.infinite | other.infinite,
            xp.maximum(self.resolution, other.resolution),
            self.wraps | other.wraps,
            xp.maximum(self.blur, other.blur),
            xp.maximum(xp.maximum(self.deviation, other.deviation), apart),
        )

    def check_finite(self, layout: Layout) -> None:
        """Refuses infinity."""
        if self.infinite.any():
            raise infinity_error(layout, np.flatnonzero(self.infinite))

    def check(self, layout: Layout) -> None:
        """Refuses data that no scaler can be fitted on."""
        if self.observed.all() and not self.infinite.any():
            return
        if not self.any_rows.any():
            raise zero_rows_error()
        self.check_finite(layout)
        raise unobserved_error(layout, np.flatnonzero(~self.observed))

    def mark_narrowing(self, layout: Layout) -> Layout:
        """`layout`, noting the columns that JAX's 32-bit types cannot hold."""
        if not (self.blur.any() or self.wraps.any()):
            return layout
        blurred = self.blur > TOLERATED_BLUR * np.where(self.constant, 1, self.deviation)
        return dataclasses.replace(
            layout,
            blurred=tuple(np.flatnonzero(blurred | np.isinf(self.blur)).tolist()),
            wrapped=tuple(np.flatnonzero(self.wraps).tolist()),
        )


def zero_rows_error() -> ValueError:
    """The error for fitting on nothing."""
    return ValueError("Cannot fit on zero rows; pass at least one row of positive weight.")


def unobserved_error(layout: Layout, columns: Iterable[int]) -> ValueError:
    """The error for columns in which every value is missing."""
    return ValueError(
        f"There are no observed values in {layout.describe(columns)}: every one is missing. "
        "Leave it out."
    )


def infinity_error(layout: Layout, columns: Iterable[int]) -> ValueError:
    """The error for infinite input."""
    return ValueError(
        f"Found infinity (inf) in {layout.describe(columns)}. Replace it with NaN to have it "
        "treated as missing, or with a finite value."
    )


def find_extremes(rows: "Rows") -> Extremes:
    """Measures the rows."""
    x, xp = rows.offsets, namespace(rows.offsets)
    n, width = x.shape
    if n == 0:
        low = high = xp.full(width, xp.nan, rows.dtype)
    elif xp is np:
        size = LONG_BLOCK_BYTES // x.itemsize
        low, high = reduce_columns(_low_and_high, (np.fmin, np.fmax), x, size=size)
        low, high = low.astype(FLOAT64), high.astype(FLOAT64)
    elif can_be_cut(x):
        low, high = shortcut(_low_and_high_on_device, _skipping_nan)(x)
    else:
        low, high = _skipping_nan(x)
    observed = xp.isfinite(low) & xp.isfinite(high)
    infinite = (low <= high) & ~observed
    low, high = xp.where(observed, low, 0), xp.where(observed, high, 0)
    any_rows = n > 0 if rows.weights is None else (rows.weights > 0).any()
    lowest, highest = rows.locate(low), rows.locate(high)
    wraps, blur, deviation = xp.zeros(width, bool), xp.zeros_like(low), xp.zeros_like(low)
    if xp is np and n > 0:
        if x.dtype == FLOAT64:
            limit = 2.0 ** (31 + rows.unsigned)
            wraps = (rows.resolution == 0) & ((lowest.value < -limit) | (highest.value >= limit))
        magnitude = np.maximum(-lowest.value, highest.value)
        blur, deviation = _measure_blur(rows, low, high, magnitude)
    return Extremes(
        lowest,
        highest,
        xp.full(width, any_rows),
        observed,
        infinite,
        xp.asarray(rows.resolution, rows.dtype),
        wraps,
        blur,
        deviation,
    )


def narrows_safely(rows: "Rows", magnitude: np.ndarray, deviation: np.ndarray) -> bool:
    """Whether every column varies, is finite and fits 32 bits, given a bound on its values."""
    limit = np.where((rows.resolution == 0) & (rows.offsets.dtype == FLOAT64), 2.0**31, 2.0**127)
    blur = _most_blur(rows.offsets, magnitude)
    return bool(((blur < TOLERATED_BLUR * deviation) & (magnitude < limit)).all())


def inferred_extremes(rows: "Rows", mean: Precise, deviation: Array) -> Extremes:
    """Saves a pass where the moments prove that nothing is wrong with any column.

    `low` and `high` are one standard deviation from the mean, which spans no more than the range.
    """
    xp = namespace(deviation)
    yes, no, zeros = (xp.full(len(deviation), fill) for fill in (True, False, 0.0))
    low, high = Precise.of(mean.value, -deviation), Precise.of(mean.value, deviation)
    resolution = xp.asarray(rows.resolution, rows.dtype)
    return Extremes(low, high, yes, yes, no, resolution, no, zeros.astype(rows.dtype), deviation)


def sample_if_faultless(matrix: Matrix) -> Matrix:
    """A few rows of a large matrix that surely has nothing to refuse and fits 32 bits, or else all.

    Proving that takes half as long as finding the extremes.
    """
    x = matrix.values
    large = matrix.is_plain and x.ndim == 2 and x.nbytes > LONG_BLOCK_BYTES
    if not (large and x.dtype in (FLOAT32, FLOAT64)):
        return matrix
    sample = sample_rows(x)
    low, high = sample.min(0).astype(FLOAT64), sample.max(0)
    with np.errstate(all="ignore"):
        # A value farther out would add more to the deviation than to the blur.
        least_deviation = (high - low) / (2 * len(x)) ** 0.5
        if not (_most_blur(x, np.maximum(-low, high)) < TOLERATED_BLUR / 2 * least_deviation).all():
            return matrix
        x = x.T if is_column_major(x) else x
        blocks = [x[rows] for rows in spans(len(x), LONG_BLOCK_BYTES // x[0].nbytes)]
        squares = map_threads(lambda block: float(np.einsum("ij,ij", block, block)), blocks, x.size)
    return dataclasses.replace(matrix, values=sample) if sum(squares) < 2.0**250 else matrix


def _most_blur(x: np.ndarray, magnitude: np.ndarray) -> np.ndarray:
    return np.maximum(magnitude * (2.0**-24 * (x.itemsize == 8)), _SMALLEST_FLOAT32)


def _without_nan(x: Array) -> Figures:
    """`x` for a minimum and for a maximum; XLA's own may or may not skip NaN."""
    missing = jnp.isnan(x)
    return jnp.where(missing, jnp.inf, x), jnp.where(missing, -jnp.inf, x)


def _skipping_nan(x: Array) -> Figures:
    for_low, for_high = _without_nan(x)
    return for_low.min(0), for_high.max(0)


def _low_and_high_on_device(x: Array) -> Figures:
    def outermost(a: Figures, b: Figures) -> Figures:
        return jnp.where(b[0] < a[0], b[0], a[0]), jnp.where(b[1] > a[1], b[1], a[1])

    return reduce_rows(_without_nan, outermost, (np.inf, -np.inf), x)


def _low_and_high(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.fmin.reduce(block), np.fmax.reduce(block)


def _measure_blur(
    rows: "Rows", low: np.ndarray, high: np.ndarray, magnitude: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How far float32 moves each column, and its deviation; zeros where it cannot matter."""
    x, half_range = rows.offsets, high / 2 - low / 2
    least_deviation = half_range * (2 / len(x)) ** 0.5
    suspect = (_most_blur(x, magnitude) > TOLERATED_BLUR * least_deviation) | (magnitude > 2.0**127)
    suspect &= (magnitude > 0) & ((half_range > 0) | (x.itemsize == 8))
    blur, deviation = np.zeros((2, len(low)))
    if not suspect.any():
        return blur, least_deviation
    origin = np.zeros_like(low) if rows.origin is None else rows.origin
    unit = np.where(half_range > 0, half_range, 1)

    def measure(block: np.ndarray, *constants: np.ndarray) -> np.ndarray:
        chosen = constants[0]
        block, (origin, middle, unit) = block.T[chosen], (c[chosen, None] for c in constants[1:])
        narrowed = (block + origin).astype(FLOAT32)
        narrowed[abs(narrowed) < _SMALLEST_FLOAT32] = 0
        centred = (block - middle) / unit
        figures = np.zeros((4, len(chosen)))
        figures[0, chosen] = np.fmax.reduce(abs((narrowed - origin) - block), 1, initial=0)
        figures[1:, chosen] = (
            (block == block).sum(1),
            np.nansum(centred, 1),
            np.nansum(centred**2, 1),
        )
        return figures

    with np.errstate(over="ignore", invalid="ignore"):
        blur, count, total, squares = reduce_columns(
            measure,
            (np.maximum, np.add, np.add, np.add),
            x,
            suspect,
            origin,
            low / 2 + high / 2,
            unit,
        )
        deviation = np.sqrt(squares / count - (total / count) ** 2) * unit
    return blur, np.fmax(deviation, least_deviation)
