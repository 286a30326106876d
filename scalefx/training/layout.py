"""Arrangements in memory that make runs fast. They change nothing but rounding."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from scalefx.models import Dense, Layers, Model, ModelLike, Params
from scalefx.training.transposing import SHORT

_NARROW = 128  # inputs


def has_tall_layers(params: Params, rows: int, features: int) -> bool:
    """Whether a run on its own gains by the arrangements of runs that share their batches."""
    outputs = (leaf.shape[-1] for leaf in jax.tree.leaves(params) if jnp.ndim(leaf))
    return rows > max(SHORT, features) and max(outputs, default=0) < 2 * SHORT


def with_bias_folded(model: ModelLike) -> ModelLike:
    """As one more column, a shallow model's first bias needs no pass of its own over the rows."""
    if not isinstance(model, Dense) or len(model.hidden) > 1:
        return model
    return Model(model.init, functools.partial(_apply_folded, model))


def _apply_folded(model: Dense, params: Layers, x: jax.Array) -> jax.Array:
    (first, *later), x = params, x.reshape(len(x), -1)
    rows, features = x.shape
    if features > rows or (later and (rows <= SHORT or features > _NARROW)):  # copies cost more
        return model.apply(params, x)
    # Joined as outputs by inputs, which is how the product reads them.
    weights = jnp.column_stack([first["w"].T, first["b"]]).T
    h = jnp.pad(x, ((0, 0), (0, 1)), constant_values=1) @ weights
    return model.apply(later, model.activation(h)) if later else h


def flip_first_layer(state: Any, features: int) -> Any:
    """Transposes the matrices that meet the inputs; doing it again undoes it.

    Stored as outputs by inputs, the first layers of a group's runs are one matrix with no copy.
    Later layers are faster as they are, and so is a first layer on few features.
    """

    def flip(leaf: jax.Array) -> jax.Array:
        return leaf.T if jnp.ndim(leaf) == 2 and leaf.shape.count(features) == 1 else leaf

    return jax.tree.map(flip, state) if features > SHORT else state
