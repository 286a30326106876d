"""One run, from start to finish."""

import dataclasses
import functools
import time
from typing import Any

import jax
import numpy as np
import optax

from scalefx.base.arrays import aligned_zeros
from scalefx.losses import Loss
from scalefx.models import ModelLike, Params
from scalefx.training import inputs, pacing
from scalefx.training.batches import Batches
from scalefx.training.keyed import Keyed
from scalefx.training.layout import has_tall_layers, with_bias_folded
from scalefx.training.loop import Batch, Learner, State, take_rows, tracing
from scalefx.training.survey import survey
from scalefx.training.targets import as_targets, task_of

_CPU_ROWS_A_CALL = 2**16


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
    losses = np.empty(steps, x.dtype)
    with tracing(model, loss, optimizer):
        sizes = survey(model, x, batch_size, params)
        y = as_targets("data", y, loss, sizes.outputs, task_of(loss, sizes.outputs, y))
        learner = Keyed((model, loss, optimizer))
        state = _start(learner, np.uint32(seed), x[:batch_size], params)
        rows = jax.device_put((x, y))
        device = rows[0].device
        is_light = sizes.step_seconds < pacing.LIGHT_STEP_SECONDS
        advance = _compiled_for(device, is_light, sizes.weights <= x[0].size + 1)
        most = pacing.steps_a_call(pacing.stride_on(device), batch_size or 1, _CPU_ROWS_A_CALL)

        def order_from(step: int) -> np.ndarray | None:
            if not batches or step == steps:
                return None
            order = aligned_zeros((most, sizes.rows), np.dtype(np.int32))
            batches.fill(order, step, min(steps, step + most))
            return order

        begin, pace, order = 0, pacing.first_pace(sizes.step_seconds), order_from(0)
        while begin < steps:
            end, started = min(steps, begin + min(pace, most)), time.perf_counter()
            state, latest = advance(learner, state, rows, order, np.array([begin, end], np.int32))
            order = order_from(end)  # while those steps run
            losses[begin:end] = np.asarray(latest)[: end - begin]
            begin, pace = end, pacing.paced(end - begin, time.perf_counter() - started)
    return Run(state.params, losses, state.model)


@functools.partial(jax.jit, static_argnums=0, compiler_options=pacing.RUN_ONCE)
def _start(learner: Keyed[Any], seed: jax.Array, x: jax.Array, params: Params) -> State:
    return Learner(*learner.value).start(seed, x, params)


@functools.cache
def _compiled_for(device: jax.Device, is_light: bool, is_vector: bool) -> Any:
    advance = functools.partial(_advance, pacing.stride_on(device))
    options = pacing.compiler_options(device, is_light, is_vector)
    return jax.jit(advance, static_argnums=0, compiler_options=options)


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

    losses = jax.numpy.zeros(pacing.MOST_STEPS_A_CALL, x.dtype)
    model, loss, optimizer = learner.value
    is_tall = has_tall_layers(state.params, len(x) if order is None else order.shape[1], x[0].size)
    arranged = Learner(with_bias_folded(model) if is_tall else model, loss, optimizer, is_tall)
    return arranged.advance(state, batch_at, begin, end, losses, stride)
