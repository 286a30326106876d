"""`sweep`: checks the call, scales the rows, runs the runs and collects the grid."""

import dataclasses
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import jax
import numpy as np
import optax

from scalefx.base.tables import column_names, is_table
from scalefx.losses import Loss
from scalefx.models import ModelLike, Params
from scalefx.scalers import Scaler, identity, standard
from scalefx.sweeps import hosts, rates
from scalefx.sweeps import request as checks
from scalefx.sweeps.baseline import constant_losses
from scalefx.sweeps.collect import collect, stable_rates
from scalefx.sweeps.fingerprint import fingerprint
from scalefx.sweeps.grid import Grid
from scalefx.sweeps.hardware import Hardware, Plan, find_hardware, host_memory, refuse_beyond
from scalefx.sweeps.progress import progress_bar
from scalefx.sweeps.request import ARGUMENTS, Arm, Optimizer, Request
from scalefx.sweeps.resume import claimed
from scalefx.sweeps.runner import Runner
from scalefx.training import inputs
from scalefx.training.loop import tracing
from scalefx.training.survey import survey
from scalefx.training.targets import as_targets, task_of


def sweep(
    model: ModelLike,
    loss: Loss,
    data: tuple[Any, Any],
    *,
    valid: tuple[Any, Any] | None = None,
    test: tuple[Any, Any] | None = None,
    scalers: Mapping[str, Scaler] | None = None,
    learning_rates: Sequence[float] | np.ndarray | Literal["auto"] = "auto",
    optimizer: Optimizer = optax.sgd,
    steps: int = 1000,
    batch_size: int | None = None,
    shuffle: bool = True,
    seeds: int | Sequence[int] = 1,
    checkpoints: int | Sequence[int] = 10,
    train_curves: bool = False,
    params: Params = None,
    devices: Sequence[jax.Device] | None = None,
    max_memory: float | None = None,
    plan: Plan | None = None,
    resume: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Grid:
    """Trains `model` for every scaler, learning rate and seed, and returns the `Grid`.

    Args:
        model: anything with `init(key, x)` and `apply(params, x)`, or a `StatefulModel`.
        loss: `loss(outputs, targets)`, giving one value for each row.
        data: the raw training rows `(x, y)`, to which alone the scalers are fitted.
        valid: raw rows on which curves are drawn and the best rate is chosen.
        test: raw rows that are scored at the end and affect no choice.
        scalers: unfitted scalers by name; raw and standard by default.
        learning_rates: the rates, or "auto" to search round each scaler's best.
        optimizer: a function from a rate to an optax transformation, such as `optax.adam`.
        steps: the number of updates in each run.
        batch_size: rows in each update; all of them by default.
        shuffle: whether each epoch takes the rows in a new order.
        seeds: a count or a list. `train(..., seed=k)` reruns any cell of seed `k`.
        checkpoints: how many times to score after step 0, or at which steps.
        train_curves: whether to draw curves on the training rows as well as on `valid`.
        params: weights for every run to start from, in place of drawn ones.
        devices: the devices to use; all, of every process, by default.
        max_memory: the bytes to plan for on each device, in place of what it has.
        plan: "tiled" (small tiles on a thread a core; the default on CPUs) or "wide" (as many
            runs at once as fit; the default on accelerators).
        resume: a folder that keeps the work as it goes, so the same call can take it up again.
        progress: whether to show a bar; by default, on a terminal or in a notebook.

    >>> import numpy as np, scalefx as sfx
    >>> x = np.linspace(1000, 2000, 50)
    >>> grid = sfx.sweep(sfx.linear(), sfx.squared_error, (x, x / 100),
    ...                  learning_rates=[0.01, 0.1], steps=200)
    >>> grid.status[:, :, 0].tolist()
    [['diverged', 'diverged'], ['ok', 'ok']]
    """
    scalers = {"raw": identity(), "standard": standard()} if scalers is None else scalers
    scalers, optimizer = checks.checked_scalers(scalers), checks.checked_optimizer(optimizer)
    searching = isinstance(learning_rates, str) and learning_rates == "auto"
    all_rates = rates.LATTICE if searching else checks.checked_rates(learning_rates)
    all_seeds = checks.checked_seeds(seeds)
    steps = inputs.whole_number("steps", steps, 1, inputs.MAX_STEPS)
    x, y = _splits({"train": data, "valid": valid, "test": test})
    stops = min(checkpoints, steps) if isinstance(checkpoints, int) else np.size(checkpoints)
    _refuse_oversize(x, y, len(scalers), len(all_rates) * len(all_seeds), int(stops))
    scored_steps = checks.checked_checkpoints(checkpoints, steps)
    batch_size = inputs.checked_batch_size(batch_size, len(y["train"]))
    hardware = find_hardware(devices, max_memory, plan)

    with tracing(model, loss, optimizer):
        arms = []
        for name, scaler in scalers.items():
            stats, rows = checks.scaled(name, scaler, x)
            arms.append(Arm(stats, rows, survey(model, rows["train"], batch_size, params)))
        outputs = arms[0].survey.outputs
        task = task_of(loss, outputs, y["train"])
        watched = ("train", "valid") if train_curves else ("valid",)
        request = Request(
            model=model,
            loss=loss,
            optimizer=optimizer,
            params=params,
            task=task,
            names=tuple(scalers),
            arms=arms,
            y={split: as_targets(ARGUMENTS[split], y[split], loss, outputs, task) for split in y},
            rates=all_rates,
            searching=searching,
            seeds=np.array(all_seeds),
            checkpoints=scored_steps,
            watched=watched if "valid" in y else ("train",),
            batch_size=batch_size,
            shuffle=bool(shuffle),
        )
        grid = _run(request, hardware, resume, progress)
    return dataclasses.replace(grid, stable_rates=stable_rates(request))


def _run(request: Request, hardware: Hardware, resume: Any, show_progress: bool | None) -> Grid:
    is_shared = hosts.is_shared(hardware.hosts)
    digests = fingerprint(request) if resume is not None or is_shared else {}
    if is_shared:
        hosts.check_agreement(digests)
    outputs = request.arms[0].survey.outputs
    baselines = constant_losses(request.loss, request.task, outputs, request.y)
    with claimed(resume, digests) as folder, progress_bar("sweep", show_progress) as progress:
        runner = Runner(request, hardware, folder, progress)

        def run(wanted: np.ndarray) -> Grid:
            runner.run(wanted)
            return collect(request, runner.scores, runner.asked, baselines, hardware.description)

        if not request.searching:
            return run(np.ones((len(request.arms), len(request.rates)), bool))
        grid = run(rates.first_wave(request))
        while (wanted := rates.next_wave(grid)).any():
            grid = run(wanted)
        return rates.trimmed(grid)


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
