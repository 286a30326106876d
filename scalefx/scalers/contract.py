"""The contract that every scaler keeps: fit at once, or summarize, merge and finalize."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from scalefx.base.arrays import Array, is_traced
from scalefx.base.checks import check_row_order
from scalefx.base.processes import from_every_process
from scalefx.base.tables import Matrix, read_matrix
from scalefx.scalers import sources
from scalefx.scalers.extremes import Extremes
from scalefx.scalers.layout import Layout
from scalefx.scalers.rows import Axis, Rows, in_chunks, make_rows, reduced_axes, spread_weights
from scalefx.scalers.stats import Stats
from scalefx.scalers.summary import Summary, merge, on_host


class Scaler:
    """A frozen, hashable recipe. Fitting it to training data gives `Stats`.

    To write your own, subclass it, decorate the class with `record` and define `fit_columns`.
    A field named `axis` chooses the axes to reduce.
    """

    if TYPE_CHECKING:
        axis: Axis
    else:
        axis = 0

    streams: ClassVar[bool] = False  # `from_summary` is defined
    summary_is_exact: ClassVar[bool] = False  # so `fit_rows` is never needed
    fits_on_device: ClassVar[bool] = True

    def fit(self, x: Any, weights: Any = None) -> Any:
        """Stats from an array, a table, a memory map or an iterable of batches.

        `weights` has one value for each row: 0 leaves the row out, and 3 counts it three times.
        With batches, it has one such array for each batch.
        """
        check_row_order("weights", weights, x)
        if sources.is_batches(x):
            return self.finalize(self._summarize_batches(x, weights))
        return self.fit_whole(x, weights)

    def summarize(self, batch: Any, weights: Any = None) -> Any:
        """What this scaler needs to know about one batch; see `merge` and `finalize`."""
        self._check_streams()
        check_row_order("weights", weights, batch)
        matrix = read_matrix(batch)
        weights = spread_weights(sources.gather(weights), matrix.values.shape, self.axis)
        axes = reduced_axes(self.axis, matrix.values.shape)
        if sources.is_sharded_by_rows(matrix.values, axes) and not is_traced(weights):
            summary = self._summarize_shards(matrix.values, axes, weights)
        else:
            summary = self._summarize_matrix(matrix, weights)
        if isinstance(summary.extremes.infinite, np.ndarray):
            summary.extremes.check_finite(summary.layout)
        return summary

    def finalize(self, summary: Any) -> Any:
        """Stats from a summary."""
        self._check_streams()
        if not isinstance(summary, Summary):
            raise ValueError(f"finalize takes a summary, got a {type(summary).__name__}.")
        if is_traced(summary):
            return _finalize_on_device(self, summary)
        summary = on_host(summary)
        summary.extremes.check(summary.layout)
        return _finish(self.from_summary(summary), summary.extremes, summary.layout)

    def fit_columns(self, x: Array) -> Stats:
        """Stats from a floating-point array of rows by columns, with NaN for missing values."""
        raise NotImplementedError(f"{type(self).__name__} must define fit_columns(self, x).")

    def fit_rows(self, rows: Rows) -> Stats:
        """As `fit_columns`, for scalers that take weights and keep every digit."""
        if rows.weights is not None:
            raise ValueError(f"{type(self).__name__} does not take weights.")
        return self.fit_columns(rows.values)

    def summarize_rows(self, rows: Rows) -> Summary:
        """The summary of rows in memory. They may hold infinity, which is refused afterwards."""
        return Summary(rows.extremes, None, rows.layout)

    def from_summary(self, summary: Summary) -> Stats:
        """Stats from a summary that has passed the checks."""
        raise NotImplementedError

    def fit_whole(self, x: Any, weights: Any) -> Any:
        """`fit` of one array or table."""
        matrix = read_matrix(x)
        scattered = sources.is_large_map(matrix) or sources.spans_processes(matrix.values)
        if self.streams and (self.summary_is_exact or scattered):
            return self.finalize(self.summarize(matrix, weights))
        weights = spread_weights(sources.gather(weights), matrix.values.shape, self.axis)
        matrix = self._placed(matrix, weights)
        if is_traced((matrix.values, weights)):
            return _fit_on_device(self, _traceable(matrix, self.axis), weights, matrix.names)
        rows = make_rows(matrix, self.axis, weights)
        rows.extremes.check(rows.layout)
        return _finish(self.fit_rows(rows), rows.extremes, rows.layout)

    def _check_streams(self) -> None:
        if not self.streams:
            raise ValueError(
                f"{self!r} cannot be fitted in one pass over batches. Fit it on one array, such "
                "as a random sample of the rows."
            )

    def _placed(self, matrix: Matrix, weights: Array | None) -> Matrix:
        """`matrix` on the host, unless it is being traced."""
        if not self.fits_on_device and is_traced((matrix.values, weights)):
            raise ValueError(f"{self!r} is fitted on the host; call fit outside jit and vmap.")
        if isinstance(matrix.values, np.ndarray):
            return matrix
        return dataclasses.replace(matrix, values=sources.gather(matrix.values))

    def _summarize_matrix(self, matrix: Matrix, weights: Array | None) -> Summary:
        x = matrix.values
        if self.summary_is_exact and self.fits_on_device:
            if is_traced((x, weights)):
                return _summarize_on_device(
                    self, _traceable(matrix, self.axis), weights, matrix.names
                )
            if isinstance(x, jax.Array) and _is_on_one_accelerator(x):
                return on_host(_summarize_on_device(self, x, weights, None))
        elif is_traced((x, weights)):
            raise ValueError(f"{self!r} is summarized on the host; call it outside jit and vmap.")
        matrix = self._placed(matrix, weights)
        chunks = in_chunks(matrix, self.axis, weights, always=sources.is_large_map(matrix))
        return functools.reduce(merge, (_summarize_chunk(self, *chunk) for chunk in chunks))

    def _summarize_shards(self, x: Array, axes: tuple[int, ...], weights: Array | None) -> Summary:
        summaries = [
            self._summarize_matrix(
                Matrix(shard.data),
                None if weights is None else weights[tuple(shard.index[a] for a in axes)],
            )
            for shard in x.addressable_shards
            if shard.replica_id == 0
        ]
        if sources.spans_processes(x):
            own = [functools.reduce(merge, summaries)] if summaries else []
            summaries = [summary for part in from_every_process(own) for summary in part]
        return functools.reduce(merge, summaries)

    def _summarize_batches(self, batches: Iterable[Any], weights: Any) -> Any:
        self._check_streams()
        if weights is None and self.axis == 0 and type(self).summarize is Scaler.summarize:
            batches = sources.pooled(batches)
        summaries = (self.summarize(*pair) for pair in sources.weighted_batches(batches, weights))
        first = next(summaries, None)
        if first is None:
            raise ValueError("Cannot fit on zero rows: the iterable gave no batches.")
        return functools.reduce(merge, summaries, first)


def check_scaler(where: str, scaler: Any) -> Scaler:
    """`scaler`, if it is one."""
    if not isinstance(scaler, Scaler):
        raise ValueError(
            f"{where} takes scalers, such as standard() with its brackets; got {scaler!r}."
        )
    return scaler


def _summarize_chunk(scaler: Scaler, matrix: Matrix, weights: Array | None) -> Summary:
    # Infinity is refused later, so that every process hears of it and none is left waiting.
    with np.errstate(invalid="ignore"):
        return scaler.summarize_rows(make_rows(matrix, scaler.axis, weights))


@functools.partial(jax.jit, static_argnums=(0, 3))
def _summarize_on_device(scaler: Scaler, x: Array, weights: Array | None, names: Any) -> Summary:
    return _summarize_chunk(scaler, Matrix(x, names), weights)


@functools.partial(jax.jit, static_argnums=0)
def _finalize_on_device(scaler: Scaler, summary: Summary) -> Stats:
    return _finish(scaler.from_summary(summary), summary.extremes, summary.layout)


@functools.partial(jax.jit, static_argnums=(0, 3))
def _fit_on_device(scaler: Scaler, x: Array, weights: Array | None, names: Any) -> Stats:
    rows = make_rows(Matrix(x, names), scaler.axis, weights)
    return _finish(scaler.fit_rows(rows), rows.extremes, rows.layout)


def _traceable(matrix: Matrix, axis: Axis) -> Array:
    """The values as a JAX array. Host values, met with traced weights, must survive narrowing."""
    with np.errstate(over="ignore"):
        x = jnp.asarray(matrix.dense())
    if isinstance(matrix.values, np.ndarray):
        rows = make_rows(matrix, axis, None)
        rows.extremes.mark_narrowing(rows.layout).check_narrowing(x)
    return x


def _is_on_one_accelerator(x: jax.Array) -> bool:
    return x.is_fully_addressable and [d.platform != "cpu" for d in x.devices()] == [True]


def _finish(stats: Stats, extremes: Extremes, layout: Layout) -> Stats:
    """Gives figures by column the columns' shape, and records the layout."""
    flat = (layout.width,)
    if isinstance(extremes.observed, np.ndarray):
        layout = extremes.mark_narrowing(layout)
    else:
        usable = extremes.observed & ~extremes.infinite
        stats = jax.tree.map(
            lambda leaf: jnp.where(usable, leaf, jnp.nan) if np.shape(leaf) == flat else leaf, stats
        )
    if layout.column_shape != flat:
        stats = jax.tree.map(
            lambda leaf: leaf.reshape(layout.column_shape) if np.shape(leaf) == flat else leaf,
            stats,
        )
    return dataclasses.replace(stats, layout=layout)
