"""Stats as a table of columns and their figures."""

from typing import Any

import jax
import numpy as np

from scalefx.base.presenting import several

SHOWN = 20  # columns


def format_stats(stats: Any) -> str:
    """A heading, then a line for each column; only the heading for traced or stacked stats."""
    layout = stats.layout
    heading = f"{type(stats).__name__} stats of {several(layout.width, 'column')}"
    if len(layout.shape) > 1:
        heading += f", shaped {layout.column_shape}"
    leaves = jax.tree.leaves(stats)
    if not all(hasattr(x, "shape") and not isinstance(x, jax.core.Tracer) for x in leaves):
        return heading
    figures = {
        title: np.ravel(values)[:SHOWN]
        for title, values in stats.figures().items()
        if np.size(values) == layout.width
    }
    names = ["column", *(str(name) for name in layout.labels[:SHOWN])]
    columns = [[name.ljust(max(map(len, names))) for name in names]]
    for title, values in figures.items():
        cells = [title, *(v if isinstance(v, str) else f"{v:.7g}" for v in values.tolist())]
        columns.append([cell.rjust(max(map(len, cells))) for cell in cells])
    lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    if layout.width > SHOWN:
        lines.append(f"... and {layout.width - SHOWN:,} more")
    return "\n".join([heading, *lines])
