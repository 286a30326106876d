"""Checks a sweep's arguments, scales its rows, and makes a `Request` of them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from scalefx.base.checks import listing
from scalefx.base.tables import column_names, is_table
from scalefx.losses import Loss
from scalefx.models import ModelLike, Params
from scalefx.scalers import Scaler, apply, identity, standard
from scalefx.sweeps.hardware import host_memory, refuse_beyond
from scalefx.sweeps.rates import LATTICE
from scalefx.sweeps.request import Arm, Optimizer, Request
from scalefx.training import inputs
from scalefx.training.survey import survey
from scalefx.training.targets import Task, as_targets, task_of

ARGUMENTS = {"train": "data", "valid": "valid", "test": "test"}


def checked_request(
    model: ModelLike,
    loss: Loss,
    splits: dict[str, Any],
    *,
    scalers: Mapping[str, Scaler] | None,
    learning_rates: Any,
    optimizer: Optimizer,
    steps: int,
    batch_size: int | None,
    shuffle: bool,
    seeds: int | Sequence[int],
    checkpoints: int | Sequence[int],
    train_curves: bool,
    params: Params,
) -> Request:
    """The arguments are those of `sweep`. It traces the model, so call it under `tracing`."""
    scalers, optimizer = checked_scalers(scalers), checked_optimizer(optimizer)
    searching = isinstance(learning_rates, str) and learning_rates == "auto"
    rates = LATTICE if searching else checked_rates(learning_rates)
    seeds = checked_seeds(seeds)
    steps = inputs.whole_number("steps", steps, 1, inputs.MAX_STEPS)
    x, y = _splits(splits)
    stops = min(checkpoints, steps) if isinstance(checkpoints, int) else np.size(checkpoints)
    _refuse_oversize(x, y, len(scalers), len(rates) * len(seeds), int(stops))
    scored_steps = checked_checkpoints(checkpoints, steps)
    batch_size = inputs.checked_batch_size(batch_size, len(y["train"]))
    arms = []
    for name, scaler in scalers.items():
        stats, rows = scaled(name, scaler, x)
        arms.append(Arm(stats, rows, survey(model, rows["train"], batch_size, params)))
    task, y = checked_targets(y, loss, arms[0].survey.outputs)
    watched = ("train", "valid") if train_curves else ("valid",)
    return Request(
        model=model,
        loss=loss,
        optimizer=optimizer,
        params=params,
        task=task,
        names=tuple(scalers),
        arms=arms,
        y=y,
        rates=rates,
        searching=searching,
        seeds=np.array(seeds),
        checkpoints=scored_steps,
        watched=watched if "valid" in y else ("train",),
        batch_size=batch_size,
        shuffle=bool(shuffle),
    )


def checked_scalers(scalers: Any) -> dict[str, Scaler]:
    if scalers is None:
        return {"raw": identity(), "standard": standard()}
    if not isinstance(scalers, Mapping) or not scalers:
        raise ValueError(
            f"scalers must be a dict of at least one name and scaler, got {scalers!r}; for "
            'example {"raw": identity(), "standard": standard()}.'
        )
    for name, scaler in scalers.items():
        if not isinstance(name, str) or not isinstance(scaler, Scaler):
            raise ValueError(
                f"scalers[{name!r}] must have text as its name and an unfitted scaler, such as "
                f"standard(), as its value, got a {type(scaler).__name__}. "
                "The sweep fits each scaler itself, on the training rows."
            )
    return dict(scalers)


def checked_optimizer(optimizer: Any) -> Optimizer:
    if hasattr(optimizer, "update") or not callable(optimizer):
        raise ValueError(
            "optimizer must be a function of the learning rate, because the sweep supplies each "
            "rate: pass optax.adam, not optax.adam(0.01), or lambda rate: optax.sgd(rate, 0.9)."
        )
    return optimizer


def checked_rates(learning_rates: Any) -> np.ndarray:
    rates = np.atleast_1d(learning_rates)
    if rates.ndim != 1 or not len(rates) or rates.dtype.kind not in "fiu":
        raise ValueError(
            f'learning_rates must be "auto" or a flat, non-empty list of numbers, got '
            f"{learning_rates!r}; for example np.logspace(-6, 0, 13)."
        )
    # Through text, a float32 0.1 is labelled 0.1 and not 0.10000000149.
    rates = (rates.astype(str) if rates.dtype.itemsize < 8 else rates).astype(np.float64)
    limits = np.finfo(inputs.float_dtype())
    wrong = ~((rates >= float(limits.tiny)) & (rates <= float(limits.max)))
    if wrong.any():
        raise ValueError(
            f"learning_rates must be positive and within {limits.dtype}'s range, got "
            f"{listing(rates[wrong].tolist())}; leave those out."
        )
    return rates


def checked_seeds(seeds: Any) -> Sequence[int]:
    if np.ndim(seeds) == 0:
        return range(inputs.whole_number("seeds", seeds, 1, inputs.MAX_SEED))
    if isinstance(seeds, jax.Array) and seeds.dtype == np.uint32:
        raise ValueError("seeds must be a count or a list of whole numbers, not a JAX key.")
    given = np.asarray(seeds, object).tolist()
    chosen = [inputs.whole_number("Each of seeds", seed, 0, inputs.MAX_SEED) for seed in given]
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError(f"seeds must be a count or a list of different seeds, got {seeds!r}.")
    return chosen


def checked_checkpoints(checkpoints: Any, steps: int) -> np.ndarray:
    """The steps at which runs are scored, always with the first and the last."""
    if np.ndim(checkpoints) == 0:
        count = min(inputs.whole_number("checkpoints", checkpoints, 1), steps)
        return np.arange(count + 1) * steps // count
    chosen = [inputs.whole_number("Each of checkpoints", step, 0, steps) for step in checkpoints]
    return np.unique([0, *chosen, steps])


def checked_targets(
    y: dict[str, np.ndarray], loss: Loss, outputs: tuple[int, ...]
) -> tuple[Task, dict[str, np.ndarray]]:
    """The task that the training targets pose, and each split's targets as the loss takes them."""
    task = task_of(loss, outputs, y["train"])
    return task, {split: as_targets(ARGUMENTS[split], y[split], loss, outputs, task) for split in y}


def scaled(name: str, scaler: Scaler, x: Mapping[str, Any]) -> tuple[Any, dict[str, np.ndarray]]:
    """Fits on the training rows, then scales every split on the host, where no digit is lost."""
    stats: Any = None
    rows = {}
    for split, raw in x.items():
        subject = f"x in {ARGUMENTS[split]}, under scaler {name!r},"
        try:
            stats = scaler.fit(raw) if split == "train" else stats
            values = apply(stats, raw)
        except ValueError as error:
            raise ValueError(f"{subject} cannot be scaled. {error}") from error
        rows[split] = inputs.as_features(subject, values, getattr(stats, "output_names", None))
        if rows[split].shape[1:] != rows["train"].shape[1:]:
            raise ValueError(
                f"{subject} has rows of shape {rows[split].shape[1:]} but the training rows have "
                f"shape {rows['train'].shape[1:]}; give both the same columns."
            )
    return stats, rows


def _splits(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The features and the targets of each split that was given."""
    x: dict[str, Any] = {}
    y: dict[str, np.ndarray] = {}
    for split, data in given.items():
        if data is None and split != "train":
            continue
        x[split], targets = inputs.unpack(ARGUMENTS[split], data, given["train"] if y else None)
        row = y.get("train", targets).shape[1:]
        if math.prod(row) != math.prod(targets.shape[1:]):
            raise ValueError(
                f"y in {split} has shape {targets.shape} but y in data has shape "
                f"{y['train'].shape}; give both the same columns."
            )
        y[split] = targets.reshape(len(targets), *row)
    return x, y


def _refuse_oversize(
    x: dict[str, Any], y: dict[str, np.ndarray], scalers: int, runs_each: int, checkpoints: int
) -> None:
    train, runs = x["train"], scalers * runs_each
    width = len(column_names(train)) if is_table(train) else math.prod(np.shape(train)[1:])
    values = (scalers + 1) * width * sum(map(len, y.values()))
    results = runs * (200 + 24 * len(y) * (checkpoints + 2))  # bytes, with working copies
    refuse_beyond(
        host_memory(),
        results + values * inputs.float_dtype().itemsize,
        f"The results of {runs:,} runs and the rows under {scalers} scalers",
        "Lower the number of seeds, learning_rates, checkpoints, scalers or rows.",
    )
