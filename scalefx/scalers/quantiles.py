"""Maps each value to its rank among the training values."""

import numbers
import statistics
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from scalefx.base.arrays import Array, divide, float_type, is_wide_integer, namespace
from scalefx.base.checks import check_choice
from scalefx.base.precise import split_integers
from scalefx.base.pytree import record, static
from scalefx.scalers.centered import Centered
from scalefx.scalers.extremes import Extremes
from scalefx.scalers.order import Sorted, last_at_most
from scalefx.scalers.ranked import Locate, Ranked
from scalefx.scalers.rows import Axis, as_axis
from scalefx.scalers.stats import Kernel, Stats

SMALLEST_TAIL = 1e-7  # bounds normal output at 5.2
_FEW_VALUES = 4096  # too few to repay importing scipy


@record("Ranks")
class Ranks(Centered):
    """Stats for `quantile`. Knot `i` has rank `i / last`; any later knots repeat the last."""

    knots: Array  # columns by knots, relative to `center`: zero except for large integers
    middles: Array  # for each knot, the middle index of the knots equal to it
    last: Array
    output: str = static()

    columnwise: ClassVar[bool] = True
    looks_up: ClassVar[bool] = True

    def figures(self) -> dict[str, Array]:
        if self.knots.ndim != 2:
            return {}
        median = np.asarray(self.knots)[
            np.arange(len(self.knots)), np.ravel(self.last).astype(int) // 2
        ]
        ends = {"lowest": self.knots[:, 0], "middle": median, "highest": self.knots[:, -1]}
        return {title: np.ravel(self.center) + values for title, values in ends.items()}

    def transform(self, x: Array) -> Array:
        return self.kernel(x)(x)

    def kernel(self, x: Array) -> Kernel:
        xp = namespace(x)
        dtype = np.dtype(float) if xp is np and self.layout.blurred else float_type(x)
        knots, starts, size, last = self._tables(dtype)
        middles, (head, tail) = self.middles.ravel(), self.offset.words(dtype)

        def rank(block: Array) -> Array:
            block, digits = split_integers(block) if is_wide_integer(block) else (block, 0)
            block = (block.astype(dtype) - head) + (digits - tail)
            index = last_at_most(knots, starts, size, block)
            after = xp.minimum(index + 1, starts + size - 1)
            left, right = knots.take(index, mode="clip"), knots.take(after, mode="clip")
            onward = xp.clip(divide(block / 2 - left / 2, right / 2 - left / 2), 0, 1)
            onward = xp.where(block == block, onward, block)
            middle = middles.take(index, mode="clip")
            knot = xp.where(block == left, middle, (index - starts).astype(dtype))
            if self.output == "uniform":
                return xp.minimum((knot + onward) / last, 1)
            # Each tail is measured from its own end, where float32 is fine enough.
            below, above = knot + onward, (last - knot) - onward
            z = _normal_quantile(
                xp.maximum(xp.where(below <= above, below, above) / last, SMALLEST_TAIL)
            )
            return xp.where(below <= above, z, -z)

        return rank

    def inverse_kernel(self, z: Array) -> Kernel:
        xp = namespace(z)
        knots, starts, size, last = self._tables(z.dtype)
        head, tail = self.offset.words(z.dtype)

        def value(block: Array) -> Array:
            rank = block
            if self.output == "normal":
                outer = _normal_rank(xp.where(block < 0, block, -block))
                outer = xp.where(outer <= SMALLEST_TAIL * 1.001, 0, outer)
                rank = xp.where(block < 0, outer, 1 - outer)
            position = xp.clip(rank, 0, 1) * last
            knot = xp.minimum(xp.floor(xp.nan_to_num(position)), size - 2)
            index = starts + knot.astype(np.int32)
            left, right = knots.take(index), knots.take(index + 1)
            return (left + 2 * (position - knot) * (right / 2 - left / 2) + tail) + head

        return value

    def _tables(self, dtype: np.dtype) -> tuple[Array, Array, int, Array]:
        columns, size = self.knots.shape
        starts = np.arange(columns).reshape(self.last.shape) * size
        # Knots are rounded just as the rows are, so that ties still match.
        return self.knots.astype(dtype, copy=False).ravel(), starts, size, self.last.astype(dtype)


def _normal_quantile(p: Array) -> Array:
    if namespace(p) is not np:
        from jax.scipy.special import ndtri as device_ndtri

        return device_ndtri(p)
    if p.size <= _FEW_VALUES:
        values = map(statistics.NormalDist().inv_cdf, np.nan_to_num(p, nan=0.5).ravel().tolist())
        return np.fromiter(values, p.dtype).reshape(p.shape) + 0 * p
    from scipy.special import ndtri

    return ndtri(p)


def _normal_rank(z: Array) -> Array:
    from jax.scipy.special import ndtr as device_ndtr
    from scipy.special import ndtr

    return ndtr(z) if namespace(z) is np else device_ndtr(z)


@record("Quantile")
class Quantile(Ranked):
    output: str = "uniform"
    knots: int = 1000
    axis: Axis = 0

    fits_on_device: ClassVar[bool] = False

    def measure(self, columns: Sorted) -> Sequence[Array]:
        repeats = np.rint(np.minimum(columns.total / columns.repeat, self.knots))
        last = np.maximum(repeats, 2) - 1
        # Weights can make columns differ in length, and `build` trims what none of them uses.
        size = max(columns.values.shape[1], 2) if columns.cumulative is None else self.knots
        below, rest = columns.quantiles(np.minimum(np.arange(min(size, self.knots)), last), last)
        knots = below + rest
        return knots, _middles(knots, last), np.broadcast_to(last[:, 0], len(knots))

    def build(self, measured: Sequence[Array], locate: Locate, extremes: Extremes) -> Stats:
        knots, middles, last = measured
        size, zeros = int(last.max()) + 1, np.zeros(len(last))
        knots, middles = (np.ascontiguousarray(table[:, :size]) for table in (knots, middles))
        origin = locate(zeros, zeros)
        # A sketch may have dropped the extremes themselves.
        knots[:, 0] = 2 * origin.half_gap(extremes.low)
        highest = 2 * origin.half_gap(extremes.high)
        knots[:, -1] = highest
        for column in np.flatnonzero(last < size - 1):
            knots[column, int(last[column]) :] = highest[column]
        middles[extremes.constant] = last[extremes.constant, None] / 2
        return Ranks(origin, knots, middles, last.copy(), self.output)


def _middles(knots: np.ndarray, last: np.ndarray) -> np.ndarray:
    index = np.broadcast_to(np.arange(knots.shape[1], dtype=np.float32), knots.shape)
    tied = knots[:, 1:] == knots[:, :-1]
    if not tied.any():
        return index.copy()
    starts, ends = index.copy(), index.copy()
    starts[:, 1:][tied], ends[:, :-1][tied] = 0, np.inf
    first = np.maximum.accumulate(starts, axis=1)
    final = np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1]
    return ((first + np.minimum(final, last)) / 2).astype(np.float32)


def quantile(output: str = "uniform", knots: int = 1000, axis: Axis = 0) -> Quantile:
    """Maps each column to a uniform distribution on [0, 1], or a normal one, by rank.

    Ranks are interpolated between at most `knots` quantiles. Ties take their middle rank.

    >>> import scalefx as sfx
    >>> sfx.apply(sfx.quantile().fit([1, 2, 2, 2, 900]), [1, 2, 900]).tolist()
    [0.0, 0.5, 1.0]
    """
    check_choice("output", output, ("uniform", "normal"))
    if not isinstance(knots, numbers.Integral) or knots < 2:
        raise ValueError(f"knots must be a whole number of at least 2, got {knots!r}.")
    return Quantile(output, int(knots), as_axis(axis))
