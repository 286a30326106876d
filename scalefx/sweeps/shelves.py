"""Where each split's rows lie on the devices.

Splits that lie end to end on one shelf are scored by the same compiled code, a window at a time.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from scalefx.base.arrays import aligned_zeros
from scalefx.models import Dense
from scalefx.sweeps.request import Request
from scalefx.training.survey import Shape
from scalefx.training.targets import LOGISTIC, SOFTMAX, SQUARED

_ELEMENTWISE = (
    *(jax.nn.relu, jax.nn.relu6, jax.nn.leaky_relu, jax.nn.elu, jax.nn.selu, jax.nn.gelu),
    *(jax.nn.silu, jax.nn.mish, jax.nn.softplus, jax.nn.sigmoid, jnp.tanh, jnp.sin),
)


class Rows(NamedTuple):
    x: Any  # scalers by rows by features
    y: Any


class Shelf(NamedTuple):
    splits: tuple[str, ...]
    room: int  # rows, padding included
    window: int  # rows scored at a time


class Shelves:
    """The training rows come first, on the first shelf."""

    def __init__(self, request: Request, on_cpu: bool) -> None:
        self._request = request
        self._shelves = _arrange(request, 512 if on_cpu else 4096)
        self.windows = tuple(shelf.window for shelf in self._shelves)
        # By split and shelf, the first row and the one after the last.
        self.extents = np.zeros((len(request.y), len(self._shelves), 2), np.int32)
        for index, shelf in enumerate(self._shelves):
            end = 0
            for split in shelf.splits:
                start, end = end, end + len(request.y[split])
                self.extents[list(request.y).index(split), index] = start, end

    def shapes(self, scalers: tuple[int, ...]) -> tuple[Rows, ...]:
        x, y = self._request.arms[scalers[0]].x["train"], self._request.y["train"]
        return tuple(
            Rows(
                Shape((len(scalers), shelf.room, *x.shape[1:]), x.dtype),
                Shape((shelf.room, *y.shape[1:]), y.dtype),
            )
            for shelf in self._shelves
        )

    def filled(self, scalers: tuple[int, ...]) -> tuple[Rows, ...]:
        request = self._request
        shelves = jax.tree.map(lambda a: aligned_zeros(a.shape, a.dtype), self.shapes(scalers))
        for split, extents in zip(request.y, self.extents, strict=True):
            index = extents[:, 1].argmax()
            rows, span = shelves[index], slice(*extents[index])
            np.stack([request.arms[scaler].x[split] for scaler in scalers], out=rows.x[:, span])
            rows.y[span] = request.y[split]
        return shelves


def _arrange(request: Request, widest: int) -> list[Shelf]:
    model, sizes = request.model, {split: len(y) for split, y in request.y.items()}
    is_by_row = isinstance(model, Dense) and model.activation in _ELEMENTWISE
    is_by_row &= request.loss in SQUARED + LOGISTIC + SOFTMAX
    shelves, together = [], []
    for split, rows in sizes.items():
        if rows <= 2 * widest and not is_by_row:  # scored whole, with no other rows in sight
            shelves.append(Shelf((split,), rows, rows))
        elif rows > 2 * widest and split == "train" and request.batch_size is None:
            shelves.append(Shelf((split,), rows, widest))  # so that the batch is not a copy
        else:
            together.append(split)
    if together:
        # Only the training rows set the window, so the others cannot even change the rounding.
        fitting = max(widest // 4, 1 << (sizes["train"] // 4).bit_length())
        window = min(widest, fitting) if is_by_row else widest
        room = _rounded_up(max(window, sum(sizes[split] for split in together)))
        shelves.append(Shelf(tuple(together), room, window))
    return sorted(shelves, key=lambda shelf: "train" not in shelf.splits)


def _rounded_up(rows: int) -> int:
    """By a little, so that data of like size share compiled code."""
    grain = 1 << max(5, rows.bit_length() - 4)
    return -(-rows // grain) * grain
