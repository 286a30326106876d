"""The training loop of one run. `train` compiles it as it is; `sweep` vmaps it."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from scalefx.losses import Loss, row_losses
from scalefx.models import ModelLike, Params, StatefulModel
from scalefx.training.keyed import pinned
from scalefx.training.transposing import RowsLast

Batch = tuple[jax.Array, jax.Array]

_NOISE_STREAM = 2**32 - 1  # far from the streams that a model's init splits off


class State(NamedTuple):
    """All that changes as a run trains, and the key that its dropout draws from."""

    params: Params
    model: Any
    optimizer: Any
    key: jax.Array | None


def initial_state(model: ModelLike, seed: jax.Array, x: jax.Array, params: Params) -> State:
    """The model's part of the state: drawn from the seed, unless `params` are given."""
    # Other generators, under vmap, draw every run's numbers from the first run's key.
    key = jax.random.key(seed, impl="threefry2x32")
    if not isinstance(model, StatefulModel):
        return State(model.init(key, x) if params is None else params, None, None, None)
    drawn, state = model.init(key, x)
    noise = jax.random.fold_in(key, jnp.uint32(_NOISE_STREAM))
    return State(drawn if params is None else params, state, None, noise)


def forward(
    model: ModelLike, state: State, x: jax.Array, step: jax.Array | None = None
) -> tuple[jax.Array, Any]:
    """The outputs and the model's next state: in training mode at `step`, else for scoring."""
    if state.key is None:
        return model.apply(state.params, x), None
    key = state.key if step is None else jax.random.fold_in(state.key, step)
    return model.apply(state.params, state.model, x, key, step is not None)


def predict(model: ModelLike, params: Params, kept: Any, x: Any) -> jax.Array:
    """A trained model's outputs. `kept` is the state of a `StatefulModel`."""
    key = jax.random.key(0) if isinstance(model, StatefulModel) else None
    with jax.default_matmul_precision(matmul_precision()):
        return forward(model, State(params, kept, None, key), jnp.asarray(x))[0]


@dataclasses.dataclass(frozen=True)
class Learner:
    """A model, a loss and an optimiser."""

    model: ModelLike
    loss: Loss
    optimizer: optax.GradientTransformation
    turns_wide_layers: bool = False  # see `RowsLast`

    def start(self, seed: jax.Array, x: jax.Array, params: Params) -> State:
        """The state before the first update."""
        state = initial_state(self.model, seed, x, params)
        return state._replace(optimizer=self.optimizer.init(state.params))

    def update(self, state: State, step: jax.Array, batch: Batch) -> tuple[State, jax.Array]:
        """The state after one update, and the batch's mean loss before it."""

        def objective(params: Params) -> tuple[jax.Array, Any]:
            outputs, kept = forward(self.model, state._replace(params=params), batch[0], step)
            return row_losses(self.loss, outputs, batch[1]).mean(), kept

        rows_last = RowsLast(batch[0].shape, self.turns_wide_layers)
        (value, kept), grads = rows_last(jax.value_and_grad(objective, has_aux=True), state.params)
        # Line searches read the extra arguments. XLA drops the loss value if nothing does.
        updates, moments = optax.with_extra_args_support(self.optimizer).update(
            grads,
            state.optimizer,
            state.params,
            value=value,
            grad=grads,
            value_fn=lambda params: objective(params)[0],
        )
        return State(optax.apply_updates(state.params, updates), kept, moments, state.key), value

    def advance(
        self,
        state: State,
        batch_at: Callable[[jax.Array], Batch],
        begin: jax.Array,
        end: jax.Array,
        losses: jax.Array | None = None,
        stride: int = 1,
        layout: Callable[[State], State] = lambda state: state,
    ) -> tuple[State, jax.Array | None]:
        """Takes steps `begin` to `end`, writing their losses to the start of `losses`, if given.

        The bounds are traced, so one compile serves any number of steps. A GPU consults its host
        on each turn of such a loop; `stride` steps to a turn make that rare. `layout`, which
        must be its own inverse, rearranges the state as it is carried from step to step.
        """

        def take(step: jax.Array, carry: Any) -> Any:
            state, value = self.update(layout(carry[0]), step, batch_at(step))
            record = None if carry[1] is None else carry[1].at[step - begin].set(value)
            return layout(state), record

        def take_several(turn: jax.Array, carry: Any) -> Any:
            def take_if_due(offset: jax.Array, old: Any) -> Any:
                step = begin + turn * stride + offset.astype(begin.dtype)
                new = take(step, old)
                return jax.tree.map(lambda a, b: jnp.where(step < end, a, b), new, old)

            return jax.lax.fori_loop(0, stride, take_if_due, carry)

        carry = layout(state), losses
        if stride == 1:
            carry = jax.lax.fori_loop(begin, end, take, carry)
        else:
            turns = (end - begin + stride - 1) // stride
            carry = jax.lax.fori_loop(jnp.zeros_like(turns), turns, take_several, carry)
        return layout(carry[0]), carry[1]


def take_rows(x: jax.Array, y: jax.Array, rows: jax.Array, *leading: Any) -> Batch:
    """The batch at `x[*leading, rows]`, with no test of the row numbers' signs or bounds."""
    rows, mode = rows.astype(jnp.uint32), "promise_in_bounds"
    return x.at[*leading, rows].get(mode=mode), y.at[rows].get(mode=mode)


def matmul_precision() -> str:
    """Full float32 unless the user chose otherwise: TF32 and bfloat16 hurt raw data most."""
    return jax.default_matmul_precision.value or "highest"


@contextlib.contextmanager
def tracing(*functions: Any) -> Iterator[None]:
    """The setting in which a user's model, loss and optimiser are traced."""
    with jax.default_matmul_precision(matmul_precision()), pinned(*functions):
        yield
