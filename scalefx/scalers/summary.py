"""Summaries of batches, and how they merge."""

import dataclasses
from typing import Any, TypeVar

import jax
import numpy as np

from scalefx.base.arrays import FLOAT64, Array, is_traced
from scalefx.base.precise import Precise
from scalefx.base.pytree import Tree, record, static
from scalefx.scalers.extremes import Extremes
from scalefx.scalers.layout import Layout, check_same_columns
from scalefx.scalers.moments import Moments

T = TypeVar("T")


@record("Summary")
class Summary(Tree):
    """What a scaler keeps of the rows it has seen. `detail` is whatever it needs beyond extremes.

    Summaries of `center` and `standard` also give each column's `count`, `mean` and `variance`.
    """

    extremes: Extremes
    detail: Any
    layout: Layout = static()

    @property
    def count(self) -> Array:
        """The number, or total weight, of the observed values."""
        return self._moments.count.value

    @property
    def mean(self) -> Array:
        """The mean of the observed values."""
        return self._moments.mean.value

    @property
    def variance(self) -> Array:
        """The variance of the observed values."""
        return self._moments.deviation() ** 2

    @property
    def _moments(self) -> Moments:
        return (self if is_traced(self) else on_host(self)).detail_of(Moments)

    def detail_of(self, kind: type[T]) -> T:
        """`detail`, if it is of the kind that the caller's scaler makes."""
        return own_summary(self.detail, kind)

    def merge(self, other: "Summary") -> "Summary":
        """See `merge`."""
        other = other._in_order_of(self.layout)
        if self.layout.shape != other.layout.shape:
            raise ValueError(
                f"Batches must have the same columns, got trailing axes {self.layout.shape} and "
                f"{other.layout.shape}."
            )
        if type(self.detail) is not type(other.detail):
            raise ValueError("These summaries come from different scalers and cannot be merged.")
        if is_traced((self, other)):
            extremes, detail = _merge_on_device(self, other)
        else:
            extremes, detail = _merge(on_host(self), on_host(other))
        layout = self.layout.joined(other.layout, self.extremes.observed, other.extremes.observed)
        return Summary(extremes, detail, layout)

    def _in_order_of(self, layout: Layout) -> "Summary":
        names, wanted = self.layout.names, layout.names
        if names is None or wanted is None or names == wanted:
            return self
        check_same_columns(names, wanted)
        if self.layout.labels != names:
            return self
        order = np.array([names.index(name) for name in wanted])
        extremes, detail = jax.tree.map(
            lambda part: part.reorder(order) if hasattr(part, "reorder") else part[order],
            (self.extremes, self.detail),
            is_leaf=lambda part: hasattr(part, "reorder"),
        )
        return Summary(extremes, detail, dataclasses.replace(self.layout, names=wanted))


def own_summary(summary: Any, kind: type[T]) -> T:
    """`summary`, or a part of one, if it is of the kind that the caller's scaler makes."""
    if not isinstance(summary, kind):
        raise ValueError("This summary comes from another scaler; finalize it with that one.")
    return summary


def merge(a: Any, b: Any) -> Any:
    """The summary of the rows behind two summaries. The order does not matter.

    >>> import scalefx as sfx
    >>> scaler = sfx.standard()
    >>> summary = sfx.merge(scaler.summarize([1.0, 3.0]), scaler.summarize([8.0]))
    >>> float(scaler.finalize(summary).center)
    4.0
    """
    if type(a) is not type(b) or not hasattr(a, "merge"):
        raise ValueError(
            "merge takes two summaries from the same scaler's summarize(), got "
            f"{type(a).__name__} and {type(b).__name__}."
        )
    return a.merge(b)


def _merge(a: Summary, b: Summary) -> tuple[Extremes, Any]:
    return a.extremes.merge(b.extremes), None if a.detail is None else a.detail.merge(b.detail)


_merge_on_device = jax.jit(_merge)


def on_host(summary: Summary) -> Summary:
    """A summary that may have been made on a device, in float64 on the host."""
    blur = summary.extremes.blur
    if isinstance(blur, np.ndarray) and blur.dtype == FLOAT64:
        return summary

    def widen(part: Any) -> Any:
        if isinstance(part, Precise):
            return Precise.of(*part.words(FLOAT64))
        return part.astype(FLOAT64) if part.dtype.kind == "f" else part

    host = jax.device_get(summary)
    return jax.tree.map(widen, host, is_leaf=lambda part: isinstance(part, Precise))
