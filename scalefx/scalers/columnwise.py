"""A different scaler for each group of columns."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import jax
import numpy as np

from scalefx.base.arrays import Array, is_traced, namespace
from scalefx.base.checks import Name, check_row_order, listing
from scalefx.base.pytree import Tree, record, static
from scalefx.base.tables import (
    Matrix,
    as_array,
    as_name,
    column_names,
    is_table,
    read_columns,
    read_matrix,
    side_by_side,
)
from scalefx.scalers import sources
from scalefx.scalers.affine import Identity
from scalefx.scalers.contract import Scaler, check_scaler
from scalefx.scalers.layout import Layout, check_same_columns
from scalefx.scalers.stats import Stats
from scalefx.scalers.summary import merge, own_summary

Groups = tuple[tuple[int, ...], ...]  # for each part, the positions of its columns

_UNCHANGED = Identity()


@record("Grouped")
class Grouped(Stats):
    """Stats for `per_column`: `parts[i]` scales the columns at positions `groups[i]`."""

    parts: tuple[Stats, ...]
    groups: Groups = static()

    @property
    def output_names(self) -> tuple[Name, ...]:
        names = [name for part in self.parts for name in part.output_names]
        return tuple(names[index] for index in self._order)

    @property
    def output_width(self) -> int:
        return sum(part.output_width for part in self.parts)

    @property
    def output_groups(self) -> list[np.ndarray]:
        """For each part, the positions of its outputs."""
        stops = np.cumsum([part.output_width for part in self.parts])
        return np.split(np.argsort(self._order), stops[:-1])

    @property
    def _order(self) -> np.ndarray:
        """Outputs stand where their column did; a part that changes the width stays together."""
        places = [
            group if part.output_width == len(group) else [min(group)] * part.output_width
            for part, group in zip(self.parts, self.groups, strict=True)
        ]
        return np.argsort(np.concatenate(places), kind="stable")

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.parts))

    def apply_to(self, x: Any) -> Array:
        pieces = _split(x, self.layout, self.groups)
        return _join([p.apply_to(x) for p, x in zip(self.parts, pieces, strict=True)], self._order)

    def pass_on(self, x: Any) -> Matrix:
        if is_traced(self):
            return super().pass_on(x)
        pieces = _split(x, self.layout, self.groups)
        passed = [part.pass_on(piece) for part, piece in zip(self.parts, pieces, strict=True)]
        names = self.output_names if self.layout.names else None
        if any(matrix.needs_origin for matrix in passed):
            return side_by_side(passed).take(self._order, names)
        return Matrix(_join([matrix.values for matrix in passed], self._order), names)

    def invert_from(self, z: Any) -> Array:
        inputs = np.concatenate(self.groups)
        if len(inputs) < self.layout.width:
            raise ValueError("per_column with default='drop' has no inverse: columns are gone.")
        z = read_matrix(z, self.output_names if is_table(z) else None).dense()
        Layout((self.output_width,)).check_shape(z.shape)
        outputs = zip(self.parts, self.output_groups, strict=True)
        columns = [part.invert_from(z[..., own]) for part, own in outputs]
        return _join(columns, np.argsort(inputs))


def _join(blocks: Sequence[Array], order: np.ndarray) -> Array:
    joined = namespace(*blocks).concatenate(blocks, -1)
    return joined if (np.diff(order) > 0).all() else joined.take(order, axis=-1)


def _split(x: Any, layout: Layout, groups: Groups) -> list[Any]:
    """The input of each part, under the names that its columns have in the whole."""
    labels = layout.labels
    names = [tuple(labels[index] for index in group) for group in groups]
    if is_table(x):
        given = column_names(x) if layout.names is None else labels
        layout.check_shape((len(given),))
        columns = read_columns(x, [given[index] for group in groups for index in group])
        return [{labels[index]: columns[given[index]] for index in group} for group in groups]
    if not isinstance(x, Matrix | jax.Array) and (x := as_array(x)).dtype.kind in "OSUTmM":
        layout.check_shape(x.shape)
        if x.ndim != 2:
            return [x[..., list(group)] for group in groups]
        return [{labels[index]: x[:, index] for index in group} for group in groups]
    matrix = read_matrix(x)
    layout.check_shape(matrix.values.shape)
    return [matrix.take(group, own) for group, own in zip(groups, names, strict=True)]


@record("GroupSummaries")
class GroupSummaries(Tree):
    """The summary of `per_column`: one for each part."""

    parts: tuple[Any, ...]
    groups: Groups = static()
    layout: Layout = static()

    def merge(self, other: "GroupSummaries") -> "GroupSummaries":
        """The summaries of both sets of rows."""
        check_same_columns(self.layout.labels, other.layout.labels)
        parts = tuple(merge(a, b) for a, b in zip(self.parts, other.parts, strict=True))
        return dataclasses.replace(self, parts=parts)


@record("PerColumn")
class PerColumn(Scaler):
    choices: tuple[tuple[tuple[Name, ...], Scaler], ...]
    default: Scaler | None  # None drops the other columns

    streams: ClassVar[bool] = True  # if its parts do, and each of them says

    def fit(self, x: Any, weights: Any = None) -> Grouped:
        if sources.is_large_map(x):
            x, weights = sources.map_batches(x, weights)
        if not (sources.is_batches(x) and isinstance(x, Sequence)):
            return super().fit(x, weights)
        # Batches that can be read again suit parts that need several passes.
        layout, groups, scalers = self._plan(x[0])
        if weights is not None:
            weights = [own for _, own in sources.weighted_batches(x, weights)]

        def batches_of(group: tuple[int, ...]) -> sources.LazyBatches:
            return sources.LazyBatches(lambda batch: _split(batch, layout, (group,))[0], x)

        pieces = zip(scalers, map(batches_of, groups), strict=True)
        return Grouped(tuple(s.fit(piece, weights) for s, piece in pieces), groups, layout=layout)

    def fit_whole(self, x: Any, weights: Any) -> Grouped:
        layout, groups, scalers = self._plan(x)
        pieces = zip(scalers, _split(x, layout, groups), strict=True)
        return Grouped(tuple(s.fit(piece, weights) for s, piece in pieces), groups, layout=layout)

    def summarize(self, batch: Any, weights: Any = None) -> GroupSummaries:
        check_row_order("weights", weights, batch)
        layout, groups, scalers = self._plan(batch)
        pieces = zip(scalers, _split(batch, layout, groups), strict=True)
        return GroupSummaries(tuple(s.summarize(x, weights) for s, x in pieces), groups, layout)

    def finalize(self, summary: Any) -> Grouped:
        summary = own_summary(summary, GroupSummaries)
        _, scalers = self._assign(summary.layout)
        parts = tuple(s.finalize(part) for s, part in zip(scalers, summary.parts, strict=True))
        return Grouped(parts, summary.groups, layout=summary.layout)

    def _plan(self, x: Any) -> tuple[Layout, Groups, list[Scaler]]:
        if is_table(x):
            names = column_names(x)
            layout = Layout((len(names),), names)
        else:
            shape = np.shape(x.values if isinstance(x, Matrix) else x)
            if len(shape) != 2:
                raise ValueError(f"per_column takes rows by columns, got shape {shape}.")
            layout = Layout(shape[1:], x.names if isinstance(x, Matrix) else None)
        return layout, *self._assign(layout)

    def _assign(self, layout: Layout) -> tuple[Groups, list[Scaler]]:
        position = {name: index for index, name in enumerate(layout.labels)}
        numbered = layout.names is not None and any(isinstance(n, int) for n in layout.names)

        def find(key: Name) -> int:
            if key in position:
                return position[key]
            if isinstance(key, int) and not numbered and -layout.width <= key < layout.width:
                return key % layout.width
            raise ValueError(
                f"per_column names column {key!r}, but the columns are "
                f"{listing(layout.labels, 12)}."
            )

        groups = [tuple(map(find, keys)) for keys, _ in self.choices]
        scalers = [scaler for _, scaler in self.choices]
        counts = collections.Counter(index for group in groups for index in group)
        if repeated := [index for index, count in counts.items() if count > 1]:
            raise ValueError(
                f"per_column names {layout.describe(repeated)} more than once; "
                "use chain() to give a column two scalers."
            )
        rest = tuple(index for index in range(layout.width) if index not in counts)
        if rest and self.default is not None:
            groups, scalers = [*groups, rest], [*scalers, self.default]
        if not groups:
            raise ValueError("per_column is left with no columns; name some, or give a default.")
        return tuple(groups), scalers


def per_column(
    scalers: Mapping[Name | Sequence[Name], Scaler], default: Scaler | str = _UNCHANGED
) -> PerColumn:
    """Gives columns their own scalers. A key is a name, a position, or a tuple of those.

    The other columns go to `default`, or are left out with `default="drop"`. Outputs keep the
    order of the columns, and `stats.output_names` names them.

    >>> import scalefx as sfx
    >>> table = {"age": [20, 40], "sea": ["near", "far"]}
    >>> stats = sfx.per_column({"sea": sfx.one_hot()}, default=sfx.standard()).fit(table)
    >>> stats.output_names, sfx.apply(stats, table).tolist()
    (('age', 'sea=far', 'sea=near'), [[-1.0, 0.0, 1.0], [1.0, 1.0, 0.0]])
    """
    if not isinstance(scalers, Mapping):
        raise ValueError("per_column takes a dict, as in per_column({'city': one_hot()}).")
    choices = tuple(
        (keys, check_scaler("per_column", scaler))
        for key, scaler in scalers.items()
        if (keys := tuple(map(as_name, key if isinstance(key, tuple | range) else [key])))
    )
    return PerColumn(choices, None if default == "drop" else check_scaler("default", default))
