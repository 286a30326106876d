"""Figures. Each draws on the `ax` or `fig` that it is given, or on a new one, and returns it.

They need matplotlib, which is imported only when one is drawn.
"""

from scalefx.plot.cells import heatmap
from scalefx.plot.contours import descent
from scalefx.plot.intervals import differences
from scalefx.plot.lines import best_curves, loss_by_rate
from scalefx.plot.multiples import curves
from scalefx.plot.regions import boundaries

__all__ = [
    "best_curves",
    "boundaries",
    "curves",
    "descent",
    "differences",
    "heatmap",
    "loss_by_rate",
]
