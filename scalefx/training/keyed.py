"""Decides when two models, losses or optimisers may share compiled code.

jit goes by a function's identity, so it recompiles for each `optax.adam(0.1)` and runs stale code
once a global or an attribute has changed. Here the key is what the function can read.
"""

import argparse
import collections
import contextlib
import contextvars
import dataclasses
import functools
import sys
import types
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import jax
import numpy as np

from scalefx.models import Model, StatefulModel

T = TypeVar("T")

_LARGEST_OPENED = 10_000  # items; anything longer is data, not a setting
_MOST_REMEMBERED = 256  # keys, which keep their models alive; forgetting one costs a compile
_PLAIN = (bool, int, float, str, type(None))
_pinned: contextvars.ContextVar[dict[int, object]] = contextvars.ContextVar("pinned")
_key_before_tracing: collections.OrderedDict[object, object] = collections.OrderedDict()


class Keyed(Generic[T]):
    """Any value as a cache key."""

    def __init__(self, value: T) -> None:
        self.value = value
        self._key = _key_of(value, {})
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Keyed) and self._key == other._key


@contextlib.contextmanager
def pinned(*values: Any) -> Iterator[None]:
    """Holds the values' keys through one call, so that what tracing changes does not count.

    Otherwise a model that logs or counts its traces would be traced again for ever.
    """
    found = [_key_of(value, {}) for value in values]
    keys = [_key_before_tracing.get(key, key) for key in found]
    token = _pinned.set(dict(zip(map(id, values), keys, strict=True)))
    try:
        yield
    finally:
        _pinned.reset(token)
    for value, before, key in zip(values, found, keys, strict=True):
        if (after := _key_of(value, {})) != before:
            _key_before_tracing[after] = key
            if len(_key_before_tracing) > _MOST_REMEMBERED:
                _key_before_tracing.popitem(last=False)


class _Same:
    """Equal only to the very same object, which it keeps alive."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self.value is other.value


def _key_of(value: Any, seen: dict[int, tuple[int, Any]]) -> object:
    if isinstance(value, _PLAIN):
        return type(value), value
    if id(value) in _pinned.get({}):
        return _pinned.get()[id(value)]
    if id(value) in seen:
        return seen[id(value)][0]
    parts = _parts_of(value)
    if parts is None:
        return type(value), _itself(value)
    if parts:
        seen[id(value)] = len(seen), value
    return type(value), *(_key_of(part, seen) for part in parts)


def _parts_of(value: Any) -> list[Any] | None:
    """What `value` is made of, or None where its own equality must decide."""
    match value:
        case tuple() | list() if len(value) <= _LARGEST_OPENED:
            return list(value)
        case dict() if len(value) <= _LARGEST_OPENED:
            return list(value.items())
        case np.ndarray() if value.size <= _LARGEST_OPENED:
            return [value.dtype, value.shape, value.tobytes()]
        case types.FunctionType():
            return _parts_of_function(value)
        case types.MethodType():
            return [value.__func__, value.__self__]
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case Model() | StatefulModel() | types.SimpleNamespace() | argparse.Namespace():
            return [vars(value)]
        case types.ModuleType() if _is_users(value.__name__):
            return [_Same(value), [item for item in vars(value).values() if type(item) in _PLAIN]]
        case type() if _is_users(value.__module__):
            members = (item for name, item in vars(value).items() if not name.startswith("__"))
            return [_Same(value), vars(value).get("__call__"), *members, *value.__bases__]
    if not _is_users(type(value).__module__):
        leaves, structure = jax.tree.flatten(value)
        is_node = len(leaves) <= _LARGEST_OPENED and not jax.tree_util.treedef_is_leaf(structure)
        return [structure, *leaves] if is_node else None
    if dataclasses.is_dataclass(value):
        fields = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
        return [type(value), *fields]
    return [_Same(value), type(value), getattr(value, "__dict__", None)]


def _parts_of_function(function: types.FunctionType) -> list[Any]:
    module = function.__globals__.get("__name__", "__main__")
    captured = [function.__defaults__, function.__kwdefaults__]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # a variable that was never assigned
            captured.append((len(captured), cell.cell_contents))
    if module.startswith("optax."):
        return [function.__code__, *captured]
    if not _is_users(module):
        return [_Same(function), getattr(function, "__wrapped__", None)]
    read = [function.__globals__.get(name) for name in _names_in(function.__code__)]
    return [_Same(function), *captured, *read]


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


@functools.cache
def _is_users(module: str) -> bool:
    """Whether a module is a script or a project's own, whose globals may change between calls."""
    package = module.partition(".")[0]
    if package in ("scalefx", "jax", "optax") or package in sys.stdlib_module_names:
        return False
    path = getattr(sys.modules.get(package), "__file__", None) or ""
    return package == "__main__" or "-packages" not in path


def _itself(value: Any) -> object:
    try:
        hash(value)
    except TypeError:
        return _Same(value)
    return value
