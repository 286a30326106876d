"""Checks of arguments, and the wording that their errors share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from scalefx.base.arrays import Array, is_traced

Name = str | int


def listing(items: Iterable[Any], limit: int = 5) -> str:
    """The first few items as Python writes them, and a count of the rest."""
    items = list(items)
    shown = ", ".join(repr(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def name_columns(indices: Iterable[int], names: Sequence[Name] | None = None) -> str:
    """Words such as "column 'age'" or "columns 0, 3"."""
    labels = [int(index) if names is None else names[index] for index in indices]
    return f"column{'s' * (len(labels) > 1)} {listing(labels)}"


def check_choice(argument: str, value: Any, choices: Sequence[Any]) -> None:
    """Refuses a value that is not one of the choices."""
    if value not in choices:
        raise ValueError(f"{argument} must be one of {listing(choices)}, got {value!r}.")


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
