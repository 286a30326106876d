"""Turns any input and `axis=` into the rows by columns that a scaler fits on."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np

from scalefx.base.arrays import (
    FLOAT32,
    Array,
    float_type,
    is_wide_integer,
    namespace,
    resolution_of,
)
from scalefx.base.blocks import spans
from scalefx.base.checks import check_weights
from scalefx.base.precise import Precise, rebase
from scalefx.base.tables import Matrix
from scalefx.scalers.extremes import Extremes, find_extremes
from scalefx.scalers.layout import Layout

Axis = int | tuple[int, ...] | None

CHUNK_LIMITS = (2**17, 2**22)  # values


@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    """Training data as `origin + offsets`, rows by columns, with NaN for missing."""

    offsets: Array
    origin: Array | None
    weights: Array | None  # on the host, all positive
    resolution: Array  # relative spacing of the values as given; 0 if exact
    layout: Layout
    unsigned: bool = False

    @property
    def dtype(self) -> np.dtype:
        """The type that figures are computed in."""
        return np.dtype(float) if namespace(self.offsets) is np else self.offsets.dtype

    @property
    def values(self) -> Array:
        """The data as one floating-point array."""
        values = self.offsets.astype(float_type(self.offsets), copy=False)
        return values if self.origin is None else values + self.origin

    @functools.cached_property
    def extremes(self) -> Extremes:
        """Each column's range, and what is wrong with it."""
        return find_extremes(self)

    def locate(self, offset: Array, rest: Array | None = None) -> Precise:
        """The position in the data's own terms of `offset + rest`."""
        if self.origin is None:
            return Precise.of(offset, rest)
        position = Precise.of(self.origin, offset)
        return position if rest is None else position.plus(rest)

    def offset_of(self, position: Precise) -> Array:
        """The inverse of `locate`."""
        if self.origin is None:
            return position.value
        head, tail = position.words()
        return (head - self.origin) + tail


def as_axis(axis: Any) -> Axis:
    """A factory's `axis=` in hashable form."""
    if axis is None or isinstance(axis, numbers.Integral):
        return None if axis is None else int(axis)
    if np.ndim(axis) != 1 or not all(isinstance(item, numbers.Integral) for item in axis):
        raise ValueError(f"axis must be an integer, a tuple of integers or None, got {axis!r}.")
    return tuple(int(item) for item in axis)


def reduced_axes(axis: Axis, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The axes that a fit reduces, sorted and not negative."""
    if not (ndim := len(shape)):
        raise ValueError("fit takes rows, as an array or a table; got a single value.")
    if axis == 0:
        return (0,)
    axes = range(ndim) if axis is None else (axis,) if isinstance(axis, int) else axis
    inside = sorted({a % ndim for a in axes if -ndim <= a < ndim})
    if not axes or len(inside) < len(axes):
        raise ValueError(f"axis={axis} must name distinct axes of the input, of shape {shape}.")
    return tuple(inside)


def layout_of(matrix: Matrix, axis: Axis) -> Layout:
    """The layout of stats fitted on `matrix`."""
    shape = matrix.values.shape
    axes = reduced_axes(axis, shape)
    first_kept = next((a for a in range(len(shape)) if a not in axes), len(shape))
    trailing = tuple(None if a in axes else shape[a] for a in range(first_kept, len(shape)))
    if 0 in trailing:
        raise ValueError(f"The input has no columns: its shape is {shape}.")
    return Layout(trailing, matrix.names, matrix.clocks)


def spread_weights(weights: Any, shape: tuple[int, ...], axis: Axis) -> Array | None:
    """Checked weights, one for each position along the reduced axes."""
    if weights is None:
        return None
    reduced = tuple(shape[a] for a in reduced_axes(axis, shape))
    weights = check_weights(weights, [reduced[:k] for k in range(1, len(reduced) + 1)])
    weights = weights.reshape(weights.shape + (1,) * (len(reduced) - weights.ndim))
    return namespace(weights).broadcast_to(weights, reduced)


def make_rows(matrix: Matrix, axis: Axis, weights: Array | None) -> Rows:
    """`matrix` as rows by columns. `weights` come from `spread_weights`."""
    layout, axes = layout_of(matrix, axis), reduced_axes(axis, matrix.values.shape)
    x, origin, resolution = matrix.values, matrix.origin, matrix.resolution
    by_column = axes == (0,) and x.ndim <= 2
    if not by_column or resolution is None:
        resolution = np.full(layout.width, resolution_of(x.dtype))
    xp = namespace(x, weights)
    if origin is not None and not (by_column and xp is np):
        x, origin = matrix.dense(), None
    x = xp.asarray(x)
    if axes[-1] >= len(axes):
        x = xp.moveaxis(x, axes, range(len(axes)))
    x = x.reshape(math.prod(x.shape[: len(axes)]), layout.width)
    unsigned, present = x.dtype.kind == "u", None
    if weights is not None:
        weights = weights.reshape(-1)
        if xp is jnp:
            present = weights[:, None] > 0
        elif not weights.all():
            x, weights = x[weights > 0], weights[weights > 0]
    if is_wide_integer(x):
        x, origin = rebase(x, present)
    elif xp is jnp or x.dtype.kind not in "iu":
        x = x.astype(float_type(x), copy=False)
    if present is not None and weights is not None:
        x, weights = jnp.where(present, x, jnp.nan), weights.astype(x.dtype)
    return Rows(x, origin, weights, resolution, layout, unsigned)


def in_chunks(
    matrix: Matrix, axis: Axis, weights: Array | None, always: bool
) -> Iterator[tuple[Matrix, Array | None]]:
    """Cuts a host matrix into runs of rows where converting it whole would take much memory."""
    x = matrix.values
    axes = reduced_axes(axis, x.shape)
    ready = x.dtype in (FLOAT32, float) or (x.dtype.kind in "iu" and x.dtype.itemsize < 4)
    in_place = axes[-1] < len(axes) and (x.ndim <= 2 or x.flags.c_contiguous)
    whole = ready and in_place and weights is None and not always
    if whole or x.size <= CHUNK_LIMITS[0] or axes[0] != 0:
        yield matrix, weights
        return
    size = CHUNK_LIMITS[1] if always else int(np.clip(x.nbytes // 256, *CHUNK_LIMITS))
    for rows in spans(len(x), size * len(x) // x.size):
        yield (
            dataclasses.replace(matrix, values=x[rows]),
            None if weights is None else weights[rows],
        )
