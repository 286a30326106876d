"""What lets one formula serve NumPy on the host and JAX on a device."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

Array = Any  # a NumPy array, a JAX array or a tracer
T = TypeVar("T")

FLOAT32, FLOAT64 = np.dtype("float32"), np.dtype("float64")


def namespace(*arrays: Array) -> Any:
    """`jax.numpy` if any of the arrays is JAX's, otherwise `numpy`."""
    for array in arrays:
        if not isinstance(array, np.ndarray) and isinstance(array, jax.Array):
            return jnp
    return np


def is_traced(tree: Any) -> bool:
    """Whether any leaf is being traced by jit, vmap or grad."""
    return any(map(isinstance, jax.tree.leaves(tree), itertools.repeat(jax.core.Tracer)))


def float_type(x: Array) -> np.dtype:
    """The type that `x` is scaled in: float32, or float64 where that would lose digits."""
    wide_integer = x.dtype.kind in "iu" and x.dtype.itemsize == 4 and namespace(x) is np
    return FLOAT64 if x.dtype.itemsize >= 8 or wide_integer else FLOAT32


def is_wide_integer(x: Array) -> bool:
    """Whether `x` holds integers of a type that float32 cannot hold exactly."""
    return x.dtype.kind in "iu" and x.dtype.itemsize >= 4


def opaque(x: Array) -> Array:
    """`x`, hidden from XLA's algebra, which regroups sums of constants."""
    return x if namespace(x) is np else jax.lax.optimization_barrier(x)


def constant(x: Array) -> Array:
    """`x`, with no gradient through it."""
    return x if namespace(x) is np else jax.lax.stop_gradient(x)


def divide(a: Array, b: Array) -> Array:
    """`a / b`, and zero where `b` is zero, with finite gradients."""
    zero = b == 0
    return namespace(a, b).where(zero, 0, a / (b + zero))


def power_of_two(x: Array) -> Array:
    """A power of two near `abs(x)` whose reciprocal is a normal number; zero for zero."""
    xp, info = namespace(x), np.finfo(x.dtype)
    size = xp.fmin(xp.maximum(abs(constant(x)), info.tiny), info.max / 8)
    # Keeping only the exponent's bits is far cheaper than frexp and ldexp, which XLA emulates.
    exponent = size.view(f"i{x.dtype.itemsize}") & -(1 << info.nmant)
    return 2 * exponent.view(x.dtype) * (x != 0)


@functools.cache
def resolution_of(dtype: np.dtype) -> float:
    """The relative spacing of a type's values; 0 for exact types."""
    if dtype.kind in "biu":
        return 0.0
    return 2.0**-7 if dtype.name == "bfloat16" else float(np.finfo(dtype).eps)


def shortcut(quick: Callable[..., T], careful: Callable[..., T]) -> Callable[..., T]:
    """`quick`, with the derivative of `careful`, which must compute the same.

    A quick formula that checks itself may hold NaN, which would reach the gradient even when the
    check fails and its result is not used.
    """

    def derivative(primals: Any, tangents: Any) -> Any:
        # Only the leaves that move are differentiated: a zero tangent times infinity is NaN.
        leaves, tree = jax.tree.flatten(primals)
        moving = {
            index: tangent
            for index, tangent in enumerate(jax.tree.leaves(tangents))
            if not isinstance(tangent, jax.custom_derivatives.SymbolicZero)
        }

        def of_moving(moved: dict[int, Array]) -> T:
            return careful(*jax.tree.unflatten(tree, [moved.get(*x) for x in enumerate(leaves)]))

        return jax.jvp(of_moving, [{index: leaves[index] for index in moving}], [moving])

    function = jax.custom_jvp(quick)
    function.defjvp(derivative, symbolic_zeros=True)
    return function


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """On a 64-byte boundary, where a CPU device takes the array over and does not copy it."""
    raw = np.zeros(math.prod(shape) * dtype.itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % 64)
