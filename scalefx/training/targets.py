"""Reads targets as the model and the loss need them, and tells what kind of task they are."""

import math
from typing import Literal

import numpy as np
import optax

from scalefx import losses
from scalefx.base.checks import listing
from scalefx.losses import Loss
from scalefx.training.inputs import as_finite_floats

Task = Literal["regression", "binary", "signs", "classes", "one-hot", "other"]

LOGISTIC = (losses.binary_cross_entropy, optax.sigmoid_binary_cross_entropy)
SOFTMAX = (losses.cross_entropy, optax.softmax_cross_entropy_with_integer_labels)
SQUARED = (losses.squared_error, optax.squared_error)
SIGNED = (optax.hinge_loss, optax.losses.perceptron_loss)
_ELEMENTWISE = (optax.l2_loss, optax.huber_loss, optax.log_cosh, *SIGNED)


def task_of(loss: Loss, outputs: tuple[int, ...], y: np.ndarray) -> Task:
    """The kind of task, from the loss, the shape of one row's outputs and the training targets."""
    if not callable(loss):
        raise ValueError(f"loss must be a function of (outputs, targets), got {loss!r}.")
    matched = _without_ones(outputs) == _without_ones(y.shape[1:])
    labelled = bool(outputs) and _without_ones(outputs[:-1]) == _without_ones(y.shape[1:])
    if loss in SOFTMAX:
        if not labelled or outputs[-1] < 2:
            raise ValueError(
                f"cross_entropy needs one label a row in y and one output a class, got y of shape "
                f"{y.shape} and outputs of shape {outputs} a row. Set the model's outputs= to the "
                "number of classes; argmax undoes one-hot labels."
            )
        return "classes"
    if loss is optax.softmax_cross_entropy and (not matched or math.prod(outputs) < 2):
        raise ValueError(
            f"optax.softmax_cross_entropy needs one output and one column of y for each class, "
            f"got outputs of shape {outputs} a row and y of shape {y.shape}. For integer labels "
            "use cross_entropy; for a single output, binary_cross_entropy."
        )
    if not matched:
        if loss in LOGISTIC + SQUARED + _ELEMENTWISE:
            raise ValueError(
                f"The model has outputs of shape {outputs} a row but y has shape {y.shape}; set "
                "the model's outputs= to the number of columns in y."
            )
        # Floats count as labels only if they are exactly the model's classes.
        is_labels = labelled and (
            y.dtype.kind in "biu" or np.array_equal(np.unique(y), np.arange(outputs[-1]))
        )
        return "classes" if is_labels else "other"
    if loss in LOGISTIC:
        return "binary"
    if loss in SIGNED:
        return "signs"
    if loss is optax.softmax_cross_entropy:
        return "one-hot"
    if not np.all((y == 0) | (y == 1)):
        return "signs" if np.all(abs(y) == 1) else "regression"
    is_one_hot = y.ndim == 2 and y.shape[1] > 1 and np.all(y.sum(axis=1) == 1)
    return "one-hot" if is_one_hot else "binary"


def as_targets(
    argument: str, y: np.ndarray, loss: Loss, outputs: tuple[int, ...], task: Task
) -> np.ndarray:
    """Targets as the loss gets them: int32 labels or floats, checked against the model."""
    subject = f"y in {argument}"
    floats = as_finite_floats(subject, y)
    if task == "classes":
        wrong = (floats < 0) | (floats >= outputs[-1]) | (floats % 1 != 0)
        if wrong.any():
            raise ValueError(
                f"{subject} has labels {listing(np.unique(y[wrong]).tolist())}, outside the "
                f"model's {outputs[-1]} classes (0 to {outputs[-1] - 1}). Number the classes from "
                "0 and give the model one output each; pass floats if these are not labels."
            )
        return y.astype(np.int32).reshape(len(y), *outputs[:-1])
    if loss in LOGISTIC and (wrong := (floats < 0) | (floats > 1)).any():
        raise ValueError(
            f"{subject} has labels {listing(np.unique(y[wrong]).tolist())}, outside the two "
            "classes 0 and 1. Recode them, or use cross_entropy with one output a class."
        )
    if loss in SIGNED and (wrong := abs(floats) != 1).any():
        raise ValueError(
            f"{subject} has labels {listing(np.unique(y[wrong]).tolist())}, but this loss needs "
            "-1 and +1. For labels 0 and 1, pass 2 * y - 1."
        )
    # A user's loss may index by its labels. Any other arithmetic on integers could wrap.
    if task == "binary" and y.dtype.kind in "iu" and loss not in LOGISTIC + SQUARED:
        return y.astype(np.int32) if np.all(abs(floats) <= 1) else floats
    return floats


def _without_ones(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]
