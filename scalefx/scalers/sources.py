"""Data that does not come as one array in memory: batches, memory maps and shards."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from scalefx.base.arrays import is_traced
from scalefx.base.blocks import spans
from scalefx.base.checks import check_row_order, check_weights
from scalefx.base.frames import is_frame
from scalefx.base.tables import Matrix, as_array, is_table, read_columns, read_matrix

LARGEST_MAP_TO_LOAD = 2**27  # bytes
MAP_BATCH = 2**22  # values
POOL_SIZE = 2**20  # values


@dataclasses.dataclass(frozen=True)
class LazyBatches(Sequence):
    """`function` of each batch, computed whenever it is read."""

    function: Callable[[Any], Any]
    batches: Sequence[Any]

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: Any) -> Any:
        return self.function(self.batches[index])


def is_batches(x: Any) -> bool:
    """Whether `x` is an iterable of batches. A list of rows of equal length is one batch."""
    if isinstance(x, np.ndarray | jax.Array | Matrix | str | range) or is_table(x):
        return False
    if isinstance(x, LazyBatches):
        return True
    if not isinstance(x, Sequence):
        array_like = hasattr(x, "__array__") or hasattr(x, "toarray")
        return isinstance(x, Iterable) and not array_like and not is_frame(x, series=True)
    if not x or isinstance(x[0], list | tuple) or np.isscalar(x[0]) or x[0] is None:
        return False
    if is_table(x[0]) or isinstance(x[0], Matrix) or np.ndim(x[0]) > 1:
        return True
    return np.ndim(x[0]) == 1 and len({len(item) for item in x}) > 1


def weighted_batches(batches: Iterable[Any], weights: Any) -> Iterator[tuple[Any, Any]]:
    """Each batch with its weights."""
    if weights is None:
        yield from ((batch, None) for batch in batches)
        return
    remaining, end = iter(weights), object()
    mismatch = ValueError("With an iterable of batches, weights must hold one array for each.")
    for batch in batches:
        if (own := next(remaining, end)) is end or np.isscalar(own):
            raise mismatch
        check_row_order("weights", own, batch)
        yield batch, own
    if next(remaining, end) is not end:
        raise mismatch


def pooled(batches: Iterable[Any]) -> Iterator[Matrix]:
    """The batches as numbers, with runs of small ones joined: each summary has a fixed cost."""

    def form(matrix: Matrix) -> tuple[Any, ...]:
        return matrix.names, matrix.values.dtype, matrix.values.shape[1:]

    def joined(pool: list[Matrix]) -> Matrix:
        return Matrix(np.concatenate([matrix.values for matrix in pool]), pool[0].names)

    pool: list[Matrix] = []
    size = 0
    for matrix in map(read_matrix, batches):
        x = matrix.values
        small = matrix.is_plain and x.ndim > 0 and x.size < POOL_SIZE // 8
        if pool and not (small and size < POOL_SIZE and form(matrix) == form(pool[0])):
            yield joined(pool)
            pool, size = [], 0
        if small:
            pool.append(Matrix(x.copy("K"), matrix.names))  # the reader may reuse its buffer
            size += max(x.size, 64)
        else:
            yield matrix
    if pool:
        yield joined(pool)


def is_large_map(x: Any) -> bool:
    """Whether `x` is a memory map that should be read a piece at a time."""
    x = x.values if isinstance(x, Matrix) else x
    if not isinstance(x, np.ndarray) or x.nbytes <= LARGEST_MAP_TO_LOAD:
        return False
    while isinstance(x, np.ndarray) and not isinstance(x, np.memmap):
        x = x.base
    return isinstance(x, np.memmap)


def map_batches(x: np.ndarray, weights: Any) -> tuple[LazyBatches, list[Any] | None]:
    """A memory map and its weights as batches."""
    runs = spans(len(x), MAP_BATCH * len(x) // x.size)
    weights = None if weights is None else check_weights(weights, [x.shape[:1]])
    return LazyBatches(x.__getitem__, runs), None if weights is None else [weights[r] for r in runs]


def without_masked_rows(x: Any, weights: Any) -> tuple[Any, Any]:
    """Host data without its rows of zero weight, which may hold values that `apply` refuses."""
    if weights is None or is_traced(weights) or isinstance(x, jax.Array | Matrix):
        return x, weights
    weights = np.asarray(gather(weights))
    if weights.ndim != 1 or weights.all():
        return x, weights
    kept = np.flatnonzero(weights)
    if is_table(x):
        columns = read_columns(x)
        check_weights(weights, [(len(column),) for column in columns.values()])
        return {name: column.take(kept) for name, column in columns.items()}, weights[kept]
    x = as_array(x)
    return x[kept], check_weights(weights, [x.shape[:1]])[kept]


def spans_processes(x: Any) -> bool:
    """Whether `x` is a JAX array with parts that only other processes can read."""
    concrete = isinstance(x, jax.Array) and not isinstance(x, jax.core.Tracer)
    return concrete and not (x.is_fully_addressable or x.is_fully_replicated)


def gather(x: Any) -> Any:
    """A JAX array whole on this host, wherever its parts are. Anything else as it is."""
    if not isinstance(x, jax.Array) or isinstance(x, jax.core.Tracer):
        return x
    if spans_processes(x):
        from jax.experimental import multihost_utils

        return multihost_utils.process_allgather(x, tiled=True)
    return np.asarray(x)


def is_sharded_by_rows(x: Any, axes: tuple[int, ...]) -> bool:
    """Whether `x` is a JAX array cut into parts along the given axes only."""
    if not isinstance(x, jax.Array) or isinstance(x, jax.core.Tracer) or x.is_fully_replicated:
        return False
    part = x.sharding.shard_shape(x.shape)
    return all(part[a] == x.shape[a] for a in range(x.ndim) if a not in axes)
