"""Scalers with nothing to learn but the columns."""

import functools
from typing import ClassVar

import jax
import numpy as np

from scalefx.base.arrays import Array, float_type, namespace, power_of_two, shortcut
from scalefx.base.checks import check_choice
from scalefx.base.pytree import record, static
from scalefx.scalers.affine import Preset, Summarizable
from scalefx.scalers.stats import Kernel, Stats
from scalefx.scalers.summary import Summary

_BLAS_WIDTHS = range(32, 10_001)  # shorter rows do not repay a call, and longer ones start threads


@record("Logged")
class Logged(Stats):
    """Stats for `log(1 + x)`."""

    columnwise: ClassVar[bool] = True
    takes_out: ClassVar[bool] = True

    def transform(self, x: Array, out: Array = None) -> Array:
        xp, x = namespace(x), x.astype(float_type(x), copy=False)
        return np.log1p(x, out=out) if xp is np else xp.log1p(xp.where(x > -1, x, xp.nan))

    def kernel(self, x: Array) -> Kernel:
        return self.transform

    def inverse(self, z: Array, out: Array = None) -> Array:
        return np.expm1(z, out=out) if namespace(z) is np else namespace(z).expm1(z)

    def check(self, x: np.ndarray) -> None:
        if (outside := x <= -1).any():
            columns = self.layout.describe(self.layout.columns_of(outside))
            raise ValueError(
                f"log1p needs values above -1, but {columns} reaches {x[outside].min()}. "
                "Use power() or squash() for negative values."
            )


@record("Log1p")
class Log1p(Summarizable):
    def from_summary(self, summary: Summary) -> Stats:
        stats, low = Logged(layout=summary.layout), summary.extremes.low.value
        if isinstance(low, np.ndarray):
            stats.check(low.reshape(summary.layout.column_shape))
        return stats


@record("Normed")
class Normed(Stats):
    """Stats for dividing each row by its norm."""

    norm: str = static()

    takes_out: ClassVar[bool] = True

    def transform(self, x: Array, out: Array = None, checks: bool = False) -> Array:
        x = x.astype(float_type(x), copy=False)
        if namespace(x) is not np:
            return shortcut(self._on_device, self._carefully)(x)
        with np.errstate(over="ignore", under="ignore"):
            length, ordinary = self._plain_length(x)
        if ordinary:
            return np.divide(x, length, out=out)
        if checks:
            self.check_finite(x)
        return np.positive(self._carefully(x), out=out)

    def kernel(self, x: Array) -> Kernel:
        return self.transform

    def checked_kernel(self, x: np.ndarray) -> Kernel:
        # Ordinary lengths rule out infinity, which saves a pass.
        return functools.partial(self.transform, checks=True)

    def _on_device(self, x: Array) -> Array:
        length, ordinary = self._plain_length(x)
        return jax.lax.cond(ordinary, lambda x: x / length, self._carefully, x)

    def _plain_length(self, x: Array) -> tuple[Array, Array]:
        """Each row's norm by the plain formula, and whether that can be trusted."""
        length, info = self._length(x.reshape(-1, self.layout.width)), np.finfo(x.dtype)
        ordinary = ((length > info.tiny**0.25) & (length < info.max**0.25)).all()
        axes = len(self.layout.shape)
        return length.reshape(x.shape[: x.ndim - axes] + (1,) * axes), ordinary

    def _carefully(self, x: Array) -> Array:
        """Skips NaN, and divides by the largest value first to keep the squares within range."""
        xp, rows = namespace(x), x.reshape(-1, self.layout.width)
        missing = xp.isnan(rows)
        rows = xp.where(missing, 0, rows)
        unit = power_of_two(abs(rows).max(1, keepdims=True))
        rows = rows / xp.where(unit > 0, unit, 1)
        length = self._length(xp.where(unit > 0, rows, 1))
        return xp.where(missing, xp.nan, rows / length).reshape(x.shape)

    def _length(self, rows: Array) -> Array:
        xp = namespace(rows)
        if self.norm == "max":
            return abs(rows).max(1, keepdims=True)
        if self.norm == "l1":
            return abs(rows).sum(1, keepdims=True)
        return xp.sqrt(_squares(rows))[:, None]

    def inverse_kernel(self, z: Array) -> Kernel:
        raise ValueError("unit_norm has no inverse: it discards each row's length.")


def _squares(rows: Array) -> Array:
    """The sum of the squares of each row."""
    if namespace(rows) is not np:
        return (rows * rows).sum(1)
    suits_blas = rows.flags.c_contiguous and rows.shape[1] in _BLAS_WIDTHS
    return np.vecdot(rows, rows) if suits_blas else np.einsum("ij,ij->i", rows, rows)


@record("UnitNorm")
class UnitNorm(Preset):
    norm: str = "l2"

    def from_summary(self, summary: Summary) -> Stats:
        return Normed(self.norm)


def log1p() -> Log1p:
    """`log(1 + x)`, for counts and amounts that span decades. Chain it before `standard`."""
    return Log1p()


def unit_norm(norm: str = "l2") -> UnitNorm:
    """Divides each row by its `"l2"`, `"l1"` or `"max"` norm. A row of zeros stays zero.

    >>> import scalefx as sfx
    >>> sfx.apply(sfx.unit_norm().fit([[1, 1]]), [3.0, 4.0]).tolist()
    [0.6, 0.8]
    """
    check_choice("norm", norm, ("l2", "l1", "max"))
    return UnitNorm(norm)
