"""Runs a function with its rows along the last axis, so that narrow layers fill vector registers.

XLA on a CPU keeps the layout that the code was written in, which for a model is rows by features.
Here the traced function is replayed with such matrices held transposed. Only rounding changes.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

_VECTOR = 16  # values
SHORT = 32  # an axis that leaves vector registers half empty
# JAX 0.12 compiles matrix-vector products, and small ones meant for Eigen, to slow loops.
XLA_LOOPS_OVER_SMALL_PRODUCTS = jax.__version_info__ >= (0, 12)
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}
_ELEMENTWISE = {
    *("add", "add_any", "sub", "mul", "div", "neg", "abs", "sign", "max", "min", "clamp"),
    *("pow", "integer_pow", "square", "sqrt", "rsqrt", "exp", "exp2", "expm1", "log", "log1p"),
    *("logistic", "tanh", "erf", "erfc", "sin", "cos", "convert_element_type", "stop_gradient"),
    *("eq", "ne", "lt", "le", "gt", "ge", "and", "or", "not", "is_finite", "select_n"),
}
_REDUCTIONS = {"reduce_sum", "reduce_max", "reduce_min", "reduce_or", "argmax", "argmin"}

Side = tuple[Any, int]  # of a product: a matrix, and the axis that is summed


class _Held(NamedTuple):
    array: Any
    is_transposed: bool = False

    def turned(self, transposed: bool) -> Any:
        differs = transposed != self.is_transposed and np.ndim(self.array) == 2
        return self.array.T if differs else self.array


@dataclasses.dataclass(frozen=True)
class RowsLast:
    """Rewrites functions of a batch of some `shape`.

    Turning wide layers too pays where vmapped runs share the batch, or where it is tall.
    """

    shape: tuple[int, ...]
    turns_wide_layers: bool

    def __call__(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The function's result, which can be vmapped but not differentiated."""
        program, shapes = jax.make_jaxpr(lambda: function(*arguments), return_shape=True)()
        results = [held.turned(False) for held in self._replay(program, [])]
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    def _replay(self, program: Any, arguments: list[_Held]) -> list[_Held]:
        inputs = [*program.jaxpr.constvars, *program.jaxpr.invars]
        values = dict(zip(inputs, [*map(_Held, program.consts), *arguments], strict=True))

        def read(variables: Sequence[Any]) -> list[_Held]:
            # Literals have a value. Their class is in `jax.extend`, which is slow to import.
            return [_Held(v.val) if hasattr(v, "val") else values[v] for v in variables]

        for equation in program.jaxpr.eqns:
            with equation.ctx.manager:
                results = self._step(equation, read(equation.invars))
            values.update(zip(equation.outvars, results, strict=True))
        return read(program.jaxpr.outvars)

    def _step(self, equation: Any, operands: list[_Held]) -> list[_Held]:
        primitive, settings, name = equation.primitive, equation.params, equation.primitive.name
        if name in _CALLS:
            return self._replay(settings[_CALLS[name]], operands)
        if name == "transpose" and settings["permutation"] == (1, 0):
            return [_Held(operands[0].array, not operands[0].is_transposed)]
        if name == "dot_general" and all(np.ndim(held.array) == 2 for held in operands):
            (left, right), batch = settings["dimension_numbers"]
            if len(left) == 1 and not batch[0]:
                return [self._product(equation, operands, (*left, *right))]
        if any(held.is_transposed for held in operands):
            if name in _ELEMENTWISE:
                arrays = [held.turned(True) for held in operands]
                return [_Held(primitive.bind(*arrays, **settings), True)]
            if name in _REDUCTIONS and len(settings["axes"]) == 1:
                turned = settings | {"axes": (1 - settings["axes"][0],)}
                return [_Held(primitive.bind(operands[0].array, **turned))]
        arrays = [held.turned(False) for held in operands]
        results = primitive.bind(*arrays, **primitive.get_bind_params(settings))
        return [_Held(array) for array in (results if primitive.multiple_results else [results])]

    def _product(self, equation: Any, operands: list[_Held], summed: tuple[int, ...]) -> _Held:
        height, width = equation.outvars[0].aval.shape
        inner = equation.invars[0].aval.shape[summed[0]]
        rows, features = self.shape[0], math.prod(self.shape[1:])
        # The batch may have one more column, for a folded bias.
        meets_batch = not {features, features + 1}.isdisjoint((width, inner))
        # With the rows last, the layers of runs that share them stack into one matrix.
        stacks = self.turns_wide_layers and (rows > SHORT or (meets_batch and features > SHORT))
        pays = stacks or width < min(rows, SHORT)
        swap = pays and summed[0] == 1 and height == rows
        sides = [
            (held.array, axis ^ held.is_transposed)
            for held, axis in zip(operands, summed, strict=True)
        ]
        (left, i), (right, j) = sides[::-1] if swap else sides

        def multiply(a: Any, b: Any, axes: tuple[int, int] = (i, j)) -> Any:
            numbers = (axes[:1], axes[1:]), ((), ())
            return equation.primitive.bind(a, b, **equation.params | {"dimension_numbers": numbers})

        by_vector = (height == 1) != (width == 1) and inner > 1
        is_own = not meets_batch and height not in (features, features + 1)
        if XLA_LOOPS_OVER_SMALL_PRODUCTS and stacks and by_vector and is_own:
            return _Held(_by_doubled_vector(multiply, (left, i), (right, j)), swap)
        if stacks and not swap and j == 0 and len(right) == rows:  # by the batch
            return _Held(multiply(left, _in_whole_vectors(right, height))[:, :width])
        return _Held(multiply(left, right), swap)


def _by_doubled_vector(multiply: Callable[..., Any], left: Side, right: Side) -> Any:
    """A product of a matrix and a vector, taken as one of two matrices."""
    is_left = left[0].shape[1 - left[1]] == 1
    (vector, _), (matrix, axis) = (left, right) if is_left else (right, left)
    row = multiply(jnp.stack([vector.reshape(-1)] * 2), matrix, (1, axis))[:1]
    return row if is_left else row.T


def _in_whole_vectors(batch: Any, outputs: int) -> Any:
    """Adds columns of zeros, since a product that ends on part of a vector is slow."""
    width = batch.shape[1]
    if width <= _VECTOR // 2 or (width > _VECTOR and outputs == 1):  # the copy would cost more
        return batch
    grain = _VECTOR if width <= _VECTOR else 2 * _VECTOR
    return jnp.pad(batch, ((0, 0), (0, -width % grain)))
