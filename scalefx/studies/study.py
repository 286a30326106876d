"""A study's results, and what can be done with them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from scalefx.base.checks import Name
from scalefx.base.columns import Level
from scalefx.base.presenting import Presentable, Table
from scalefx.base.pytree import record
from scalefx.losses import Loss
from scalefx.models import ModelLike
from scalefx.studies import export, report
from scalefx.studies.dataset import Dataset, read_dataset
from scalefx.studies.replay import Predictor, replay
from scalefx.studies.results import Result
from scalefx.studies.settings import Code, Settings, checked_optimizers
from scalefx.studies.splits import Split
from scalefx.studies.target import TaskName
from scalefx.sweeps.grid import Grid
from scalefx.sweeps.request import Optimizer


@record("Study", eq=False)
class Study(Presentable):
    """The results of `compare`. `print` it, or read `results[optimizer][scaler]`."""

    budgets: dict[int, dict[str, dict[str, Result]]]  # by steps, optimiser and scaler
    grids: dict[int, dict[str, list[Grid]]]  # by steps, optimiser and split; without their stats
    baseline_loss: float  # the constant predictor's, on the test rows
    baseline_metric: float
    comparisons: int  # that the intervals allow for
    classes: tuple[Level, ...] | None
    target_scales: tuple[float, ...] | None  # a regression's unit in each split
    columns: dict[Name, str]  # how each was read
    rows: int
    rows_without_target: int
    repeated_rows: int  # whose features are those of an earlier row
    splits: tuple[Split, ...]  # as positions in the table
    seeds: tuple[int, ...]  # of each split's weights and batches
    settings: Settings
    versions: dict[str, str]
    device: str
    data_digest: str
    # The file format skips fields that `__init__` does not take.
    _held: tuple[Dataset, Code] | None = dataclasses.field(default=None, init=False)

    @property
    def results(self) -> dict[str, dict[str, Result]]:
        """By optimiser and scaler, the results at the longest budget."""
        return self.budgets[max(self.budgets)]

    @property
    def reference(self) -> str:
        return self.settings.reference

    @property
    def task(self) -> TaskName:
        return "regression" if self.classes is None else "classification"

    @property
    def metric(self) -> str:
        """What `test_metric` and `baseline_metric` measure: "accuracy" or "rmse"."""
        return "rmse" if self.classes is None else "accuracy"

    def rerun(
        self,
        scaler: str | None = None,
        optimizer: str | None = None,
        *,
        split: int = 0,
        learning_rate: float | None = None,
        steps: int | None = None,
        data: Any = None,
        target: Any = None,
        model: ModelLike | None = None,
        loss: Loss | None = None,
        optimizers: Mapping[str, Optimizer] | None = None,
    ) -> Predictor:
        """Trains one run again, and returns it ready to predict on raw rows.

        By default that is the reference scaler under the last optimiser, at the longest budget and
        at the rate that the split chose. A loaded study holds no data or code: pass `data` again,
        and any `target` array, `model`, `loss` or `optimizers` that `compare` was given.
        """
        dataset, code = self._held or (None, Code(None, None, None))
        optimizers = None if optimizers is None else checked_optimizers(optimizers)
        given: dict[str, Any] = {"model": model, "loss": loss, "optimizers": optimizers}
        code = dataclasses.replace(code, **{k: v for k, v in given.items() if v is not None})
        dataset = dataset if data is None else self._same_data(data, target)
        lacking = ["data"] * (dataset is None)
        lacking += [part for part in self.settings.custom if part not in code.custom]
        if dataset is None or lacking:
            raise ValueError(
                "A saved study holds no data or code. Pass "
                f"{', '.join(f'{part}=' for part in lacking)} as compare was given."
            )
        run = (
            self.reference if scaler is None else scaler,
            self.settings.optimizers[-1] if optimizer is None else optimizer,
            split,
            max(self.budgets) if steps is None else steps,
        )
        return replay(self, dataset, code, run, learning_rate)

    def to_frame(self) -> Any:
        """A pandas table with one row for each run."""
        return export.to_frame(self)

    def to_xarray(self) -> Any:
        """An xarray dataset by steps, optimiser, scaler, split and learning rate."""
        return export.to_xarray(self)

    def plot(self, *args: Any, **options: Any) -> Any:
        """The paired ratios and their intervals; see `scalefx.plot.differences`."""
        from scalefx.plot import differences

        return differences(self, *args, **options)

    def holding(self, dataset: Dataset, code: Code) -> "Study":
        """This study with what `rerun` needs, which is never saved."""
        study = dataclasses.replace(self)
        object.__setattr__(study, "_held", (dataset, code))
        return study

    def __repr__(self) -> str:
        return report.as_text(self)

    def _summary(self) -> Table:
        return report.verdict_table(self)

    def _details(self) -> list[Table]:
        return [report.rate_table(self), report.column_table(self)]

    def _same_data(self, data: Any, target: Any) -> Dataset:
        x, y = features_and_target(data, target)
        if y is None and self.settings.roles.target is None:
            raise ValueError("The study's target was not a column; pass it again as target=.")
        dataset = read_dataset(x, y, self.settings.roles)
        if dataset.digest() != self.data_digest:
            raise ValueError(
                "data differs from what the study was run on. Pass the same rows and columns, "
                "in the same order; `predict` is for new rows."
            )
        return dataset


def features_and_target(data: Any, target: Any) -> tuple[Any, Any]:
    """`data` and `target`, or the two halves of a pair `(x, y)`."""
    is_pair = target is None and isinstance(data, tuple) and len(data) == 2
    return data if is_pair else (data, target)
