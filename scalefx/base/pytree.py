"""The one decorator for values that are frozen, can be saved and, if need be, pass through jit."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, dataclass_transform

import jax

T = TypeVar("T")

CLASS_FIELD = "_class"
CLASSES: dict[str, type] = {}
TAGS: dict[type, str] = {}


class Tree:
    """Records that derive from this are pytrees. Fields are leaves unless marked `static()`."""


def static(**options: Any) -> Any:
    """A field that is part of a pytree's structure. Takes the options of `dataclasses.field`."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field, static))
def record(tag: str, *, eq: bool = True) -> Callable[[type[T]], type[T]]:
    """Makes a class a frozen dataclass that `save` stores under `tag`.

    The tag and the field names are the saved format: keep them, and give any field added later a
    default. Subclasses of `Stats` also become pytrees. Pass `eq=False` if fields hold arrays.

    >>> import scalefx as sfx
    >>> @sfx.record("example.Note")
    ... class Note:
    ...     text: str
    >>> Note("kept") == Note("kept")
    True
    """

    def register(cls: type[T]) -> type[T]:
        owner = CLASSES.get(tag, cls)
        # The same class may come again, as when a notebook's cell is rerun.
        if (owner.__module__, owner.__qualname__) != (cls.__module__, cls.__qualname__):
            raise ValueError(f"The tag {tag!r} belongs to {owner.__qualname__}; choose another.")
        if issubclass(cls, Tree):
            _make_pytree(cls)
        else:
            dataclasses.dataclass(cls, frozen=True, eq=eq, repr=_wants_repr(cls))
        CLASSES[tag], TAGS[cls] = cls, tag
        return cls

    return register


def _wants_repr(cls: type) -> bool:
    """Whether no base class has a hand-written repr to pass on."""
    return all(
        "__repr__" not in vars(base) or hasattr(base.__repr__, "__wrapped__")
        for base in cls.__mro__[:-1]
    )


def _make_pytree(cls: type) -> None:
    # Classes with the same fields get equal treedefs, and jit then confuses their methods.
    cls.__annotations__ = {**inspect.get_annotations(cls), CLASS_FIELD: type}
    setattr(cls, CLASS_FIELD, static(default=cls, kw_only=True, repr=False))
    dataclasses.dataclass(cls, frozen=True, eq=False, repr=_wants_repr(cls))
    jax.tree_util.register_dataclass(cls)
