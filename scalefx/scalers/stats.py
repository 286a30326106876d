"""Fitted stats, and how they are run: in blocks on the host, or compiled on a device."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from scalefx.base.arrays import FLOAT64, Array, float_type, is_traced
from scalefx.base.blocks import is_column_major, map_threads, row_blocks, spans
from scalefx.base.checks import Name
from scalefx.base.pytree import Tree, record, static
from scalefx.base.tables import Matrix, is_table, read_matrix
from scalefx.scalers import sources
from scalefx.scalers.extremes import infinity_error
from scalefx.scalers.layout import Layout
from scalefx.scalers.printing import format_stats

Kernel = Callable[[Array], Array]

STRIP_WIDTH = 256


@record("Stats")
class Stats(Tree):
    """What fitting returns: a pytree that `apply` and `invert` take.

    To write your own, subclass it, decorate the class with `record`, declare its arrays as fields
    and define `transform` and, if there is one, `inverse`.
    """

    layout: Layout = static(default=Layout(), kw_only=True)

    columnwise: ClassVar[bool] = False  # each value maps alone, and every leaf is by column

    def transform(self, x: Array) -> Array:
        """The formula, for NumPy and JAX alike: use `x.__array_namespace__()`."""
        raise NotImplementedError(f"{type(self).__name__} must define transform(self, x).")

    def inverse(self, z: Array) -> Array:
        """The inverse formula."""
        raise ValueError(f"{type(self).__name__} stats have no inverse.")

    @property
    def names(self) -> tuple[Name, ...] | None:
        """The names of the fitted columns, if they came from a table."""
        return self.layout.names

    @property
    def output_names(self) -> tuple[Name, ...]:
        """The name of each output column. Columns of an array are named by their numbers."""
        return self.layout.labels

    @property
    def output_width(self) -> int:
        """The number of output columns."""
        return len(self.output_names)

    def figures(self) -> dict[str, Array]:
        """What to print: arrays of one value for each column, by heading."""
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        shape = self.layout.column_shape
        return {name: x for name, x in fields.items() if getattr(x, "shape", None) == shape}

    def __repr__(self) -> str:
        return format_stats(self)

    def kernel(self, x: Array) -> Kernel:
        """`transform` for blocks like `x`. Override it to prepare once for all of them."""
        return lambda block: self.transform(block.astype(float_type(block), copy=False))

    def inverse_kernel(self, z: Array) -> Kernel:
        """`inverse` for blocks like `z`."""
        return self.inverse

    def check(self, x: np.ndarray) -> None:
        """Raises for values that `transform` does not take. Tracing skips it."""

    def check_inverse(self, z: np.ndarray) -> None:
        """Raises for values that `inverse` does not take. Tracing skips it."""

    def absorb(self, matrix: Matrix) -> tuple["Stats", Array]:
        """Stats and a plain array that give the result for `matrix`."""
        return self, matrix.dense()

    def read(self, x: Any) -> Matrix:
        """`x` as numbers in the fitted columns."""
        matrix = read_matrix(x, self.layout.names)
        self.layout.check_shape(matrix.values.shape)
        self.layout.check_clocks(matrix)
        return matrix

    def apply_to(self, x: Any) -> Array:
        """See `apply`."""
        matrix = self.read(x)
        if type(self).check is not Stats.check and _is_known(self, matrix.values):
            jax.device_get(self).check(np.asarray(matrix.dense()))
        if _is_for_device(self, matrix.values):
            return _run_on_device(_for_device(self, matrix.values), matrix.dense(), False)
        stats, values = _for_host(self).absorb(matrix)
        return _run_on_host(stats, values, float_type(values), inverse=False)

    def invert_from(self, z: Any) -> Array:
        """See `invert`."""
        named = self.layout.names and is_table(z)
        values = read_matrix(z, self.output_names if named else None).dense()
        self.check_output_shape(values.shape)
        if type(self).check_inverse is not Stats.check_inverse and _is_known(self, values):
            jax.device_get(self).check_inverse(np.asarray(values))
        if _is_for_device(self, values):
            return _run_on_device(_for_device(self, values), values, True)
        dtype = FLOAT64 if self.layout.blurred or self.layout.wrapped else float_type(values)
        return _run_on_host(_for_host(self), values, dtype, inverse=True)

    def check_output_shape(self, shape: tuple[int, ...]) -> None:
        """Refuses a shape that `apply` cannot have returned."""
        self.layout.check_shape(shape)

    def pass_on(self, x: Any) -> Matrix:
        """`apply`, with the output's names, for the next scaler in a chain."""
        named = self.layout.names and not is_traced(self)
        return Matrix(self.apply_to(x), self.output_names if named else None)


def apply(stats: Stats, x: Any) -> Array:
    """Scales `x`, which may be rows, a single row or a table. Works under jit, vmap and grad.

    NumPy arrays and tables are scaled on the host and come back as NumPy arrays, float32 or
    wider. JAX arrays stay on their device.

    >>> import scalefx as sfx
    >>> stats = sfx.standard().fit([[1.0, 100.0], [3.0, 300.0]])
    >>> sfx.apply(stats, [4.0, 150.0]).tolist()
    [2.0, -0.5]
    """
    return _checked(stats).apply_to(x)


def invert(stats: Stats, z: Any) -> Array:
    """Undoes `apply`.

    >>> import scalefx as sfx
    >>> sfx.invert(sfx.minmax().fit([10.0, 30.0]), [0.25]).tolist()
    [15.0]
    """
    return _checked(stats).invert_from(z)


def _checked(stats: Any) -> Stats:
    if not isinstance(stats, Stats):
        raise ValueError(
            f"Expected fitted stats first, got {type(stats).__name__}. "
            "Get them with stats = scaler.fit(x_train)."
        )
    return stats


def _is_known(stats: Stats, x: Array) -> bool:
    return not is_traced((stats, x)) and not sources.spans_processes(x)


def _is_for_device(stats: Stats, x: Array) -> bool:
    return not isinstance(x, np.ndarray) or is_traced(stats)


def _for_host(stats: Stats) -> Stats:
    on_host = all(isinstance(leaf, np.ndarray) for leaf in jax.tree.leaves(stats))
    return stats if on_host else jax.device_get(stats)


def _for_device(stats: Stats, x: Array) -> Stats:
    return stats


@functools.partial(jax.jit, static_argnums=2)
def _run_on_device(stats: Stats, x: Array, inverse: bool) -> Array:
    if inverse:
        x = x.astype(float_type(x))
    stats.layout.check_narrowing(x, wraps_matter=not inverse)
    kernel = stats.inverse_kernel(x) if inverse else stats.kernel(x)
    if not stats.columnwise or x.dtype.kind in "biu":
        return kernel(x)
    # NaN must not enter the arithmetic, or it reaches the gradient even where it is masked later.
    missing = jnp.isnan(x)
    return jnp.where(missing, jnp.nan, kernel(jnp.where(missing, 1, x)))


def _run_on_host(stats: Stats, x: np.ndarray, dtype: np.dtype, inverse: bool) -> np.ndarray:
    def prepare(stats: Stats, x: np.ndarray) -> Kernel:
        like = x[:0].astype(dtype) if inverse and x.ndim else x
        kernel = stats.inverse_kernel(like) if inverse else stats.kernel(like)
        return (lambda z: kernel(z.astype(dtype, copy=False))) if inverse else kernel

    def run(kernel: Kernel, block: np.ndarray) -> np.ndarray:
        if not inverse and block.dtype.kind not in "biu" and np.isinf(block).any():
            raise infinity_error(stats.layout, stats.layout.columns_of(np.isinf(x)))
        return kernel(block)

    if x.ndim == len(stats.layout.shape) or len(row_blocks(x, dtype.itemsize)) < 2:
        result = np.asarray(run(prepare(stats, x), x), dtype)
        return result.copy() if np.may_share_memory(result, x) else result

    pieces: list[tuple[Stats, Any]] = [(stats, ...)]
    if stats.columnwise and stats.layout.shape == x.shape[1:] and is_column_major(x):
        strips = spans(x.shape[1], STRIP_WIDTH)
        pieces = [(jax.tree.map(lambda leaf, c=c: leaf[c], stats), c) for c in strips]
    tasks = []
    for piece, columns in pieces:
        kernel = prepare(piece, x[:, columns])
        tasks += [(kernel, (rows, columns)) for rows in row_blocks(x[:, columns], dtype.itemsize)]
    shape = x.shape if stats.columnwise else (len(x), *run(tasks[0][0], x[:1]).shape[1:])
    out = np.empty(shape, dtype, order="F" if is_column_major(x) and stats.columnwise else "C")

    def fill(task: tuple[Kernel, Any]) -> None:
        kernel, where = task
        out[where] = run(kernel, x[where])

    map_threads(fill, tasks, x.size)
    return out
