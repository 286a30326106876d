"""Checks of arguments, and the wording that their errors share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from scalefx.base.arrays import Array, is_traced

Name = str | int


def listing(items: Iterable[Any], limit: int = 5) -> str:
    """The first few items as Python writes them, and a count of the rest."""
    items = list(items)
    shown = ", ".join(repr(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def name_columns(indices: Iterable[int], names: Sequence[Name] | None) -> str:
    """Words such as "column 'age'" or "columns 0, 3"."""
    labels = [int(index) if names is None else names[index] for index in indices]
    return f"column{'s' * (len(labels) > 1)} {listing(labels)}"


def check_choice(argument: str, value: Any, choices: Sequence[Any]) -> None:
    """Refuses a value that is not one of the choices."""
    if value not in choices:
        raise ValueError(f"{argument} must be one of {listing(choices)}, got {value!r}.")


def check_row_order(argument: str, values: Any, table: Any) -> None:
    """Refuses pandas objects whose row labels contradict pairing them by position."""
    if (values := first_labelled(values)) is None or (table := first_labelled(table)) is None:
        return
    ours, theirs = values.index, table.index
    if len(ours) != len(theirs) or ours.equals(theirs):
        return
    codes = ours.to_flat_index().append(theirs.to_flat_index()).factorize()[0].reshape(2, -1)
    if not np.array_equal(*codes) and np.array_equal(*np.sort(codes)):
        by_label = "with .loc[table.index]" if ours.is_unique else "by sorting both alike"
        raise ValueError(
            f"The indexes of {argument} and the table hold the same labels in a different order, "
            f"so it is unclear which rows belong together. Put {argument} in the table's order "
            f"{by_label}, or pair them by position with .to_numpy()."
        )


def first_labelled(x: Any) -> Any:
    """`x` if it is a pandas object, or the first such in a dict of columns, or None."""
    parts = x.values() if isinstance(x, Mapping) else (x,)
    return next((part for part in parts if hasattr(part, "iloc")), None)


def check_weights(weights: Any, shapes: Sequence[tuple[int, ...]]) -> Array:
    """Weights of one of the given shapes, as float64 on the host unless they are traced."""
    traced = is_traced(weights)
    weights = weights if traced else np.asarray(weights, np.float64)
    if weights.shape not in shapes:
        raise ValueError(
            f"weights must have one value for each row, shape {shapes[0]}; got {weights.shape}."
        )
    if not traced and not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise ValueError("weights must be finite and not negative; use 0 to leave a row out.")
    return weights
