"""Objectives: `loss(outputs, targets) -> per-row losses`."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax

__all__ = ["binary_cross_entropy", "cross_entropy", "squared_error"]

Loss = Callable[[jax.Array, jax.Array], jax.Array]


def _aligned(outputs: jax.Array, targets: jax.Array) -> tuple[jax.Array, jax.Array]:
    outputs, targets = jnp.asarray(outputs), jnp.asarray(targets)
    if outputs.shape == (*targets.shape, 1):
        return outputs[..., 0], targets
    return outputs, targets


def row_losses(loss: Loss, outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """One loss per row, for any loss: `(n, 1)` against `(n,)` never broadcasts."""
    return loss(*_aligned(outputs, targets)).reshape(len(targets), -1).mean(axis=1)


def squared_error(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """The squared difference, with no factor of 1/2."""
    return optax.squared_error(*_aligned(outputs, targets))


def binary_cross_entropy(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """The logistic loss of logits against labels 0 and 1."""
    return optax.sigmoid_binary_cross_entropy(*_aligned(outputs, targets))


def cross_entropy(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """The softmax loss of logits against integer labels."""
    return optax.softmax_cross_entropy_with_integer_labels(outputs, targets)
