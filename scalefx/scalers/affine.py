"""The affine scalers that need only moments or extremes."""

import dataclasses
import math
from types import NoneType
from typing import Any, ClassVar

import numpy as np

from scalefx.base.arrays import Array, namespace
from scalefx.base.checks import Name, listing
from scalefx.base.precise import Precise, split_integers
from scalefx.base.pytree import record
from scalefx.base.tables import as_name, read_matrix
from scalefx.scalers.centered import Affine, Clipped
from scalefx.scalers.contract import Scaler
from scalefx.scalers.extremes import sample_if_faultless
from scalefx.scalers.moments import Moments, find_moments
from scalefx.scalers.rows import Axis, Rows, as_axis
from scalefx.scalers.stats import Stats
from scalefx.scalers.summary import Summary


class Summarizable(Scaler):
    """A scaler whose summary gives the one-shot answer."""

    streams: ClassVar[bool] = True
    summary_is_exact: ClassVar[bool] = True


class Preset(Summarizable):
    """A scaler that takes nothing from the values, and reads them only to check them."""

    def fit_whole(self, x: Any, weights: Any) -> Any:
        # Only here: a summary must hold the true extremes, since other scalers can finalize it.
        by_row = weights is None and self.axis == 0
        return super().fit_whole(sample_if_faultless(read_matrix(x)) if by_row else x, weights)


def scale_fields(half_spread: Array, constant: Array) -> tuple[Array, Array]:
    """`scale` and `half_scale` from half of a spread; a constant column gets scale 1."""
    half_scale = namespace(half_spread).where(constant | (half_spread == 0), 0.5, half_spread)
    with np.errstate(over="ignore"):
        return 2 * half_scale, half_scale


@record("Identity")
class Identity(Preset):
    axis: Axis = 0

    def from_summary(self, summary: Summary) -> Stats:
        zeros = namespace(summary.extremes.blur).zeros_like(summary.extremes.blur)
        return Affine(Precise.of(zeros), zeros + 1, zeros + 0.5)


@record("Fixed")
class Fixed(Preset):
    center: Any  # a number, or nested tuples of them
    scale: Any
    axis: Axis = 0
    names: tuple[Name, ...] | None = dataclasses.field(default=None, repr=False)  # of the figures

    def from_summary(self, summary: Summary) -> Stats:
        shape, figures = summary.layout.column_shape, [self.center, self.scale]
        if self.names and not set(self.names).isdisjoint(summary.layout.names or ()):
            figures = [self._by_name(x, summary.layout.labels) for x in figures]
        try:
            center, scale = (np.broadcast_to(x, shape).ravel() for x in figures)
        except ValueError:
            raise ValueError(
                f"fixed() has a center of shape {np.shape(self.center)} and a scale of shape "
                f"{np.shape(self.scale)}, but the columns have shape {shape}. Give one number, "
                "or one for each column."
            ) from None
        words = split_integers(center) if center.dtype.kind in "iu" else (center.astype(float),)
        return Affine(Precise.of(*words), scale.astype(float), scale / 2)

    def _by_name(self, figures: Any, wanted: tuple[Name, ...]) -> Any:
        if np.shape(figures) != (len(self.names or ()),):
            return figures
        known = dict(zip(self.names or (), figures, strict=True))
        if missing := [name for name in wanted if name not in known]:
            raise ValueError(
                f"fixed() has no figures for {listing(missing)}. Add them, or pass .to_numpy() to "
                "match the figures by position."
            )
        return [known[name] for name in wanted]


@record("Center")
class Center(Summarizable):
    axis: Axis = 0

    def summarize_rows(self, rows: Rows) -> Summary:
        return Summary(*find_moments(rows), rows.layout)

    def from_summary(self, summary: Summary) -> Stats:
        moments = summary.detail_of(Moments)
        ones = namespace(moments.unit).ones_like(moments.unit)
        return Affine(moments.mean, ones, ones / 2)


@record("Standard")
class Standard(Summarizable):
    ddof: float = 0
    axis: Axis = 0

    def summarize_rows(self, rows: Rows) -> Summary:
        return Summary(*find_moments(rows), rows.layout)

    def from_summary(self, summary: Summary) -> Stats:
        moments, constant = summary.detail_of(Moments), summary.extremes.constant
        count = moments.count.value
        if (
            self.ddof
            and isinstance(count, np.ndarray)
            and (few := (count <= self.ddof) & ~constant).any()
        ):
            raise ValueError(
                f"ddof={self.ddof} needs a count, or total weight, above {self.ddof} in "
                f"{summary.layout.describe(np.flatnonzero(few))}. Use ddof=0."
            )
        return Affine(moments.mean, *scale_fields(moments.deviation(self.ddof) / 2, constant))


@record("MinMax")
class MinMax(Summarizable):
    range: tuple[float, float] = (0.0, 1.0)
    clip: bool = False
    axis: Axis = 0

    def from_summary(self, summary: Summary) -> Stats:
        summary.detail_of(NoneType)
        extremes, (start, stop) = summary.extremes, self.range
        scale, half_scale = scale_fields(extremes.half_range / (stop - start), extremes.constant)
        offset = extremes.low.plus(-2 * start * half_scale) if start else extremes.low
        if self.clip:
            return Clipped(offset, scale, half_scale, self.range)
        return Affine(offset, scale, half_scale)


@record("MaxAbs")
class MaxAbs(Summarizable):
    axis: Axis = 0

    def from_summary(self, summary: Summary) -> Stats:
        summary.detail_of(NoneType)
        low, high = summary.extremes.low.value, summary.extremes.high.value
        xp = namespace(low)
        largest = xp.maximum(-low, high)
        return Affine(Precise.of(xp.zeros_like(low)), *scale_fields(largest / 2, False))


def identity(axis: Axis = 0) -> Identity:
    """Leaves the data as it is: the raw arm of a comparison."""
    return Identity(as_axis(axis))


def fixed(center: Any = 0, scale: Any = 1, axis: Axis = 0) -> Fixed:
    """`(x - center) / scale` with your own figures: one number, or one for each column.

    A pandas Series is matched to a table's columns by its labels.

    >>> import scalefx as sfx
    >>> sfx.apply(sfx.fixed(scale=255).fit([0, 255]), [51]).tolist()
    [0.2]
    """
    labels = [x.index for x in (center, scale) if hasattr(x, "iloc") and x.ndim == 1]
    if labels and (not all(x.is_unique for x in labels) or set(labels[0]) != set(labels[-1])):
        raise ValueError(
            "As Series, center and scale need the same labels, each once. To match them by "
            "position, pass .to_numpy()."
        )
    scale = scale.loc[labels[0]] if len(labels) == 2 else scale
    centers, scales = np.asarray(center), np.asarray(scale)
    numeric = centers.dtype.kind in "iuf" and scales.dtype.kind in "iuf"
    if not (numeric and np.isfinite(centers).all() and np.isfinite(scales).all() and scales.all()):
        raise ValueError(
            "center must be finite numbers, and scale finite and not zero; "
            f"got {center=} and {scale=}."
        )
    names = tuple(map(as_name, labels[0])) if labels else None
    return Fixed(_frozen(centers.tolist()), _frozen(scales.tolist()), as_axis(axis), names)


def _frozen(nested: Any) -> Any:
    return tuple(map(_frozen, nested)) if isinstance(nested, list) else nested


def center(axis: Axis = 0) -> Center:
    """Subtracts each column's mean."""
    return Center(as_axis(axis))


def standard(ddof: float = 0, axis: Axis = 0) -> Standard:
    """Gives each column mean 0 and standard deviation 1. `ddof=1` divides by `n - 1`.

    `axis` names the axes to reduce: `(0, 1, 2)` gives one figure for each channel of images,
    and `None` one for all.

    >>> import scalefx as sfx
    >>> sfx.standard().fit({"age": [20, 40], "income": [30_000, 90_000]})
    Affine stats of 2 columns
    column  center  scale
    age         30     10
    income   60000  30000
    """
    if not 0 <= ddof < math.inf:
        raise ValueError(f"ddof must be 0 or more, got {ddof!r}.")
    return Standard(ddof, as_axis(axis))


def minmax(range: tuple[float, float] = (0, 1), clip: bool = False, axis: Axis = 0) -> MinMax:
    """Maps each column's extremes to the ends of `range`; `clip` holds new values inside it.

    >>> import scalefx as sfx
    >>> sfx.apply(sfx.minmax((-1, 1), clip=True).fit([10, 20]), [10, 15, 99]).tolist()
    [-1.0, 0.0, 1.0]
    """
    if np.shape(range) != (2,) or not -math.inf < range[0] < range[1] < math.inf:
        raise ValueError(f"range must be (low, high) with low below high, got {range!r}.")
    return MinMax((float(range[0]), float(range[1])), bool(clip), as_axis(axis))


def maxabs(axis: Axis = 0) -> MaxAbs:
    """Divides each column by its largest absolute value, so zeros stay zeros."""
    return MaxAbs(as_axis(axis))
