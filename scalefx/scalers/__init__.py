"""Scalers: frozen configs whose fit returns a stats pytree."""

from scalefx.scalers.affine import center, fixed, identity, maxabs, minmax, standard
from scalefx.scalers.categories import one_hot
from scalefx.scalers.centered import Affine, affine_stats
from scalefx.scalers.chains import chain
from scalefx.scalers.columnwise import per_column
from scalefx.scalers.contract import Scaler
from scalefx.scalers.imputation import impute
from scalefx.scalers.pointwise import log1p, unit_norm
from scalefx.scalers.powers import power
from scalefx.scalers.quantiles import quantile
from scalefx.scalers.ranked import robust, squash
from scalefx.scalers.stats import Stats, apply, invert
from scalefx.scalers.summary import merge
from scalefx.scalers.whitening import whiten

__all__ = [
    "Affine",
    "Scaler",
    "Stats",
    "affine_stats",
    "apply",
    "center",
    "chain",
    "fixed",
    "identity",
    "impute",
    "invert",
    "log1p",
    "maxabs",
    "merge",
    "minmax",
    "one_hot",
    "per_column",
    "power",
    "quantile",
    "robust",
    "squash",
    "standard",
    "unit_norm",
    "whiten",
]
