"""Trains one of a study's runs again, and keeps what it takes to predict."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from scalefx.base.blocks import spans
from scalefx.base.checks import check_choice
from scalefx.base.columns import Level
from scalefx.losses import Loss, row_losses
from scalefx.models import ModelLike, Params
from scalefx.scalers import Stats, apply, invert
from scalefx.studies.dataset import Dataset
from scalefx.studies.preparation import Preparation, Prepared
from scalefx.studies.settings import OPTIMIZERS, Code
from scalefx.training import train
from scalefx.training.inputs import as_features, whole_number
from scalefx.training.loop import predict
from scalefx.training.targets import as_targets, task_of

if TYPE_CHECKING:
    from scalefx.studies.study import Study

_ROWS_AT_ONCE = 2**14


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """A trained model with its fitted preparation, which takes raw rows."""

    model: ModelLike
    loss: Loss
    params: Params
    state: Any  # of a StatefulModel
    preparation: Preparation  # `apply(preparation, rows)` gives the model's inputs
    target_stats: Stats | None  # how a regression's target was standardised
    classes: tuple[Level, ...] | None
    learning_rate: float
    losses: np.ndarray  # each batch's, before its update
    valid_loss: float = np.nan
    test_loss: float = np.nan

    def outputs(self, rows: Any) -> np.ndarray:
        """The model's outputs for a raw table or array: logits, or the standardised target."""
        return self._forward(as_features("The prepared rows", apply(self.preparation, rows)))

    def predict(self, rows: Any) -> np.ndarray:
        """For each raw row, its class, or a number in the target's own units."""
        outputs = self.outputs(rows)
        if self.target_stats is not None and outputs.size > len(outputs):
            raise ValueError("The model has several outputs for one target; read them by .outputs.")
        if self.target_stats is not None:
            return invert(self.target_stats, outputs.astype(np.float64).reshape(len(outputs)))
        if outputs.size > len(outputs):
            return np.array(self.classes)[outputs.argmax(axis=-1)]
        # Only the loss knows whether one output is a logit or a probability.
        as_first, as_second = (self._losses(outputs, np.full(len(outputs), y)) for y in (0, 1))
        return np.array(self.classes)[(as_second < as_first).astype(int)]

    def loss_on(self, x: np.ndarray, y: np.ndarray) -> float:
        """The mean loss on prepared rows and targets."""
        return float(self._losses(self._forward(x), y).mean(dtype=np.float64))

    def __repr__(self) -> str:
        return (
            f"Predictor(learning_rate={self.learning_rate:.3g}, steps={len(self.losses)}, "
            f"valid_loss={self.valid_loss:.4g}, test_loss={self.test_loss:.4g})"
        )

    def _forward(self, x: np.ndarray) -> np.ndarray:
        blocks = (x[rows] for rows in spans(len(x), _ROWS_AT_ONCE))
        return np.concatenate([predict(self.model, self.params, self.state, b) for b in blocks])

    def _losses(self, outputs: Any, y: np.ndarray) -> np.ndarray:
        shape = outputs.shape[1:]
        targets = as_targets("rows", y, self.loss, shape, task_of(self.loss, shape, y))
        return np.asarray(row_losses(self.loss, *jax.device_put((outputs, targets))))


def replay(
    study: "Study",
    dataset: Dataset,
    code: Code,
    run: tuple[str, str, int, int],
    learning_rate: float | None,
) -> Predictor:
    """Trains `run`: a scaler, an optimiser, a split and a budget."""
    (scaler, optimizer, split, steps), settings = run, study.settings
    optimizers = code.optimizers or OPTIMIZERS
    check_choice("scaler", scaler, list(settings.scalers))
    check_choice("optimizer", optimizer, [o for o in settings.optimizers if o in optimizers])
    check_choice("steps", steps, settings.steps)
    split = whole_number("split", split, 0, len(study.splits) - 1)
    grid = study.grids[steps][optimizer][split]
    best = grid.best(scaler)
    chosen = float(study.budgets[steps][optimizer][scaler].learning_rates[split])
    rate = chosen if learning_rate is None else learning_rate
    if not 0 < rate < math.inf:
        raise ValueError(
            f"There is no rate to rerun {scaler!r} at: got {rate!r}, as when every run diverged. "
            "Pass a positive learning_rate=, or choose another scaler or split."
        )
    prepared = Prepared(dataset, study.splits[split].within(dataset))
    preparation, x = prepared.under(scaler, settings.scalers[scaler])
    data, valid, test = ((x[side], prepared.y[side]) for side in prepared.sides)
    model, loss = code.learner(len(study.classes or ()), data[0])

    def trained(steps: int, rate: float) -> Predictor:
        done = train(
            model,
            loss,
            data,
            optimizer=optimizers[optimizer](rate),
            steps=steps,
            batch_size=settings.batch_size,
            seed=study.seeds[split],
        )
        parts = preparation, prepared.target_stats, study.classes
        return Predictor(model, loss, done.params, done.state, *parts, rate, done.losses)

    def check(checkpoint: int, tolerance: float, remedy: str) -> None:
        step, expected = int(grid.checkpoints[checkpoint]), recorded[checkpoint]
        found = trained(step, float(grid.learning_rates[best.index])).loss_on(*valid)
        if math.isfinite(expected) and not math.isclose(found, expected, rel_tol=tolerance):
            raise ValueError(
                f"The run {f'is at step {step}' if step else 'starts'} at loss {found:.6g}, but in "
                f"the study it was at {expected:.6g}. Pass {remedy} that the study used."
            )

    recorded = grid.curves[grid.scalers.index(scaler), best.index, 0]
    check(0, 1e-3, f"the model ({settings.model}) and the loss ({settings.loss})")
    # Only a run that descends steadily is sure to repeat: others amplify rounding.
    if (
        "optimizers" in settings.custom
        and best.status == "ok"
        and (np.diff(recorded[:3]) < 0).all()
    ):
        check(1, 0.02, f"the optimiser {optimizer!r}")
    predictor = trained(steps, rate)
    return dataclasses.replace(
        predictor, valid_loss=predictor.loss_on(*valid), test_loss=predictor.loss_on(*test)
    )
