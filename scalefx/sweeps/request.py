"""A sweep's arguments, checked, and its rows, scaled by stats from the training rows alone."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from scalefx.losses import Loss
from scalefx.models import ModelLike, Params
from scalefx.training.survey import Survey
from scalefx.training.targets import Task

Optimizer = Callable[[Any], optax.GradientTransformation]

# A run is a row of three indices.
SCALER, RATE, SEED = range(3)
_LOOKS = np.array([128, 64, 32, 16])  # parts of the steps: most runs that blow up do so early


class Arm(NamedTuple):
    """One scaler's stats, the rows of each split under it, and the model's size on those."""

    stats: Any
    x: dict[str, np.ndarray]
    survey: Survey


class Schedule(NamedTuple):
    """Where a run stops: once for each score, and at early looks for tiles that have died."""

    steps: np.ndarray  # of each stop, in order
    stops: np.ndarray  # of each score, as are the split and the checkpoint
    splits: np.ndarray
    checkpoints: np.ndarray

    def part(self, first: int | np.integer, end: int | np.integer) -> "Schedule":
        """The stops from `first` up to `end`, numbered from 0, with their scores."""
        own = slice(self.stops.searchsorted(first), self.stops.searchsorted(end))
        stops = self.stops[own] - first
        return Schedule(self.steps[first:end], stops, self.splits[own], self.checkpoints[own])


@dataclasses.dataclass(frozen=True, eq=False)
class Request:
    """All that decides a sweep's results. Splits are named train, valid and test."""

    model: ModelLike
    loss: Loss
    optimizer: Optimizer
    params: Params
    task: Task
    names: tuple[str, ...]
    arms: list[Arm]
    y: dict[str, np.ndarray]
    rates: np.ndarray
    searching: bool  # `rates` is a lattice, of which only some get run
    seeds: np.ndarray
    checkpoints: np.ndarray
    watched: tuple[str, ...]  # the splits scored at every checkpoint
    batch_size: int | None
    shuffle: bool

    @property
    def steps(self) -> int:
        return int(self.checkpoints[-1])

    @property
    def shuffled(self) -> bool:
        """Whether seeds differ in their batches."""
        return self.shuffle and self.batch_size is not None

    @functools.cached_property
    def schedule(self) -> Schedule:
        due = np.tile([split in self.watched for split in self.y], (len(self.checkpoints), 1))
        due[0, 0] = due[-1] = True  # the first training loss, and every last one
        checkpoints, splits = np.nonzero(due)
        looks = np.setdiff1d(self.steps // _LOOKS, self.checkpoints)
        steps = np.sort(np.concatenate([self.checkpoints[checkpoints], looks]))
        return Schedule(steps, np.flatnonzero(~np.isin(steps, looks)), splits, checkpoints)

    def blank_scores(self, *shape: int) -> np.ndarray:
        """Room for runs' scores: by split and checkpoint, a summed loss and a summed metric."""
        return np.full(
            (*shape, len(self.y), len(self.checkpoints), 2), np.nan, self.arms[0].x["train"].dtype
        )


def optimizer_at(optimizer: Optimizer, rate: jax.Array) -> optax.GradientTransformation:
    """The transformation for a traced rate."""
    try:
        transformation = optimizer(rate)
    except jax.errors.ConcretizationTypeError as error:
        raise ValueError(
            "optimizer needs the rate as a Python number, but a sweep passes all rates at once. "
            "Multiply a schedule that peaks at 1 by it: "
            "lambda rate: optax.adam(lambda step: rate * schedule(step))."
        ) from error
    if not hasattr(transformation, "update"):
        raise ValueError(
            f"optimizer(rate) must return an optax transformation, got {transformation!r}."
        )
    return transformation
