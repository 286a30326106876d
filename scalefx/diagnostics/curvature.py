"""The top eigenvalue of a loss's Hessian. Gradient descent is stable below 2 over it."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from scalefx.base.blocks import spans
from scalefx.training.loop import matmul_precision

_BLOCK_VALUES = 2**20
_LARGEST_DENSE = 300  # beyond this size, iterating for one eigenvalue beats finding them all
_LANCZOS_STEPS = 24


def top_eigenvalue(symmetric: np.ndarray) -> float:
    """The largest eigenvalue of a positive semi-definite matrix; infinite if it overflowed."""
    largest = float(symmetric.diagonal().max())
    if 0 < largest < math.inf and len(symmetric) <= _LARGEST_DENSE:
        return float(np.linalg.eigvalsh(symmetric)[-1])
    return _iterated(lambda vector: symmetric @ vector, len(symmetric), largest)


def squared_norm(matrix: np.ndarray) -> float:
    """The top eigenvalue of `matrix.T @ matrix`, which is not formed if it is large."""
    if matrix.shape[1] <= _LARGEST_DENSE:
        return top_eigenvalue(matrix.T @ matrix)
    largest = float(np.einsum("ij,ij->j", matrix, matrix).max())
    return _iterated(lambda vector: (matrix @ vector) @ matrix, matrix.shape[1], largest)


def _iterated(times: Callable[[np.ndarray], np.ndarray], size: int, largest: float) -> float:
    """The top eigenvalue, from products with vectors and the largest value on the diagonal."""
    if not 0 < largest < math.inf:
        return 0.0 if largest == 0 else math.inf
    from scipy.sparse.linalg import LinearOperator, eigsh

    root = math.sqrt(largest)  # dividing in two steps keeps every product within float64
    shrunk = LinearOperator((size, size), lambda vector: times(vector / root) / root, dtype=float)
    start = np.random.default_rng(0).standard_normal(size)
    top = eigsh(shrunk, 1, which="LA", v0=start, tol=1e-6, ncv=12, return_eigenvectors=False)
    return float(top[0]) * largest


def least_squares_stable_rate(x: Any, outputs: int = 1) -> float:
    """The rate above which full-batch gradient descent on `linear(outputs)` diverges.

    Exact for the mean of `squared_error` over rows and outputs, whatever the targets and start.

    >>> least_squares_stable_rate(np.array([[-2.0], [2.0]]))
    0.25
    """
    x = np.asarray(x).reshape(len(x), -1)
    rows, features = x.shape
    tall = rows > features
    long = x if tall else x.T  # both Gram matrices have the same top eigenvalue: build the smaller
    width = long.shape[1]
    gram, sums = np.zeros((width, width)), np.zeros(width)
    with np.errstate(over="ignore", invalid="ignore"):
        for part in spans(len(long), max(width, _BLOCK_VALUES // width)):
            block = long[part].astype(np.float64, copy=False)
            gram += block.T @ block
            sums += np.ones(len(block)) @ block
    with_bias = np.block([[gram, sums[:, None]], [sums, rows]]) if tall else gram + 1
    return outputs * rows / top_eigenvalue(with_bias)


def _unit_and_length(vector: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Normalises without squaring the entries, which overflows on raw data."""
    largest = jnp.abs(vector).max()
    shrunk = jax.lax.optimization_barrier(vector / jnp.where(largest > 0, largest, 1))
    length = jnp.linalg.norm(shrunk)
    return shrunk / jnp.where(length > 0, length, 1), largest * length


def top_curvature(objective: Callable[[Any], jax.Array], params: Any) -> jax.Array:
    """The largest eigenvalue of the Hessian of the scalar `objective` at `params`.

    Lanczos iteration on Hessian-vector products; works under jit and vmap. The result is
    infinite where the curvature itself is beyond the floating-point range.

    >>> round(float(top_curvature(lambda w: (jnp.array([1.0, 5.0]) * w**2).sum(), jnp.ones(2))), 3)
    10.0
    """
    flat, unravel = ravel_pytree(params)
    narrow = flat.dtype
    flat = flat.astype(jnp.promote_types(narrow, jnp.float32))

    def step(carry: tuple[jax.Array, ...], _: None) -> tuple[tuple[jax.Array, ...], jax.Array]:
        previous, current, coupling = carry
        product = hessian_times(current)[0] - coupling * previous
        along = product @ current
        following, coupling = _unit_and_length(product - along * current)
        return (current, following, coupling), jnp.stack([along, coupling])

    with jax.default_matmul_precision(matmul_precision()):
        _, hessian_times = jax.vjp(jax.grad(lambda w: objective(unravel(w.astype(narrow)))), flat)
        # Any irregular start will do, and this one compiles far faster than a random draw.
        start, _ = _unit_and_length(jnp.cos(jnp.arange(flat.size, dtype=flat.dtype) ** 1.5))
        carry: tuple[jax.Array, ...] = (jnp.zeros_like(flat), start, jnp.zeros((), flat.dtype))
        _, bands = jax.lax.scan(step, carry, length=min(flat.size, _LANCZOS_STEPS))

    finite = jnp.isfinite(bands).all()
    unit, size = _unit_and_length(jnp.where(finite, bands, 0))
    tridiagonal = jnp.diag(unit[:, 0]) + jnp.diag(unit[:-1, 1], 1) + jnp.diag(unit[:-1, 1], -1)
    return jnp.where(finite, size * jnp.linalg.eigvalsh(tridiagonal)[-1], jnp.inf)
