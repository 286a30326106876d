"""The Yeo-Johnson and Box-Cox transforms, standardised.

Both are `expm1(k * v) / k` of a logarithm `v`. Standardising cancels any constant in `v`, so `v` is
taken relative to a `pivot` in the middle of the data, where the powers cannot overflow or flatten.
"""

import dataclasses
import functools
import math
from typing import ClassVar

import numpy as np

from scalefx.base.arrays import FLOAT32, FLOAT64, Array, float_type, namespace, opaque
from scalefx.base.checks import check_choice
from scalefx.base.pytree import record, static
from scalefx.scalers.contract import Scaler
from scalefx.scalers.layout import Layout
from scalefx.scalers.likelihood import best_exponents, mean_and_deviation, power_of
from scalefx.scalers.order import by_strips
from scalefx.scalers.rows import Axis, Rows, as_axis
from scalefx.scalers.stats import Kernel, Stats

_FARTHEST = 80.0  # exp of more than this overflows float32
_NARROW = 16  # columns
_FINEST_SPREAD = 2.0**-42  # relative; a thousand steps of float64


@record("Powered")
class Powered(Stats):
    """Stats for `power`. `exponent` is the fitted lambda of each column."""

    exponent: Array
    pivot: Array  # zero if the column has both signs
    mean: Array
    deviation: Array
    method: str = static()

    columnwise: ClassVar[bool] = True

    def figures(self) -> dict[str, Array]:
        return {"exponent": self.exponent}

    def transform(self, x: Array) -> Array:
        return self.kernel(x)(x)

    def _terms(self, x: Array) -> "_Terms":
        xp = namespace(x)
        dtype = FLOAT64 if xp is np and self.layout.blurred else float_type(x)
        exponent, pivot = opaque(self.exponent.astype(dtype)), opaque(self.pivot.astype(dtype))
        sign = xp.where(pivot < 0, -1, 1).astype(dtype)
        near = xp.where(pivot < 0, 2 - exponent, exponent)
        # Zero lies at this logarithm, drawn in where its power would overflow.
        to_zero = -xp.minimum(xp.log1p(abs(pivot)), _FARTHEST / xp.maximum(abs(near), 1e-15))
        mean, deviation = self.mean.astype(dtype), opaque(self.deviation.astype(dtype))
        return _Terms(
            sign, abs(pivot), near, power_of(near, to_zero), xp.exp(near * to_zero), mean, deviation
        )

    def kernel(self, x: Array) -> Kernel:
        xp, t = namespace(x), self._terms(x)

        def transform(block: Array) -> Array:
            u = t.sign * _by_column(block).astype(t.sign.dtype, copy=False)
            if self.method == "box-cox":
                u = u if xp is np else xp.where(u > 0, u, xp.nan)
                y = power_of(t.near, log_ratio(u, t.pivot, 0))
            elif xp is np and not (u < 0).any():
                y = power_of(t.near, log_ratio(u, t.pivot, 1))
            else:
                far = u < 0
                v = log_ratio(xp.where(far, -u, u), xp.where(far, 0, t.pivot), 1)
                y = power_of(xp.where(far, 2 - t.near, t.near), v)
                y = xp.where(far, t.at_zero - t.slope * xp.where(far, y, 0), y)
            return (t.sign * y - t.mean) / t.deviation

        return transform

    def inverse_kernel(self, z: Array) -> Kernel:
        xp, t = namespace(z), self._terms(z)
        shift = 0 if self.method == "box-cox" else 1

        def inverse(block: Array) -> Array:
            far, k, y = self._unstandardize(block, t)
            if xp is np and (k * y <= -1).any():
                self.check_inverse(block)
            k = xp.where(k == 0, 1e-15, k)
            v, pivot = xp.log1p(k * y) / k, xp.where(far, 0, t.pivot)
            # The first form keeps the digits near the pivot, and the second those near zero.
            u = xp.where(
                v > -1, pivot + (pivot + shift) * xp.expm1(v), (pivot + shift) * xp.exp(v) - shift
            )
            return xp.where(far, -t.sign, t.sign) * u

        return inverse

    def checked_inverse_kernel(self, z: np.ndarray) -> Kernel:
        # The formula meets the values that are out of range on its way.
        return self.inverse_kernel(np.empty(0, self.inverse_type(z)))

    def _unstandardize(self, z: Array, t: "_Terms") -> tuple[Array, Array, Array]:
        """Whether each value lies across zero from the pivot, its exponent, and its power."""
        xp = namespace(z)
        y = t.sign * (_by_column(z) * t.deviation + t.mean)
        far = (y < t.at_zero) & (self.method != "box-cox")
        if xp is np and not far.any():
            return False, t.near, y
        across = (t.at_zero - xp.where(far, y, t.at_zero)) / t.slope
        return far, xp.where(far, 2 - t.near, t.near), xp.where(far, across, y)

    def check(self, x: np.ndarray) -> None:
        if self.method == "box-cox":
            _check_positive(x, self.layout)

    def check_inverse(self, z: np.ndarray) -> None:
        _, k, y = self._unstandardize(z, self._terms(z))
        if (outside := k * y <= -1).any():
            raise ValueError(
                f"Values in {self.layout.describe(self.layout.columns_of(outside))}, such as "
                f"{z[outside].flat[0]}, are outside the invertible range of the fitted power: no "
                "input maps there. Clip them to the range of the scaled training data."
            )


@dataclasses.dataclass(frozen=True)
class _Terms:
    """The stats, mirrored so that the pivot is not negative."""

    sign: Array
    pivot: Array
    near: Array  # the exponent on the pivot's side of zero
    at_zero: Array
    slope: Array  # at zero
    mean: Array
    deviation: Array


def _by_column(block: Array) -> Array:
    """A narrow host block with each column together: NumPy is slow along short rows."""
    narrow = isinstance(block, np.ndarray) and block.ndim == 2 and block.shape[1] < _NARROW
    return np.asfortranarray(block) if narrow else block


def log_ratio(u: Array, pivot: Array, shift: int) -> Array:
    """`log((u + shift) / (pivot + shift))`, accurate both near the pivot and far from it."""
    xp = namespace(u, pivot)
    if xp is np:
        gap = u - pivot
        return np.copysign(np.log1p(abs(gap) / (np.minimum(u, pivot) + shift)), gap)
    # Selecting, where NumPy takes `abs`, keeps the slope at the pivot itself.
    sign = xp.where(u < pivot, -1, 1)
    return sign * xp.log1p(sign * (u - pivot) / (xp.where(u < pivot, u, pivot) + shift))


def _check_positive(x: np.ndarray, layout: Layout) -> None:
    if (outside := x <= 0).any():
        raise ValueError(
            f"Box-Cox needs positive values, but {layout.describe(layout.columns_of(outside))} has "
            f"non-positive values, down to {x[outside].min()}. Use method='yeo-johnson'."
        )


@record("Power")
class Power(Scaler):
    method: str = "yeo-johnson"
    exponent: float | None = None
    axis: Axis = 0

    fits_on_device: ClassVar[bool] = False

    def fit_rows(self, rows: Rows) -> Stats:
        extremes = rows.extremes
        if self.method == "box-cox":
            _check_positive(extremes.low.value.reshape(rows.layout.column_shape), rows.layout)
        magnitude = abs(extremes.low.value)
        coarse = (magnitude > 2.0**53) & (extremes.half_range < magnitude * _FINEST_SPREAD)
        if (coarse := coarse & ~extremes.constant).any():
            raise ValueError(
                f"The values in {rows.layout.describe(np.flatnonzero(coarse))} differ only in "
                "digits that a logarithm loses. Use chain(standard(), power())."
            )
        exponent, pivot, mean, deviation = by_strips(
            rows.offsets, functools.partial(self._fit_strip, rows), narrow=True
        )
        return Powered(exponent, pivot, mean, deviation, self.method)

    def _fit_strip(self, rows: Rows, x: np.ndarray, columns: slice) -> tuple[np.ndarray, ...]:
        """The exponent, pivot, mean and deviation of each row of `x`."""
        extremes, shift = rows.extremes, int(self.method != "box-cox")
        low, high = extremes.low.value[columns], extremes.high.value[columns]
        x = x.astype(FLOAT64, copy=False) if rows.origin is None else x + rows.origin[columns, None]
        weights = rows.weights
        if (missing := np.isnan(x)).any():
            weights = ~missing * (1.0 if weights is None else weights)
            x = np.where(missing, low[:, None], x)
        weights = None if weights is None else weights / weights.sum(-1, keepdims=True)
        pivot = np.where((low < 0) & (high > 0), 0, _pivot(abs(x), weights, shift))
        logs, lowered = log_ratio(abs(x), pivot[:, None], shift), None
        all_negative = (low < 0) & (high <= 0)
        if (low < 0).any():
            # Below zero, Yeo-Johnson is the same power of `-logs`, with the exponent 2 lower.
            lowered = 2.0 * ((x < 0) | all_negative[:, None])
            logs *= 1 - lowered
        constant = extremes.constant[columns]
        if self.exponent is None:
            exponent = np.where(constant, 1, best_exponents(logs, lowered, weights))
        else:
            exponent = np.full(len(x), self.exponent)
        k = exponent[:, None] if lowered is None else exponent[:, None] - lowered
        mean, deviation = mean_and_deviation(power_of(k, logs), weights)
        # A constant column gets slope 1, as from the affine scalers.
        deviation = np.where(constant | (deviation == 0), 1 / (pivot + shift), deviation)
        return exponent, np.where(all_negative, -pivot, pivot), mean, deviation


def _pivot(size: np.ndarray, weights: np.ndarray | None, shift: int) -> np.ndarray:
    """Near the geometric mean of each row of `size`, and held exactly by float32 if it can be."""
    mean_log, _ = mean_and_deviation(np.log1p(size) if shift else np.log(size), weights)
    low, high = size.min(1), size.max(1)
    pivot = np.clip(np.expm1(mean_log) if shift else np.exp(mean_log), low, high)
    with np.errstate(over="ignore"):
        rounded = pivot.astype(FLOAT32)
    return np.where((low <= rounded) & (rounded <= high), rounded, pivot)


def power(method: str = "yeo-johnson", exponent: float | None = None, axis: Axis = 0) -> Power:
    """Makes each column as near to normal as a power can, then standardises it.

    `"yeo-johnson"` takes any values, and `"box-cox"` positive ones. The exponent is fitted by
    maximum likelihood unless you give it.

    >>> import scalefx as sfx
    >>> stats = sfx.power("box-cox").fit([1, 10, 100])
    >>> (sfx.apply(stats, [1, 10, 100]).round(3) + 0).tolist()
    [-1.225, 0.0, 1.225]
    """
    check_choice("method", method, ("yeo-johnson", "box-cox"))
    if exponent is not None and not math.isfinite(exponent):
        raise ValueError(f"exponent must be a finite number or None, got {exponent!r}.")
    return Power(method, None if exponent is None else float(exponent), as_axis(axis))
