"""What one split's grid says about one scaler: its rate, chosen on validation, and its worth."""

import math
from typing import NamedTuple

import numpy as np

from scalefx.sweeps.collect import FAR_ABOVE, NO_BETTER
from scalefx.sweeps.grid import Grid

NEARLY = 0.9  # of the way from the constant predictor's loss to a best loss
WINDOW_DECADES = 1.5  # on each side of the best rate
_ROWS_OF_SLACK = 2  # at the constant predictor's loss: about what one doubtful row costs


class Choice(NamedTuple):
    learning_rate: float
    valid_loss: float
    test_loss: float
    test_metric: float
    trained: bool
    at_edge: bool
    usable_decades: float
    usable_is_cut: bool
    steps_to_common_loss: float
    rate_sensitivity: float


_DIVERGED = Choice(
    math.nan, math.inf, math.inf, math.nan, False, False, 0, False, math.inf, math.nan
)


def choose(
    grid: Grid, scaler: str, common_loss: float, metrics: np.ndarray, classified_rows: int | None
) -> Choice:
    """The scaler's chosen run in a grid of one seed and rising rates.

    The test `metrics` are by scaler and rate. For classes, give the number of validation rows.
    """
    assert grid.test_loss is not None
    row, best = grid.scalers.index(scaler), grid.best(scaler)
    if math.isnan(best.learning_rate):
        return _DIVERGED
    losses, rates = grid.mean_loss[row], grid.learning_rates
    beats_constant = (grid.status[row, :, 0] == "ok") & (losses < _beaten(grid))
    index = best.index
    if classified_rows and beats_constant.any():
        index = _cautious(grid, row, beats_constant, classified_rows)
    usable = _usable_range(rates, losses, index, nearly(grid, best.loss))
    cell = row, index, 0
    return Choice(
        float(rates[index]),
        float(losses[index]),
        float(np.nan_to_num(grid.test_loss[cell], nan=math.inf, posinf=math.inf)),
        float(metrics[row, index]),
        bool(beats_constant.any()),
        index in np.flatnonzero(~np.isnan(losses))[[0, -1]],
        *(usable if beats_constant.any() else (0.0, False)),
        float(grid.steps_to(common_loss)[cell]),
        _sensitivity(rates, losses, best.index, grid.curves[cell][0]),
    )


def _cautious(grid: Grid, row: int, candidates: np.ndarray, rows: int) -> int:
    """The lowest rate that is about as good as any, short of the first that blew up.

    Where classes separate, a wild rate can get every validation row right by luck, with a loss
    of zero, and then be just as sure of a wrong answer.
    """
    curves, constant = grid.curves[row, :, 0], grid.baseline_loss
    steady = curves.max(axis=1) <= FAR_ABOVE * np.maximum(curves[:, 0], constant)
    if (calm := candidates & steady).any():
        blown_up = ~steady & np.logical_or.accumulate(calm)
        candidates = calm & ~np.logical_or.accumulate(blown_up)
    losses = np.where(candidates, curves[:, -1], np.inf)
    return int(np.argmax(losses <= losses.min() + _ROWS_OF_SLACK * constant / rows))


def common_loss_of(grid: Grid, reference: str) -> float:
    """The loss to race to: nearly the best of the reference or, if that failed, of any."""
    best = grid.best(reference).loss
    return nearly(grid, min(best if best < _beaten(grid) else grid.best().loss, _beaten(grid)))


def nearly(grid: Grid, loss: float) -> float:
    """The validation loss that has most of the gain of `loss` over the constant predictor."""
    return grid.baseline_loss - NEARLY * (grid.baseline_loss - loss)


def _beaten(grid: Grid) -> float:
    return grid.baseline_loss * (1 - NO_BETTER)


def _usable_range(
    rates: np.ndarray, losses: np.ndarray, best: int, level: float
) -> tuple[float, bool]:
    """The decades of unbroken rates round the best that reach `level`; and whether more may."""
    padded = np.pad(losses, 1, constant_values=np.nan)
    breaks = np.flatnonzero(~(padded <= max(level, losses[best]))) - 1
    below, above = breaks[breaks < best].max(), breaks[breaks > best].min()
    is_cut = np.isnan(padded[[below + 1, above + 1]]).any()
    return round(math.log10(rates[above - 1] / rates[below + 1]), 9), bool(is_cut)


def _sensitivity(rates: np.ndarray, losses: np.ndarray, best: int, initial: float) -> float:
    """After Wortsman et al. (2023): how much is lost, on average, by missing the best rate."""
    near = (abs(np.log10(rates / rates[best])) < WINDOW_DECADES + 1e-6) & ~np.isnan(losses)
    capped = np.minimum(losses, initial)
    return float(capped[near].mean() - capped[best])
