"""Sweeps every split under every optimiser and budget."""

import dataclasses
import functools
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from scalefx.losses import Loss
from scalefx.models import Dense, ModelLike, Params
from scalefx.scalers import Scaler, Stats
from scalefx.studies.dataset import Dataset
from scalefx.studies.preparation import Prepared
from scalefx.studies.settings import OPTIMIZERS, Code, Settings
from scalefx.studies.splits import SIDES, Split
from scalefx.sweeps import Grid
from scalefx.sweeps.arguments import checked_request
from scalefx.sweeps.driver import Sweep
from scalefx.sweeps.fingerprint import digest
from scalefx.sweeps.hardware import Hardware
from scalefx.sweeps.overlap import Overlap
from scalefx.sweeps.progress import progress_bar
from scalefx.sweeps.resume import claim, released_if_refused
from scalefx.training import inputs
from scalefx.training.loop import initial_state, tracing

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
    classes, optimizers = dataset.target.classes, code.optimizers or OPTIMIZERS
    rates = "auto" if settings.learning_rates is None else settings.learning_rates
    grids: dict[int, dict[str, list[Grid]]] = {
        steps: {name: [] for name in settings.optimizers} for steps in settings.steps
    }
    scales = []

    def keep(steps: int, name: str, grid: Grid) -> None:
        _refuse_negative(grid)
        grids[steps][name].append(dataclasses.replace(grid, stats={}))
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
            rows = {name: prepared.under(name, each)[1] for name, each in settings.scalers.items()}
            sample = rows[settings.reference][: settings.batch_size]
            model, loss = code.learner(len(classes or ()), sample)
            shared = _arguments(prepared, rows, model, loss, seed)
            for part, (steps, name) in enumerate(itertools.product(grids, settings.optimizers)):
                subfolder = None if resume is None else Path(resume, f"sweep-{index}-{part}")
                with tracing(model, loss, optimizers[name]):
                    request = checked_request(
                        optimizer=optimizers[name],
                        learning_rates=rates,
                        steps=steps,
                        batch_size=settings.batch_size,
                        checkpoints=np.round(_CHECKPOINTS * steps).astype(int).tolist(),
                        **shared,
                    )
                    planned = Sweep(request, hardware, subfolder)
                queue.add(planned, functools.partial(keep, steps, name))
            if prepared.target_stats is not None:
                scales.append(float(prepared.target_stats.scale))
            del rows, shared, sample, request, planned  # or two splits' rows would be held at once
    return Swept(grids, scales, model, loss)


@dataclasses.dataclass(frozen=True, eq=False)
class _Lookup(Scaler, Stats):
    """Stands in for a scaler, so that rows are scaled once for all optimisers and budgets.

    It takes a run of row numbers and gives those finished rows.
    """

    rows: np.ndarray

    def fit(self, x: Any, weights: Any = None) -> "_Lookup":
        return self

    def apply_to(self, x: Any) -> np.ndarray:
        return self.rows[x[0] : x[-1] + 1]


def _arguments(
    prepared: Prepared, rows: dict[str, np.ndarray], model: ModelLike, loss: Loss, seed: int
) -> dict[str, Any]:
    """What the sweeps of one split share."""
    sides = ((side, prepared.y[side]) for side in prepared.sides)
    splits = dict(zip(SIDES, sides, strict=True))
    shared = {"model": model, "loss": loss, "splits": splits, "shuffle": True}
    (shape, *others), params = {x.shape[1:] for x in rows.values()}, None
    if isinstance(model, Dense) and len(shape) == 1 and not others:
        # A split that never trained on some rare category is narrower, and would compile again.
        # Columns of zeros that meet weights of zero widen it and change nothing.
        params = _widened(_first_weights(model, shape[0], seed), prepared.unseen)
        for name in rows if prepared.unseen else ():
            rows[name] = np.pad(rows[name], ((0, 0), (0, prepared.unseen)))
    scalers = {name: _Lookup(x) for name, x in rows.items()}
    return shared | {"scalers": scalers, "seeds": [seed], "params": params, "train_curves": False}


def _first_weights(model: Dense, width: int, seed: int) -> Params:
    blank = np.zeros((1, width), inputs.float_dtype())
    return jax.device_get(_drawn(model, np.uint32(seed), blank, None).params)


_drawn = jax.jit(initial_state, static_argnums=0)


def _widened(params: Params, columns: int) -> Params:
    first, *rest = params
    return [first | {"w": np.pad(first["w"], ((0, columns), (0, 0)))}, *rest]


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
