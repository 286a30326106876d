"""Scalers: frozen configs whose fit returns a stats pytree."""

from scalefx.base.pytree import record
from scalefx.scalers.affine import center, fixed, identity, maxabs, minmax, standard
from scalefx.scalers.centered import Affine, affine_stats
from scalefx.scalers.contract import Scaler
from scalefx.scalers.stats import Stats, apply, invert
from scalefx.scalers.summary import merge

__all__ = [
    "Affine",
    "Scaler",
    "Stats",
    "affine_stats",
    "apply",
    "center",
    "fixed",
    "identity",
    "invert",
    "maxabs",
    "merge",
    "minmax",
    "record",
    "standard",
]
