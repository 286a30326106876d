"""The loss of the constant predictor: the best output that ignores the inputs."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from scalefx.losses import Loss, row_losses
from scalefx.training.keyed import Keyed
from scalefx.training.targets import LOGISTIC, SOFTMAX, SQUARED, Task

_RAREST = 1e-7  # the probability given to a class that training never saw


def constant_losses(
    loss: Loss, task: Task, outputs: tuple[int, ...], y: Mapping[str, np.ndarray]
) -> dict[str, float]:
    """Fits the constant to the training targets and returns its mean loss on each split."""
    train = y["train"]
    if loss in SQUARED:
        mean = train.mean(axis=0, dtype=np.float64)
        return {split: float(np.square(targets - mean).mean()) for split, targets in y.items()}
    if loss in LOGISTIC:
        return {split: _entropy(_shares(targets), _shares(train)) for split, targets in y.items()}
    if loss in SOFTMAX:
        fitted = _class_shares(train, outputs[-1])
        return {
            split: _entropy(_class_shares(targets, outputs[-1]), fitted)
            for split, targets in y.items()
        }
    objective = functools.partial(_loss_and_slope, Keyed(loss))
    constant = _minimise(objective, train, _guesses(task, outputs, train))
    return {split: float(objective(constant, targets)[0]) for split, targets in y.items()}


def _shares(labels: np.ndarray) -> np.ndarray:
    ones = labels.mean(axis=0, dtype=np.float64)
    return np.stack([1 - ones, ones], axis=-1)


def _class_shares(labels: np.ndarray, classes: int) -> np.ndarray:
    columns = labels.reshape(len(labels), -1).T
    return np.array([np.bincount(column, minlength=classes) for column in columns]) / len(labels)


def _entropy(actual: np.ndarray, predicted: np.ndarray) -> float:
    return abs(float((actual * _log(predicted)).sum(axis=-1).mean()))


def _log(shares: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(shares, _RAREST))


def _guesses(task: Task, outputs: tuple[int, ...], y: np.ndarray) -> list[np.ndarray]:
    """The optima of the usual losses, from which any other is sought."""
    guesses: list[Any] = [np.zeros(math.prod(outputs)), np.ones(math.prod(outputs))]
    if task == "classes":
        guesses += [shares := _class_shares(y, outputs[-1]), _log(shares)]
    elif task == "other":  # such as a mean and a log-variance: one output may be in y's units
        guesses += [
            np.eye(1, math.prod(outputs), k) * y.mean() for k in {0, math.prod(outputs) - 1}
        ]
    else:
        mean = y.mean(axis=0, dtype=np.float64)
        guesses += [mean, np.median(y, axis=0), _log(mean), _log(mean) - _log(1 - mean)]
    return [np.reshape(guess, outputs).astype(np.float64) for guess in guesses]


def _minimise(objective: Any, y: np.ndarray, guesses: list[np.ndarray]) -> np.ndarray:
    values = np.array([objective(guess, y)[0] for guess in guesses])
    if not np.isfinite(values).any():
        raise ValueError(
            "loss is not finite for any constant output that was tried, the mean of y among "
            "them. Check that it suits the range of y."
        )
    best = guesses[np.where(np.isfinite(values), values, np.inf).argmin()]
    # Outputs may be in the targets' units or, like logits, in none.
    for unit in (float(y.std(dtype=np.float64)) or 1.0, 1.0) * 2:
        best = _descend(objective, y, best, unit)
    return best


def _descend(objective: Any, y: np.ndarray, start: np.ndarray, unit: float) -> np.ndarray:
    from scipy.optimize import minimize

    first = float(objective(start, y)[0])
    size = abs(first) or 1.0

    def relative(offset: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = objective(start + unit * offset.reshape(start.shape), y)
        if not np.isfinite(value):
            return 1e6, np.zeros_like(offset)
        return float(value) / size, np.asarray(slope, np.float64).ravel() * unit / size

    options = {"maxfun": 100, "ftol": 1e-7}
    found = minimize(relative, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options)
    return start + unit * found.x.reshape(start.shape) if found.fun < first / size else start


@functools.partial(jax.jit, static_argnums=0)
def _loss_and_slope(loss: Keyed[Loss], constant: jax.Array, y: jax.Array) -> Any:
    def mean_loss(output: jax.Array) -> jax.Array:
        return row_losses(loss.value, jnp.broadcast_to(output, (len(y), *output.shape)), y).mean()

    return jax.value_and_grad(mean_loss)(constant)
