"""One column for each category."""

import dataclasses
import numbers
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from scalefx.base.arrays import Array, float_type, is_traced, namespace
from scalefx.base.blocks import map_threads
from scalefx.base.checks import Name, check_choice, listing
from scalefx.base.columns import Column, Level
from scalefx.base.pytree import record, static
from scalefx.base.tables import Matrix, as_array, is_table, read_columns, read_matrix
from scalefx.base.text import parse_number
from scalefx.scalers import sources
from scalefx.scalers.contract import Scaler
from scalefx.scalers.extremes import infinity_error, unobserved_error, zero_rows_error
from scalefx.scalers.layout import Layout
from scalefx.scalers.rows import spread_weights
from scalefx.scalers.stats import Stats


@record("Encoded")
class Encoded(Stats):
    """Stats for `one_hot`. Each column's categories are in `numbers`, or else in `texts`."""

    numbers: tuple[Array, ...]
    texts: tuple[tuple[str, ...], ...] = static()
    missing: str = static()
    gaps: tuple[int, ...] = static(default=())  # columns with an output for missing values

    @property
    def categories(self) -> dict[Name, list[Level]]:
        """Each column's categories, in the order of the outputs."""
        columns = zip(self.layout.labels, self.texts, self.numbers, strict=True)
        return {name: list(texts) or numbers.tolist() for name, texts, numbers in columns}

    @property
    def output_names(self) -> tuple[Name, ...]:
        return tuple(
            output
            for column, (name, levels) in enumerate(self.categories.items())
            for output in [f"{name}={x}" for x in levels]
            + [f"{name}_missing"] * (column in self.gaps)
        )

    @property
    def output_width(self) -> int:
        return int(self._starts[-1])

    @property
    def _starts(self) -> np.ndarray:
        sizes = np.array(
            [len(t) + n.shape[-1] for t, n in zip(self.texts, self.numbers, strict=True)]
        )
        sizes[list(self.gaps)] += 1
        return np.concatenate([[0], sizes.cumsum()])

    def figures(self) -> dict[str, Array]:
        return {"categories": np.array([listing(levels) for levels in self.categories.values()])}

    def apply_to(self, x: Any) -> Array:
        values = x.values if isinstance(x, Matrix) else x
        if isinstance(values, jax.Array) or is_traced(self):
            return _encode_on_device(self, self.read(x).dense())
        columns, leading = self._columns_of(x)
        starts, rows = self._starts, np.arange(len(columns[0]))
        out = np.zeros((len(rows), starts[-1]), np.float32)
        fitted = list(self.categories.values())

        def encode(index: int) -> None:
            levels, codes = columns[index].categories()
            start, stop = starts[index : index + 2]
            known = _match(levels, fitted[index], columns[index].data.dtype)
            position = np.array([*known, stop - start - 1 if index in self.gaps else -1])[codes]
            hit = position >= 0
            out.ravel()[(rows * starts[-1] + start + position)[hit]] = 1
            if self.missing == "keep":
                out[codes < 0, start:stop] = np.nan

        map_threads(encode, range(len(columns)), _parallel_size(columns))
        return out.reshape(*leading, starts[-1])

    def _columns_of(self, x: Any) -> tuple[list[Column], tuple[int, ...]]:
        if is_table(x) or isinstance(x, Matrix):
            columns = list(read_columns(x, self.layout.names).values())
            Layout((self.layout.width,)).check_shape((len(columns),))
            clocks = {column.name: column.clock for column in columns}
            for name, clock in self.layout.clocks:
                if clocks.get(name) not in (clock, None):
                    raise ValueError(
                        f"Column {name!r} held {clock} in fitting and now holds {clocks[name]}. "
                        "Convert it to match."
                    )
            return columns, (len(columns[0]),)
        array = as_array(x)
        self.layout.check_shape(array.shape)
        leading = array.shape[: array.ndim - len(self.layout.shape)]
        return list(read_columns(array.reshape(-1, self.layout.width)).values()), leading

    def invert_from(self, z: Any) -> Array:
        """The likeliest category of each column; NaN, or None for text, where none is set."""
        z = read_matrix(z).dense()
        Layout((self.output_width,)).check_shape(z.shape)
        z = np.asarray(z) if any(self.texts) else z
        xp, starts, columns = namespace(z, *self.numbers), self._starts, []
        if xp is jnp:
            self.layout.check_narrowing(jnp.asarray(z))
        for index, (texts, numbers) in enumerate(zip(self.texts, self.numbers, strict=True)):
            block = z[..., starts[index] : starts[index + 1]]
            levels = np.array(texts, object) if texts else xp.asarray(numbers)
            best = block.argmax(-1)
            unset = ~(block.max(-1) > 0) | (best >= len(levels))
            column = levels[xp.minimum(best, len(levels) - 1)]
            if xp is jnp or unset.any():
                column = xp.where(unset, None if texts else xp.nan, column)
            columns.append(xp.asarray(column))
        return xp.stack(columns, -1) if self.layout.shape else columns[0]


@jax.jit
def _encode_on_device(stats: Encoded, x: Array) -> Array:
    if any(stats.texts):
        columns = stats.layout.describe(i for i, texts in enumerate(stats.texts) if texts)
        raise ValueError(f"Text is encoded on the host: pass a table for {columns}, outside jit.")
    stats.layout.check_narrowing(x)
    x, blocks = x if stats.layout.shape else x[..., None], []
    for index, levels in enumerate(stats.numbers):
        column = x[..., index, None]
        if jnp.issubdtype(column.dtype, jnp.floating):
            column = column.astype(float_type(column))
            levels = levels.astype(column.dtype)
        block = (column == levels).astype(jnp.float32)
        if index in stats.gaps:
            block = jnp.concatenate([block, jnp.isnan(column)], -1)
        blocks.append(
            jnp.where(jnp.isnan(column), jnp.nan, block) if stats.missing == "keep" else block
        )
    return jnp.concatenate(blocks, -1)


def _parallel_size(columns: Sequence[Column]) -> int:
    """Short columns spend their time in Python, where threads only queue."""
    return len(columns) * len(columns[0]) * 8 if len(columns[0]) > 2**14 else 0


def _match(levels: Sequence[Level], fitted: Sequence[Level], dtype: np.dtype) -> list[int]:
    """Each level's index among the fitted ones, or -1. `1` matches `"1"`, as files differ so."""
    if not levels:
        return []
    if isinstance(levels[0], str) != isinstance(fitted[0], str):
        levels, fitted = _as_numbers(levels), _as_numbers(fitted)
    position = {level: index for index, level in enumerate(fitted)}
    if dtype == np.float32:
        fractions = (level for level in fitted if isinstance(level, float) and level % 1)
        position = {float(np.float32(level)): position[level] for level in fractions} | position
    return [position.get(level, -1) for level in levels]


def _as_numbers(levels: Sequence[Level]) -> list[Level]:
    words = {"true": True, "false": False}
    parsed = (words.get(x.lower(), parse_number(x)) if isinstance(x, str) else x for x in levels)
    return [text if number is None else number for text, number in zip(levels, parsed, strict=True)]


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
        if odd := set(self.layout.labels) ^ set(other.layout.labels):
            raise ValueError(f"Batches must have the same columns; one lacks {listing(odd)}.")
        order = [other.layout.labels.index(name) for name in self.layout.labels]
        return dataclasses.replace(
            self,
            levels=tuple(
                _union(a, other.levels[b]) for a, b in zip(self.levels, order, strict=True)
            ),
            gaps=tuple(a or other.gaps[b] for a, b in zip(self.gaps, order, strict=True)),
        )


def _union(a: Sequence[Level], b: Sequence[Level]) -> tuple[Level, ...]:
    both = {*a, *b}
    if len({isinstance(level, str) for level in both}) > 1:
        both = set(map(str, both))
    return tuple(sorted(both))  # type: ignore[type-var]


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
            tuple((column.name, column.clock) for column in columns if column.clock),
        )
        if weights is not None:
            kept = spread_weights(sources.gather(weights), (len(columns[0]),), 0)
            columns = [column.take(np.flatnonzero(kept)) for column in columns]

        def distinct(index: int) -> tuple[tuple[Level, ...], bool]:
            levels, gaps = columns[index].distinct()
            if levels and {levels[0], levels[-1]} & {np.inf, -np.inf}:
                raise infinity_error(layout, [index])
            if len(levels) > self.max_categories:
                raise too_many(layout, index, len(levels), self.max_categories)
            return tuple(levels), gaps

        levels, gaps = zip(
            *map_threads(distinct, range(len(columns)), _parallel_size(columns)), strict=True
        )
        return Levels(levels, gaps, layout, self.max_categories)

    def finalize(self, summary: Any) -> Encoded:
        if not isinstance(summary, Levels):
            raise ValueError("This summary comes from another scaler; finalize it with that one.")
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
        return Encoded(values, texts, self.missing, tuple(gaps), layout=layout)  # type: ignore[arg-type]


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
