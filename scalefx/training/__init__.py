"""The one gradient training loop, and `train`, which runs it once."""

from scalefx.training.single import Run, train

__all__ = ["Run", "train"]
