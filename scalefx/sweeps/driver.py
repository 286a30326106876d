"""`sweep`: compiles for a request, runs its waves of runs and collects the grid."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import jax
import numpy as np
import optax

from scalefx.losses import Loss
from scalefx.models import ModelLike, Params
from scalefx.scalers import Scaler
from scalefx.sweeps import hosts, rates
from scalefx.sweeps.arguments import checked_request
from scalefx.sweeps.baseline import constant_losses
from scalefx.sweeps.collect import collect, stable_rates
from scalefx.sweeps.fingerprint import fingerprint
from scalefx.sweeps.grid import Grid
from scalefx.sweeps.hardware import Hardware, Plan, find_hardware
from scalefx.sweeps.planning import Planner
from scalefx.sweeps.progress import progress_bar
from scalefx.sweeps.request import Optimizer, Request
from scalefx.sweeps.resume import claim, released_if_refused
from scalefx.sweeps.runner import Runner
from scalefx.training.loop import tracing
from scalefx.training.survey import bytes_of

_SMALL = 0.01  # of the memory: a sweep that may run beside others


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
    hardware = find_hardware(devices, max_memory, plan)
    with tracing(model, loss, optimizer):
        request = checked_request(
            model,
            loss,
            {"train": data, "valid": valid, "test": test},
            scalers=scalers,
            learning_rates=learning_rates,
            optimizer=optimizer,
            steps=steps,
            batch_size=batch_size,
            shuffle=shuffle,
            seeds=seeds,
            checkpoints=checkpoints,
            train_curves=train_curves,
            params=params,
        )
        planned = Sweep(request, hardware, resume)
    return planned.run(progress)


def start_compiling(request: Request, hardware: Hardware) -> None:
    """Traces a sweep that is yet to come, whose code then compiles in the background."""
    Planner(request, hardware, rates.first_wave(request)).abandon()


class Sweep:
    """A sweep with all its code traced and compiled, so that any thread can run it."""

    def __init__(self, request: Request, hardware: Hardware, resume: Any) -> None:
        self._request, self._hardware = request, hardware
        is_shared = hosts.is_shared(hardware.hosts)
        digests = fingerprint(request) if resume is not None or is_shared else {}
        if is_shared:
            hosts.check_agreement(digests)
        outputs = request.arms[0].survey.outputs
        self._baselines = constant_losses(request.loss, request.task, outputs, request.y)
        self._first_wave = rates.first_wave(request)
        self._folder = claim(resume, digests)  # a wrong folder is refused before compiling
        with released_if_refused(self._folder):
            self._runner = Runner(request, hardware, self._folder, self._first_wave)
            peak_bytes = self._runner.planner.fit_to_memory()
        needs = peak_bytes + bytes_of([arm.x for arm in request.arms])
        self.is_small = hardware.on_cpu and not is_shared and needs < _SMALL * hardware.memory

    def run(self, show_progress: bool | None) -> Grid:
        request, runner, device = self._request, self._runner, self._hardware.description
        with released_if_refused(self._folder), progress_bar("sweep", show_progress) as progress:
            wanted = self._first_wave
            while wanted.any():
                runner.run(wanted, progress)
                grid = collect(request, runner.scores, runner.asked, self._baselines, device)
                if not request.searching:
                    break
                wanted = rates.next_wave(grid)
        grid = rates.trimmed(grid) if request.searching else grid
        return dataclasses.replace(grid, stable_rates=stable_rates(request))

    def interrupt(self) -> None:
        """Ends a `run` that is under way in another thread."""
        self._runner.interrupted.set()
