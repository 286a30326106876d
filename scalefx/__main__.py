"""The built-in comparison: raw against scaled inputs, on generated ages and incomes."""

import argparse
import textwrap

import numpy as np

import scalefx as sfx
from scalefx.sweeps.report import WIDTH


def customers(rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Ages in years, incomes in dollars, and whether each bought, which depends on both."""
    age, income = rng.uniform(18, 70, rows), rng.lognormal(np.log(55_000), 0.5, rows)
    appetite = (age - 44) / 15 + np.log(income / 55_000) / 0.5
    return np.column_stack([age, income]), appetite + rng.logistic(0, 0.35, rows) > 0


def conclusion(grid: sfx.Grid) -> str:
    """One sentence on raw against standardised inputs, each at its own best rate."""

    def outcome(name: str) -> str:
        best = grid.best(name)
        trained = (grid.status[grid.scalers.index(name)] == "ok").all(axis=1)
        reached = "no result" if best.status == "diverged" else f"{best.accuracy:.0%} accuracy"
        return f"train at {trained.sum()} of {len(trained)} rates and reach {reached}"

    return f"Standardised inputs {outcome('standard')}; raw inputs {outcome('raw')}."


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scalefx", description=__doc__)
    parser.parse_args()
    rng = np.random.default_rng(0)
    grid = sfx.sweep(
        sfx.mlp([8]),
        sfx.binary_cross_entropy,
        customers(600, rng),
        valid=customers(400, rng),
        scalers={
            "raw": sfx.identity(),
            "center": sfx.center(),
            "minmax": sfx.minmax(),
            "standard": sfx.standard(),
        },
        learning_rates=np.logspace(-11, 2, 14),
        steps=500,
        seeds=3,
    )
    print("Who buys, from age and income: a network of 8 hidden units under gradient descent")
    print(grid, textwrap.fill(conclusion(grid), WIDTH), sep="\n\n")


if __name__ == "__main__":
    main()
