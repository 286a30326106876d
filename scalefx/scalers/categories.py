"""Finds the categories of each column."""

import dataclasses
import numbers
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from scalefx.base.arrays import is_traced
from scalefx.base.blocks import map_threads
from scalefx.base.checks import check_choice, check_row_order, check_weights
from scalefx.base.columns import Level, clocks_of
from scalefx.base.pytree import record
from scalefx.base.tables import Matrix, as_array, is_table, read_columns
from scalefx.scalers import sources
from scalefx.scalers.contract import Scaler
from scalefx.scalers.encoding import Encoded, parallel_size
from scalefx.scalers.extremes import infinity_error, unobserved_error, zero_rows_error
from scalefx.scalers.layout import Layout, check_same_columns
from scalefx.scalers.summary import own_summary


@record("Levels")
class Levels:
    """The summary of `one_hot`: each column's distinct values, and whether any were missing."""

    levels: tuple[tuple[Level, ...], ...]
    gaps: tuple[bool, ...]
    layout: Layout
    limit: int

    def __post_init__(self) -> None:
        for index, levels in enumerate(self.levels):
            if len(levels) > self.limit:
                raise too_many(self.layout, index, len(levels), self.limit)

    def merge(self, other: "Levels") -> "Levels":
        """The levels of both sets of rows."""
        check_same_columns(self.layout.labels, other.layout.labels)
        order = [other.layout.labels.index(name) for name in self.layout.labels]
        theirs = [other.levels[index] for index in order]
        layout = self.layout.joined(other.layout, self.levels, theirs)
        return dataclasses.replace(
            self,
            layout=layout,
            levels=tuple(
                map(_union, self.levels, theirs, map(dict(layout.clocks).get, layout.labels))
            ),
            gaps=tuple(a or other.gaps[b] for a, b in zip(self.gaps, order, strict=True)),
        )


def _union(a: Sequence[Level], b: Sequence[Level], clock: str | None) -> tuple[Level, ...]:
    both = {*a, *b}
    if len({isinstance(level, str) for level in both}) > 1:
        both = set(map(str, both))
    if clock == "durations":  # their labels, such as "60.0 s", do not sort as text
        return tuple(sorted(both, key=lambda label: float(str(label).split()[0])))
    return tuple(sorted(both))


def too_many(layout: Layout, column: int, count: int, limit: int) -> ValueError:
    return ValueError(
        f"There are {count:,} categories in {layout.describe([column])}, above the limit of "
        f"{limit:,}. Leave out identifiers and scale measurements, or raise max_categories."
    )


@record("OneHot")
class OneHot(Scaler):
    max_categories: int = 1000
    missing: str = "keep"

    streams: ClassVar[bool] = True

    def fit_whole(self, x: Any, weights: Any) -> Any:
        if sources.is_large_map(x):
            return self.fit(*sources.map_batches(x, weights))
        return self.finalize(self.summarize(x, weights))

    def summarize(self, batch: Any, weights: Any = None) -> Levels:
        check_row_order("weights", weights, batch)
        if isinstance(batch, Matrix):
            batch = dataclasses.replace(batch, values=sources.gather(batch.values))
        if is_traced((batch.values if isinstance(batch, Matrix) else batch, weights)):
            raise ValueError("one_hot() is fitted on the host; call fit outside jit and vmap.")
        if isinstance(batch, Matrix):
            named, flat = batch.names is not None, batch.values.ndim == 1
        else:
            named = is_table(batch)
            batch = batch if named else as_array(sources.gather(batch))
            flat = not named and batch.ndim == 1
        columns = list(read_columns(batch).values())
        if not columns:
            raise ValueError("The input has no columns.")
        layout = Layout(
            () if flat else (len(columns),),
            tuple(column.name for column in columns) if named else None,
            clocks_of(columns),
        )
        if weights is not None:
            kept = check_weights(sources.gather(weights), [(len(columns[0]),)])
            columns = [column.take(np.flatnonzero(kept)) for column in columns]

        def distinct(index: int) -> tuple[tuple[Level, ...], bool]:
            levels, gaps = columns[index].distinct()
            if levels and {levels[0], levels[-1]} & {np.inf, -np.inf}:
                raise infinity_error(layout, [index])
            if len(levels) > self.max_categories:
                raise too_many(layout, index, len(levels), self.max_categories)
            return tuple(levels), gaps

        levels, gaps = zip(
            *map_threads(distinct, range(len(columns)), parallel_size(columns)), strict=True
        )
        return Levels(levels, gaps, layout, self.max_categories)

    def finalize(self, summary: Any) -> Encoded:
        summary = own_summary(summary, Levels)
        if not any(summary.levels) and not any(summary.gaps):
            raise zero_rows_error()
        if empty := [index for index, levels in enumerate(summary.levels) if not levels]:
            raise unobserved_error(summary.layout, empty)
        texts = tuple(x if isinstance(x[0], str) else () for x in summary.levels)
        values = tuple(np.array(() if isinstance(x[0], str) else x) for x in summary.levels)
        layout = dataclasses.replace(
            summary.layout,
            blurred=tuple(index for index, x in enumerate(values) if _blurs(x)),
            wrapped=tuple(index for index, x in enumerate(values) if _wraps(x)),
        )
        gaps = np.flatnonzero(summary.gaps).tolist() if self.missing == "category" else []
        return Encoded(values, texts, self.missing, tuple(gaps), layout=layout)


def _blurs(levels: np.ndarray) -> bool:
    """Whether float32 would confuse a category with another, or with a whole number near it."""
    with np.errstate(over="ignore"):
        narrowed = levels.astype(np.float32)
    merged = (narrowed[1:] == narrowed[:-1]).any()
    return bool(merged or ((abs(narrowed) >= 2**24) & (narrowed != levels)).any())


def _wraps(levels: np.ndarray) -> bool:
    return levels.dtype.kind in "iu" and bool(levels[0] < -(2**31) or levels[-1] >= 2**31)


def one_hot(max_categories: int = 1000, missing: str = "keep") -> OneHot:
    """Gives each category of each column its own 0/1 column. An unseen category is all zeros.

    A missing value gives NaN (`"keep"`), all `"zeros"`, or a `"category"` of its own in the columns
    that had one in fitting.

    >>> import scalefx as sfx
    >>> stats = sfx.one_hot().fit({"sea": ["near", "far", "near"]})
    >>> stats.output_names, sfx.apply(stats, {"sea": ["near", "island"]}).tolist()
    (('sea=far', 'sea=near'), [[0.0, 1.0], [0.0, 0.0]])
    """
    check_choice("missing", missing, ("keep", "zeros", "category"))
    if not isinstance(max_categories, numbers.Integral) or max_categories < 1:
        raise ValueError(f"max_categories must be a positive whole number, got {max_categories!r}.")
    return OneHot(int(max_categories), missing)
