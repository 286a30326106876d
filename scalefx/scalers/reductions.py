"""Several figures for each column from one pass over the rows, on a device."""

from collections.abc import Callable, Sequence

import jax
import numpy as np

from scalefx.base.arrays import Array

Figures = Sequence[Array]

_BLOCK = 16  # rows; XLA on the CPU unrolls and vectorises this many, and not twice as many
_LAST_BLOCK = 64


def can_be_cut(x: Array) -> bool:
    """Whether `x` may be cut into blocks: not where its type records how it is sharded."""
    kinds = jax.typeof(x).sharding.mesh.axis_types
    return all(kind == jax.sharding.AxisType.Auto for kind in kinds)


def reduce_rows(
    terms: Callable[..., Figures],
    combine: Callable[[Figures, Figures], Figures],
    neutral: Sequence[float],
    *arrays: Array,
) -> Figures:
    """Each of `terms(*arrays)`, combined down its columns, starting from `neutral`.

    On the CPU, XLA writes out the terms of separate reductions, but fuses those of a joint one.
    Short blocks, combined level by level, also keep the rounding of a sum small.
    """
    n, width = arrays[0].shape
    start = tuple(np.array(value, arrays[0].dtype) for value in neutral)
    if n <= _LAST_BLOCK:
        return jax.lax.reduce(terms(*arrays), start, combine, (0,))
    whole = n - n % _BLOCK
    blocks = (array[:whole].reshape(-1, _BLOCK, width) for array in arrays)
    by_block = jax.lax.reduce(terms(*blocks), start, combine, (1,))
    figures = reduce_rows(lambda *same: same, combine, neutral, *by_block)
    if whole == n:
        return figures
    return combine(figures, reduce_rows(terms, combine, neutral, *(a[whole:] for a in arrays)))
