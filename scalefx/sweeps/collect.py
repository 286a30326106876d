"""Turns the runs' summed scores into a grid, and judges each run."""

from typing import Any

import numpy as np
import optax

from scalefx.diagnostics.curvature import least_squares_stable_rate
from scalefx.models import Dense
from scalefx.sweeps.grid import Grid
from scalefx.sweeps.request import Request
from scalefx.sweeps.scoring import named_metrics
from scalefx.training.targets import SQUARED

FAR_ABOVE = 10  # times the first loss
NO_BETTER = 1e-3  # of the constant predictor's loss: a network with dead units ends this close


def collect(
    request: Request,
    scores: np.ndarray,
    asked: np.ndarray,
    baselines: dict[str, float],
    device: str,
) -> Grid:
    """The grid over all of the request's rates."""
    fields: dict[str, Any] = {}
    for position, (split, y) in enumerate(request.y.items()):
        curves = scores[:, :, :, position, :, 0].astype(np.float64) / len(y)
        loss = curves[..., -1].copy()
        metric = scores[:, :, :, position, -1, 1].astype(np.float64) / len(y)
        fields |= {f"{split}_loss": loss, f"{split}_baseline": baselines[split]}
        if split == "train":
            first_loss = curves[..., 0]
        elif split == "valid":
            _refuse_overflow(request, np.isfinite(first_loss) & ~np.isfinite(curves[..., 0]))
        if split in request.watched:
            fields[f"{split}_curves"] = curves
        for name, values in named_metrics(request.loss, request.task, loss, metric):
            fields[f"{split}_{name}"] = values
    status = _status(first_loss, fields["train_loss"], fields.get("valid_loss"), baselines["train"])
    return Grid(
        scalers=request.names,
        learning_rates=request.rates,
        seeds=request.seeds,
        checkpoints=request.checkpoints,
        stats={name: arm.stats for name, arm in zip(request.names, request.arms, strict=True)},
        status=np.where(asked, status, "unrun"),
        batch_size=request.batch_size,
        device=device,
        **fields,
    )


def _refuse_overflow(request: Request, overflowed: np.ndarray) -> None:
    """A loss that only the validation rows make infinite, before any update, is not divergence."""
    for name, arm, runs in zip(request.names, request.arms, overflowed, strict=True):
        if runs.any():
            sizes = abs(arm.x["valid"]).reshape(len(arm.x["valid"]), -1)
            row, column = np.unravel_index(sizes.argmax(), sizes.shape)
            raise ValueError(
                f"The loss on valid is not finite before training, under scaler {name!r}. Its "
                f"largest input there is {sizes.max():.3g}, in row {row}, column {column}, and its "
                f"largest target {abs(request.y['valid']).max():.3g}. Correct or drop that row."
            )


def _status(
    first: np.ndarray, last: np.ndarray, valid: np.ndarray | None, baseline: float
) -> np.ndarray:
    margin = NO_BETTER * abs(baseline)
    with np.errstate(invalid="ignore"):
        # The margin keeps rounding noise, round a start that was already perfect, from counting.
        blown_up = last - first > (FAR_ABOVE - 1) * np.maximum(abs(first), margin)
    finite = np.isfinite(last) & np.isfinite(last if valid is None else valid)
    return np.select([blown_up | ~finite, last >= baseline - margin], ["diverged", "stalled"], "ok")


def stable_rates(request: Request) -> np.ndarray | None:
    """Each scaler's stability edge, for full-batch gradient descent on least squares only."""
    model = request.model
    is_least_squares = isinstance(model, Dense) and not model.hidden and request.loss in SQUARED
    if not (is_least_squares and request.optimizer is optax.sgd and request.batch_size is None):
        return None
    outputs = request.arms[0].survey.outputs[0]
    return np.array([least_squares_stable_rate(arm.x["train"], outputs) for arm in request.arms])
