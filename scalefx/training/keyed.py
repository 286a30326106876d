"""Decides when two models, losses or optimisers may share compiled code."""

import dataclasses
import functools
import types
from typing import Any, Generic, TypeVar

import numpy as np

from scalefx.models import Model, StatefulModel

T = TypeVar("T")


class Keyed(Generic[T]):
    """Any value as a cache key. Two calls of `optax.adam(0.1)` give equal keys."""

    def __init__(self, value: T) -> None:
        self.value = value
        self._key = _key_of(value, ())
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Keyed) and self._key == other._key


class _Same:
    """Equal only to the very same object, which it keeps alive."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self.value is other.value


def _key_of(value: Any, within: tuple[int, ...]) -> object:
    if id(value) in within:
        return within.index(id(value))
    parts = _parts_of(value)
    if parts is not None:
        return type(value), *(_key_of(part, (*within, id(value))) for part in parts)
    return (type(value), value) if _is_hashable(value) else _Same(value)


def _parts_of(value: Any) -> list[Any] | None:
    """What `value` is made of, or None where its own equality, as jit uses it, must decide."""
    if isinstance(value, types.FunctionType):
        # A user's function may read globals that change, so only optax's are opened.
        if not value.__globals__.get("__name__", "").startswith("optax."):
            return None
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, *captured]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, Model | StatefulModel):
        return [value.init, value.apply]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, tuple | list):
        return list(value)
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, np.ndarray):
        return [value.dtype, value.shape, value.tobytes()]
    if _is_hashable(value):
        return None
    if dataclasses.is_dataclass(value) or isinstance(value, types.SimpleNamespace):
        return list(getattr(value, "__dict__", {"": _Same(value)}).items())
    return None


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True
