"""Numbers kept to more digits than their type holds, on either side of jit."""

from typing import Self

import numpy as np

from scalefx.base.arrays import FLOAT32, FLOAT64, Array, float_type, namespace, opaque
from scalefx.base.pytree import Tree, record

_LARGEST_FLOAT32 = float(np.finfo(FLOAT32).max)


@record("Precise")
class Precise(Tree):
    """A number and what rounding it to float64, or to float32, leaves out.

    Entering jit rounds `value` to float32 silently, so both remainders are kept ready.
    """

    value: Array
    remainder32: Array
    remainder64: Array

    @classmethod
    def of(cls, head: Array, tail: Array | None = None) -> Self:
        """The exact sum of two floating-point arrays."""
        xp = namespace(head, tail)
        value, remainder = (head, xp.zeros_like(head)) if tail is None else _two_sum(head, tail)
        if value.dtype == FLOAT32:
            return cls(value, remainder, remainder)
        bounded = xp.minimum(xp.maximum(value, -_LARGEST_FLOAT32), _LARGEST_FLOAT32)
        return cls(value, (bounded - opaque(bounded.astype(FLOAT32))) + remainder, remainder)

    def words(self, dtype: np.dtype | None = None) -> tuple[Array, Array]:
        """A head and a tail in `dtype` (by default the value's own) that add up to the number."""
        dtype = dtype or self.value.dtype
        wide = dtype == FLOAT64 and self.value.dtype == FLOAT64
        tail = self.remainder64 if wide else self.remainder32
        return opaque(self.value.astype(dtype, copy=False)), opaque(tail.astype(dtype, copy=False))

    def plus(self, head: Array, tail: Array = 0) -> Self:
        """The number plus a head and a tail."""
        own_head, own_tail = self.words()
        total, remainder = _two_sum(own_head, head)
        return self.of(total, remainder + (own_tail + tail))

    def half_gap(self, other: "Precise") -> Array:
        """Half of `other - self`: the whole could overflow."""
        (head, tail), (other_head, other_tail) = self.words(), other.words()
        return (other_head / 2 - head / 2) + (other_tail - tail) / 2

    def where(self, condition: Array, other: "Precise") -> Self:
        """This number where `condition` holds, and `other` elsewhere."""
        xp = namespace(condition, self.value, other.value)
        return type(self)(
            xp.where(condition, self.value, other.value),
            xp.where(condition, self.remainder32, other.remainder32),
            xp.where(condition, self.remainder64, other.remainder64),
        )


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum and its exact error (Knuth's TwoSum)."""
    a, b = opaque(a), opaque(b)
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def split_integers(x: Array) -> tuple[Array, Array]:
    """Two floating-point arrays that add up to the integers `x` exactly."""
    dtype = float_type(x)
    tail = x & 2047  # what is left has at most 21 of 32 bits, or 53 of 64
    return (x - tail).astype(dtype), tail.astype(dtype)


def rebase(x: Array, present: Array | None = None) -> tuple[Array, Array]:
    """Integers as floats relative to an origin for each column, which keeps their last digits.

    The origin is zero unless the column lies far from zero.
    """
    xp, limits = namespace(x), np.iinfo(x.dtype)
    dtype, where = float_type(x), True if present is None else present
    low = xp.min(x, axis=0, initial=x.dtype.type(limits.max), where=where).astype(dtype)
    high = xp.max(x, axis=0, initial=x.dtype.type(limits.min), where=where).astype(dtype)
    nearest = xp.minimum(abs(low), abs(high))
    origin = xp.where((nearest > 2**24) & (high >= low) & (high - low < nearest), low, 0)
    if xp is np and not origin.any():
        return x.astype(dtype), origin
    head, tail = split_integers(x)
    return (head - origin) + tail, origin
