"""`compare`: checks the call, splits the rows, sweeps each split and judges the results."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import jax
import numpy as np

from scalefx.base.tables import as_name, read_columns
from scalefx.losses import Loss
from scalefx.models import ModelLike
from scalefx.scalers import Scaler
from scalefx.studies import settings as defaults
from scalefx.studies import splits as splitting
from scalefx.studies import units
from scalefx.studies.dataset import (
    Dataset,
    Roles,
    as_names,
    as_table,
    is_name,
    read_beside,
    read_dataset,
)
from scalefx.studies.results import judge
from scalefx.studies.running import Swept, sweep_splits
from scalefx.studies.settings import Code, Settings
from scalefx.studies.splits import Split
from scalefx.studies.study import Study, features_and_target
from scalefx.studies.target import TaskName
from scalefx.sweeps import arguments as checks
from scalefx.sweeps.hardware import find_hardware, host_memory, refuse_beyond
from scalefx.sweeps.rates import LATTICE
from scalefx.sweeps.request import Optimizer
from scalefx.training import inputs

_RUN_BYTES = 200


def compare(
    data: Any,
    target: Any = None,
    *,
    task: TaskName | None = None,
    drop: Any = (),
    categorical: Any = (),
    splits: int | Iterable[Sequence[Any]] = 10,
    groups: Any = None,
    ordered: bool = False,
    scalers: Mapping[str, Scaler] | None = None,
    reference: str | None = None,
    optimizers: Mapping[str, Optimizer] | None = None,
    model: ModelLike | None = None,
    loss: Loss | None = None,
    steps: int | Sequence[int] = 1000,
    batch_size: int | None = 64,
    learning_rates: Sequence[float] | np.ndarray | Literal["auto"] = "auto",
    seed: int = 0,
    devices: Sequence[jax.Device] | None = None,
    max_memory: float | None = None,
    resume: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Study:
    """Finds out whether the choice of scaler matters on a table, and returns the `Study`.

    Each split is prepared from its training rows, chooses its rates on its validation rows and
    reports on its test rows.

    Args:
        data: a table, an array of rows, or a pair `(x, y)`.
        target: a column's name, or one value for each row. Rows without one are left out.
        task: "classification" or "regression", where the target does not make that plain.
        drop: columns to leave out.
        categorical: columns to one-hot encode, besides text and booleans.
        splits: how many to draw, or a list of `(train, valid, test)` row positions. Pairs
            `(train, test)` give up a quarter of their training rows for validation.
        groups: a column's name, or a label for each row. A group stays on one side.
        ordered: whether the rows are in time order, so that each split must test on later ones.
        scalers: unfitted scalers by name, for the numeric columns once their gaps are filled.
            By default raw, center, standard, minmax, robust, quantile (normal) and whiten.
        reference: the name of the scaler to compare the others with; standard by default.
        optimizers: functions from a rate to an optax transformation, by name; SGD and Adam.
        model: `mlp([32])` by default. A built-in model is given the outputs that classes need.
        loss: squared error on the standardised target, or cross-entropy, by default.
        steps: the updates in each run, or a list of such budgets.
        batch_size: rows in each update; None for all of them.
        learning_rates: the rates, or "auto" to search round each scaler's best.
        seed: fixes the splits, the initial weights and the batch orders.
        devices: as in `sweep`.
        max_memory: as in `sweep`.
        resume: a folder that keeps the work as it goes, so the same call can take it up again.
        progress: whether to show a bar; by default, on a terminal or in a notebook.

    >>> import numpy as np, optax, scalefx as sfx
    >>> year = np.linspace(1900, 2000, 100)
    >>> study = sfx.compare({"year": year, "level": year / 7 + np.sin(year)}, target="level",
    ...                     scalers={"raw": sfx.identity(), "standard": sfx.standard()},
    ...                     optimizers={"sgd": optax.sgd}, model=sfx.linear(), splits=3)
    >>> study.results["sgd"]["raw"].verdict
    'failed'
    """
    x, y = features_and_target(data, target)
    if y is None:
        raise ValueError('Say what to predict: compare(table, target="name") or compare(x, y).')
    scalers = checks.checked_scalers(defaults.SCALERS if scalers is None else scalers)
    optimizers = None if optimizers is None else defaults.checked_optimizers(optimizers)
    is_built_in = (optimizers or {}).items() <= defaults.OPTIMIZERS.items()
    code = Code(model, loss, None if is_built_in else optimizers)
    is_auto = isinstance(learning_rates, str) and learning_rates == "auto"
    roles = Roles(
        as_name(y) if is_name(y) else None,
        task,
        as_names("drop", drop),
        as_names("categorical", categorical),
        as_name(groups) if is_name(groups) else None,
    )
    dataset = read_dataset(x, y, roles)
    is_count = not isinstance(splits, Iterable)
    drawn = "ordered" if ordered else "stratified" if dataset.target.classes else "random"
    settings = Settings(
        roles=roles,
        scalers=scalers,
        reference=defaults.checked_reference(reference, scalers),
        model="",
        loss="",
        optimizers=tuple(optimizers or defaults.OPTIMIZERS),
        custom=code.custom,
        steps=defaults.checked_budgets(steps),
        batch_size=None if batch_size is None else inputs.whole_number("batch_size", batch_size, 1),
        learning_rates=None if is_auto else np.unique(checks.checked_rates(learning_rates)),
        splitting=drawn if is_count else "given",
        grouped=groups is not None,
        seed=inputs.whole_number("seed", seed, 0, inputs.MAX_SEED),
    )
    count = inputs.whole_number("splits", splits, 1) if is_count else 1
    _refuse_oversize(dataset, settings, count)
    twins = units.twin_labels(dataset)
    labels = None if groups is None else _group_labels(x, groups, dataset)
    splits = splits if is_count else splitting.in_row_order(splits, x)
    chosen = _splits(dataset, twins, labels, splits, bool(ordered), settings.seed)
    hardware = find_hardware(devices, max_memory, None)
    swept = sweep_splits(dataset, chosen, settings, code, hardware, resume, progress)
    study = _conclude(dataset, chosen, settings, swept, len(twins) - int(twins.max()) - 1)
    return study.holding(dataset, code)


def _group_labels(x: Any, groups: Any, dataset: Dataset) -> np.ndarray:
    if is_name(groups):
        (column,) = read_columns(as_table(x)[0], [as_name(groups)]).values()
    else:
        column = read_beside("groups", groups, x, dataset.total)
    return units.group_labels(column.take(dataset.positions))


def _splits(
    dataset: Dataset,
    twins: np.ndarray,
    groups: np.ndarray | None,
    splits: Any,
    ordered: bool,
    seed: int,
) -> list[Split]:
    for name, column in dataset.numbers.items() if ordered else ():
        changes = np.diff(column.values) if column.clock else np.zeros(1)
        if (changes < 0).any() and not (changes > 0).any():
            raise ValueError(f"Column {name!r} runs backwards in time; put the oldest rows first.")
    together = twins if groups is None else units.joined(twins, groups)
    strata = dataset.target.values if dataset.target.classes else np.zeros(len(twins), int)
    if isinstance(splits, Iterable):
        return splitting.given_splits(splits, dataset, together, strata, ordered, seed)
    if ordered:
        return splitting.ordered_splits(twins, groups, splits)
    return splitting.random_splits(together, strata, splits, seed)


def _refuse_oversize(dataset: Dataset, settings: Settings, splits: int) -> None:
    rows, scalers = len(dataset.positions), len(settings.scalers)
    width = len(dataset.numbers) + dataset.indicators
    rates = LATTICE if settings.learning_rates is None else settings.learning_rates
    runs = scalers * len(rates) * len(settings.optimizers) * len(settings.steps)
    prepared = rows * width * (scalers + 6) * inputs.float_dtype().itemsize  # with working copies
    refuse_beyond(
        host_memory(),
        prepared + splits * (12 * rows + _RUN_BYTES * runs),
        f"{splits:,} splits of {rows:,} rows by {width:,} columns under {scalers} scalers",
        "Lower splits=, pass fewer rows or scalers, or drop= columns with many categories.",
    )


def _conclude(
    dataset: Dataset, splits: list[Split], settings: Settings, swept: Swept, repeated_rows: int
) -> Study:
    classes = dataset.target.classes
    scales = None if classes else tuple(swept.target_scales)
    comparisons = max(1, len(settings.scalers) - 1) * len(settings.optimizers) * len(settings.steps)
    pairing = splits, scales, settings.reference, comparisons
    some_grids = swept.grids[settings.steps[0]][settings.optimizers[0]]
    return Study(
        budgets={
            steps: {name: judge(grids, *pairing) for name, grids in by_optimizer.items()}
            for steps, by_optimizer in swept.grids.items()
        },
        grids=swept.grids,
        baseline_loss=float(np.mean(np.array([grid.test_baseline for grid in some_grids]))),
        baseline_metric=float(np.mean([_constant_metric(dataset, split) for split in splits])),
        comparisons=comparisons,
        classes=classes,
        target_scales=scales,
        columns=dataset.readings,
        rows=len(dataset.positions),
        rows_without_target=dataset.total - len(dataset.positions),
        repeated_rows=repeated_rows,
        splits=tuple(split.mapped(dataset.positions) for split in splits),
        seeds=tuple(int(grid.seeds[0]) for grid in some_grids),
        settings=dataclasses.replace(
            settings, model=defaults.describe(swept.model), loss=defaults.describe(swept.loss)
        ),
        versions=defaults.versions(),
        device=some_grids[0].device,
        data_digest=dataset.digest(),
    )


def _constant_metric(dataset: Dataset, split: Split) -> float:
    """The test accuracy of training's commonest class, or the test RMSE of training's mean."""
    train, _, test = (dataset.target.values[side] for side in split.sides)
    if dataset.target.classes:
        return float(np.mean(test == np.bincount(train).argmax()))
    return float(np.hypot.reduce(test - train.mean(), initial=0) / np.sqrt(len(test)))
