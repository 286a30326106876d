"""Scale inputs correctly in JAX, and measure what it buys."""

# ruff: noqa: F403
from scalefx import plot as plot
from scalefx.diagnostics import *
from scalefx.folding import *
from scalefx.losses import *
from scalefx.models import *
from scalefx.perceptron import *
from scalefx.scalers import *
from scalefx.storage import *
from scalefx.studies import *
from scalefx.sweeps import *
from scalefx.training import *
