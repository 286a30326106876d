"""Does raw data lose by its start or by its geometry? `fold` gives it the scaled run's start."""

import dataclasses

import numpy as np

import scalefx as sfx
from experiments import age_income, two_scales
from experiments.common import print_device, print_table, save_figure
from scalefx import plot

PROBLEMS = {"two scales": two_scales, "age and income": age_income}
RATES = np.logspace(-13, 2, 61)


def sweeps(problem):
    """Three arms. The last two begin as the same function, and differ only in geometry."""
    standard = problem.SCALERS["standard"]
    folded = sfx.fold(standard.fit(problem.X), problem.START)
    arms = {
        "raw": (sfx.identity(), problem.START),
        "raw, folded start": (sfx.identity(), folded),
        "standard": (standard, problem.START),
    }
    return {
        name: sfx.sweep(
            problem.MODEL,
            problem.LOSS,
            (problem.X, problem.Y),
            scalers={name: scaler},
            learning_rates=RATES,
            steps=problem.STEPS,
            params=params,
        )
        for name, (scaler, params) in arms.items()
    }


def figures(grid):
    best = grid.best()
    return {
        "first loss": float(grid.curves[0, 0, 0, 0]),
        "best rate": best.learning_rate,
        "last loss": best.loss,
        "constant predictor": grid.baseline_loss,
    }


def joined(grids):
    """The arms as the rows of one grid, to draw them together."""
    first = next(iter(grids.values()))
    arrays = {
        field: np.concatenate([getattr(grid, field) for grid in grids.values()])
        for field, value in vars(first).items()
        if np.ndim(value) >= 3
    }
    return dataclasses.replace(first, scalers=tuple(grids), stats={}, stable_rates=None, **arrays)


def main():
    print_device()
    for title, problem in PROBLEMS.items():
        grids = sweeps(problem)
        table = {name: figures(grid) for name, grid in grids.items()}
        print_table(f"{title}: each arm at its best rate", table, ".4g")
        name = f"start_or_geometry_{title.replace(' ', '_')}"
        save_figure(name, plot.loss_by_rate(joined(grids)).figure)


if __name__ == "__main__":
    main()
