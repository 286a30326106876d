"""Models: pairs of pure functions, `init(key, x) -> params` and `apply(params, x) -> outputs`."""

import dataclasses
import itertools
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp

__all__ = ["Model", "linear", "mlp"]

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
class Dense:
    """Fully connected layers. Equal settings compare equal, so they share compiled code."""

    hidden: tuple[int, ...]
    outputs: int
    activation: Callable[[jax.Array], jax.Array]

    def __post_init__(self) -> None:
        if not all(isinstance(n, numbers.Integral) and n > 0 for n in (*self.hidden, self.outputs)):
            raise ValueError(
                f"hidden and outputs must be positive whole numbers, got hidden={self.hidden} "
                f"and outputs={self.outputs!r}; for example mlp([64, 64], outputs=10)."
            )

    def init(self, key: jax.Array, x: jax.Array) -> Layers:
        """Draws weights and biases uniformly within 1 / sqrt(inputs) of zero."""
        widths = (math.prod(x.shape[1:]), *self.hidden, self.outputs)
        layers = []
        for index, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
            draws = jax.random.uniform(jax.random.fold_in(key, index), (inputs + 1, outputs))
            draws = (2 * draws - 1) / math.sqrt(inputs)
            layers.append({"w": draws[:-1], "b": draws[-1]})
        return layers

    def apply(self, params: Layers, x: jax.Array) -> jax.Array:
        """Returns rows by outputs. Images are flattened."""
        h = jnp.reshape(x, (len(x), -1))
        for layer in params[:-1]:
            h = self.activation(h @ layer["w"] + layer["b"])
        return h @ params[-1]["w"] + params[-1]["b"]


def linear(outputs: int = 1) -> Dense:
    """A linear model with a bias: least squares or logistic regression, by the loss."""
    return mlp([], outputs)


def mlp(
    hidden: Sequence[int],
    outputs: int = 1,
    activation: Callable[[jax.Array], jax.Array] = jax.nn.relu,
) -> Dense:
    """A multilayer perceptron with the given hidden widths and a linear last layer."""
    return Dense(tuple(hidden), outputs, activation)
