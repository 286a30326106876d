"""The geometry of data, and what it means for gradient descent."""

from scalefx.diagnostics.diagnosis import Diagnosis, diagnose

__all__ = ["Diagnosis", "diagnose"]
