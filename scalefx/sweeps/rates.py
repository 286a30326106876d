"""The search behind `learning_rates="auto"`: start from the curvature, then widen in waves."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
import optax

from scalefx.diagnostics.curvature import least_squares_stable_rate
from scalefx.sweeps.grid import Grid
from scalefx.sweeps.request import Request
from scalefx.training.keyed import Keyed

PER_DECADE = 2
LATTICE = np.array([10.0 ** (k / PER_DECADE) for k in range(-24 * PER_DECADE, 2 * PER_DECADE + 1)])
REACH = 3  # lattice points to cover on each side of the best rate: 1.5 decades
WAVE = 8  # rates tried at once


def first_wave(request: Request) -> np.ndarray:
    """The cells to try first, scalers by lattice points."""
    wanted = np.zeros((len(request.arms), len(LATTICE)), bool)
    for cells, arm in zip(wanted, request.arms, strict=True):
        edge = least_squares_stable_rate(arm.x["train"])
        normalises = _normalises(Keyed(request.optimizer), Keyed(arm.survey.params))
        guess = 0.01 * min(1, edge) ** 0.25 if normalises else edge / 10
        centre = np.searchsorted(LATTICE, guess)
        lowest = np.clip(centre - WAVE // 2, 0, len(LATTICE) - WAVE)
        cells[lowest : lowest + WAVE] = True
    return wanted


def next_wave(grid: Grid) -> np.ndarray:
    """The cells that the results so far call for; none once every best rate is surrounded."""
    tried = grid.status[:, :, 0] != "unrun"
    wanted = np.zeros_like(tried)
    for cells, name in zip(wanted, grid.scalers, strict=True):
        best = grid.best(name)
        reach = WAVE if best.status == "diverged" else REACH
        cells[max(0, best.index - reach) : best.index + REACH + 1] = True
    return wanted & ~tried


def trimmed(grid: Grid) -> Grid:
    """The grid without the ends of the lattice that no scaler reached."""
    tried = np.flatnonzero((grid.status != "unrun").any(axis=(0, 2)))
    kept = slice(tried[0], tried[-1] + 1)
    by_run = {name: value[:, kept] for name, value in vars(grid).items() if np.ndim(value) >= 3}
    return dataclasses.replace(grid, learning_rates=grid.learning_rates[kept], **by_run)


@functools.lru_cache(maxsize=64)
def _normalises(optimizer: Keyed[Any], params: Keyed[Any]) -> bool:
    """Whether the optimiser, like Adam, divides out the gradient's size. Only a guess needs it."""

    def update(weights: Any) -> Any:
        rule = optax.with_extra_args_support(optimizer.value(1.0))
        extras = {"value": 1.0, "grad": weights, "value_fn": optax.tree.norm}
        return rule.update(weights, rule.init(weights), weights, **extras)

    operations = str(jax.make_jaxpr(update)(params.value))
    return "sqrt" in operations or "sign" in operations
