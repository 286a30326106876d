"""Scalers built on order statistics: exact from rows in memory, sketched from batches."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from scalefx.base.arrays import Array, namespace
from scalefx.base.precise import Precise
from scalefx.base.pytree import record
from scalefx.scalers.affine import scale_fields
from scalefx.scalers.centered import Affine, Scaled
from scalefx.scalers.contract import Scaler
from scalefx.scalers.extremes import Extremes
from scalefx.scalers.order import Sorted, from_sorted
from scalefx.scalers.rows import Axis, Rows, as_axis
from scalefx.scalers.sketch import Sketch, find_sketch
from scalefx.scalers.stats import Kernel, Stats
from scalefx.scalers.summary import Summary

SQUASH_BOUND = 3.0
_FLAT_BEYOND = 1e9  # the squashed value no longer changes, and its square would soon overflow

Locate = Callable[[Array, Array], Precise]


class Ranked(Scaler):
    """A scaler that measures sorted columns, then builds stats from the measurements."""

    streams: ClassVar[bool] = True

    def measure(self, columns: Sorted) -> Sequence[Array]:
        """Arrays that each start with a column axis."""
        raise NotImplementedError

    def build(self, measured: Sequence[Array], locate: Locate, extremes: Extremes) -> Stats:
        """Stats. `locate` turns measured values into positions."""
        raise NotImplementedError

    def fit_rows(self, rows: Rows) -> Stats:
        return self.build(from_sorted(rows, self.measure), rows.locate, rows.extremes)

    def summarize_rows(self, rows: Rows) -> Summary:
        return Summary(rows.extremes, find_sketch(rows), rows.layout)

    def from_summary(self, summary: Summary) -> Stats:
        sketch = summary.detail_of(Sketch)
        return self.build(sketch.from_sorted(self.measure), sketch.locate, summary.extremes)


@record("Robust")
class Robust(Ranked):
    axis: Axis = 0

    def measure(self, columns: Sorted) -> Sequence[Array]:
        return columns.quantiles(namespace(columns.values).arange(1, 4), 4)

    def build(self, measured: Sequence[Array], locate: Locate, extremes: Extremes) -> Scaled:
        below, rest = measured
        median = locate(below[:, 1], rest[:, 1])
        half_iqr = (below[:, 2] / 2 - below[:, 0] / 2) + (rest[:, 2] - rest[:, 0]) / 2
        flat = extremes.is_noise(half_iqr, median.value)
        half_spread = namespace(below).where(flat, extremes.half_range, half_iqr)
        return Affine(median, *scale_fields(half_spread, extremes.constant))


@record("Squash")
class Squash(Robust):
    def build(self, measured: Sequence[Array], locate: Locate, extremes: Extremes) -> Scaled:
        stats = super().build(measured, locate, extremes)
        return Squashed(stats.offset, stats.scale, stats.half_scale)


@record("Squashed")
class Squashed(Scaled):
    """Stats for `z / sqrt(1 + (z / 3)^2)`, where `z = (x - center) / scale`."""

    columnwise: ClassVar[bool] = True

    def kernel(self, x: Array) -> Kernel:
        xp, standardize = namespace(x), super().kernel(x)

        def squash(block: Array) -> Array:
            with np.errstate(over="ignore"):
                z = xp.clip(standardize(block), -_FLAT_BEYOND, _FLAT_BEYOND)
            z = z / xp.sqrt(1 + z * z * SQUASH_BOUND**-2)
            return xp.clip(z, -SQUASH_BOUND, SQUASH_BOUND)

        return squash

    def inverse_kernel(self, z: Array) -> Kernel:
        xp, restore = namespace(z), super().inverse_kernel(z)
        bound = SQUASH_BOUND
        return lambda block: restore(block * bound / xp.sqrt((bound - block) * (bound + block)))

    def check_inverse(self, z: np.ndarray) -> None:
        if (outside := abs(z) >= SQUASH_BOUND).any():
            raise ValueError(
                f"Values in {self.layout.describe(self.layout.columns_of(outside))} are outside "
                "the invertible range of squash, strictly between -3 and 3. Clip them first."
            )


def robust(axis: Axis = 0) -> Robust:
    """Subtracts the median and divides by the interquartile range, or the range if that is zero.

    >>> import scalefx as sfx
    >>> stats = sfx.robust().fit([1, 2, 3, 4, 1000])
    >>> float(stats.center), float(stats.scale)
    (3.0, 2.0)
    """
    return Robust(as_axis(axis))


def squash(axis: Axis = 0) -> Squash:
    """`robust`, then `z / sqrt(1 + (z / 3)^2)`, which draws outliers smoothly within 3 of zero.

    This is the preprocessing of RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024).
    """
    return Squash(as_axis(axis))
