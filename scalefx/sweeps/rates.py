"""The search behind `learning_rates="auto"`: start from the curvature, then widen in waves."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
import optax

from scalefx.diagnostics.curvature import least_squares_stable_rate
from scalefx.sweeps.grid import Grid
from scalefx.sweeps.request import Request, optimizer_at
from scalefx.training.keyed import Keyed

PER_DECADE = 2
LATTICE = np.array([10.0 ** (k / PER_DECADE) for k in range(-24 * PER_DECADE, 2 * PER_DECADE + 1)])
REACH = 3  # lattice points to cover on each side of the best rate: 1.5 decades
WAVE = 4  # rates that train together, so that fewer would cost as much
_FIRST_WAVE = 2 * WAVE
_NORMALISED_START = 1e-4  # Adam's steps do not grow with the curvature
_BELOW_EDGE = 10**-2.5  # times the stability edge of a linear model
_CONTENDING = 0.9  # of the best rate's gain over the constant predictor
_WEAK_GAIN = 0.3  # of the constant predictor's loss
_HIGHEST_SOUGHT = 1.0  # where the search for any rate that trains gives up
_PLATEAU = 0.01  # of the constant predictor's loss
_UNMOVED = 1e-4  # of the first loss
_PERFECT = 1e-7  # of the constant predictor's loss


def first_wave(request: Request) -> np.ndarray:
    """The cells to try first, scalers by rates: all of them, unless the rates are searched."""
    if not request.searching:
        return np.ones((len(request.arms), len(request.rates)), bool)
    wanted = np.zeros((len(request.arms), len(LATTICE)), bool)
    for cells, arm in zip(wanted, request.arms, strict=True):
        start = _NORMALISED_START
        if not _normalises(Keyed(request.optimizer), Keyed(arm.survey.params)):
            start = _BELOW_EDGE * least_squares_stable_rate(arm.x["train"])
        nearest = np.searchsorted(LATTICE, start * 10 ** (-0.5 / PER_DECADE))
        lowest = min(int(nearest), len(LATTICE) - _FIRST_WAVE)
        cells[lowest : lowest + _FIRST_WAVE] = True
    return wanted


def next_wave(grid: Grid) -> np.ndarray:
    """The cells that the results so far call for; none once the search is over.

    Each scaler's rates stay one unbroken stretch of the lattice, which grows at either end.
    """
    wanted = np.zeros(grid.status.shape[:2], bool)
    for row, name in enumerate(grid.scalers):
        low, high = np.flatnonzero(grid.status[row, :, 0] != "unrun")[[0, -1]]
        best = grid.best(name).index
        if best - low < REACH and not _is_unmoved(grid.curves[row, low]):
            wanted[row, max(0, low - WAVE) : low] = True
        if high - best < REACH or _may_be_better_above(grid, row, best, high):
            wanted[row, high + 1 : high + 1 + WAVE] = True
    return wanted


def _is_unmoved(curves: np.ndarray) -> bool:
    """Whether a rate left every seed's loss where it began, as any lower rate will."""
    with np.errstate(invalid="ignore"):
        return bool((abs(curves - curves[:, :1]) <= _UNMOVED * abs(curves[:, :1])).all())


def _may_be_better_above(grid: Grid, row: int, best: int, high: int) -> bool:
    """Loss against rate often has a second dip, above a bump or above rates that stall."""
    losses, constant, status = grid.mean_loss[row], grid.baseline_loss, grid.status[row, high]
    if "diverged" in status or abs(losses[best]) <= _PERFECT * abs(constant):
        return False
    gain = constant - losses[best]
    # A classifier's gradients are bounded, so it can recover at any rate that still trains.
    contends = grid.accuracy is not None or constant - losses[high] > _CONTENDING * max(gain, 0)
    if contends and (status == "ok").all():
        return True
    # Once every ReLU is dead, only the last bias learns, and so it is at all higher rates.
    near = _PLATEAU * abs(constant)
    is_dead = (abs(losses[high - 1 : high + 1] - constant) < near).all() and (
        abs(grid.curves[row, high, :, 0].mean() - constant) > near
    )
    return gain < _WEAK_GAIN * abs(constant) and not is_dead and LATTICE[high] < _HIGHEST_SOUGHT


def trimmed(grid: Grid) -> Grid:
    """The grid without the ends of the lattice that no scaler reached."""
    tried = np.flatnonzero((grid.status != "unrun").any(axis=(0, 2)))
    kept = slice(tried[0], tried[-1] + 1)
    by_run = {name: value[:, kept] for name, value in vars(grid).items() if np.ndim(value) >= 3}
    return dataclasses.replace(grid, learning_rates=grid.learning_rates[kept], **by_run)


@functools.lru_cache(maxsize=64)
def _normalises(optimizer: Keyed[Any], params: Keyed[Any]) -> bool:
    """Whether the optimiser, like Adam, divides out the gradient's size. Only a guess needs it."""

    def update(weights: Any, rate: jax.Array) -> Any:
        rule = optax.with_extra_args_support(optimizer_at(optimizer.value, rate))
        extras = {"value": 1.0, "grad": weights, "value_fn": optax.tree.norm}
        return rule.update(weights, rule.init(weights), weights, **extras)

    operations = str(jax.make_jaxpr(update)(params.value, np.float32(1)))
    return "sqrt" in operations or "sign" in operations
