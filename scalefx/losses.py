"""Objectives: `loss(outputs, targets) -> per-row losses`."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

Loss = Callable[[jax.Array, jax.Array], jax.Array]


def squared_error(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """The squared difference, with no factor of 1/2, averaged over each row's outputs.

    >>> squared_error(jnp.array([[1.0], [2.0]]), jnp.array([1.0, 5.0])).tolist()
    [0.0, 9.0]
    """
    outputs, targets = _as_columns(outputs, targets)
    return jnp.square(outputs - targets).mean(axis=1)


def binary_cross_entropy(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """The logistic loss of logits against labels 0 and 1, or probabilities between them."""
    return _logistic_loss(*_as_columns(outputs, targets)).mean(axis=1)


def cross_entropy(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """The softmax loss of logits against integer labels; NaN for a label that is no class."""
    outputs, targets = jnp.asarray(outputs), jnp.asarray(targets)
    if outputs.ndim < 2 or targets.shape not in (outputs.shape[:-1], (*outputs.shape[:-1], 1)):
        raise ValueError(
            f"cross_entropy takes one integer label for each row of logits, got outputs of shape "
            f"{outputs.shape} and targets of shape {targets.shape}; argmax undoes one-hot labels."
        )
    # Sums over a few classes vectorise along the rows if the classes come first.
    logits = jnp.moveaxis(outputs, -1, 0)
    classes = jax.lax.broadcasted_iota(jnp.int32, logits.shape, 0)
    return _softmax_loss(logits, classes == targets.reshape(logits.shape[1:]))


def row_losses(loss: Loss, outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """One loss for each row, whatever the loss: `(n, 1)` against `(n,)` never broadcasts."""
    rows = len(targets)
    forms = [(outputs, targets)]
    if outputs.size == targets.size == rows:
        # A loss may expect columns, vectors or one of each. Broadcasting gives itself away as
        # (n, n) in these forms, except where a vector of outputs is indexed, so that comes last.
        vector, column = (rows,), (rows, 1)
        shapes = [
            (outputs.shape, outputs.shape),
            (column, column),
            (column, vector),
            (vector, vector),
        ]
        forms = [(outputs.reshape(a), targets.reshape(b)) for a, b in dict.fromkeys(shapes)]
    failures: list[Exception] = []
    for form in forms:
        try:
            losses = jnp.asarray(loss(*form))
        except (AssertionError, IndexError, TypeError, ValueError) as error:
            failures.append(error)
            continue
        per_output = losses.shape == form[1].shape and losses.shape == form[0].shape[: losses.ndim]
        if per_output or losses.shape in ((rows,), (rows, 1)):
            return losses.reshape(rows, -1).mean(axis=1)
        failures.append(
            ValueError(
                f"loss must return one value for each of {rows} rows, got shape {losses.shape} "
                f"from outputs {outputs.shape} and targets {targets.shape}. Leave out any mean "
                "or sum over rows, and give the model as many outputs as the targets have columns."
            )
        )
    raise failures[0]


def _as_columns(outputs: jax.Array, targets: jax.Array) -> tuple[jax.Array, jax.Array]:
    outputs, targets = jnp.atleast_1d(jnp.asarray(outputs), jnp.asarray(targets))
    sizes = [[size for size in array.shape[1:] if size != 1] for array in (outputs, targets)]
    if len(outputs) != len(targets) or sizes[0] != sizes[1]:
        raise ValueError(
            f"Outputs of shape {outputs.shape} do not match targets of shape {targets.shape}; "
            "give the model one output for each target column."
        )
    dtype = jnp.result_type(outputs, targets, jnp.float32)
    shape = (len(outputs), -1)
    return outputs.reshape(shape).astype(dtype), targets.reshape(shape).astype(dtype)


# The closed-form derivatives spare a training step the logarithms, which cost most of a small one.
@jax.custom_jvp
def _logistic_loss(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return jnp.maximum(logits, 0) - logits * labels + jnp.log1p(jnp.exp(-jnp.abs(logits)))


@_logistic_loss.defjvp
def _logistic_loss_jvp(
    primals: tuple[jax.Array, jax.Array], tangents: tuple[jax.Array, jax.Array]
) -> tuple[jax.Array, jax.Array]:
    logits, labels = primals
    slope = jax.nn.sigmoid(logits) - labels
    return _logistic_loss(logits, labels), slope * tangents[0] - logits * tangents[1]


@jax.custom_jvp
def _softmax_loss(logits: jax.Array, is_label: jax.Array) -> jax.Array:
    losses = jnp.where(is_label, -jax.nn.log_softmax(logits, axis=0), 0).sum(axis=0)
    return jnp.where(is_label.any(axis=0), losses, jnp.nan)


@_softmax_loss.defjvp
def _softmax_loss_jvp(
    primals: tuple[jax.Array, jax.Array], tangents: tuple[jax.Array, jax.Array]
) -> tuple[jax.Array, jax.Array]:
    logits, is_label = primals
    slope = jax.nn.softmax(logits, axis=0) - is_label.astype(logits.dtype)
    return _softmax_loss(logits, is_label), (slope * tangents[0]).sum(axis=0)
