"""One run, from start to finish."""

import dataclasses
import functools
import time
from typing import Any

import jax
import numpy as np
import optax

from scalefx.losses import Loss
from scalefx.models import ModelLike, Params
from scalefx.training import inputs
from scalefx.training.batches import Batches
from scalefx.training.keyed import Keyed
from scalefx.training.loop import (
    LIGHT_STEP_SECONDS,
    Batch,
    Learner,
    State,
    compiler_options,
    first_pace,
    paced,
    stride_on,
    take_rows,
    tracing,
)
from scalefx.training.survey import survey
from scalefx.training.targets import as_targets, task_of

_MOST_STEPS_A_CALL = 2**12
_MOST_ROWS_A_CALL = 2**18


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """A trained model. `losses[i]` is the batch's mean loss before update `i`."""

    params: Params
    losses: np.ndarray
    state: Any = None  # of a StatefulModel


def train(
    model: ModelLike,
    loss: Loss,
    data: tuple[Any, Any],
    *,
    optimizer: optax.GradientTransformation,
    steps: int,
    batch_size: int | None = None,
    shuffle: bool = True,
    seed: int = 0,
    params: Params = None,
) -> Run:
    """Trains `model` on `data = (x, y)`, which is already scaled.

    Args:
        model: anything with `init(key, x)` and `apply(params, x)`, or a `StatefulModel`.
        loss: `loss(outputs, targets)`, giving one value for each row.
        data: rows and their targets.
        optimizer: an optax transformation, such as `optax.adam(1e-3)`.
        steps: the number of updates.
        batch_size: rows in each update; all of them by default. A batch that reaches the end of
            an epoch is filled from the next, so no row is left out.
        shuffle: whether each epoch takes the rows in a new order.
        seed: fixes the initial weights and the batch order, just as it does in `sweep`.
        params: weights to start from, in place of drawn ones.

    >>> import numpy as np, optax, scalefx as sfx
    >>> x = np.linspace(-1, 1, 20)
    >>> run = sfx.train(sfx.linear(), sfx.squared_error, (x, 3 * x),
    ...                 optimizer=optax.sgd(0.5), steps=100)
    >>> round(run.params[0]["w"].item(), 4)
    3.0
    """
    if not hasattr(optimizer, "update"):
        raise ValueError(
            f"optimizer must be an optax transformation, got {optimizer!r}; "
            "call it with a rate, as in optax.sgd(0.01)."
        )
    steps = inputs.whole_number("steps", steps, 0, inputs.MAX_STEPS)
    seed = inputs.whole_number("seed", seed, 0, inputs.MAX_SEED)
    x, y = inputs.unpack("data", data)
    x = inputs.as_features("x in data", x)
    batch_size = inputs.checked_batch_size(batch_size, len(x))
    batches = Batches(len(x), seed if shuffle else None) if batch_size else None
    most = min(_MOST_STEPS_A_CALL, max(1, _MOST_ROWS_A_CALL // (batch_size or 1)))
    losses = np.empty(steps, x.dtype)
    with tracing(model, loss, optimizer):
        sizes = survey(model, x, batch_size, params)
        y = as_targets("data", y, loss, sizes.outputs, task_of(loss, sizes.outputs, y))
        learner = Keyed((model, loss, optimizer))
        state = _start(learner, np.uint32(seed), x[:batch_size], params)
        rows = jax.device_put((x, y))
        advance = _compiled_for(rows[0].device, sizes.step_seconds < LIGHT_STEP_SECONDS)
        begin, pace = 0, first_pace(sizes.step_seconds)
        while begin < steps:
            end = min(steps, begin + min(pace, most))
            order = None
            if batches:
                order = np.zeros((most, sizes.rows), np.int32)
                batches.fill(order, begin, end)
            started = time.perf_counter()
            state, latest = advance(learner, state, rows, order, np.array([begin, end], np.int32))
            losses[begin:end] = np.asarray(latest)[: end - begin]
            begin, pace = end, paced(end - begin, time.perf_counter() - started)
    return Run(state.params, losses, state.model)


@functools.partial(jax.jit, static_argnums=0)
def _start(learner: Keyed[Any], seed: jax.Array, x: jax.Array, params: Params) -> State:
    return Learner(*learner.value).start(seed, x, params)


@functools.cache
def _compiled_for(device: jax.Device, is_light: bool) -> Any:
    advance = functools.partial(_advance, stride_on(device))
    return jax.jit(advance, static_argnums=0, compiler_options=compiler_options(device, is_light))


def _advance(
    stride: int,
    learner: Keyed[Any],
    state: State,
    rows: Batch,
    order: jax.Array | None,
    span: jax.Array,
) -> tuple[State, jax.Array | None]:
    x, y = rows
    begin, end = span

    def batch_at(step: jax.Array) -> Batch:
        return rows if order is None else take_rows(x, y, order[step - begin])

    losses = jax.numpy.zeros(_MOST_STEPS_A_CALL, x.dtype)
    return Learner(*learner.value).advance(state, batch_at, begin, end, losses, stride)
