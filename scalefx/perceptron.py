"""The mistake-driven learner."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata

from scalefx.base.arrays import Array, aligned_zeros, is_traced, namespace
from scalefx.base.blocks import map_threads, row_blocks
from scalefx.base.checks import check_row_order, listing, name_columns
from scalefx.base.tables import Matrix, read_matrix
from scalefx.models import Layers
from scalefx.training.inputs import whole_number

_LARGEST_COUNT = np.iinfo(np.int32).max
_LANES = 128
_BRANCH_FROM = 8192  # columns; with fewer, a branch costs more than the sum that it skips
_LABELS = "labels 0 and 1, or -1 and +1"
_RECODE = "Pass y == label to separate one class from the rest."

State = tuple[jax.Array, ...]

_slice = functools.partial(jax.lax.dynamic_slice, allow_negative_indices=False)


class PerceptronRun(NamedTuple):
    """The weights, laid out as for `linear()`, and what it took to find them.

    `passes` includes the clean pass that ends a run which `converged`. `corrections` stops
    counting at 2**31 - 1.
    """

    params: Layers
    corrections: jax.Array
    passes: jax.Array
    converged: jax.Array


def _score_by_lanes(weights: jax.Array, signed: jax.Array, index: jax.Array) -> jax.Array:
    """`weights @ signed[index]`, in place. Within one kernel, XLA cannot take a long sum whole."""
    whole, rest = divmod(len(weights), _LANES)

    def products(run: int | jax.Array, size: int = _LANES) -> jax.Array:
        start = jnp.int32(run * _LANES)
        return _slice(weights, [start], [size]) * _slice(signed, [index, start], [1, size])[0]

    sums = jnp.pad(products(whole, rest), (0, _LANES - rest))
    sums = jax.lax.fori_loop(0, whole, lambda run, sums: sums + products(run), sums)
    while len(sums) > 8:
        sums = jnp.add(*jnp.split(sums, 2))
    return sums.sum()


@functools.partial(jax.jit, static_argnames="by_lanes")
def _passes(signed: jax.Array, max_passes: jax.Array, by_lanes: bool = False) -> State:
    width = signed.shape[1]

    def visit(index: jax.Array, state: State) -> State:
        weights, mistakes = state

        def row() -> jax.Array:  # sliced where it is used, or XLA copies it at every visit
            return _slice(signed, [index, jnp.int32(0)], [1, width])[0]

        if by_lanes:
            score = _score_by_lanes(weights, signed, index)
        else:
            score = jnp.dot(weights, row(), precision="highest")
        wrong = ~(score > 0)  # a NaN score is wrong too
        if by_lanes or width >= _BRANCH_FROM:
            return jax.lax.cond(wrong, lambda: weights + row(), lambda: weights), mistakes + wrong
        return jnp.where(wrong, weights + row(), weights), mistakes + wrong

    def one_pass(state: State) -> State:
        weights, corrections, passes, _ = state
        zero = jnp.int32(0)
        weights, mistakes = jax.lax.fori_loop(zero, jnp.int32(len(signed)), visit, (weights, zero))
        corrections = jnp.minimum(corrections, _LARGEST_COUNT - mistakes) + mistakes
        return weights, corrections, passes + 1, mistakes == 0

    def unfinished(state: State) -> jax.Array:
        *_, passes, clean = state
        return ~clean & (passes < max_passes)

    start = (jnp.zeros_like(signed[0]), jnp.int32(0), jnp.int32(0), jnp.bool(False))
    return jax.lax.while_loop(unfinished, one_pass, start)


def _passes_as_one_kernel(signed: jax.Array, max_passes: jax.Array) -> State:
    """On the CPU, XLA otherwise dispatches every operation of every row, unless rows are short."""
    weights, *counts = _passes(signed, max_passes, by_lanes=signed.shape[1] >= _LANES)
    return set_xla_metadata(weights, xla_cpu_small_call="true", inlineable="false"), *counts


@functools.partial(jax.jit, static_argnames="traced")
def _train(signed: jax.Array, max_passes: jax.Array, traced: bool) -> PerceptronRun:
    on_cpu = _passes if traced else _passes_as_one_kernel  # which cannot be batched
    weights, *counts = jax.lax.platform_dependent(signed, max_passes, cpu=on_cpu, default=_passes)
    return PerceptronRun([{"w": weights[:-1, None], "b": weights[-1:]}], *counts)


def _signs(y: Array, dtype: np.dtype) -> Array:
    """A column of -1 and +1, with NaN for any other label."""
    xp, y = namespace(y), y.reshape(-1, 1).astype(dtype)
    return xp.where(y == 0, -1, xp.where(abs(y) == 1, y, np.nan))


@functools.partial(jax.jit, static_argnames="dtype")
def _signed_on_device(x: jax.Array, y: jax.Array, dtype: np.dtype) -> jax.Array:
    """Each row with a 1 appended, times its label: a correction then only adds it."""
    signs = _signs(y, dtype)
    return jnp.hstack([x.reshape(len(x), -1).astype(dtype) * signs, signs])


def _signed_on_host(matrix: Matrix, y: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The same, refusing bad values on the way."""
    x, signs = np.asarray(matrix.dense()).reshape(len(y), -1), _signs(y, dtype)
    if np.isnan(signs).any() or ((y == 0).any() and (y < 0).any()):
        raise ValueError(f"y must hold {_LABELS}; got {listing(np.unique(y).tolist())}. {_RECODE}")
    signed = aligned_zeros((len(x), x.shape[1] + 1), dtype)

    def fill(rows: slice) -> bool:
        np.multiply(x[rows], signs[rows], out=signed[rows, :-1])
        signed[rows, -1:] = signs[rows]
        return bool(np.isfinite(signed[rows]).all())

    with np.errstate(over="ignore"):
        if not all(map_threads(fill, row_blocks(x, dtype.itemsize), x.size)):
            faulty = name_columns(np.flatnonzero(~np.isfinite(signed).all(axis=0)), matrix.names)
            raise ValueError(
                f"x has NaN, infinity or values beyond {dtype} in {faulty}. Fill missing values "
                "with impute(), and scale huge ones with standard()."
            )
    return signed


def train_perceptron(data: tuple[Any, Any], max_passes: int | jax.Array = 1000) -> PerceptronRun:
    """Runs the perceptron from zero weights, over the rows in order, until a pass has no mistake.

    `data` is `(x, y)`, with labels 0 and 1 or -1 and +1. A row with `y * (w @ x + b) <= 0` is a
    mistake, and adds `y * x` to `w` and `y` to `b`. Works under `jax.jit` and `jax.vmap`, where
    values cannot be checked and a bad label gives NaN weights.

    >>> import scalefx as sfx
    >>> run = sfx.train_perceptron(([[-1.0], [2.0]], [0, 1]))
    >>> int(run.corrections), int(run.passes), bool(run.converged)
    (1, 2, True)
    """
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise ValueError("data must be a pair, as in train_perceptron((x, y)).")
    check_row_order("y", data[1], data[0])
    try:
        y = read_matrix(data[1]).dense()
    except ValueError as error:
        raise ValueError(f"y must hold {_LABELS}. {_RECODE}") from error
    matrix = read_matrix(data[0])
    x = matrix.values
    if not x.ndim or not x.size or y.shape not in ((len(x),), (len(x), 1)):
        raise ValueError(
            f"x must have rows and columns, and y one label for each row; got shapes {x.shape} "
            f"and {y.shape}."
        )
    if not is_traced(max_passes):
        budget = whole_number("max_passes", np.asarray(max_passes).tolist(), 1)
        max_passes = min(budget, _LARGEST_COUNT)

    dtype = jax.dtypes.canonicalize_dtype(np.float32 if x.dtype.itemsize < 8 else np.float64)
    if is_traced((x, y)):
        values = x if is_traced(x) else matrix.dense().astype(dtype)
        return _train(_signed_on_device(values, y, dtype), max_passes, traced=True)
    signed = _signed_on_host(matrix, np.asarray(y), dtype)
    return _train(signed, max_passes, traced=is_traced(max_passes))
