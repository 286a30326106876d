"""The built-in comparison: raw against scaled inputs, on generated ages and incomes."""

import argparse
import textwrap
from pathlib import Path

import numpy as np

import scalefx as sfx
from scalefx.base.extras import require
from scalefx.base.presenting import WIDTH


def customers(rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Ages in years, incomes in dollars, and whether each bought, which depends on both."""
    age, income = rng.uniform(18, 70, rows), rng.lognormal(np.log(55_000), 0.5, rows)
    appetite = (age - 44) / 15 + np.log(income / 55_000) / 0.5
    return np.column_stack([age, income]), appetite + rng.logistic(0, 0.35, rows) > 0.7


def conclusion(grid: sfx.Grid) -> str:
    """One sentence on raw against standardised inputs, each at its own best rate."""

    def accuracy(name: str) -> str:
        return f"{grid.best(name).accuracy:.0%}"

    def rates(name: str) -> int | str:
        row = grid.scalers.index(name)
        learnt = (grid.status[row] == "ok") & (grid.loss[row] < grid.baseline_loss)
        return int(learnt.all(axis=1).sum()) or "none"

    return (
        f"At its best rate the network is {accuracy('standard')} accurate on standardised inputs, "
        f"against {accuracy('raw')} on raw ones; standardised, it learns at {rates('standard')} "
        f"of the {len(grid.learning_rates)} rates, and raw at {rates('raw')}."
    )


def figure_path(text: str) -> Path:
    """Checks `--plot` before any training."""
    path = Path(text)
    try:
        require("matplotlib", "plot")
    except ImportError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise argparse.ArgumentTypeError(f"{text!r} must end in .png, .svg or .pdf")
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {str(path.parent)!r}; make it first")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scalefx", description=__doc__)
    parser.add_argument(
        "--plot", type=figure_path, metavar="FILE", help="also save the grid as PNG, SVG or PDF"
    )
    arguments = parser.parse_args()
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
    if arguments.plot:
        grid.plot().figure.savefig(arguments.plot)  # type: ignore[union-attr]


if __name__ == "__main__":
    main()
