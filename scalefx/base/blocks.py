"""Work on large host arrays in blocks that stay in cache, on every core."""

import collections
import contextvars
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
R = TypeVar("R")

BLOCK_BYTES = 2**20
LONG_BLOCK_BYTES = 2**21  # where nothing is allocated, fewer turns at the GIL outweigh the cache
FOLDED_WIDTH = 2048
SHORTEST_BLOCK = 8  # rows; fewer spend their time on the running totals
# A cluster job is often allowed far fewer cores than its machine has.
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
THREADS = min(CORES, 8)  # more would only wait for memory
WORTH_A_THREAD = 2**19  # values


def spans(length: int, step: int) -> list[slice]:
    """Slices of at most `step` items that cover `length`."""
    step = max(step, 1)
    return [slice(start, start + step) for start in range(0, length, step)]


def row_blocks(x: np.ndarray, itemsize: int, shortest: int = 1) -> list[slice]:
    """Slices of rows that fit in cache at `itemsize` bytes a value; each a power of two long."""
    rows = BLOCK_BYTES * len(x) // max(x.size * itemsize, 1)
    return spans(len(x), _floor_power_of_two(max(rows, shortest)))


def sample_rows(x: np.ndarray) -> np.ndarray:
    """A view of 16 or more evenly spaced rows, or of all if there are fewer."""
    return x[:: max(len(x) // 16, 1)]


def is_column_major(x: np.ndarray) -> bool:
    """Whether each column of a matrix lies together in memory, as in most tables."""
    return x.ndim == 2 and x.shape[1] > 1 and abs(x.strides[0]) < abs(x.strides[1])


class Scratch(threading.local):
    """Memory that each thread reuses from block to block: fresh memory costs page faults."""

    memory = np.empty(0)

    def like(self, block: np.ndarray) -> np.ndarray:
        """A float64 array laid out as `block`, which lasts until this thread's next call."""
        if self.memory.size < block.size:
            self.memory = np.empty(block.size)
        order: Any = "F" if is_column_major(block) else "C"
        return self.memory[: block.size].reshape(block.shape, order=order)


def transposed(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A copy of `x.T` with each column of `x` together; NumPy's own copy thrashes the cache."""
    out = np.empty(x.shape[::-1], dtype)
    for rows in row_blocks(x, 32 * x.itemsize, shortest=64):
        out[:, rows] = x[rows].T
    return out


def folds(x: np.ndarray, width: int = FOLDED_WIDTH) -> int:
    """How many rows to lay end to end, a power of two: NumPy is slow along short rows."""
    if not x.flags.c_contiguous or x.size < 4 * FOLDED_WIDTH:
        return 1
    return _floor_power_of_two(width * len(x) // x.size)


def _floor_power_of_two(n: int) -> int:
    return 1 << max(n.bit_length() - 1, 0)


def threads_for(size: int) -> int:
    """How many threads a job on `size` values repays."""
    return max(min(THREADS, size // WORTH_A_THREAD), 1)


def map_threads(function: Callable[[T], R], items: Sequence[T], size: int) -> list[R]:
    """`function` of each item, in order; shared among threads if `size` values repay that."""
    threads = min(threads_for(size), len(items))
    if threads < 2:
        return [function(item) for item in items]

    ends = [len(items) * k // threads for k in range(threads + 1)]
    queues = [collections.deque(range(*own)) for own in itertools.pairwise(ends)]
    results: dict[int, R] = {}

    def run(thread: int) -> None:
        # Each thread works through its own run of items, then helps the others from the far end.
        for take in (queues[thread].popleft, *(queue.pop for queue in queues)):
            while (index := _next_of(take)) is not None:
                results[index] = function(items[index])

    pool = _pool(os.getpid())
    # The context carries NumPy's error settings.
    others = [pool.submit(contextvars.copy_context().run, run, k) for k in range(1, threads)]
    try:
        run(0)
    finally:
        for queue in queues:
            queue.clear()  # after an error or Ctrl-C, the others stop too
        # Waiting for one that has not started could block the very thread that it needs.
        started = [future for future in others if not future.cancel()]
        wait(started)
    for future in started:
        future.result()
    return [results[index] for index in range(len(items))]


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork leaves the threads behind."""
    return ThreadPoolExecutor(THREADS, "scalefx")


def _next_of(take: Callable[[], int]) -> int | None:
    try:
        return take()
    except IndexError:
        return None


def reduce_columns(
    kernel: Callable[..., Any],
    combine: Sequence[np.ufunc],
    x: np.ndarray,
    *constants: np.ndarray,
    size: int = BLOCK_BYTES // 8,
) -> Sequence[np.ndarray]:
    """Figures for each column of `x`, from `kernel(block, *constants)` of blocks of it.

    `combine` has the ufunc that joins each figure across blocks; `constants` are by column.
    A block holds about `size` values.
    """
    n, width = x.shape
    if x.size < 4 * FOLDED_WIDTH:  # NumPy is slow along short rows
        return kernel(np.asfortranarray(x) if n > 4 * width else x, *constants)

    def join(parts: Iterable[Sequence[np.ndarray]]) -> Sequence[np.ndarray]:
        return functools.reduce(
            lambda a, b: [ufunc(*pair) for ufunc, *pair in zip(combine, a, b, strict=True)], parts
        )

    def down(rows: np.ndarray, constants: Sequence[np.ndarray]) -> list[np.ndarray]:
        step = max(size // rows.shape[1], SHORTEST_BLOCK)
        totals = join(kernel(rows[block], *constants) for block in spans(len(rows), step))
        return [total if np.ndim(total) else np.full(rows.shape[1], total) for total in totals]

    def strip(columns: slice) -> list[np.ndarray]:
        return down(x[:, columns], [constant[columns] for constant in constants])

    widest = size // (n if is_column_major(x) else min(n, SHORTEST_BLOCK))
    if width > max(widest, 1):
        strips = spans(width, -(-width // -(-width // max(widest, 1))))
        return [
            np.concatenate(part) for part in zip(*map_threads(strip, strips, x.size), strict=True)
        ]

    fold = folds(x)
    folded, rest = x[: n - n % fold].reshape(-1, fold * width), x[n - n % fold :]
    tiled = [np.tile(constant, fold) for constant in constants]
    pieces = 1 if threads_for(x.size) == 1 else 4 * threads_for(x.size)
    shares = spans(len(folded), -(-len(folded) // pieces))
    totals = join(map_threads(lambda rows: down(folded[rows], tiled), shares, x.size))
    totals = [u.reduce(t.reshape(fold, width)) for u, t in zip(combine, totals, strict=True)]
    return join([totals, kernel(rest, *constants)]) if len(rest) else totals
