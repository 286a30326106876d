"""Arrangements in memory that make vmapped runs fast. They change nothing but rounding."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from scalefx.models import Dense, Layers, Model, ModelLike

_NARROW = 64  # inputs
_ELEMENTWISE = (
    *(jax.nn.relu, jax.nn.relu6, jax.nn.leaky_relu, jax.nn.elu, jax.nn.selu, jax.nn.gelu),
    *(jax.nn.silu, jax.nn.mish, jax.nn.softplus, jax.nn.sigmoid, jnp.tanh, jnp.sin),
)


def can_put_rows_last(model: ModelLike) -> bool:
    return isinstance(model, Dense) and model.activation in _ELEMENTWISE


def with_rows_last(model: Any) -> Model:
    """A built-in model computed transposed, so that narrow layers still fill vector registers."""
    return Model(model.init, functools.partial(_apply_transposed, model))


def _apply_transposed(model: Dense, params: Layers, x: jax.Array) -> jax.Array:
    (first, *later), x = params, x.reshape(len(x), -1)
    if not later or (len(later) == 1 and x.shape[1] <= _NARROW):
        # As one more column, the bias needs no pass of its own over the outputs.
        with_ones = jnp.pad(x, ((0, 0), (0, 1)), constant_values=1)
        h = jnp.vstack([first["w"], first["b"]]).T @ with_ones.T
    else:
        h = first["w"].T @ x.T + first["b"][:, None]
    for layer in later:
        h = layer["w"].T @ model.activation(h) + layer["b"][:, None]
    return h.T


def flip_first_layer(state: Any, features: int) -> Any:
    """Transposes the matrices that meet the inputs; doing it again undoes it.

    Stored as outputs by inputs, the first layers of a group's runs are one matrix with no copy.
    Later layers are faster as they are.
    """

    def flip(leaf: jax.Array) -> jax.Array:
        return leaf.T if jnp.ndim(leaf) == 2 and leaf.shape.count(features) == 1 else leaf

    return jax.tree.map(flip, state)
