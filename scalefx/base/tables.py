"""Reads pandas, polars and Arrow tables, dicts of columns and arrays through one interface.

`read_columns` gives each column's name, kind and values; `read_matrix` gives all as numbers.
"""

import collections
import dataclasses
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from scalefx.base.arrays import FLOAT32, FLOAT64, Array, float_type, is_wide_integer, resolution_of
from scalefx.base.blocks import is_column_major, transposed
from scalefx.base.checks import Name, check_row_order, first_labelled, listing
from scalefx.base.columns import Clocks, Column, clocks_of, from_objects
from scalefx.base.frames import (
    frame_as_array,
    frame_columns,
    frame_labels,
    has_sound_labels,
    is_frame,
)
from scalefx.base.precise import rebase


@dataclasses.dataclass(frozen=True, eq=False)
class Matrix:
    """Numbers, with NaN for missing. The data are `origin + values`, which `dense` adds up."""

    values: Array
    names: tuple[Name, ...] | None = None
    origin: np.ndarray | None = None  # keeps the last digits of large integers and times
    resolution: np.ndarray | None = None  # of each column, where they differ in type
    clocks: Clocks = ()
    fresh: bool = False  # reading made this copy, so whoever read it may overwrite it

    def dense(self) -> Array:
        """One plain array."""
        return self.values if self.origin is None else self.values + self.origin

    def take(self, columns: Sequence[int] | np.ndarray, names: tuple[Name, ...] | None) -> "Matrix":
        """The columns at the given positions, under the given names."""
        index = np.array(columns)
        origin, resolution = (x if x is None else x[index] for x in (self.origin, self.resolution))
        clocks = tuple(clock for clock in self.clocks if clock[0] in (names or ()))
        return Matrix(self.values.take(index, axis=-1), names, origin, resolution, clocks)

    @property
    def is_plain(self) -> bool:
        """Whether `values` is a host array that says all there is to know of the numbers."""
        on_host = isinstance(self.values, np.ndarray)
        return on_host and self.origin is None and self.resolution is None

    @property
    def needs_origin(self) -> bool:
        """Whether one floating-point array could lose digits of these host values."""
        x = self.values
        wide = isinstance(x, np.ndarray) and x.dtype.kind in "iu" and x.dtype.itemsize == 8
        return wide or self.origin is not None


def side_by_side(matrices: Sequence[Matrix]) -> Matrix:
    """The columns of several host matrices in one, with no digit lost."""
    parts = []
    for matrix in matrices:
        x, origin, resolution = matrix.values, matrix.origin, matrix.resolution
        width = x.shape[-1]
        if resolution is None:
            resolution = np.full(width, resolution_of(x.dtype))
        if is_wide_integer(x):
            x, origin = rebase(x.reshape(-1, width))
        origin = np.zeros(width) if origin is None else origin
        parts.append((x.reshape(matrix.values.shape), origin, resolution))
    values, origin, resolution = (np.concatenate(part, -1) for part in zip(*parts, strict=True))
    return Matrix(values, None, origin if origin.any() else None, resolution)


def is_table(x: Any) -> bool:
    """Whether `x` has named columns: a data frame, or a dict of arrays or of `Column`s."""
    return not isinstance(x, np.ndarray | jax.Array | list) and (
        isinstance(x, Mapping) or is_frame(x)
    )


def named_row(x: Any, names: Sequence[Name]) -> dict[Any, list[Any]] | None:
    """A table of one row, if `x` is a dict of single values or a pandas row with these names."""
    if isinstance(x, Mapping):
        single = all(np.isscalar(cell) or not hasattr(cell, "__len__") for cell in x.values())
    else:
        labelled = hasattr(x, "iloc") and x.ndim == 1 and any(name in x.index for name in names)
        single = labelled and (len(names) > 1 or len(x) == 1)
    return {name: [cell] for name, cell in x.items()} if single else None


def column_names(table: Any) -> tuple[Name, ...]:
    """A table's column names: integers stay integers, and other labels become text."""
    is_dict = isinstance(table, Mapping)
    labels = list(table) if is_dict else frame_labels(table)
    if not is_dict and has_sound_labels(table):
        return tuple(labels)
    names = tuple(labels if set(map(type, labels)) <= {str, int} else map(as_name, labels))
    if len(set(names)) < len(names):
        repeated = [name for name, count in collections.Counter(names).items() if count > 1]
        raise ValueError(f"Column names appear more than once: {listing(repeated)}. Rename them.")
    return names


def read_columns(x: Any, names: Sequence[Name] | None = None) -> dict[Name, Column]:
    """The columns of a table (all, or those named), or of an array, numbered from 0.

    The result is itself a table that every scaler takes.
    """
    if not is_table(x):
        array, labels = (x.dense(), x.names) if isinstance(x, Matrix) else (as_array(x), None)
        if array.ndim not in (1, 2):
            raise ValueError(f"Expected rows by columns, got an array of shape {array.shape}.")
        if array.ndim == 2 and not is_column_major(array):
            array = transposed(array, array.dtype).T
        cells = list(array.T) if array.ndim == 2 else [array]
        if isinstance(x, Matrix) and x.origin is not None:
            for index in np.flatnonzero(abs(x.origin) >= 2**53).tolist():
                cells[index] = _whole_numbers(x, index)
        x = dict(zip(labels or range(len(cells)), cells, strict=True))
    available = column_names(x)
    names = available if names is None else names
    positions = _positions(available, names)
    if isinstance(x, Mapping):
        cells = list(x.values())
        if (first := first_labelled(x)) is not None:
            for index in positions:
                check_row_order(f"column {available[index]!r}", cells[index], first)
        columns = [_read_column(available[index], cells[index]) for index in positions]
    else:
        columns = frame_columns(x, positions, names)
    if len({len(column) for column in columns}) > 1:
        lengths = listing((column.name, len(column)) for column in columns)
        raise ValueError(f"Columns must have the same number of rows, got {lengths}.")
    return dict(zip(names, columns, strict=True))


def _whole_numbers(matrix: Matrix, column: int) -> list[int | None]:
    """A column of integers that `dense` would round."""
    origin = int(matrix.origin[column])  # type: ignore[index]
    offsets = matrix.values.reshape(len(matrix.values), -1)[:, column].tolist()
    return [origin + round(offset) if offset == offset else None for offset in offsets]


def read_matrix(x: Any, names: Sequence[Name] | None = None) -> Matrix:
    """A table (all its columns, or those named) or an array as numbers. Never copies an array."""
    if isinstance(x, Matrix):
        return x
    if isinstance(x, jax.Array):
        return Matrix(_real(x))
    if not is_table(x):
        array = as_array(x)
        if array.dtype.kind not in "OSUTmM":
            return Matrix(_real(array))
        flat = array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)
        matrix = _stack(list(read_columns(flat).values()))
        return dataclasses.replace(matrix, values=matrix.values.reshape(array.shape), names=None)
    available = column_names(x)
    names = available if names is None else tuple(names)
    if not names:
        raise ValueError("The table has no columns.")
    if not isinstance(x, Mapping):
        read = frame_as_array(x, None if names == available else _positions(available, names))
        if read is not None:
            return Matrix(read[0], names, fresh=read[1])
    return _stack(list(read_columns(x, names).values()))


def _stack(columns: Sequence[Column]) -> Matrix:
    names = tuple(column.name for column in columns)
    types = {column.data.dtype for column in columns}
    plain = all(column.levels is None and column.absent is None for column in columns)
    if plain and len(types) == 1 and not columns[0].clock:
        return Matrix(np.stack([_real(column.data) for column in columns]).T, names, fresh=True)
    values, origin, resolution = zip(*(column.numbers() for column in columns), strict=True)
    dtype = np.result_type(FLOAT32, *{float_type(_real(column)) for column in values})
    exact = np.array(resolution)
    return Matrix(
        np.stack(values, dtype=dtype, casting="unsafe").T,
        names,
        np.array(origin) if any(origin) else None,
        None if (exact == resolution_of(dtype)).all() else exact,
        clocks_of(columns),
        fresh=True,
    )


def as_name(label: Any) -> Name:
    """A column's label as an integer or as text."""
    return int(label) if isinstance(label, numbers.Integral) else str(label)


def _positions(available: Sequence[Name], names: Sequence[Name]) -> list[int]:
    position = {name: index for index, name in enumerate(available)}
    if absent := [name for name in names if name not in position]:
        raise ValueError(
            f"The table is missing column {listing(absent)}; it has {listing(available, 12)}. "
            "Columns are matched by name."
        )
    return [position[name] for name in names]


def as_array(x: Any) -> np.ndarray:
    """Anything but a table as a host array, with its missing values and its digits intact."""
    if isinstance(x, np.ma.MaskedArray):
        if x.dtype.kind in "OSUT" or (x.dtype.kind in "iu" and _may_be_rounded(x.compressed())):
            return np.array(x.tolist(), object)  # with None for masked
        if x.dtype.kind in "mM":
            return np.where(x.mask, np.array("NaT", x.dtype), x.data)
        return np.ma.filled(x.astype(float_type(x)), np.nan)
    if isinstance(x, np.ndarray):
        return np.asarray(x)
    if hasattr(x, "toarray"):
        raise ValueError("Sparse matrices are not supported; pass x.toarray().")
    if is_frame(x, series=True):
        column = frame_columns(x, [0], [0])[0]
        exact = column.levels is None and column.absent is None
        return column.data if exact else _objects(column)
    try:
        array = np.asarray(x)
    except ValueError as error:
        raise ValueError(
            "Expected one array of rows of equal length; if this is an (x, y) pair, pass x alone."
        ) from error
    # NumPy would turn NaN among text into the word "nan", and round large integers among floats.
    rounds = isinstance(x, list | tuple) and array.dtype == FLOAT64 and _may_be_rounded(array)
    return np.asarray(x, object) if array.dtype.kind == "U" or rounds else array


def _may_be_rounded(x: np.ndarray) -> bool:
    """Whether any value is as large as the 64-bit integers that float64 cannot hold."""
    size = abs(x.astype(FLOAT64, copy=False))
    return bool(((size >= 2.0**53) & (size <= 2.0**64)).any())


def _objects(column: Column) -> np.ndarray:
    levels, codes = column.categories()
    return np.array([*levels, None], object)[codes]


def _read_column(name: Name, cells: Any) -> Column:
    if isinstance(cells, Column):
        return cells if cells.name == name else dataclasses.replace(cells, name=name)
    if is_frame(cells, series=True):
        return frame_columns(cells, [0], [name])[0]
    array = as_array(cells)
    if array.ndim != 1:
        raise ValueError(
            f"Column {name!r} must have one value a row, got shape {array.shape}. Pass a data "
            "frame or a dict of columns; turn a list of records into one of those first."
        )
    if array.dtype.kind == "S":
        array = np.char.decode(array)
    return from_objects(name, array.tolist()) if array.dtype.kind in "OUT" else Column(name, array)


def _real(x: Array) -> Array:
    if x.dtype.kind == "c" or getattr(x.dtype, "names", None):
        raise ValueError(f"Expected real numbers, got {x.dtype}; give each part its own column.")
    return x
