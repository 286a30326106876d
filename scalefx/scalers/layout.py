"""What fitted stats remember about their input, and the checks of new input against it."""

import dataclasses
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from scalefx.base.arrays import Array
from scalefx.base.checks import Name, listing, name_columns
from scalefx.base.columns import Clocks
from scalefx.base.pytree import record


@record("Layout")
class Layout:
    """The columns that stats were fitted on. Part of their treedef."""

    shape: tuple[int | None, ...] = ()  # trailing axes; None for one that the fit reduced
    names: tuple[Name, ...] | None = None
    clocks: Clocks = ()
    blurred: tuple[int, ...] = ()  # columns that float32 cannot hold
    wrapped: tuple[int, ...] = ()  # columns that int32 cannot hold

    @property
    def column_shape(self) -> tuple[int, ...]:
        """The shape of one figure for each column."""
        return tuple(1 if size is None else size for size in self.shape)

    @property
    def width(self) -> int:
        """The number of columns."""
        return math.prod(self.column_shape)

    @property
    def labels(self) -> tuple[Name, ...]:
        """Each column's name, or its number."""
        named = self.names is not None and len(self.names) == self.width
        return self.names if named else tuple(range(self.width))  # type: ignore[return-value]

    def describe(self, columns: Iterable[int]) -> str:
        """Words such as "column 'age'"."""
        return name_columns(columns, self.labels)

    def columns_of(self, mask: np.ndarray) -> np.ndarray:
        """The columns in which a mask over some input is true anywhere."""
        index = np.arange(self.width).reshape(self.column_shape)
        return np.unique(np.broadcast_to(index, mask.shape)[mask])

    def check_shape(self, shape: tuple[int, ...]) -> None:
        """Refuses input whose trailing axes are not the fitted ones."""
        trailing = shape[-len(self.shape) :] if self.shape else ()
        if trailing == self.shape or (
            len(trailing) == len(self.shape)
            and all(want in (None, got) for want, got in zip(self.shape, trailing, strict=True))
        ):
            return
        if len(self.shape) == 1 and self.shape[0] is not None:
            raise ValueError(
                f"These stats expected {self.width} column{'s' * (self.width > 1)}, got "
                f"{shape[-1] if shape else 0} (shape {shape}). Pass rows by the fitted columns."
            )
        wanted = ", ".join("any" if size is None else str(size) for size in self.shape)
        raise ValueError(f"These stats expected trailing axes ({wanted}), got shape {shape}.")

    def check_clocks(
        self, names: Iterable[Name], clocks: Clocks, matters: Callable[[int], bool]
    ) -> None:
        """Refuses times of another sort than the fitted ones, at each position that `matters`."""
        if clocks == self.clocks:
            return
        fitted, given = dict(self.clocks), dict(clocks)
        for index, name in enumerate(names):
            before, now = fitted.get(name, "numbers"), given.get(name, "numbers")
            if before != now and matters(index):
                raise ValueError(
                    f"Column {name!r} held {before} before and now holds {now}. "
                    "Convert it to match."
                )

    def joined(self, other: "Layout", observed: Any, other_observed: Any) -> "Layout":
        """The layout of two batches. A column in which nothing is observed has no say."""
        if self.names is None or other.names is None or set(self.clocks) == set(other.clocks):
            return self
        self.check_clocks(self.names, other.clocks, lambda i: observed[i] and other_observed[i])
        ours, theirs = dict(self.clocks), dict(other.clocks)
        sorts = [(ours if observed[i] else theirs).get(name) for i, name in enumerate(self.names)]
        clocks = tuple((name, sort) for name, sort in zip(self.names, sorts, strict=True) if sort)
        return dataclasses.replace(self, clocks=clocks)

    def check_narrowing(self, x: Array, wraps_matter: bool = True) -> None:
        """Refuses a 32-bit JAX array where the fit showed that 32 bits cannot hold the data."""
        if x.dtype.itemsize >= 8:
            return
        if self.wrapped and wraps_matter:
            fault = f"{self.describe(self.wrapped)}: values beyond int32 wrap or lose digits"
        elif self.blurred and x.dtype.kind not in "iu":
            fault = (
                f"{self.describe(self.blurred)}: float32 overflows, or moves values by more than "
                "1% of their standard deviation"
            )
        else:
            return
        raise ValueError(
            f"JAX's 32-bit types cannot hold {fault}. Scale it on the host: pass a NumPy array "
            "or a table, outside jit, and hand the result to JAX."
        )


def check_same_columns(ours: Iterable[Name], theirs: Iterable[Name]) -> None:
    """Refuses two batches unless they have the same columns, in any order."""
    if odd := sorted(set(ours) ^ set(theirs), key=str):
        raise ValueError(f"Batches must have the same columns; one lacks {listing(odd)}.")
