"""Runs the formula of some stats: in blocks on the host, or compiled on a device."""

import dataclasses
import functools
import math
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from scalefx.base.arrays import Array, aligned_zeros, float_type, is_traced, shortcut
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

if TYPE_CHECKING:
    from scalefx.scalers.stats import Kernel, Stats

_STRIP_WIDTH = 128
_LARGEST_REUSED = 2**25  # bytes; malloc maps fresh pages for anything larger
_TEMPORARIES = 2  # arrays the size of a block that a longer formula has in cache at once
_NOT_ON_A_DEVICE = (np.ndarray, jax.core.Tracer)
_DEVICE_COPIES: "weakref.WeakKeyDictionary[Stats, Any]" = weakref.WeakKeyDictionary()


def is_known(stats: "Stats", x: Array) -> bool:
    """Whether the values are there to be checked."""
    return not is_traced((stats, x)) and not sources.spans_processes(x)


def host_copy(stats: "Stats") -> "Stats":
    """`stats` with NumPy leaves."""
    return stats if _is_on_host(stats) else jax.tree.map(np.asarray, stats)


def _is_on_host(stats: "Stats") -> bool:
    return all(isinstance(leaf, np.ndarray) for leaf in jax.tree.leaves(stats))


def on_device(stats: "Stats", x: Array, inverse: bool) -> Array:
    """The result for a JAX array, or for traced stats."""
    if not isinstance(x, _NOT_ON_A_DEVICE):
        itemsize = x.dtype.itemsize  # `x.nbytes` would take a tenth of a small call
        if math.prod(x.shape) * itemsize > _LARGEST_REUSED and _suits_a_view(stats, x):
            return _through_view(stats, x, inverse)
        if itemsize < 8 and (copy := _device_copy(stats)) is not None:
            return _compiled(copy, x, inverse)
    with np.errstate(over="ignore"):  # `half_scale` stands in for a scale beyond float32
        return _compiled(stats, x, inverse)


def _device_copy(stats: "Stats") -> "Stats | None":
    """Keeps stats on the device from their second use: sending them costs more than small work."""
    if (copy := _DEVICE_COPIES.get(stats)) is not None:
        return copy
    if stats in _DEVICE_COPIES:
        with jax.ensure_compile_time_eval(), np.errstate(over="ignore"):
            _DEVICE_COPIES[stats] = copy = jax.tree.map(jnp.array, stats)
    elif _is_on_host(stats):
        _DEVICE_COPIES[stats] = None
    return copy


def _suits_a_view(stats: "Stats", x: Array) -> bool:
    on_cpu = x.is_fully_addressable and [device.platform for device in x.devices()] == ["cpu"]
    return on_cpu and stats.takes_out and x.dtype == float_type(x) and not is_traced(stats)


def _through_view(stats: "Stats", x: Array, inverse: bool) -> Array:
    """The host's result for a large array on the CPU, with no copy in either direction.

    XLA takes twice as long, nearly all of it in page faults; NumPy asks for huge pages.
    """

    def kernel_of(piece: "Stats", x: np.ndarray) -> "Kernel":
        return piece.inverse_kernel(x) if inverse else piece.kernel(x)

    stats.layout.check_shape(x.shape)
    stats.layout.check_narrowing(x, wraps_matter=not inverse)
    with np.errstate(all="ignore"):
        out = aligned_zeros(x.shape, x.dtype)
        out = on_host(host_copy(stats), np.asarray(x), x.dtype, kernel_of, out)
    return jax.device_put(out, x.sharding if x.committed else None)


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
    stats: "Stats",
    x: np.ndarray,
    dtype: np.dtype,
    kernel_of: Callable[["Stats", np.ndarray], "Kernel"],
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The result of a kernel for a NumPy array, as an array of `dtype`.

    `out`, which may be `x`, is memory that the result may take.
    """
    itemsize = dtype.itemsize * (1 if stats.takes_out else _TEMPORARIES)
    if x.ndim == len(stats.layout.shape) or x.size * itemsize <= BLOCK_BYTES:
        result = np.asarray(kernel_of(stats, x)(x), dtype, _order(x))
        return result.copy() if np.may_share_memory(result, x) else result

    tasks, writes_directly = [], stats.takes_out and not stats.shortest_block
    for piece, columns in _strips(stats, x):
        kernel, strip = kernel_of(piece, x), x[:, columns]
        if writes_directly and (x.dtype == dtype or columns is not ...):
            # Nothing is copied, or the strip is a few columns that NumPy should walk whole.
            longest = min(LONG_BLOCK_BYTES, x.size * itemsize // threads_for(x.size))
            blocks = spans(len(x), -(-longest * len(x) // (strip.size * itemsize)))
        else:
            blocks = row_blocks(strip, itemsize, stats.shortest_block)
        tasks += [(kernel, (rows, columns)) for rows in blocks]
    done = []

    def fill(out: np.ndarray, task: tuple["Kernel", Any]) -> None:
        kernel, where = task
        if stats.takes_out:
            kernel(x[where], out[where])
        else:
            out[where] = kernel(x[where])
        done.append(where)

    try:
        if not (stats.columnwise or stats.takes_out):
            out = np.empty((len(x), *kernel(x[:1]).shape[1:]), dtype, _order(x))
        elif out is None:
            out = np.empty(x.shape, dtype, _order(x))
        map_threads(functools.partial(fill, out), tasks, x.size)
    except ValueError:
        # One block knows only its own faults, so the whole is asked to name every column.
        for where in done if out is x else ():
            x[where] = np.nan  # these values passed, and results have taken their place
        kernel_of(stats, x)(x)
        raise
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

    def part(columns: slice) -> "Stats":
        layout = dataclasses.replace(stats.layout, shape=x[:, columns].shape[1:], names=None)
        return dataclasses.replace(jax.tree.map(lambda leaf: leaf[columns], stats), layout=layout)

    return [(part(columns), columns) for columns in spans(x.shape[1], width)]
