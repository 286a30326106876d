"""Rows of two features, as the figures in the plane need them."""

from typing import TYPE_CHECKING, Any

import numpy as np

from scalefx.base.tables import column_names, is_table
from scalefx.plot import canvas
from scalefx.scalers import Stats, apply
from scalefx.training import inputs

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def two_features(name: str, stats: Stats, x: Any) -> np.ndarray:
    """The rows under `stats`, refused unless they are finite and two columns wide."""
    subject = f"x under {name!r}"
    z = np.asarray(apply(stats, x), np.float64)
    if z.ndim != 2 or z.shape[1] != 2:
        raise ValueError(f"{subject} has shape {z.shape}; this figure needs exactly two columns.")
    inputs.as_finite_floats(subject, z)
    return z


def tick(ax: "Axes") -> None:
    """Few ticks. Those on the left are written in full, as a multiplier would hit the title."""
    ax.locator_params(nbins=5)
    ax.yaxis.set_major_formatter(lambda value, _: canvas.number(value, 12).replace("-", "\u2212"))


def feature_names(x: Any) -> list[str]:
    """A table's two column names, or stand-ins."""
    names = column_names(x) if is_table(x) else ()
    names = names if len(names) == 2 else ("feature 1", "feature 2")
    return [canvas.wrapped(str(name), 30) for name in names]
