"""Runs the formula of some stats: in blocks on the host, or compiled on a device."""

import dataclasses
import functools
import weakref
from typing import TYPE_CHECKING, Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from scalefx.base.arrays import Array, float_type, is_traced, shortcut
from scalefx.base.blocks import (
    BLOCK_BYTES,
    LONG_BLOCK_BYTES,
    is_column_major,
    map_threads,
    row_blocks,
    spans,
    threads_for,
)
from scalefx.scalers import sources
from scalefx.scalers.extremes import infinity_error

if TYPE_CHECKING:
    from scalefx.scalers.stats import Kernel, Stats

_STRIP_WIDTH = 128
_TEMPORARIES = 2  # arrays the size of a block that a longer formula has in cache at once
_DEVICE_COPIES: "weakref.WeakKeyDictionary[Stats, Any]" = weakref.WeakKeyDictionary()


def is_known(stats: "Stats", x: Array) -> bool:
    """Whether the values are there to be checked."""
    return not is_traced((stats, x)) and not sources.spans_processes(x)


def host_copy(stats: "Stats") -> "Stats":
    """`stats` with NumPy leaves."""
    is_on_host = all(isinstance(leaf, np.ndarray) for leaf in jax.tree.leaves(stats))
    return stats if is_on_host else jax.tree.map(np.asarray, stats)


def on_device(stats: "Stats", x: Array, inverse: bool) -> Array:
    """The result for a JAX array, or for traced stats."""
    with np.errstate(over="ignore"):  # `half_scale` stands in for a scale beyond float32
        reusable = not isinstance(x, jax.core.Tracer) and x.dtype.itemsize < 8
        return _compiled(_device_copy(stats) if reusable else stats, x, inverse)


def _device_copy(stats: "Stats") -> "Stats":
    """Keeps stats on the device from their second use: sending them costs more than small work."""
    if (copy := _DEVICE_COPIES.get(stats)) is not None:
        return copy
    if stats not in _DEVICE_COPIES:
        if all(isinstance(leaf, np.ndarray) for leaf in jax.tree.leaves(stats)):
            _DEVICE_COPIES[stats] = None
        return stats
    with jax.ensure_compile_time_eval():
        _DEVICE_COPIES[stats] = jax.tree.map(jnp.array, stats)
    return _DEVICE_COPIES[stats]


@functools.partial(jax.jit, static_argnums=2)
def _compiled(stats: "Stats", x: Array, inverse: bool) -> Array:
    x = x.astype(float_type(x)) if inverse else stats.read(x).values
    stats.layout.check_narrowing(x, wraps_matter=not inverse)

    def run(stats: "Stats", x: Array) -> Array:
        return (stats.inverse_kernel(x) if inverse else stats.kernel(x))(x)

    def masked(stats: "Stats", x: Array) -> Array:
        # NaN that enters the arithmetic reaches the gradient, even where it is masked later.
        missing = jnp.isnan(x)
        return jnp.where(missing, jnp.nan, run(stats, jnp.where(missing, 1, x)))

    may_mask = stats.columnwise and x.dtype.kind not in "biu"
    return shortcut(run, masked)(stats, x) if may_mask else run(stats, x)


def on_host(
    stats: "Stats", x: np.ndarray, dtype: np.dtype, inverse: bool, spare: bool = False
) -> np.ndarray:
    """The result for a NumPy array, as an array of `dtype`: a new one, unless `x` is `spare`."""
    in_place = spare and x.dtype == dtype and (stats.columnwise or stats.takes_out)

    def kernel_of(piece: "Stats") -> "Kernel":
        return piece.inverse_kernel(np.empty(0, dtype)) if inverse else piece.kernel(x)

    def run(piece: "Stats", kernel: "Kernel", block: np.ndarray, *out: np.ndarray) -> Array:
        if inverse:
            block = block.astype(dtype, copy=False)
            piece.check_inverse(block)
            return kernel(block, *out)
        piece.check(block)
        if not stats.finds_infinity and block.dtype.kind not in "biu" and np.isinf(block).any():
            # Other blocks may already hold results.
            layout, source = (piece.layout, block) if in_place else (stats.layout, x)
            raise infinity_error(layout, layout.columns_of(np.isinf(source)))
        with np.errstate(invalid="ignore"):
            return kernel(block, *out)

    itemsize = dtype.itemsize * (1 if stats.takes_out else _TEMPORARIES)
    if x.ndim == len(stats.layout.shape) or x.size * itemsize <= BLOCK_BYTES:
        result = np.asarray(run(stats, kernel_of(stats), x), dtype, _order(x))
        return result.copy() if np.may_share_memory(result, x) else result

    tasks = []
    for piece, columns in _strips(stats, x):
        kernel, strip = kernel_of(piece), x[:, columns]
        if stats.takes_out and (x.dtype == dtype or columns is not ...):
            # Nothing is copied, or the strip is a few columns that NumPy should walk whole.
            longest = min(LONG_BLOCK_BYTES, x.size * itemsize // threads_for(x.size))
            blocks = spans(len(x), -(-longest * len(x) // (strip.size * itemsize)))
        else:
            blocks = row_blocks(strip, itemsize, stats.shortest_block)
        tasks += [(piece, kernel, (rows, columns)) for rows in blocks]
    shape = x.shape if stats.columnwise else (len(x), *run(*tasks[0][:2], x[:1]).shape[1:])
    out = x if in_place else np.empty(shape, dtype, _order(x))

    def fill(task: tuple["Stats", "Kernel", Any]) -> None:
        piece, kernel, where = task
        if stats.takes_out:
            run(piece, kernel, x[where], out[where])
        else:
            out[where] = run(piece, kernel, x[where])

    map_threads(fill, tasks, x.size)
    return out


def _order(x: np.ndarray) -> Literal["C", "F"]:
    return "F" if is_column_major(x) else "C"


def _strips(stats: "Stats", x: np.ndarray) -> list[tuple["Stats", Any]]:
    """The stats of runs of columns, where whole rows would be slow to walk along."""
    if not (stats.columnwise and x.ndim == 2 and stats.layout.shape == x.shape[1:]):
        return [(stats, ...)]
    width = max(LONG_BLOCK_BYTES // (len(x) * x.itemsize), 1) if is_column_major(x) else x.shape[1]
    width = min(width, _STRIP_WIDTH) if stats.looks_up else width
    if width >= x.shape[1]:
        return [(stats, ...)]
    labels = stats.layout.labels

    def part(columns: slice) -> "Stats":
        names = labels[columns]
        layout = dataclasses.replace(stats.layout, shape=(len(names),), names=names)
        return dataclasses.replace(jax.tree.map(lambda leaf: leaf[columns], stats), layout=layout)

    return [(part(columns), columns) for columns in spans(x.shape[1], width)]
