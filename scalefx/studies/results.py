"""One scaler's result under one optimiser, gathered over the splits."""

import math
from collections.abc import Sequence

import numpy as np

from scalefx.base.pytree import record
from scalefx.studies.choices import Choice, choose, common_loss_of
from scalefx.studies.splits import Split
from scalefx.studies.verdicts import Verdict, ratio_interval, verdict_of
from scalefx.sweeps.grid import Grid

_ROUNDING = 1e-7  # of the constant predictor's loss


@record("StudyResult", eq=False)
class Result:
    """A scaler's result under one optimiser and budget. Arrays have one value for each split."""

    verdict: Verdict
    ratio: float  # test loss over the reference's: the geometric mean of `ratios`
    interval: tuple[float, float]
    learning_rate: float  # the median of `learning_rates`; NaN if every run diverged
    valid_loss: float
    test_loss: float  # the mean; infinite if every run of some split diverged
    test_metric: float  # accuracy, or RMSE in the target's units
    usable_decades: float  # the median
    usable_is_lower_bound: bool  # the rates that were run end before the usable ones do
    steps_to_common_loss: float  # the median; infinite if not reached
    rate_sensitivity: float
    runs: int
    diverged: int
    stalled: int
    splits_trained: int  # in which some rate beat the constant predictor
    splits_at_edge: int  # in which the best rate was the lowest or the highest that was run
    learning_rates: np.ndarray
    test_losses: np.ndarray
    test_metrics: np.ndarray
    ratios: np.ndarray


def judge(
    grids: Sequence[Grid],
    splits: Sequence[Split],
    units: Sequence[float] | None,
    reference: str,
    comparisons: int,
) -> dict[str, Result]:
    """Each scaler's result, from one grid a split. `units` are a regression target's scales."""
    trains, valids, tests = np.array([list(map(len, split.sides)) for split in splits]).T
    choices: dict[str, list[Choice]] = {name: [] for name in grids[0].scalers}
    for index, grid in enumerate(grids):
        common = common_loss_of(grid, reference)
        metrics = metrics_of(grid, "test", None if units is None else units[index])
        classified_rows = int(valids[index]) if units is None else None
        for name, made in choices.items():
            made.append(choose(grid, name, common, metrics, classified_rows))
    baselines = np.array([grid.test_baseline for grid in grids])
    # Smaller losses differ by less than one row can tell or, for numbers, by rounding alone.
    floor = (baselines.mean() or 1) * (1 / tests if units is None else _ROUNDING)
    test_share = float(np.mean(tests / trains))

    def comparable(name: str) -> np.ndarray:
        """Test losses, with the constant predictor standing in where nothing finite came out."""
        losses = np.array([choice.test_loss for choice in choices[name]])
        return np.maximum(np.where(np.isfinite(losses), losses, baselines), floor)

    results = {}
    for row, (name, made) in enumerate(choices.items()):
        ratios = comparable(name) / comparable(reference)
        ratio, interval = ratio_interval(ratios, test_share, comparisons)
        verdict = verdict_of(ratios, interval)
        if name == reference:
            verdict, interval = "reference", (1.0, 1.0)
        status = np.concatenate([grid.status[row].ravel() for grid in grids])
        results[name] = _result(made, status, verdict, ratios, ratio, interval)
    return results


def metrics_of(grid: Grid, side: str, unit: float | None) -> np.ndarray:
    """By scaler and rate: accuracy or, given the target's scale, RMSE in its own units."""
    values = getattr(grid, f"{side}_{'accuracy' if unit is None else 'rmse'}")
    return (
        np.full(grid.status.shape[:2], np.nan) if values is None else values[..., 0] * (unit or 1)
    )


def _result(
    choices: Sequence[Choice],
    status: np.ndarray,
    verdict: Verdict,
    ratios: np.ndarray,
    ratio: float,
    interval: tuple[float, float],
) -> Result:
    each = dict(zip(Choice._fields, map(np.array, zip(*choices, strict=True)), strict=True))
    ran = np.isfinite(each["learning_rate"])
    usable = _median(each["usable_decades"])
    uncut = np.where(each["usable_is_cut"], np.inf, each["usable_decades"])
    return Result(
        verdict="failed" if each["trained"].mean() < 0.5 else verdict,
        ratio=ratio,
        interval=interval,
        learning_rate=_median(each["learning_rate"][ran]),
        valid_loss=float(each["valid_loss"].mean()),
        test_loss=float(each["test_loss"].mean()),
        test_metric=float(each["test_metric"].mean()),
        usable_decades=usable,
        usable_is_lower_bound=_median(uncut) > usable,
        steps_to_common_loss=_median(each["steps_to_common_loss"]),
        rate_sensitivity=float(each["rate_sensitivity"][ran].mean()) if ran.any() else math.nan,
        runs=int((status != "unrun").sum()),
        diverged=int((status == "diverged").sum()),
        stalled=int((status == "stalled").sum()),
        splits_trained=int(each["trained"].sum()),
        splits_at_edge=int(each["at_edge"].sum()),
        learning_rates=each["learning_rate"],
        test_losses=each["test_loss"],
        test_metrics=each["test_metric"],
        ratios=ratios,
    )


def _median(values: np.ndarray) -> float:
    """The lower median, which is a value that occurred."""
    return float(np.sort(values)[(len(values) - 1) // 2]) if len(values) else math.nan
