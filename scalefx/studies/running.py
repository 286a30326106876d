"""Sweeps every split under every optimiser and budget."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from scalefx.losses import Loss
from scalefx.models import Dense, ModelLike, Params
from scalefx.studies.dataset import Dataset
from scalefx.studies.preparation import Prepared
from scalefx.studies.settings import OPTIMIZERS, Code, Settings
from scalefx.studies.splits import SIDES, Split
from scalefx.sweeps import Grid
from scalefx.sweeps.arguments import checked_checkpoints, checked_targets
from scalefx.sweeps.driver import Sweep, start_compiling
from scalefx.sweeps.fingerprint import digest
from scalefx.sweeps.hardware import Hardware
from scalefx.sweeps.overlap import Overlap
from scalefx.sweeps.progress import progress_bar
from scalefx.sweeps.rates import LATTICE
from scalefx.sweeps.request import Arm, Request
from scalefx.sweeps.resume import claim, released_if_refused
from scalefx.training import inputs
from scalefx.training.loop import initial_state, tracing
from scalefx.training.survey import survey

_CHECKPOINTS = np.array([0.02, 0.05, 0.1, 0.2, 0.5, 1])  # of the steps


class Swept(NamedTuple):
    grids: dict[int, dict[str, list[Grid]]]  # by steps, optimiser and split
    target_scales: list[float]
    model: ModelLike
    loss: Loss


def sweep_splits(
    dataset: Dataset,
    splits: list[Split],
    settings: Settings,
    code: Code,
    hardware: Hardware,
    resume: Any,
    show_progress: bool | None,
) -> Swept:
    """Runs the study's sweeps. Split `k` trains with the study's seed + k."""
    grids: dict[int, dict[str, list[Grid]]] = {
        steps: {name: [] for name in settings.optimizers} for steps in settings.steps
    }
    scales = []

    def keep(steps: int, name: str, grid: Grid) -> None:
        _refuse_negative(grid)
        grids[steps][name].append(replace(grid, stats={}))
        progress.add(steps)

    folder = None if resume is None else claim(resume, _digests(dataset, splits, settings))
    with (
        released_if_refused(folder),
        progress_bar("compare", show_progress) as progress,
        Overlap() as queue,
    ):
        progress.expect(len(splits) * len(settings.optimizers) * sum(settings.steps))
        for index, split in enumerate(splits):
            prepared, seed = Prepared(dataset, split), (settings.seed + index) % 2**32
            requests = _requests(prepared, len(dataset.target.classes or ()), settings, code, seed)
            for request in requests.values() if index == 0 else ():
                with tracing(request.model, request.loss, request.optimizer):
                    start_compiling(request, hardware)
            params = _first_weights(next(iter(requests.values())), prepared.unseen)
            for part, ((steps, name), request) in enumerate(requests.items()):
                subfolder = None if resume is None else Path(resume, f"sweep-{index}-{part}")
                with tracing(request.model, request.loss, request.optimizer):
                    planned = Sweep(replace(request, params=params), hardware, subfolder)
                queue.add(planned, functools.partial(keep, steps, name))
            if prepared.target_stats is not None:
                scales.append(float(prepared.target_stats.scale))
            model, loss = request.model, request.loss
            del requests, request, planned  # or two splits' rows would be held at once
    return Swept(grids, scales, model, loss)


def _requests(
    prepared: Prepared, classes: int, settings: Settings, code: Code, seed: int
) -> dict[tuple[int, str], Request]:
    """By budget and optimiser, the sweeps of one split. They share its rows.

    Their `params` are only shapes, so that compiling need not wait for `_first_weights`.
    """
    rows = {name: prepared.under(name, each)[1] for name, each in settings.scalers.items()}
    model, loss = code.learner(classes, rows[settings.reference][: settings.batch_size])
    shape, *others = {x.shape[1:] for x in rows.values()}
    # A split that never trained on some rare category is narrower, and would compile again.
    # Columns of zeros that meet weights of zero widen it and change nothing.
    widens = isinstance(model, Dense) and len(shape) == 1 and not others
    for name in rows if widens and prepared.unseen else ():
        rows[name] = np.pad(rows[name], ((0, 0), (0, prepared.unseen)))

    def by_side(values: np.ndarray) -> dict[str, np.ndarray]:
        return {name: values[side] for name, side in zip(SIDES, prepared.sides, strict=True)}

    y = by_side(prepared.y)
    batch_size = inputs.checked_batch_size(settings.batch_size, len(y["train"]))
    with tracing(model, loss):
        arms = [
            Arm(None, x, survey(model, x["train"], batch_size, None))
            for x in map(by_side, rows.values())
        ]
        task, y = checked_targets(y, loss, arms[0].survey.outputs)
    return {
        (steps, name): Request(
            model=model,
            loss=loss,
            optimizer=(code.optimizers or OPTIMIZERS)[name],
            params=arms[0].survey.params if widens else None,
            task=task,
            names=tuple(rows),
            arms=arms,
            y=y,
            rates=LATTICE if settings.learning_rates is None else settings.learning_rates,
            searching=settings.learning_rates is None,
            seeds=np.array([seed]),
            checkpoints=checked_checkpoints(np.round(_CHECKPOINTS * steps).astype(int), steps),
            watched=("valid",),
            batch_size=batch_size,
            shuffle=True,
        )
        for steps in settings.steps
        for name in settings.optimizers
    }


def _first_weights(request: Request, unseen: int) -> Params:
    """What the seed draws for the columns that training saw, then zeros for the `unseen` ones."""
    if request.params is None:
        return None
    blank = np.zeros((1, len(request.params[0]["w"]) - unseen), inputs.float_dtype())
    state = _drawn(request.model, np.uint32(request.seeds[0]), blank, None)
    first, *rest = jax.device_get(state.params)
    return [first | {"w": np.pad(first["w"], ((0, unseen), (0, 0)))}, *rest]


_drawn = jax.jit(initial_state, static_argnums=0)


def _digests(dataset: Dataset, splits: list[Split], settings: Settings) -> dict[str, str]:
    """What tells one study's folder from another's. Each sweep then checks its rows and code."""
    return {
        "table": dataset.digest(),
        "seed": digest(settings.seed),
        "choice of splits": digest([split.sides for split in splits]),
        "choice of scalers": digest(tuple(settings.scalers)),
        "choice of optimizers": digest(settings.optimizers),
        "number of steps": digest(settings.steps),
        "batch_size": digest(settings.batch_size),
        "choice of learning_rates": digest(settings.learning_rates),
        "reference": digest(settings.reference),
    }


def _refuse_negative(grid: Grid) -> None:
    if grid.baseline_loss < 0 or (grid.mean_loss < -1e-6 * grid.baseline_loss).any():
        raise ValueError(
            "loss went below zero, so ratios of losses would mean nothing. Add the constant "
            "that makes a perfect prediction cost zero."
        )
