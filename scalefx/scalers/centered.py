"""Stats that begin by subtracting a centre and dividing by a scale, without losing digits."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import numpy as np

from scalefx.base.arrays import (
    FLOAT32,
    FLOAT64,
    Array,
    float_type,
    is_wide_integer,
    namespace,
    opaque,
)
from scalefx.base.blocks import FOLDED_WIDTH, folds
from scalefx.base.precise import Precise, split_integers
from scalefx.base.pytree import record, static
from scalefx.base.tables import Matrix
from scalefx.scalers.stats import Kernel, Stats

_ORDINARY = {FLOAT32: 2.0**100, FLOAT64: 2.0**960}  # beyond this, x - center could overflow


@record("Centered")
class Centered(Stats):
    """Stats whose formula depends on `x` only through `x - center`."""

    offset: Precise

    @property
    def center(self) -> Array:
        """What is subtracted from each column."""
        return self.offset.value

    def absorb(self, matrix: Matrix) -> tuple[Stats, Array]:
        if matrix.origin is None or self.center.shape not in (matrix.origin.shape, ()):
            return self, matrix.dense()
        offset = Precise.of(*self.offset.words(FLOAT64)).plus(-matrix.origin.squeeze())
        return dataclasses.replace(self, offset=offset), matrix.values


@record("Scaled")
class Scaled(Centered):
    """Stats whose formula starts with `(x - center) / scale`."""

    scale: Array
    half_scale: Array  # survives where float32 can hold the values but not their range

    def figures(self) -> dict[str, Array]:
        return {"center": self.center, "scale": self.scale}

    def transform(self, x: Array) -> Array:
        return self.kernel(x)(x)

    def kernel(self, x: Array) -> Kernel:
        """The function `(x - center) / scale`, for blocks like `x`."""
        return self._prepared(_standardize, x)

    def inverse_kernel(self, z: Array) -> Kernel:
        """The function `z * scale + center`, for blocks like `z`."""
        return self._prepared(_restore, z)

    def _prepared(self, formula: Callable[..., Array], x: Array) -> Kernel:
        xp, dtype, halve = namespace(x), float_type(x), True
        if xp is np:
            largest = max(abs(self.center).max(), abs(self.scale).max())
            if not (
                largest < _ORDINARY[FLOAT32] and abs(self.scale).min() > 1 / _ORDINARY[FLOAT32]
            ):
                dtype = FLOAT64
            halve = not float(largest) < _ORDINARY[FLOAT64]
        head, tail = self.offset.words(dtype)
        scale = opaque(self.scale.astype(dtype))
        if halve:
            beyond = xp.isinf(scale)
            scale = xp.where(beyond, self.half_scale.astype(dtype), scale)
            # Ending in a true division makes XLA work each out once, not again for every row.
            two = xp.where(head == head, 2, 1).astype(dtype)
            head, tail, scale = head / two, tail / two, scale / (2 - beyond.astype(dtype))
            return functools.partial(formula, head=head, tail=tail, scale=scale, by=2)
        # The host skips the steps that would change nothing.
        negligible = (abs(tail) <= abs(scale) * (np.finfo(dtype).eps / 8)).all()
        needs_tail = is_wide_integer(x) or not negligible
        needs_head = needs_tail or head.any()
        steps = {"head": head if needs_head else None, "tail": tail if needs_tail else None}
        return _along_long_rows(formula, {**steps, "scale": scale})


def _standardize(
    x: Array, out: Array = None, *, head: Array, tail: Array, scale: Array, by: int = 1
) -> Array:
    """`(x / by - head - tail) / scale`, in as few passes as NumPy allows."""
    xp, last_digits = namespace(x), None
    if is_wide_integer(x) and x.dtype.itemsize >= scale.dtype.itemsize:
        x, last_digits = split_integers(x)
    z = x.astype(scale.dtype, copy=False)
    if by != 1:
        z = z / by
    if head is None:
        return np.divide(z, scale, out=out)
    z = xp.subtract(z, head, out=out)
    if last_digits is not None:
        z += last_digits / by
    if tail is not None:
        z -= tail
    if xp is not np:
        # XLA would multiply by a rounded reciprocal if the divisor did not depend on the data.
        z /= xp.where(z == z, scale, 1)
    elif scale.flat[0] != 1 or (scale != 1).any():
        z /= scale
    return z


def _restore(
    z: Array, out: Array = None, *, head: Array, tail: Array, scale: Array, by: int = 1
) -> Array:
    """`(z * scale + tail + head) * by`."""
    x = namespace(z).multiply(z, scale, out=out)
    if tail is not None:
        x += tail
    if head is not None:
        x += head
    if by != 1:
        x *= by
    return x


def _along_long_rows(formula: Callable[..., Array], constants: dict[str, Any]) -> Kernel:
    """`formula` with its constants, on short rows laid end to end."""
    scale = constants["scale"]
    tiled: dict[tuple[int, ...], dict[str, Any]] = {}

    def kernel(block: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        if out is not None and out.itemsize < scale.itemsize:  # it might not hold a step between
            out[...] = formula(block, **constants)
            return out
        packed = block.flags.c_contiguous and (out is None or out.flags.c_contiguous)
        by_row = block.ndim > scale.ndim and scale.size > 1
        if block.size < 4 * FOLDED_WIDTH or not (by_row and packed):
            return formula(block, out, **constants)
        fold = folds(block, FOLDED_WIDTH * (4 if block.size >= 32 * FOLDED_WIDTH else 1))
        if (shape := (fold, *block.shape[1:])) not in tiled:
            tiled[shape] = jax.tree.map(lambda c: np.broadcast_to(c, shape).ravel(), constants)
        out = np.empty(block.shape, scale.dtype) if out is None else out
        whole = len(block) - len(block) % fold
        formula(*(a[:whole].reshape(whole // fold, -1) for a in (block, out)), **tiled[shape])
        if whole < len(block):
            formula(block[whole:], out[whole:], **constants)
        return out

    return kernel


@record("Affine")
class Affine(Scaled):
    """Stats for `z = (x - center) / scale`."""

    columnwise: ClassVar[bool] = True
    takes_out: ClassVar[bool] = True

    def pass_on(self, x: Any) -> Matrix:
        matrix = self.read(x)
        if matrix.origin is not None and self._changes_nothing:
            return dataclasses.replace(matrix, clocks=())
        return super().pass_on(matrix)

    @property
    def _changes_nothing(self) -> bool:
        on_host = isinstance(self.scale, np.ndarray)
        return on_host and not self.center.any() and bool((self.scale == 1).all())

    def keeps(self, x: np.ndarray) -> bool:
        """Whether these stats change nothing, and `x` holds integers that float64 would round."""
        if x.dtype.kind not in "iu" or x.itemsize < 8 or not self._changes_nothing:
            return False
        return max(-int(x.min(initial=0)), x.max(initial=0)) > 2**53


@record("Clipped")
class Clipped(Scaled):
    """Stats for `(x - center) / scale`, held within bounds."""

    bounds: tuple[float, float] = static()

    columnwise: ClassVar[bool] = True

    def kernel(self, x: Array) -> Kernel:
        standardize = super().kernel(x)
        return lambda block: namespace(block).clip(standardize(block), *self.bounds)


def affine_stats(center: Array, scale: Array) -> Affine:
    """Stats for `(x - center) / scale`, for your own scaler's `fit_columns` to return.

    A scale of zero becomes 1.
    """
    xp = namespace(center, scale)
    dtype = FLOAT64 if xp is np else xp.result_type(float, center, scale)
    center, scale = xp.broadcast_arrays(xp.asarray(center, dtype), xp.asarray(scale, dtype))
    scale = xp.where(scale == 0, 1, scale)
    return Affine(Precise.of(center.copy()), scale, scale / 2)
