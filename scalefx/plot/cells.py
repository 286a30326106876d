"""The comparison grid: scalers down, rates across, coloured by loss."""

import math
from typing import TYPE_CHECKING

import numpy as np

from scalefx.plot import canvas
from scalefx.plot.canvas import INK, MUTED, SMALL
from scalefx.plot.scales import Scale, loss_scale
from scalefx.sweeps.grid import Grid
from scalefx.sweeps.report import heading, rate_labels

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_CELL_WIDTH, _CELL_HEIGHT = 0.46, 0.46  # inches that a cell needs to hold its number
_COLOUR_MAP = "YlGnBu_r"  # dark for a low loss, fading towards the cells that failed
_HATCHED: canvas.Style = {"facecolor": "#f2f2f2", "edgecolor": "#cccccc", "hatch": "/////"}
_CROSS: canvas.Style = {"marker": "X", "markersize": 7, "markeredgewidth": 0, "linestyle": ""}
_SYMBOLS: dict[str, canvas.Style] = {
    "diverged": _CROSS | {"color": MUTED},
    "some seeds diverged": _CROSS | {"color": INK, "fillstyle": "none", "markeredgewidth": 0.6},
    "not run": _CROSS | {"color": MUTED, "marker": "o", "markersize": 2},
}


def heatmap(grid: Grid, *, ax: "Axes | None" = None) -> "Axes":
    """The comparison grid: each scaler's mean final loss at each rate.

    Colours run from the best loss to the constant predictor's, so no blown-up run can flatten
    them. A cell is hatched if most of its seeds stalled, crossed if any diverged and dotted if it
    was not run. A star marks each scaler's best rate, and a bar its stability edge where that is
    exact.

    >>> import numpy as np, scalefx as sfx
    >>> x = np.linspace(1000, 2000, 50)
    >>> grid = sfx.sweep(sfx.linear(), sfx.squared_error, (x, x / 100), learning_rates=[0.01, 0.1])
    >>> [name.get_text() for name in sfx.plot.heatmap(grid).get_yticklabels()]
    ['raw', 'standard']
    """
    order = np.argsort(grid.learning_rates, kind="stable")
    rates, losses, status = (
        grid.learning_rates[order],
        grid.mean_loss[:, order],
        grid.status[:, order],
    )
    names = [canvas.wrapped(name) for name in grid.scalers]
    given, width = ax, float(np.clip(_CELL_WIDTH * len(rates), 4.6, 7.4))
    height = max(len(names) * max(_CELL_HEIGHT, canvas.height_of(names) + 0.08), 1.1)
    ax = given or canvas.new_axes(width, height)
    width = canvas.width_of(ax) * (0.8 if given else 1)  # a layout has yet to take its margins
    cell_width = width / len(rates)
    has_numbers = cell_width > 0.9 * _CELL_WIDTH

    ax.set(xlim=(-0.5, len(rates) - 0.5), ylim=(len(names) - 0.5, -0.5))
    coloured = np.isfinite(losses) & ((status == "stalled").mean(axis=2) <= 0.5)
    scale = loss_scale(losses[coloured], grid.baseline_loss)
    _colour(ax, np.where(coloured, losses, np.nan), scale, grid)
    entries = _mark_best(ax, grid, np.argsort(order), has_numbers)
    entries |= _mark_failures(ax, status, cell_width)
    entries |= _mark_edges(ax, rates, grid.stable_rates)
    if has_numbers:
        _write_losses(ax, losses, coloured & (scale.position(losses) < 0.42))

    title = heading(grid) + ("" if (status == "ok").any() else ": nothing trained")
    canvas.label(ax, canvas.filled(title, width + 0.8), x="learning rate")
    canvas.name_rows(ax, range(len(names)), names)
    _label_rates(ax, rates, cell_width)
    ax.spines[:].set(visible=True, color=canvas.FAINT)
    ax.grid(False)
    if entries:
        canvas.legend_below(ax, list(entries.items()), width + 0.8)
    return given or canvas.fitted(ax)


def _colour(ax: "Axes", losses: np.ndarray, scale: Scale, grid: Grid) -> None:
    from matplotlib.colors import LogNorm, Normalize

    mesh = ax.pcolormesh(
        *(np.arange(count + 1) - 0.5 for count in losses.shape[::-1]),
        np.clip(losses, scale.low, scale.high),
        norm=(LogNorm if scale.is_log else Normalize)(scale.low, scale.high),
        cmap=_COLOUR_MAP,
        edgecolors="white",
        linewidth=0.5,
    )
    if np.isnan(losses).all():
        return
    beyond = (losses < scale.low).any() + 2 * (losses > scale.high).any()
    extend = ("neither", "min", "max", "both")[beyond]
    inch = 1 / canvas.width_of(ax)
    bar = ax.figure.colorbar(
        mesh, ax.inset_axes((1 + 0.12 * inch, 0, 0.14 * inch, 1)), extend=extend
    )
    ticks = {tick: canvas.number(tick, 6) for tick in scale.ticks(min(4 + len(losses) // 2, 8))}
    if scale.high == grid.baseline_loss:
        room = 0.7 / max(len(losses), 2.6)
        ticks = {tick: text for tick, text in ticks.items() if scale.position(tick) < 1 - room}
        ticks[scale.high] = f"{canvas.number(scale.high)}, constant\npredictor"
    bar.set_ticks(list(ticks), labels=list(ticks.values()))
    bar.minorticks_off()
    bar.ax.tick_params(labelsize=SMALL)
    bar.outline.set_linewidth(0.5)


def _mark_best(ax: "Axes", grid: Grid, columns: np.ndarray, aside: bool) -> dict[str, "Artist"]:
    bests = [(row, grid.best(name)) for row, name in enumerate(grid.scalers)]
    cells = np.array([(columns[best.index], row) for row, best in bests if best.trained], float)
    if not len(cells):
        return {}
    x, y = cells.T
    (stars,) = ax.plot(x, y - 0.29 * aside, clip_on=False, label="best rate", **canvas.STAR)
    stars.set_markersize(9.5)
    return {"best rate": stars}


def _mark_failures(ax: "Axes", status: np.ndarray, cell_width: float) -> dict[str, "Artist"]:
    from matplotlib.collections import PolyCollection
    from matplotlib.patches import Patch

    entries: dict[str, Artist] = {}
    diverged = (status == "diverged").mean(axis=2)
    stalled = np.where(diverged > 0, 0, (status == "stalled").mean(axis=2))
    square, corner = [(-1, -1), (1, -1), (1, 1), (-1, 1)], [(-1, 0.1), (0, 1), (-1, 1)]
    outlines = [
        (x, y) + 0.5 * np.array(square if stalled[y, x] > 0.5 else corner)
        for y, x in np.argwhere(stalled)
    ]
    if outlines:
        ax.add_collection(PolyCollection(outlines, linewidth=0, label="stalled", **_HATCHED))
        has_corners = ((stalled > 0) & (stalled <= 0.5)).any()
        words = "stalled (corner: up to half the seeds)" if has_corners else "stalled"
        entries[words] = Patch(linewidth=0, **_HATCHED)
    ax.hlines(np.arange(1, len(status)) - 0.5, *ax.get_xlim(), "white", linewidth=1.5, zorder=1.5)
    masks = (diverged == 1, diverged % 1 > 0, status[..., 0] == "unrun")
    for (words, style), mask in zip(_SYMBOLS.items(), masks, strict=True):
        if mask.any():
            entries[words] = canvas.key(**style)
            (marks,) = ax.plot(*np.nonzero(mask)[::-1], label=words, **style)
            marks.set_markersize(min(style["markersize"], 0.8 * 72 * cell_width))
    return entries


def _mark_edges(ax: "Axes", rates: np.ndarray, edges: np.ndarray | None) -> dict[str, "Artist"]:
    """A bar between the last rate predicted to be stable and the first that is not."""
    if edges is None:
        return {}
    rows, x = np.arange(len(edges)), np.searchsorted(rates, edges) - 0.5
    # An edge above every rate is not near the last one, so it gets no bar.
    rows, x = rows[edges <= rates[-1]], x[edges <= rates[-1]]
    if not len(rows):
        return {}
    words, colour = "predicted stability edge", canvas.COLOURS[0]
    ax.vlines(
        x, rows - 0.5, rows + 0.5, colour, linewidth=2.5, clip_on=False, zorder=3, label=words
    )
    bar = canvas.key(marker="|", markersize=9, markeredgewidth=2.5, color=colour, linestyle="")
    return {words: bar}


def _write_losses(ax: "Axes", losses: np.ndarray, dark: np.ndarray) -> None:
    for y, x in np.argwhere(np.isfinite(losses)):
        loss = losses[y, x]
        words = f"{loss:#.3g}".rstrip(".") if 0.01 <= abs(loss) < 9995 else f"{loss:.2g}"
        style: canvas.Style = {"ha": "center", "va": "center_baseline", "in_layout": False}
        colour = "white" if dark[y, x] else INK
        ax.text(x, y, canvas.compact(words), color=colour, fontsize=SMALL - 0.5, **style)


def _label_rates(ax: "Axes", rates: np.ndarray, cell_width: float) -> None:
    """Labels every rate if there is room, and otherwise round values between them."""
    labels = [canvas.compact(text) for text in rate_labels(rates, 2)]
    room = 0.065 * max(map(len, labels)) + 0.04
    positions = np.arange(len(rates), dtype=float)
    if room > cell_width and rates[-1] >= 100 * rates[0]:
        rounds = Scale(rates[0], rates[-1]).ticks(int(cell_width * len(rates) / 0.5))
        between = np.interp(np.log(rounds), np.log(rates), positions)
        if len(rounds) > 1 and np.diff(between).min() * cell_width > 0.4:
            ax.set_xticks(between, [canvas.number(rate) for rate in rounds])
            return
    stride = math.ceil(room / cell_width)
    ax.set_xticks(positions[::stride], labels[::stride])
