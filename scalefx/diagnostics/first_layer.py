"""What a model meets at its first step: the curvature, the gradient and the stuck units."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from scalefx.diagnostics.curvature import top_curvature
from scalefx.losses import Loss, row_losses
from scalefx.models import Dense, ModelLike, Params
from scalefx.training import inputs
from scalefx.training.keyed import Keyed
from scalefx.training.loop import forward, initial_state, matmul_precision
from scalefx.training.survey import survey
from scalefx.training.targets import as_targets, task_of

_FLAT_SLOPE = 0.01  # as a share of the activation's steepest slope
_SATURATED_ROWS = 0.9


@dataclasses.dataclass(frozen=True)
class FirstStep:
    curvature: float | None = None
    gradient: np.ndarray | None = None
    saturated: float | None = None
    dead: float | None = None


def _stuck_shares(model: Dense, params: Params, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The shares of saturated and of dead units. To saturate takes two flat ends."""

    def slope(points: jax.Array) -> jax.Array:
        return jnp.abs(jax.grad(lambda h: model.activation(h).sum())(points))

    probe = slope(jnp.linspace(-20, 20, 401))
    limit = _FLAT_SLOPE * probe.max()
    flat = slope(x.reshape(len(x), -1) @ params[0]["w"] + params[0]["b"]) < limit
    bounded = (probe[0] < limit) & (probe[-1] < limit)
    saturated = bounded & (flat.mean(axis=0) >= _SATURATED_ROWS)
    return saturated.mean(), (~bounded & flat.all(axis=0)).mean()


@functools.partial(jax.jit, static_argnums=(0, 1))
def _measure(
    learner: Keyed[tuple[ModelLike, Loss]],
    with_curvature: bool,
    seed: jax.Array,
    params: Params,
    x: jax.Array,
    y: jax.Array,
) -> dict[str, Any]:
    model, loss = learner.value
    state = initial_state(model, seed, x, params)
    params = state.params

    def objective(weights: Params, rows: jax.Array = x) -> jax.Array:
        outputs, _ = forward(model, state._replace(params=weights), rows, jnp.int32(0))
        return row_losses(loss, outputs, y).mean()

    found = {"gradient": jax.grad(objective)(params)}
    if with_curvature:
        found["curvature"] = top_curvature(objective, params)
    if not isinstance(model, Dense):
        blanked = x.reshape(len(x), -1).at[:, 0].set(0).reshape(x.shape)
        found["blanked"] = jax.grad(objective)(params, blanked)
    elif model.hidden:
        found["saturated"], found["dead"] = _stuck_shares(model, params, x)
    return found


def _input_weights(gradient: Params, blanked: Params, features: int) -> np.ndarray | None:
    """Finds, in any model's gradient, the part for the weights that multiply the features.

    With the first feature set to zero, only those weights lose their first slice of gradient.
    """
    matches = [
        np.moveaxis(leaf, axis, 0)
        for leaf, probe in zip(jax.tree.leaves(gradient), jax.tree.leaves(blanked), strict=True)
        for axis, size in enumerate(leaf.shape)
        if size == features and not probe.take(0, axis).any() and leaf.any()
    ]
    certain = [match for match in matches if match[0].any()] or matches
    return certain[0] if certain and (features == 1 or len(certain) == 1) else None


def first_step(
    model: ModelLike, loss: Loss, params: Params, seed: int, x: Any, y: Any, with_curvature: bool
) -> FirstStep:
    """Measures the mean loss over all rows, as the first update of `train` would see it."""
    seed = inputs.whole_number("seed", seed, 0, inputs.MAX_SEED)
    x = inputs.as_features("x", x)
    outputs = survey(model, x, None, params).outputs
    y = as_targets("diagnose", y, loss, outputs, task_of(loss, outputs, y))
    with jax.default_matmul_precision(matmul_precision()):
        found = jax.device_get(
            _measure(Keyed((model, loss)), with_curvature, np.uint32(seed), params, x, y)
        )
    gradient, features = found.pop("gradient"), x.size // len(x)
    if isinstance(model, Dense):
        weights = gradient[0]["w"]
    else:
        weights = _input_weights(gradient, found.pop("blanked"), features)
    if weights is not None:
        weights = np.linalg.norm(weights.reshape(features, -1).astype(np.float64), axis=1)
    return FirstStep(gradient=weights, **{name: float(value) for name, value in found.items()})
