"""Stats that give each category its own column."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from scalefx.base.arrays import Array, float_type, is_traced, namespace
from scalefx.base.blocks import map_threads, row_blocks
from scalefx.base.checks import Name, listing
from scalefx.base.columns import Column, Level, clocks_of
from scalefx.base.pytree import record, static
from scalefx.base.tables import Matrix, as_array, is_table, read_columns, read_matrix
from scalefx.base.text import parse_number
from scalefx.scalers.layout import Layout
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
        starts, fitted = self._starts, list(self.categories.values())
        width, spare = int(starts[-1]), np.iinfo(np.int32).min

        def locate(index: int) -> tuple[np.ndarray, np.ndarray]:
            """Each row's output column, negative if it has none, and the missing rows."""
            levels, codes = columns[index].categories()
            known = _match(levels, fitted[index], columns[index].data.dtype)
            outputs = [starts[index] + i if i >= 0 else spare for i in known]
            outputs.append(starts[index + 1] - 1 if index in self.gaps else spare)
            return np.array(outputs, np.int32).take(codes), np.flatnonzero(codes < 0)

        outputs, gaps = zip(
            *map_threads(locate, range(len(columns)), parallel_size(columns)), strict=True
        )
        out = np.zeros((len(columns[0]), width), np.float32)

        def mark(rows: slice) -> None:
            block = out[rows]
            cells = np.array([output[rows] for output in outputs]) + np.arange(0, block.size, width)
            block.ravel()[cells.ravel() if cells.min() >= 0 else cells[cells >= 0]] = 1

        map_threads(mark, row_blocks(out, out.itemsize, shortest=256), out.size)
        for index, rows in enumerate(gaps if self.missing == "keep" else ()):
            out[rows, starts[index] : starts[index + 1]] = np.nan
        return out.reshape(*leading, width)

    def _columns_of(self, x: Any) -> tuple[list[Column], tuple[int, ...]]:
        if is_table(x) or isinstance(x, Matrix):
            columns = list(read_columns(x, self.layout.names).values())
            Layout((self.layout.width,)).check_shape((len(columns),))
            names, clocks = [column.name for column in columns], clocks_of(columns)
            timed = dict(clocks).keys() & dict(self.layout.clocks)  # text can match times too
            self.layout.check_clocks(
                names, clocks, lambda i: names[i] in timed and bool(columns[i].distinct()[0])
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
            largest = xp.take_along_axis(block, best[..., None], -1)[..., 0]
            unset = ~(largest > 0) | (best >= len(levels))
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


def parallel_size(columns: Sequence[Column]) -> int:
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
