"""Scale inputs correctly in JAX, and measure what it buys."""

from scalefx import plot
from scalefx.base.pytree import record
from scalefx.diagnostics import Diagnosis, diagnose
from scalefx.folding import fold
from scalefx.losses import binary_cross_entropy, cross_entropy, squared_error
from scalefx.models import Model, StatefulModel, linear, mlp
from scalefx.perceptron import PerceptronRun, train_perceptron
from scalefx.scalers import (
    Affine,
    Scaler,
    Stats,
    affine_stats,
    apply,
    center,
    chain,
    fixed,
    identity,
    impute,
    invert,
    log1p,
    maxabs,
    merge,
    minmax,
    one_hot,
    per_column,
    power,
    quantile,
    robust,
    squash,
    standard,
    unit_norm,
    whiten,
)
from scalefx.storage import load, save
from scalefx.studies import Predictor, Result, Study, compare
from scalefx.sweeps import Best, Grid, sweep
from scalefx.training import Run, train

__all__ = [
    "Affine",
    "Best",
    "Diagnosis",
    "Grid",
    "Model",
    "PerceptronRun",
    "Predictor",
    "Result",
    "Run",
    "Scaler",
    "StatefulModel",
    "Stats",
    "Study",
    "affine_stats",
    "apply",
    "binary_cross_entropy",
    "center",
    "chain",
    "compare",
    "cross_entropy",
    "diagnose",
    "fixed",
    "fold",
    "identity",
    "impute",
    "invert",
    "linear",
    "load",
    "log1p",
    "maxabs",
    "merge",
    "minmax",
    "mlp",
    "one_hot",
    "per_column",
    "plot",
    "power",
    "quantile",
    "record",
    "robust",
    "save",
    "squared_error",
    "squash",
    "standard",
    "sweep",
    "train",
    "train_perceptron",
    "unit_norm",
    "whiten",
]
