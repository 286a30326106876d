"""Fills missing values."""

import dataclasses
import math
import numbers
from typing import Any, ClassVar

import numpy as np

from scalefx.base.arrays import Array, namespace
from scalefx.base.blocks import reduce_columns
from scalefx.base.checks import Name
from scalefx.base.pytree import Tree, record, static
from scalefx.base.tables import Matrix
from scalefx.scalers.affine import Center, Fixed
from scalefx.scalers.centered import Centered
from scalefx.scalers.contract import Scaler
from scalefx.scalers.layout import Layout
from scalefx.scalers.ranked import Robust
from scalefx.scalers.rows import Axis, Rows, as_axis
from scalefx.scalers.stats import Stats
from scalefx.scalers.summary import Summary


@record("Imputed")
class Imputed(Centered):
    """Stats for `impute`. The `flagged` columns each add an output that is 1 where missing."""

    flagged: tuple[int, ...] = static(default=())

    @property
    def fill(self) -> Array:
        """The value that stands in for each column's missing ones."""
        return self.center

    @property
    def output_names(self) -> tuple[Name, ...]:
        labels = self.layout.labels
        return (*labels, *(f"{labels[column]}_missing" for column in self.flagged))

    def figures(self) -> dict[str, Array]:
        return {"fill": self.fill}

    def transform(self, x: Array) -> Array:
        xp, missing = namespace(x), x != x
        filled = xp.where(missing, self.fill.astype(x.dtype), x)
        if not self.flagged:
            return filled
        if not self.layout.shape:
            filled, missing = filled[..., None], missing[..., None]
        return xp.concatenate([filled, missing[..., np.array(self.flagged)].astype(x.dtype)], -1)

    def inverse(self, z: Array) -> Array:
        """Restores the gaps that were flagged; other filled values stay."""
        if not self.flagged:
            return z
        xp, width = namespace(z), self.layout.width
        flag_of = np.full(width, -1)
        flag_of[list(self.flagged)] = np.arange(width, z.shape[-1])
        x = xp.where((z[..., flag_of] > 0.5) & (flag_of >= 0), xp.nan, z[..., :width])
        return x if self.layout.shape else x[..., 0]

    def check_output_shape(self, shape: tuple[int, ...]) -> None:
        (Layout((len(self.output_names),)) if self.flagged else self.layout).check_shape(shape)

    def pass_on(self, x: Any) -> Matrix:
        matrix = self.read(x)
        values = matrix.values
        if isinstance(values, np.ndarray) and values.dtype.kind in "iu" and not self.flagged:
            return matrix  # nothing is missing, and floats could lose digits
        stats, values = self.absorb(matrix)
        passed = Stats.pass_on(stats, dataclasses.replace(matrix, values=values, origin=None))
        origin = matrix.origin if values is matrix.values else None
        origin, resolution = (
            None if x is None else np.pad(x, (0, len(self.flagged)))
            for x in (origin, matrix.resolution)
        )
        return dataclasses.replace(passed, origin=origin, resolution=resolution)


@record("Gaps")
class Gaps(Tree):
    """Which columns had missing values, beside what the fill is computed from."""

    missing: Array
    detail: Any

    def merge(self, other: "Gaps") -> "Gaps":
        """The gaps of both sets of rows."""
        detail = None if self.detail is None else self.detail.merge(other.detail)
        return Gaps(self.missing | other.missing, detail)


@record("Impute")
class Impute(Scaler):
    fill: str | float = "median"
    flag: bool = False
    axis: Axis = 0

    streams: ClassVar[bool] = True
    fits_on_device: ClassVar[bool] = False

    @property
    def _source(self) -> Scaler:
        """The scaler whose centre is the fill."""
        if isinstance(self.fill, str):
            return Robust() if self.fill == "median" else Center()
        return Fixed(self.fill, 1)

    def fit_rows(self, rows: Rows) -> Stats:
        if self.fill == "median":
            return self._build(Robust().fit_rows(rows), self._missing(rows), rows.layout)
        return self.from_summary(self.summarize_rows(rows))

    def summarize_rows(self, rows: Rows) -> Summary:
        summary = self._source.summarize_rows(rows)
        return dataclasses.replace(summary, detail=Gaps(self._missing(rows), summary.detail))

    def from_summary(self, summary: Summary) -> Stats:
        gaps = summary.detail_of(Gaps)
        inner = dataclasses.replace(summary, detail=gaps.detail)
        return self._build(self._source.from_summary(inner), gaps.missing, summary.layout)

    def _missing(self, rows: Rows) -> np.ndarray:
        if not self.flag:
            return np.zeros(rows.layout.width, bool)
        return reduce_columns(lambda x: [(x != x).any(0)], [np.logical_or], rows.offsets)[0]

    def _build(self, stats: Any, missing: np.ndarray, layout: Layout) -> Imputed:
        if self.flag and layout.shape not in ((), (layout.width,)):
            raise ValueError("impute(flag=True) takes rows by columns; flatten the other axes.")
        return Imputed(stats.offset, tuple(np.flatnonzero(missing).tolist()))


def impute(fill: str | float = "median", flag: bool = False, axis: Axis = 0) -> Impute:
    """Replaces NaN with the column's `"median"`, its `"mean"`, or a number.

    `flag` appends a 0/1 column for each column that had missing values in fitting.

    >>> import math, scalefx as sfx
    >>> stats = sfx.impute(flag=True).fit({"age": [20, None, 40]})
    >>> stats.output_names, sfx.apply(stats, [math.nan]).tolist()
    (('age', 'age_missing'), [30.0, 1.0])
    """
    if isinstance(fill, numbers.Real) and math.isfinite(fill):
        fill = float(fill)
    elif fill not in ("median", "mean"):
        raise ValueError(f"fill must be 'median', 'mean' or a finite number, got {fill!r}.")
    return Impute(fill, bool(flag), as_axis(axis))
