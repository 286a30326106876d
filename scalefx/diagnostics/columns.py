"""Figures for each column, and the standardised rows from which all the geometry is computed."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from scalefx.base.blocks import THREADS, map_threads, row_blocks, spans
from scalefx.scalers.extremes import TOLERATED_BLUR, Extremes
from scalefx.scalers.moments import Moments
from scalefx.scalers.rows import Rows

_BLOCK_VALUES = 2**17
_PANEL = 10  # a block this many times longer than broad repays adding its Gram matrix to the sum
_BLAS_THREADS_FROM = 80  # columns; a narrower Gram matrix keeps only one core busy
_MOST_ROUNDING = 1e-4  # of a standard deviation; coarser values are taken as they stand


@dataclasses.dataclass(frozen=True)
class Standardized:
    """The varying columns with mean 0 and variance 1, made in float64 a block at a time.

    `mean_row` is their raw mean followed by the bias. Constant columns only lengthen the bias.
    """

    values: np.ndarray
    varying: np.ndarray
    center: np.ndarray
    std: np.ndarray
    mean_row: np.ndarray
    rounding: np.ndarray  # how far the input's own type may have moved a standardised value

    @property
    def rows(self) -> int:
        return len(self.values)

    @property
    def wide(self) -> bool:
        return len(self.std) >= self.rows

    def centered(self, rows: Any) -> np.ndarray:
        block = self.values[rows]
        if len(self.std) < len(self.varying):
            block = block[:, self.varying]
        # NumPy is slow along short rows.
        block = block.astype(np.float64, order="F" if len(self.std) < 16 else "K")
        block -= self.center
        return block

    def take(self, rows: Any) -> np.ndarray:
        block = self.centered(rows)
        block *= 1 / self.std
        return block

    def parts(self) -> list[slice]:
        """Runs of rows to take one at a time."""
        width = max(len(self.std), 1)
        return spans(self.rows, max(_BLOCK_VALUES // width, _PANEL * width))

    def times(self, weights: np.ndarray) -> np.ndarray:
        """The standardised rows times a vector."""
        per_unit = weights / self.std
        parts = row_blocks(self.values, 8)
        return np.concatenate(
            map_threads(lambda rows: self.centered(rows) @ per_unit, parts, self.values.size)
        )

    @functools.cached_property
    def wide_sums(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The centred rows times each other and times the mean, and the columns' fourth powers."""
        products, along_mean = np.zeros((self.rows, self.rows)), np.zeros(self.rows)
        positions, fourth = np.flatnonzero(self.varying), np.empty(len(self.std))
        for strip in spans(len(positions), max(_BLOCK_VALUES // self.rows, _PANEL * self.rows)):
            columns = strip if len(positions) == len(self.varying) else positions[strip]
            block = self.values[:, columns].astype(np.float64)
            block -= self.center[strip]
            products += block @ block.T
            along_mean += block @ self.mean_row[:-1][strip]
            block *= 1 / self.std[strip]
            fourth[strip] = _fourth_powers(block)
        return products, along_mean, fourth

    def with_mean_row(self, spreads: np.ndarray) -> np.ndarray:
        """The rows of `spreads`, with no bias, above the mean row."""
        rows = np.zeros((len(spreads) + 1, len(self.mean_row)))
        rows[:-1, :-1], rows[-1] = spreads, self.mean_row
        return rows

    def radius(self) -> float:
        """The length of the longest raw row, bias included."""
        mean, bias = self.mean_row[:-1], self.mean_row[-1]
        unit = max(abs(self.mean_row).max(), self.std.max(initial=0))  # or squares could overflow

        def longest(rows: slice) -> float:
            block = self.centered(rows)
            block += mean
            block *= 1 / unit
            return np.einsum("ij,ij->i", block, block).max()

        squares = map_threads(longest, row_blocks(self.values, 8), self.values.size)
        return math.hypot(unit * math.sqrt(max(squares)), bias)

    def spread_out(self, figures: np.ndarray, constant: Any) -> np.ndarray:
        """Figures for the varying columns, with `constant` in the places of the others."""
        whole = np.full(len(self.varying), constant)
        whole[self.varying] = figures
        return whole


@dataclasses.dataclass(frozen=True)
class Columns:
    """One value for each column. Constant columns have `std` 0, and NaN `offset` and `kurtosis`."""

    mean: np.ndarray
    std: np.ndarray
    offset: np.ndarray
    kurtosis: np.ndarray
    too_fine: np.ndarray
    rows: Rows

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest values. The first use may cost a pass over the rows."""
        return self.rows.extremes.low.value, self.rows.extremes.high.value


def _fourth_powers(block: np.ndarray) -> np.ndarray:
    """Their sum in each column. Overwrites `block`."""
    block *= block
    return np.einsum("ij,ij->j", block, block)


def _higher_moments(data: Standardized) -> tuple[np.ndarray, np.ndarray | None]:
    """The kurtosis and, unless the data is wide, the correlations."""
    if data.wide:
        return data.wide_sums[2] / data.rows, None
    width, parts = len(data.std), data.parts()

    def sums(share: list[slice]) -> tuple[np.ndarray, Any]:
        fourth, gram = np.zeros(width), 0
        for block in map(data.take, share):
            gram += block.T @ block
            fourth += _fourth_powers(block)
        return fourth, gram

    threads = THREADS if width < _BLAS_THREADS_FROM else 1
    shares = [parts[start::threads] for start in range(min(threads, len(parts)))]
    fourths, grams = zip(*map_threads(sums, shares, data.values.size), strict=True)
    fourth, gram = (functools.reduce(np.add, totals) for totals in (fourths, grams))
    return fourth / data.rows, gram / data.rows


def measure_columns(
    rows: Rows, extremes: Extremes, moments: Moments
) -> tuple[Columns, Standardized, np.ndarray | None]:
    """Measures complete rows. The last result is the correlations, or None for wide data."""
    varying = ~extremes.constant
    mean, std = moments.mean.value, moments.deviation() * varying
    center = rows.offset_of(moments.mean)
    spacing = np.maximum(rows.resolution, 2.0**-52) * np.hypot(center, std)
    data = Standardized(
        rows.offsets,
        varying,
        center[varying],
        std[varying],
        np.append(mean[varying], math.hypot(1, *mean[~varying])),
        np.minimum(2 * spacing[varying] / std[varying], _MOST_ROUNDING),
    )
    kurtosis, correlation = _higher_moments(data)

    # Float32 input has been narrowed already, so only the spacing of its values shows the loss.
    too_fine = (rows.resolution > 1e-9) & (2.0**-24 * np.abs(mean) > TOLERATED_BLUR * std)
    too_fine[list(extremes.mark_narrowing(rows.layout).blurred)] = True
    columns = Columns(
        mean,
        std,
        data.spread_out(np.abs(mean[varying]) / data.std, np.nan),
        data.spread_out(kurtosis, np.nan),
        too_fine & varying,
        rows,
    )
    return columns, data, correlation
