"""Models: pairs of pure functions, `init(key, x) -> params` and `apply(params, x) -> outputs`."""

import dataclasses
import itertools
import math
import numbers
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp

Params = Any
Layers = list[dict[str, jax.Array]]


class ModelLike(Protocol):
    """Anything with `init` and `apply`, such as a Flax linen module."""

    @property
    def init(self) -> Callable[..., Any]: ...

    @property
    def apply(self) -> Callable[..., Any]: ...


@dataclasses.dataclass(frozen=True)
class Model:
    """A model made of two pure functions; `x` has one row per example.

    >>> import jax.numpy as jnp, scalefx as sfx
    >>> model = sfx.Model(init=lambda key, x: jnp.ones(x.shape[1]), apply=lambda w, x: x @ w)
    >>> x = jnp.ones((4, 3))
    >>> model.apply(model.init(None, x), x).tolist()
    [3.0, 3.0, 3.0, 3.0]
    """

    init: Callable[[jax.Array, jax.Array], Params]
    apply: Callable[[Params, jax.Array], jax.Array]


@dataclasses.dataclass(frozen=True)
class StatefulModel:
    """A model with dropout, or with state that the optimiser never touches, as in batch norm.

    `init(key, x)` returns `(params, state)`. `apply(params, state, x, key, training)` returns
    `(outputs, state)`. Each update gets a fresh key and `training=True`; scoring gets
    `training=False`, and the state that it returns is dropped.
    """

    init: Callable[[jax.Array, jax.Array], tuple[Params, Any]]
    apply: Callable[[Params, Any, jax.Array, jax.Array, bool], tuple[jax.Array, Any]]


@dataclasses.dataclass(frozen=True)
class Dense:
    """Fully connected layers. Equal settings compare equal, so they share compiled code."""

    hidden: tuple[int, ...]
    outputs: int
    activation: Callable[[jax.Array], jax.Array]

    def init(self, key: jax.Array, x: jax.Array) -> Layers:
        """Draws weights and biases uniformly within 1 / sqrt(inputs) of zero."""
        widths = (math.prod(x.shape[1:]), *self.hidden, self.outputs)
        shapes = [(inputs + 1, outputs) for inputs, outputs in itertools.pairwise(widths)]
        ends = list(itertools.accumulate(map(math.prod, shapes)))
        # One draw serves every layer, because each draw is slow to compile.
        draws = jnp.split(jax.random.uniform(key, (ends[-1],), minval=-1), ends[:-1])
        blocks = [
            draw.reshape(shape) / math.sqrt(shape[0] - 1)
            for draw, shape in zip(draws, shapes, strict=True)
        ]
        return [{"w": block[:-1], "b": block[-1]} for block in blocks]

    def apply(self, params: Layers, x: jax.Array) -> jax.Array:
        """Returns rows by outputs. Images are flattened."""
        h = jnp.reshape(x, (len(x), -1))
        if h.shape[1] != len(params[0]["w"]):
            raise ValueError(
                f"params expect {len(params[0]['w'])} columns but x has {h.shape[1]}; "
                "pass rows of the width that the params were made for."
            )
        for layer in params[:-1]:
            h = self.activation(h @ layer["w"] + layer["b"])
        return h @ params[-1]["w"] + params[-1]["b"]

    def __getstate__(self) -> dict[str, Any]:
        """JAX's own functions go by name: pickle refuses most, and a copy would not be equal."""
        names = (
            f"{module.__name__}:{name}"
            for module in (jax.nn, jnp, jax.lax)
            for name, member in vars(module).items()
            if member is self.activation
        )
        return vars(self) | {"activation": next(names, self.activation)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(state["activation"], str):
            state = state | {"activation": pkgutil.resolve_name(state["activation"])}
        vars(self).update(state)


def linear(outputs: int = 1) -> Dense:
    """A linear model with a bias: least squares or logistic regression, by the loss."""
    return mlp([], outputs)


def mlp(
    hidden: Sequence[int],
    outputs: int = 1,
    activation: Callable[[jax.Array], jax.Array] = jax.nn.relu,
) -> Dense:
    """A multilayer perceptron with the given hidden widths and a linear last layer."""
    widths = (*hidden, outputs) if isinstance(hidden, Iterable) else (None,)
    if not all(isinstance(width, numbers.Integral) and width > 0 for width in widths):
        raise ValueError(
            f"hidden (a list) and outputs must be positive whole numbers, got {hidden!r} and "
            f"{outputs!r}; for example mlp([64, 64], outputs=10)."
        )
    if not callable(activation):
        raise ValueError(f"activation must be a function such as jax.nn.tanh, got {activation!r}.")
    return Dense(tuple(map(int, hidden)), int(outputs), activation)
