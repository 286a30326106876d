"""A sweep's results, and the choice of the best among them."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from scalefx.base.checks import listing
from scalefx.base.presenting import Presentable, Table
from scalefx.base.pytree import record
from scalefx.sweeps import export, report

if TYPE_CHECKING:
    import pandas
    import xarray
    from matplotlib.axes import Axes


@dataclasses.dataclass(frozen=True)
class Best:
    """A scaler's best learning rate. `print` it for the caveats."""

    scaler: str
    learning_rate: float  # NaN if every run diverged
    loss: float  # the mean over seeds; infinite if one diverged
    accuracy: float | None
    index: int  # along the grid's rates
    chosen_on: str  # "validation" or "training"
    status: str  # the worst among its seeds
    at_edge: bool  # the lowest or highest rate that was run, so a better one may lie beyond
    trained: bool  # whether any run of this scaler was ok
    beats_constant: bool  # on the rows that it was chosen on

    @property
    def note(self) -> str:
        """What to know before trusting the rate; empty if nothing."""
        if math.isnan(self.learning_rate):
            return "nothing trained: every run diverged; try lower rates"
        caveats = {
            "nothing trained: no run beat the constant predictor": not self.trained,
            f"a seed {self.status} at this rate": self.trained and self.status != "ok",
            "no better than the constant predictor there": (
                self.status == "ok" and not self.beats_constant
            ),
            "at the edge of the rates": self.at_edge,
        }
        return "; ".join(text for text, applies in caveats.items() if applies)

    def __str__(self) -> str:
        if math.isnan(self.learning_rate):
            return f"{self.scaler}: {self.note}"
        accuracy = "" if self.accuracy is None else f", accuracy {self.accuracy:.3f}"
        return (
            f"{self.scaler}: rate {self.learning_rate:.3g}, {self.chosen_on} loss {self.loss:.4g}"
            f"{accuracy}{f' ({self.note})' if self.note else ''}"
        )


@record("Grid", eq=False)
class Grid(Presentable):
    """The results of `sweep`. Arrays are NumPy, by scaler, rate and seed.

    `status` is "ok", "stalled" (no better than the constant predictor), "diverged" (not finite,
    or ten times its first loss) or "unrun" (skipped by the rate search), judged on the training
    rows. Curves have a last axis along `checkpoints`. What was not measured is None.
    """

    scalers: tuple[str, ...]
    learning_rates: np.ndarray
    seeds: np.ndarray
    checkpoints: np.ndarray
    stats: dict[str, Any]
    status: np.ndarray
    batch_size: int | None
    device: str
    train_loss: np.ndarray
    train_baseline: float  # the constant predictor's loss
    train_accuracy: np.ndarray | None = None
    train_rmse: np.ndarray | None = None
    train_curves: np.ndarray | None = None
    valid_loss: np.ndarray | None = None
    valid_baseline: float | None = None
    valid_accuracy: np.ndarray | None = None
    valid_rmse: np.ndarray | None = None
    valid_curves: np.ndarray | None = None
    test_loss: np.ndarray | None = None
    test_baseline: float | None = None
    test_accuracy: np.ndarray | None = None
    test_rmse: np.ndarray | None = None
    stable_rates: np.ndarray | None = None  # each scaler's stability edge, where it is exact

    @property
    def chosen_on(self) -> str:
        """The rows behind `loss`, `accuracy`, `curves`, `baseline_loss` and `best`."""
        return "training" if self.valid_loss is None else "validation"

    @property
    def steps(self) -> int:
        return int(self.checkpoints[-1])

    @property
    def loss(self) -> np.ndarray:
        return self._chosen("loss")

    @property
    def accuracy(self) -> np.ndarray | None:
        return self._chosen("accuracy")

    @property
    def curves(self) -> np.ndarray:
        return self._chosen("curves")

    @property
    def baseline_loss(self) -> float:
        return self._chosen("baseline")

    @property
    def mean_loss(self) -> np.ndarray:
        """By scaler and rate, the mean over seeds: infinite if any diverged, NaN if unrun."""
        return np.where(self.status == "diverged", np.inf, self.loss).mean(axis=2)

    def steps_to(self, loss: float) -> np.ndarray:
        """The first checkpoint at which each run was at or below `loss`; infinite if none."""
        reached = self.curves <= loss
        first = np.where(reached.any(axis=-1), self.checkpoints[reached.argmax(axis=-1)], np.inf)
        return np.where(self.status == "unrun", np.nan, first)

    def best(self, scaler: str | None = None) -> Best:
        """The rate with the lowest mean loss, for one scaler or over all.

        A rate at which a seed diverged loses to every rate at which fewer did.
        """
        if scaler is None:
            bests = map(self.best, self.scalers)
            return min(bests, key=lambda best: (best.loss, math.isnan(best.learning_rate)))
        if scaler not in self.scalers:
            raise ValueError(f"There is no scaler {scaler!r}; choose {listing(self.scalers, 12)}.")
        row = self.scalers.index(scaler)
        status = self.status[row]
        tried = np.flatnonzero(status[:, 0] != "unrun")
        rates, diverged = self.learning_rates[tried], (status == "diverged")[tried]
        total = np.where(diverged, 0, self.loss[row, tried]).sum(axis=1)
        winner = np.lexsort((rates, total, diverged.sum(axis=1)))[0]
        index, hopeless = int(tried[winner]), diverged[winner].all()
        loss = math.inf if diverged[winner].any() else float(self.loss[row, index].mean())
        worst = min(status[index].tolist(), key=("diverged", "stalled", "ok").index)
        return Best(
            scaler=scaler,
            learning_rate=math.nan if hopeless else float(rates[winner]),
            loss=loss,
            accuracy=None if self.accuracy is None else float(self.accuracy[row, index].mean()),
            index=index,
            chosen_on=self.chosen_on,
            status=worst,
            at_edge=rates[winner] in (rates.min(), rates.max()),
            trained=worst == "ok" or "ok" in status,
            beats_constant=bool(loss < self.baseline_loss),
        )

    def to_frame(self) -> "pandas.DataFrame":
        """One row a run: its scaler, learning rate, seed, status and final scores."""
        return export.as_frame(self)

    def to_xarray(self) -> "xarray.Dataset":
        """Every measured array, along `scaler`, `learning_rate`, `seed` and `step`; read-only."""
        return export.as_dataset(self)

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draws the comparison grid, as `scalefx.plot.heatmap` does."""
        from scalefx.plot import heatmap

        return heatmap(self, ax=ax)

    def __repr__(self) -> str:
        return report.as_text(self)

    def _summary(self) -> Table:
        return report.best_table(self)

    def _details(self) -> list[Table]:
        return [report.cell_table(self)]

    def _chosen(self, measure: str) -> Any:
        return getattr(self, f"{'train' if self.valid_loss is None else 'valid'}_{measure}")
