"""Fitted stats, with `apply` and `invert`."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import numpy as np

from scalefx.base.arrays import FLOAT64, Array, float_type, is_traced
from scalefx.base.checks import Name
from scalefx.base.pytree import Tree, record, static
from scalefx.base.tables import Matrix, is_table, named_row, read_matrix
from scalefx.scalers import running
from scalefx.scalers.extremes import infinity_error
from scalefx.scalers.layout import Layout
from scalefx.scalers.printing import format_stats

Kernel = Callable[..., Array]

_ARRAYS = (np.ndarray, jax.Array)


@record("Stats")
class Stats(Tree):
    """What fitting returns: a pytree that `apply` and `invert` take.

    To write your own, subclass it, decorate the class with `record`, declare its arrays as fields
    and define `transform` and, if there is one, `inverse`.
    """

    layout: Layout = static(default=Layout(), kw_only=True)

    columnwise: ClassVar[bool] = False  # each value maps alone, and every leaf is by column
    takes_out: ClassVar[bool] = False  # the kernels can write to a second argument
    looks_up: ClassVar[bool] = False  # each column has a table, so few should be at work at once
    shortest_block: ClassVar[int] = 0  # rows, for a formula that multiplies matrices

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
        arrays = {name: x for name, x in fields.items() if isinstance(x, np.ndarray | jax.Array)}
        return {name: x for name, x in arrays.items() if x.shape == shape}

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

    def check_finite(self, x: np.ndarray) -> None:
        """Refuses infinity."""
        if x.dtype.kind not in "biu" and np.isinf(x).any():
            raise infinity_error(self.layout, self.layout.columns_of(np.isinf(x)))

    def checked_kernel(self, x: np.ndarray) -> Kernel:
        """`kernel` on the host, after the checks of each block."""
        kernel = self.kernel(x)

        def checked(block: np.ndarray, *out: np.ndarray) -> np.ndarray:
            self.check(block)
            # Infinity shows in the sum of the result, which is in cache and so quick to read.
            shows = self.columnwise and bool(out) and not np.may_share_memory(block, out[0])
            if not shows:
                self.check_finite(block)
            with np.errstate(invalid="ignore"):
                result = kernel(block, *out)
            if shows and not np.isfinite(np.einsum(result, range(result.ndim), [])):
                self.check_finite(block)
            return result

        return checked

    def checked_inverse_kernel(self, z: np.ndarray) -> Kernel:
        """`inverse_kernel` on the host, after the check of each block."""
        dtype = self.inverse_type(z)
        kernel = self.inverse_kernel(np.empty(0, dtype))

        def checked(block: np.ndarray, *out: np.ndarray) -> np.ndarray:
            block = block.astype(dtype, copy=False)
            self.check_inverse(block)
            return kernel(block, *out)

        return checked

    def inverse_type(self, z: np.ndarray) -> np.dtype:
        """The type that the host restores `z` to."""
        return FLOAT64 if self.layout.blurred or self.layout.wrapped else float_type(z)

    def keeps(self, x: np.ndarray) -> bool:
        """Whether `x` is its own result, in a type that `apply` must not convert."""
        return False

    def absorb(self, matrix: Matrix) -> tuple["Stats", Array]:
        """Stats and a plain array that give the result for `matrix`."""
        return self, matrix.dense()

    def read(self, x: Any) -> Matrix:
        """`x` as numbers in the fitted columns."""
        matrix = read_matrix(x, self.layout.names)
        self.layout.check_shape(matrix.values.shape)
        if self.layout.names and matrix.names:
            self.layout.check_clocks(
                matrix.names, matrix.clocks, lambda i: not np.isnan(matrix.values[..., i]).all()
            )
        return matrix

    def apply_to(self, x: Any) -> Array:
        """See `apply`."""
        if isinstance(x, jax.Array) and type(self).check is Stats.check:
            return running.on_device(self, x, inverse=False)
        matrix = self.read(x)
        if isinstance(matrix.values, np.ndarray) and not is_traced(self):
            if self.keeps(matrix.values):
                return matrix.values.copy()
            stats, values = running.host_copy(self).absorb(matrix)
            dtype = FLOAT64 if self.layout.blurred else float_type(values)
            spare = values if matrix.fresh and matrix is not x and values.dtype == dtype else None
            return running.on_host(stats, values, dtype, type(stats).checked_kernel, spare)
        if type(self).check is not Stats.check and running.is_known(self, matrix.values):
            running.host_copy(self).check(np.asarray(matrix.values))
        return running.on_device(self, matrix.dense(), inverse=False)

    def invert_from(self, z: Any) -> Array:
        """See `invert`."""
        if not isinstance(z, jax.Array):
            named = self.layout.names and is_table(z)
            z = read_matrix(z, self.output_names if named else None).dense()
        self.check_output_shape(z.shape)
        if isinstance(z, np.ndarray) and not is_traced(self):
            stats, dtype = running.host_copy(self), self.inverse_type(z)
            return running.on_host(stats, z, dtype, type(stats).checked_inverse_kernel)
        if type(self).check_inverse is not Stats.check_inverse and running.is_known(self, z):
            running.host_copy(self).check_inverse(np.asarray(z))
        return running.on_device(self, z, inverse=True)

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
    names = _checked(stats).layout.names
    row = None if names is None or isinstance(x, _ARRAYS) else named_row(x, names)
    return stats.apply_to(x) if row is None else stats.apply_to(row)[0]


def invert(stats: Stats, z: Any) -> Array:
    """Undoes `apply`.

    >>> import scalefx as sfx
    >>> sfx.invert(sfx.minmax().fit([10.0, 30.0]), [0.25]).tolist()
    [15.0]
    """
    by_position = _checked(stats).layout.names is None or isinstance(z, _ARRAYS)
    row = None if by_position else named_row(z, stats.output_names)
    return stats.invert_from(z) if row is None else stats.invert_from(row)[0]


def _checked(stats: Any) -> Stats:
    if not isinstance(stats, Stats):
        raise ValueError(
            f"Expected fitted stats first, got {type(stats).__name__}. "
            "Get them with stats = scaler.fit(x_train)."
        )
    return stats
