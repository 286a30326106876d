"""A run's loss and metric on a whole split, in windows of rows so that memory stays bounded."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from scalefx.losses import Loss, row_losses
from scalefx.models import Dense, ModelLike
from scalefx.training.loop import State, forward
from scalefx.training.targets import LOGISTIC, SOFTMAX, SQUARED, Task
from scalefx.training.transposing import RowsLast

_ELEMENTWISE = (
    *(jax.nn.relu, jax.nn.relu6, jax.nn.leaky_relu, jax.nn.elu, jax.nn.selu, jax.nn.gelu),
    *(jax.nn.silu, jax.nn.mish, jax.nn.softplus, jax.nn.sigmoid, jnp.tanh, jnp.sin),
)


class Rows(NamedTuple):
    """One split under several scalers. Only the first `length` rows are real."""

    x: Any  # scalers by rows by features
    y: Any
    length: Any


def window_on(device: jax.Device) -> int:
    """How many rows are scored at a time. A split of up to twice that is scored whole."""
    return 512 if device.platform == "cpu" else 4096


def capacity(rows: int, window: int, model: ModelLike, loss: Loss) -> int:
    """Rows rounded up a little, so that splits of like size share compiled code.

    A split scored whole shows its padding to the model and the loss, so it gets some only where
    both are known to treat each row by itself.
    """
    is_by_row = isinstance(model, Dense) and model.activation in _ELEMENTWISE
    if rows <= 2 * window and not (is_by_row and loss in SQUARED + LOGISTIC + SOFTMAX):
        return rows
    grain = 1 << max(5, rows.bit_length() - 4)
    return -(-rows // grain) * grain


def score(
    model: ModelLike,
    loss: Loss,
    task: Task,
    state: State,
    rows: Rows,
    source: jax.Array | int,
    window: int,
    is_shared: bool,
) -> jax.Array:
    """The loss and the metric, each summed over the rows of scaler `source`."""

    def sums(x: jax.Array, y: jax.Array, counted: jax.Array) -> jax.Array:
        outputs = forward(model, state, x)[0]
        both = row_losses(loss, outputs, y), _metric(loss, task, outputs, y)
        return jnp.stack([values.astype(x.dtype).sum(where=counted) for values in both])

    if len(rows.y) <= 2 * window:
        counted = jnp.arange(len(rows.y)) < rows.length
        return RowsLast(len(rows.y), is_shared)(sums, rows.x[source], rows.y, counted)

    def add(index: jax.Array, total: jax.Array) -> jax.Array:
        # The last window slides back over rows already counted, so no model sees padding.
        start = jnp.minimum(index * window, rows.length - window)
        span, fresh = jax.ds(start, window), start + jnp.arange(window) >= index * window
        return total + RowsLast(window, is_shared)(sums, rows.x[source, span], rows.y[span], fresh)

    windows = (rows.length + window - 1) // window
    return jax.lax.fori_loop(jnp.zeros_like(windows), windows, add, jnp.zeros(2, rows.x.dtype))


def _metric(loss: Loss, task: Task, outputs: jax.Array, y: jax.Array) -> jax.Array:
    """For each row, the share of right answers or, for regression, the mean squared error."""
    if task == "other":
        return jnp.zeros(len(y))
    if task == "classes":
        values = outputs.argmax(axis=-1) == y
    elif task == "one-hot":
        values = outputs.argmax(axis=-1) == y.argmax(axis=-1)
    elif task == "regression":
        values = jnp.square(outputs.reshape(y.shape) - y)
    else:
        threshold = 0 if task == "signs" else _threshold(loss, outputs[:2], y[:2])
        values = (outputs.reshape(y.shape) > threshold) == (y > 0.5)
    return values.reshape(len(y), -1).mean(axis=1)


def _threshold(loss: Loss, outputs: jax.Array, y: jax.Array) -> jax.Array:
    """0 if the loss reads outputs as logits, 1/2 if as probabilities.

    Only for logits is -1 a better answer to label 0 than 0 is.
    """
    below, at_zero = (
        row_losses(loss, jnp.full_like(outputs, value), jnp.zeros_like(y))[0] for value in (-1, 0)
    )
    return jnp.where(below < at_zero, 0, 0.5)
