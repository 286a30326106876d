"""A grid in words and tables: each scaler's best, and every cell within 100 columns."""

import math
import textwrap
from typing import TYPE_CHECKING

import numpy as np

from scalefx.base.presenting import WIDTH, Table, one_line, several

if TYPE_CHECKING:
    from scalefx.sweeps.grid import Grid

_LONGEST_NAME = 30


def as_text(grid: "Grid") -> str:
    table = cell_table(grid)
    labels, *columns = map(list, zip(map(_shortened, table.header), *table.rows, strict=True))
    baseline = f"constant predictor: {grid.chosen_on} loss {grid.baseline_loss:.4g}"
    notes = [baseline, *(f"best {grid.best(name)}" for name in grid.scalers)]
    wrapped = (textwrap.fill(note, WIDTH, subsequent_indent="    ") for note in notes)
    return "\n\n".join([table.caption, *_blocks(labels, columns), "\n".join(wrapped)])


def cell_table(grid: "Grid") -> Table:
    """Rates down, scalers across."""
    rows = list(zip(rate_labels(grid.learning_rates), *cell_texts(grid), strict=True))
    return Table(
        caption=f"{heading(grid)} (* best)",
        header=["rate", *grid.scalers],
        rows=[rows[index] for index in np.argsort(grid.learning_rates, kind="stable")],
    )


def best_table(grid: "Grid") -> Table:
    """One row a scaler, at its best rate."""
    scores = {
        f"{grid.chosen_on} loss": (grid.loss, "#.4g"),
        "accuracy": (grid.accuracy, ".3f"),
        "test loss": (grid.test_loss, "#.4g"),
        "test accuracy": (grid.test_accuracy, ".3f"),
    }
    measured = {name: (runs, spec) for name, (runs, spec) in scores.items() if runs is not None}
    rows = []
    notes = [f"The constant predictor's {grid.chosen_on} loss is {grid.baseline_loss:.4g}."]
    for row, name in enumerate(grid.scalers):
        best, status = grid.best(name), grid.status[row]
        cells = [
            "-" if best.status == "diverged" else f"{runs[row, best.index].mean():{spec}}"
            for runs, spec in measured.values()
        ]
        rate = "-" if np.isnan(best.learning_rate) else f"{best.learning_rate:.3g}"
        trained = f"{(status == 'ok').all(axis=1).sum()} of {(status[:, 0] != 'unrun').sum()}"
        rows.append([name, rate, *(cell.rstrip(".") for cell in cells), trained])
        if best.note:
            notes.append(f"For {name}: {best.note}.")
    header = ["scaler", "best rate", *measured, "rates that train"]
    return Table(f"Each scaler at its best rate {_conditions(grid)}", header, rows, notes)


def heading(grid: "Grid") -> str:
    return f"Final {grid.chosen_on} loss {_conditions(grid)}"


def _conditions(grid: "Grid") -> str:
    """How long the runs trained, on what batches, and how many seeds are averaged."""
    batch = f"of {several(grid.batch_size, 'row')}" if grid.batch_size else "on the full batch"
    return f"after {several(grid.steps, 'step')} {batch}, {seeds_averaged(grid)}"


def seeds_averaged(grid: "Grid") -> str:
    return f"mean of {len(grid.seeds):,} seeds" if len(grid.seeds) > 1 else "one seed"


def rate_labels(rates: np.ndarray, fewest_digits: int = 3) -> list[str]:
    """The rates, with as many digits as tell them apart."""
    distinct = len(np.unique(rates))
    labels = ([f"{rate:.{digits}g}" for rate in rates] for digits in range(fewest_digits, 18))
    return next(texts for texts in labels if len(set(texts)) == distinct)


def cell_texts(grid: "Grid") -> list[list[str]]:
    """By scaler and rate: the mean loss, and what went wrong with how many seeds."""
    texts = []
    for name, losses, faults in zip(grid.scalers, grid.mean_loss, failures(grid), strict=True):
        cells = list(map(_cell, losses.tolist(), faults))
        if (best := grid.best(name)).trained:
            cells[best.index] += " *"
        texts.append(cells)
    return texts


def failures(grid: "Grid") -> np.ndarray:
    """By scaler and rate: the worst that befell its seeds, and how many; empty if nothing did."""
    texts, seeds = np.full(grid.status.shape[:2], "", object), len(grid.seeds)
    for kind in ("stalled", "diverged", "unrun"):
        counts = np.count_nonzero(grid.status == kind, axis=2)
        shares = counts[counts > 0].tolist()
        texts[counts > 0] = [kind if n == seeds else f"{n}/{seeds} {kind}" for n in shares]
    return texts


def _cell(loss: float, failure: str) -> str:
    number = f"{loss:#.4g}".rstrip(".") if math.isfinite(loss) else ""
    return f"{number} {failure}".strip()


def _shortened(name: str) -> str:
    name = one_line(name)
    half = _LONGEST_NAME // 2 - 1
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}..{name[-half:]}"


def _blocks(labels: list[str], columns: list[list[str]]) -> list[str]:
    """Side by side for as long as the columns fit, then in a further table."""
    margin = [label.rjust(max(map(len, labels))) for label in labels]
    blocks = [margin]
    for column in columns:
        width = max(map(len, column))
        if len(blocks[-1][0]) + 3 + width > WIDTH:
            blocks.append(margin)
        pairs = zip(blocks[-1], column, strict=True)
        blocks[-1] = [f"{line}   {cell:<{width}}" for line, cell in pairs]
    return ["\n".join(line.rstrip() for line in block) for block in blocks]
