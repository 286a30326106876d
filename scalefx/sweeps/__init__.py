"""Scalers x learning rates x seeds at once: plan tiles of runs, train them, collect the grid."""

from scalefx.sweeps.driver import sweep
from scalefx.sweeps.grid import Best, Grid

__all__ = ["Best", "Grid", "sweep"]
