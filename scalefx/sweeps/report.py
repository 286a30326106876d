"""A grid as text: rates down, scalers across, within 100 columns."""

import textwrap
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scalefx.sweeps.grid import Grid

WIDTH = 100
_LONGEST_NAME = 30


def as_text(grid: "Grid") -> str:
    order = np.argsort(grid.learning_rates, kind="stable")
    labels = ["rate", *(rate_labels(grid.learning_rates)[index] for index in order)]
    columns = [
        [_shortened(name), *(cells[index] for index in order)]
        for name, cells in zip(grid.scalers, cell_texts(grid), strict=True)
    ]
    bests = [f"best {grid.best(name)}" for name in grid.scalers]
    notes = [f"constant predictor: {grid.chosen_on} loss {grid.baseline_loss:.4g}", *bests]
    wrapped = (textwrap.fill(note, WIDTH, subsequent_indent="    ") for note in notes)
    return "\n\n".join([caption(grid), *_blocks(labels, columns), "\n".join(wrapped)])


def caption(grid: "Grid") -> str:
    seeds = f"mean of {len(grid.seeds):,} seeds" if len(grid.seeds) > 1 else "one seed"
    batch = f"of {grid.batch_size:,} rows" if grid.batch_size else "on the full batch"
    return f"Final {grid.chosen_on} loss after {grid.steps:,} steps {batch}, {seeds} (* best)"


def rate_labels(rates: np.ndarray) -> list[str]:
    """The rates, with as many digits as tell them apart."""
    distinct = len(np.unique(rates))
    labels = ([f"{rate:.{digits}g}" for rate in rates] for digits in range(3, 18))
    return next(texts for texts in labels if len(set(texts)) == distinct)


def cell_texts(grid: "Grid") -> list[list[str]]:
    """By scaler and rate: the mean loss, and what went wrong with how many seeds."""
    texts = []
    for name, losses, statuses in zip(grid.scalers, grid.mean_loss, grid.status, strict=True):
        cells = [_cell(loss, status) for loss, status in zip(losses, statuses, strict=True)]
        if (best := grid.best(name)).trained:
            cells[best.index] += " *"
        texts.append(cells)
    return texts


def _cell(loss: float, status: np.ndarray) -> str:
    for kind in ("unrun", "diverged", "stalled"):
        if count := np.count_nonzero(status == kind):
            words = kind if count == len(status) else f"{count}/{len(status)} {kind}"
            return f"{loss:#.4g} {words}".replace(". ", " ") if kind == "stalled" else words
    return f"{loss:#.4g}".rstrip(".")


def _shortened(name: str) -> str:
    name = " ".join(name.split())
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
