"""Does raw data lose by its start or by its geometry? `fold` gives it the scaled run's start."""

import numpy as np

import scalefx as sfx
from experiments import age_income, two_scales
from experiments.common import print_device, print_table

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


def main():
    print_device()
    for title, problem in PROBLEMS.items():
        table = {name: figures(grid) for name, grid in sweeps(problem).items()}
        print_table(f"{title}: each arm at its best rate", table, ".4g")


if __name__ == "__main__":
    main()
