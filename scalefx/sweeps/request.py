"""A sweep's arguments, checked, and its rows, scaled by stats from the training rows alone."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from scalefx.base.checks import listing
from scalefx.losses import Loss
from scalefx.models import ModelLike, Params
from scalefx.scalers import Scaler, apply
from scalefx.training import inputs
from scalefx.training.survey import Survey
from scalefx.training.targets import Task

Optimizer = Callable[[Any], optax.GradientTransformation]

ARGUMENTS = {"train": "data", "valid": "valid", "test": "test"}

# A run is a row of three indices.
SCALER, RATE, SEED = range(3)


class Arm(NamedTuple):
    """One scaler's stats, the rows of each split under it, and the model's size on those."""

    stats: Any
    x: dict[str, np.ndarray]
    survey: Survey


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
    def schedule(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The step, the split and the checkpoint of each score that a run needs, in order."""
        due = np.tile([split in self.watched for split in self.y], (len(self.checkpoints), 1))
        due[0, 0] = due[-1] = True  # the first training loss, and every last one
        checkpoints, splits = np.nonzero(due)
        return self.checkpoints[checkpoints], splits, checkpoints

    def blank_scores(self, *shape: int) -> np.ndarray:
        """Room for runs' scores: by split and checkpoint, a summed loss and a summed metric."""
        return np.full(
            (*shape, len(self.y), len(self.checkpoints), 2), np.nan, self.arms[0].x["train"].dtype
        )


def checked_scalers(scalers: Any) -> dict[str, Scaler]:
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
