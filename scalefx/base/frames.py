"""Data frames and series to host arrays, through narwhals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from scalefx.base.checks import Name
from scalefx.base.columns import Column, from_objects, from_strings, from_text

_FEW_ROWS = 2000  # Python reads so few cells of text before a query has been planned


def is_frame(x: Any, series: bool = False) -> bool:
    """Whether `x` is a data frame, or with `series=True`, a single column of one."""
    if not any(hasattr(type(x), name) for name in ("to_numpy", "column_names", "collect")):
        return False  # without the wait for an import
    import narwhals as nw

    if series:
        return nw.dependencies.is_into_series(x)
    if nw.dependencies.is_polars_dataframe(x) or nw.dependencies.is_pandas_dataframe(x):
        return True  # the general test is slow
    if nw.dependencies.is_polars_lazyframe(x):
        raise ValueError("The table is lazy; pass table.collect().")
    return nw.dependencies.is_into_dataframe(x) or _is_record_batch(x)


def _is_record_batch(x: Any) -> bool:
    import narwhals as nw

    arrow = nw.dependencies.get_pyarrow()
    return arrow is not None and isinstance(x, arrow.RecordBatch)


def frame_labels(frame: Any) -> list[Any]:
    """The labels of the columns, repeats included: narwhals itself refuses those."""
    labels = frame.column_names if hasattr(type(frame), "column_names") else frame.columns
    return labels if isinstance(labels, list) else labels.tolist()


def has_sound_labels(frame: Any) -> bool:
    """Whether the frame's own library allows only distinct strings as labels."""
    import narwhals as nw

    return nw.dependencies.is_polars_dataframe(frame)


def _wrap(frame: Any) -> Any:
    import narwhals as nw

    if _is_record_batch(frame):
        frame = nw.dependencies.get_pyarrow().table(frame)
    return nw.from_native(frame, eager_only=True, allow_series=True)


def frame_as_array(frame: Any, positions: Sequence[int] | None) -> tuple[np.ndarray, bool] | None:
    """The chosen columns in one step, if they share a plain type; going one by one is slow.

    Also gives whether the array is known to be a copy.
    """
    import narwhals as nw

    if nw.dependencies.is_pandas_dataframe(frame):
        chosen = frame if positions is None else frame.iloc[:, list(positions)]
        dtype, *others = set(chosen.dtypes.tolist())
        plain = not others and isinstance(dtype, np.dtype) and dtype.kind in "biuf"
        return (chosen.to_numpy(), False) if plain else None
    if nw.dependencies.is_polars_dataframe(frame):
        chosen = frame if positions is None else frame[:, list(positions)]
        dtypes = chosen.dtypes
        if len(set(map(type, dtypes))) == 1 and dtypes[0].is_float():
            values = chosen.to_numpy()
            return values, values.flags.writeable  # polars makes its views read-only
    return None


def frame_columns(frame: Any, positions: Sequence[int], names: Sequence[Name]) -> list[Column]:
    """The columns at the given positions of a frame, or the only column of a series."""
    import narwhals as nw

    wrapped = _wrap(frame)
    if isinstance(wrapped, nw.Series):
        return [_read_series(names[0], wrapped)]
    labels = wrapped.columns
    return [
        _read_series(name, wrapped.get_column(labels[position]))
        for position, name in zip(positions, names, strict=True)
    ]


def _read_series(name: Name, series: Any) -> Column:
    import narwhals as nw

    dtype = series.dtype
    if dtype.is_float():
        return Column(name, series.to_numpy())
    if (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)) or dtype == nw.Boolean:
        if not series.null_count():
            return Column(name, series.to_numpy())
        filled = series.fill_null(False if dtype == nw.Boolean else 0)
        return Column(name, filled.to_numpy(), series.is_null().to_numpy())
    if dtype in (nw.Date, nw.Datetime, nw.Duration):
        zoned = getattr(dtype, "time_zone", None) is not None
        if zoned:
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        times = series.to_numpy()
        if times.dtype.kind not in "mM":
            times = from_objects(name, series.to_list()).data
        return Column(name, times, zoned=zoned)
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return _read_text(name, series, categorical=dtype != nw.String)
    return from_objects(name, series.to_list())


def _read_text(name: Name, series: Any, categorical: bool) -> Column:
    import narwhals as nw

    if series.implementation.is_pandas_like():
        # narwhals judges an object column by its first cells, and any type may follow those.
        codes, levels = series.to_native().factorize()
        return from_text(name, levels.tolist(), codes, categorical)
    series = series.cast(nw.String) if categorical else series
    if len(series) <= _FEW_ROWS:
        return from_strings(name, series.to_list(), categorical)
    series = series.fill_null("")
    levels = series.unique().to_list()
    codes = series.replace_strict(levels, list(range(len(levels))), return_dtype=nw.Int32)
    return from_text(name, levels, codes.to_numpy(), categorical)
