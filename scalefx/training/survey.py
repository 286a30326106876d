"""What tracing a model once reveals: the shape of its outputs and the cost of a step."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from scalefx.models import Dense, ModelLike, Params, StatefulModel
from scalefx.training.keyed import Keyed
from scalefx.training.loop import forward, initial_state

Shape = jax.ShapeDtypeStruct
_CONVOLUTION_COST = 20  # over that of a dense layer with as many outputs, roughly
_FREE = ("transpose", "reshape", "squeeze")


@dataclasses.dataclass(frozen=True)
class Survey:
    """Sizes for one run on one batch."""

    outputs: tuple[int, ...]  # of one row
    rows: int
    params: Params  # as shapes
    weights: int
    activations: int

    @property
    def step_seconds(self) -> float:
        """A rough time for one step on one CPU core. Only plans depend on it."""
        weights = max(self.weights, 1)
        return 2.5e-11 * self.rows * weights + 1e-10 * self.activations + 3e-10 * weights


def shapes_of(tree: Any) -> Any:
    """A pytree of arrays as shapes and types."""
    return jax.tree.map(lambda leaf: Shape(np.shape(leaf), jax.numpy.result_type(leaf)), tree)


def bytes_of(shapes: Any) -> int:
    """The size of a pytree of arrays or shapes."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))


def survey(model: ModelLike, x: np.ndarray, batch_size: int | None, params: Params) -> Survey:
    """Traces the model on a batch of `x`, compiling nothing, and refuses one that cannot run."""
    methods = [getattr(model, name, None) for name in ("init", "apply")]
    if isinstance(model, type) or not all(map(callable, methods)):
        raise ValueError(
            f"model must have init(key, x) and apply(params, x), got {model!r}; "
            "pass, for example, mlp([32]) or Model(init, apply)."
        )
    batch = Shape((batch_size or len(x), *x.shape[1:]), x.dtype)
    for path, leaf in jax.tree.leaves_with_path(params):
        is_float = isinstance(leaf, float) or jax.dtypes.issubdtype(
            getattr(leaf, "dtype", object), np.floating
        )
        if not is_float or np.isnan(np.asarray(leaf)).any():
            raise ValueError(
                f"params{jax.tree_util.keystr(path)} must be an array of floats with no NaN; pass "
                "what model.init returns, or the .params of a run that did not diverge."
            )
    return _survey(Keyed(model), batch, Keyed(shapes_of(params)))


@functools.lru_cache(maxsize=256)
def _survey(keyed: Keyed[ModelLike], batch: Shape, given: Keyed[Params]) -> Survey:
    model = keyed.value
    start, seed = functools.partial(initial_state, model), Shape((), np.uint32)
    try:
        state = jax.eval_shape(start, seed, batch, given.value)
        _refuse_hidden_state(model, state.params)
        if isinstance(model, Dense) and given.value is not None:
            _check_layers(jax.eval_shape(start, seed, batch, None).params, given.value)
        scoring = jax.make_jaxpr(lambda s, x: forward(model, s, x)[0], return_shape=True)
        program, outputs = scoring(state, batch)
    except TypeError as error:
        raise ValueError(
            f"The model cannot run on x of shape {batch.shape}: {error} Check that the width of "
            "x, after scaling, is the one that the model and any params= expect. A model that "
            "needs a key or a training mode must be wrapped in a StatefulModel."
        ) from error
    if not isinstance(outputs, Shape) or outputs.shape[:1] != batch.shape[:1]:
        raise ValueError(
            f"model.apply must return one array with a row for each of {batch.shape[0]} rows of "
            f"x, got {outputs}. A model that also returns state is a StatefulModel."
        )
    activations = _count_activations(program.jaxpr)
    weights = sum(leaf.size for leaf in jax.tree.leaves(state.params))
    return Survey(outputs.shape[1:], batch.shape[0], state.params, weights, activations)


def _count_activations(program: Any) -> int:
    """The values that each run computes for itself; those made from `x` alone are shared."""
    own, count = set(map(id, program.invars[:-1])), 0
    for equation in program.eqns:
        if own.isdisjoint(map(id, equation.invars)):
            continue
        own.update(map(id, equation.outvars))
        name = equation.primitive.name
        weight = 0 if name in _FREE else _CONVOLUTION_COST if name.startswith("conv_") else 1
        count += weight * sum(math.prod(getattr(v.aval, "shape", ())) for v in equation.outvars)
    return count


def _check_layers(expected: Params, given: Params) -> None:
    wanted, found = (jax.tree.map(lambda leaf: leaf.shape, tree) for tree in (expected, given))
    if wanted != (list(found) if isinstance(found, tuple) else found):
        raise ValueError(
            f"params have shapes {found}, but this model needs {wanted} for the columns of x. "
            "Pass the params of the same model on rows of the same width."
        )


def _refuse_hidden_state(model: ModelLike, params: Params) -> None:
    is_flax = isinstance(params, Mapping) and "params" in params
    if is_flax and "batch_stats" in params and not isinstance(model, StatefulModel):
        raise ValueError(
            "model.init returned batch_stats, which an optimiser must not train. "
            "Wrap the module in a StatefulModel."
        )
