"""Digests that tell whether two calls, in any process, would give the same results."""

import hashlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from scalefx.losses import row_losses
from scalefx.sweeps.lanes import is_random_key, learner_at
from scalefx.sweeps.request import Request
from scalefx.training.loop import forward, initial_state
from scalefx.training.survey import Shape, shapes_of

CONSTANTS = "model, loss or optimizer"  # the part for arrays that those close over


def digest(value: Any) -> str:
    """A digest of a pytree of arrays, text and numbers."""
    leaves, structure = jax.tree.flatten(value)
    total = hashlib.sha256(str(structure).encode())
    for leaf in leaves:
        if isinstance(leaf, np.ndarray | jax.Array):
            total.update(f"{leaf.dtype}{leaf.shape}".encode())
            total.update(np.ascontiguousarray(leaf).reshape(-1).view(np.uint8).data)
        else:
            total.update(repr(leaf).encode())
    return total.hexdigest()[:32]


def fingerprint(request: Request) -> dict[str, str]:
    """A digest for each part of a sweep. A part may also depend on those before it.

    Functions are compared by what they compute, so a constant changed in a closure is noticed
    and a renamed variable is not.
    """
    model, loss, rows = request.model, request.loss, request.arms[0].survey.rows
    widths = {arm.x["train"].shape: arm.x["train"] for arm in request.arms}.values()
    y, dtype = request.y["train"], request.arms[0].x["train"].dtype
    hoisted: list[np.ndarray] = []

    def traced(function: Callable[..., Any]) -> str:
        scalars = Shape((), np.uint32), Shape((), np.int32), Shape((), dtype)
        targets, params = Shape((rows, *y.shape[1:]), y.dtype), shapes_of(request.params)
        batches = [(Shape((rows, *x.shape[1:]), dtype), targets) for x in widths]
        programs = [jax.jit(function).lower(*scalars, batch, params) for batch in batches]
        hoisted.extend(array for program in programs for array in _hoisted(program))
        return digest([program.as_text() for program in programs])

    def predict(seed: Any, step: Any, rate: Any, batch: Any, params: Any) -> Any:
        state = initial_state(model, seed, batch[0], params)

        def outputs(weights: Any) -> Any:
            return forward(model, state._replace(params=weights), batch[0], step)

        trained, pull_back, kept = jax.vjp(outputs, state.params, has_aux=True)
        return forward(model, state, batch[0])[0], pull_back(trained), kept

    def penalise(*arguments: Any) -> Any:
        outputs, targets = predict(*arguments)[0], arguments[3][1]
        return jax.value_and_grad(lambda z: row_losses(loss, z, targets).mean())(outputs)

    def update(seed: Any, step: Any, rate: Any, batch: Any, params: Any) -> Any:
        learner = learner_at((model, loss, request.optimizer), rate)
        return learner.update(learner.start(seed, batch[0], params), step, batch)

    return {
        "version of JAX": digest(jax.__version__),
        "data or scalers": digest([request.names, [arm.x for arm in request.arms], request.y]),
        "learning_rates": digest(request.rates),
        "seeds": digest(request.seeds),
        "steps or checkpoints": digest(request.checkpoints),
        "batch_size or shuffle": digest([request.batch_size or 0, request.shuffled]),
        "train_curves": digest(request.watched),
        "params": digest(jax.tree.leaves(request.params)),
        "model or precision": traced(predict),
        "loss": traced(penalise),
        "optimizer": traced(update),
        CONSTANTS: digest(hoisted),
    }


def _hoisted(program: Any) -> list[np.ndarray]:
    """The large constants that JAX 0.12 leaves out of a program's text. No public name has all."""
    arrays = program._lowering.const_args
    return [np.asarray(jax.random.key_data(a) if is_random_key(a) else a) for a in arrays]
