"""A run's loss and metric on a split, in windows of rows so that memory stays bounded."""

from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np

from scalefx.losses import Loss, row_losses
from scalefx.sweeps.shelves import Rows
from scalefx.training.loop import Learner, State, forward
from scalefx.training.targets import SQUARED, Task
from scalefx.training.transposing import RowsLast

Sums = tuple[jax.Array, jax.Array]


def add_scores(
    totals: Sums,
    learner: Learner,
    task: Task,
    state: Callable[[], State],
    rows: Rows,
    scaler: jax.Array | int,
    extent: jax.Array,
    window: int,
) -> Sums:
    """Adds the loss and the metric of a scaler's rows within `extent`, which may be empty.

    `state` is called inside the loop, where XLA can fold its transposes into the products.
    """
    start, end = extent

    def add(totals: Sums, x: jax.Array, y: jax.Array, counted: jax.Array) -> Sums:
        outputs = forward(learner.model, state(), x)[0]
        both = row_losses(learner.loss, outputs, y), _metric(learner.loss, task, outputs, y)
        return jax.tree.map(lambda a, b: a + b.astype(a.dtype).sum(where=counted), totals, both)

    def take_window(carry: tuple[jax.Array, Sums]) -> tuple[jax.Array, Sums]:
        first, totals = carry
        # The last window slides back over rows already counted, so a long split shows no padding.
        begin = jnp.clip(end - window, 0, first)
        span, numbers = jax.ds(begin, window), begin + jnp.arange(window)
        batch = rows.x[scaler, span], rows.y[span], (first <= numbers) & (numbers < end)
        rows_last = RowsLast(batch[0].shape, learner.turns_wide_layers)
        return first + window, rows_last(add, totals, *batch)

    return jax.lax.while_loop(lambda carry: carry[0] < end, take_window, (start, totals))[1]


def named_metrics(
    loss: Loss, task: Task, mean_loss: np.ndarray, mean_metric: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """The RMSE and the accuracy, where they apply, from the means of what `add_scores` sums."""
    if task == "regression" or loss in SQUARED:
        yield "rmse", np.sqrt(mean_loss if loss in SQUARED else mean_metric)
    if task not in ("regression", "other"):
        yield "accuracy", np.where(np.isfinite(mean_loss), mean_metric, np.nan)


def _metric(loss: Loss, task: Task, outputs: jax.Array, y: jax.Array) -> jax.Array:
    """For each row, the share of right answers or, for regression, the mean squared error."""
    if task == "other" or (task == "regression" and loss in SQUARED):  # none, or the loss itself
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
