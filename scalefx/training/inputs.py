"""Checks rows and settings on the host, before anything compiles."""

import numbers
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from scalefx.base.checks import Name, check_row_order, name_columns
from scalefx.base.tables import column_names, is_table, read_columns, read_matrix

MAX_STEPS = 2**31 - 2**16
MAX_SEED = 2**32 - 1


def float_dtype() -> np.dtype:
    """float32, or float64 where the user has enabled it in JAX."""
    return np.dtype(jax.dtypes.canonicalize_dtype(np.float64))


def whole_number(argument: str, value: Any, low: int, high: int | None = None) -> int:
    """`value` as an int, refused unless it is whole and in range."""
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not whole or value < low or (high is not None and value > high):
        span = f"of at least {low}" if high is None else f"from {low} to {high:,}"
        raise ValueError(f"{argument} must be a whole number {span}, got {value!r}.")
    return int(value)


def checked_batch_size(batch_size: int | None, rows: int) -> int | None:
    """The batch size, or None for the full batch, which a size of all the rows also means."""
    if batch_size is None or whole_number("batch_size", batch_size, 1) >= rows:
        return None
    return int(batch_size)


def unpack(argument: str, data: Any, like: Any = None) -> tuple[Any, np.ndarray]:
    """A pair `(x, y)` on the host, with `x` a table or an array, and as many rows in each.

    If `y` and that of the pair `like` are both tables, their columns are matched by name.
    """
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise ValueError(f"{argument} must be a pair (x, y), got a {type(data).__name__}.")
    x, y = data
    check_row_order("y", y, x)
    if is_table(x):
        rows = len(next(iter(read_columns(x).values()), ())) if isinstance(x, dict) else len(x)
    else:
        if hasattr(x, "toarray"):
            raise ValueError(f"x in {argument} is a sparse matrix; pass x.toarray().")
        x = np.asarray(x) if isinstance(x, jax.Array | list | tuple) else x
        rows = len(x) if np.ndim(x) else 0
    names = column_names(like[1]) if like and is_table(like[1]) and is_table(y) else None
    try:
        y = np.asarray(read_matrix(y, names).dense())
    except ValueError as error:
        raise ValueError(
            f"y in {argument} must be numbers; number any classes from 0, as "
            f"np.unique(y, return_inverse=True) does. {error}"
        ) from error
    if y.ndim == 0 or rows != len(y):
        raise ValueError(
            f"{argument} has {rows} rows in x but y of shape {y.shape}; give one target to a row."
        )
    if rows == 0:
        raise ValueError(f"{argument} has zero rows; pass at least one.")
    return x, y


def as_features(subject: str, x: Any, names: Sequence[Name] | None = None) -> np.ndarray:
    """Rows as the model gets them: floats, converted on the host so that no integer wraps."""
    matrix = read_matrix(x)
    values = np.asarray(matrix.dense())
    values = values[:, None] if values.ndim == 1 else values
    if values.size == 0:
        raise ValueError(f"{subject} has no columns; pass at least one.")
    return as_finite_floats(subject, values, matrix.names or names)


def as_finite_floats(
    subject: str, values: np.ndarray, names: Sequence[Name] | None = None
) -> np.ndarray:
    """`values` in JAX's float type, refused if any is not finite there."""
    with np.errstate(over="ignore", invalid="ignore"):
        floats = values.astype(float_dtype(), copy=False)
        if np.isfinite(floats.min()) and np.isfinite(floats.max()):
            return floats
    faults = [
        (np.isnan(floats), "NaN", "Drop those rows, or fill them, as impute() does for x."),
        (np.isinf(values), "infinity", "Drop those rows or correct them."),
        (np.isinf(floats), f"values too large for {floats.dtype}", "Use larger units."),
    ]
    found, cause, remedy = next(fault for fault in faults if fault[0].any())
    found = found.reshape(len(found), -1)
    names = names if names is not None and len(names) == found.shape[1] else None
    columns = name_columns(np.flatnonzero(found.any(axis=0)), names)
    row = found.any(axis=1).argmax()
    raise ValueError(f"{subject} has {cause} in {columns}, first in row {row}. {remedy}")
