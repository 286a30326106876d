"""Small multiples of loss curves. They share one set of axes, since hundreds are slow to draw."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from scalefx.plot import canvas
from scalefx.plot.canvas import SMALL
from scalefx.plot.lines import Rows, curve_scale, curves_on
from scalefx.plot.scales import Scale
from scalefx.sweeps.grid import Grid
from scalefx.sweeps.report import failures, rate_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_RATES, _MOST_SEEDS = 8, 10
_PANEL = 0.9  # the share of its unit square that a panel fills
_SQUARE = _PANEL * np.array([(0, 0), (1, 0), (1, 1), (0, 1)])


def curves(
    grid: Grid,
    *,
    learning_rates: Sequence[float] | None = None,
    rows: Rows | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """A panel of loss curves for each scaler and rate, one line a seed, all on one scale.

    Args:
        grid: the sweep's results. Of more than ten seeds, the first ten are drawn.
        learning_rates: which rates to show; each picks the grid's nearest. By default up to
            eight, spread over the grid and including scalers' best rates.
        rows: "validation" (the default where the sweep had such rows) or "training".
        ax: where to draw.
    """
    on, losses, baseline = curves_on(grid, rows)
    columns = _chosen(grid, learning_rates)
    losses, names = losses[:, columns, :_MOST_SEEDS], [canvas.wrapped(n) for n in grid.scalers]
    width = max(0.95 * len(columns), 4.5)
    height = len(names) * max(1 if len(names) < 5 else 0.7, canvas.height_of(names) + 0.1)
    given, ax = ax, ax or canvas.new_axes(width, height)
    ax.set(xlim=(0, len(columns) - 1 + _PANEL), ylim=(0, len(names) - 1 + _PANEL))
    floors = np.arange(len(names))[::-1]
    scale = curve_scale(losses, baseline).padded(0.06, 0.2)
    for floor, row in zip(floors, losses, strict=True):
        _draw_row(ax, floor, grid.checkpoints / grid.steps, row, scale)
    _draw_panels(ax, len(columns), floors, float(scale.position(baseline)))
    _write_statuses(ax, grid, columns, floors, losses[..., -1], scale)
    _frame_bests(ax, grid, columns, floors)

    title = f"{on.capitalize()} loss at {_share(len(columns), len(grid.learning_rates), 'rate')}"
    title += f", for {_share(losses.shape[2], len(grid.seeds), 'seed')}"
    canvas.label(ax, x="step", y=f"{on} loss")
    ax.set_title(title, fontsize=canvas.FONT, loc="left", y=1, pad=18)
    canvas.name_rows(ax, floors + _PANEL / 2, names)
    _label_panels(ax, grid, columns, floors, scale)
    entries = [
        ("one seed", canvas.key(color=canvas.COLOURS[1], linewidth=1)),
        ("constant predictor", canvas.key(**canvas.BASELINE)),
        ("best rate", canvas.key(marker="s", markersize=8, color=canvas.INK, mfc="none", ls="")),
    ]
    canvas.legend_below(ax, entries, canvas.width_of(ax))
    return given or canvas.fitted(ax)


def _chosen(grid: Grid, wanted: Sequence[float] | None) -> np.ndarray:
    """Indices of the rates to show, in rising order of rate."""
    rates = grid.learning_rates
    order = np.argsort(rates, kind="stable")
    rank = np.argsort(order)
    if wanted is not None:
        values = np.ravel(wanted)
        if not values.size or not np.all(values > 0):
            raise ValueError(f"learning_rates must be one or more positive rates, got {wanted!r}.")
        return order[np.unique(rank[abs(np.log(rates / values[:, None])).argmin(axis=1)])]
    bests = sorted(map(grid.best, grid.scalers), key=lambda best: best.loss)
    picks = list(dict.fromkeys(rank[best.index] for best in bests))[: _MOST_RATES // 2]
    shares_run = 1e-3 + (grid.status[:, order, 0] != "unrun").mean(axis=0)
    while len(picks) < min(_MOST_RATES, len(rates)):
        distances = abs(np.arange(len(rates))[:, None] - picks).min(axis=1)
        picks.append((distances * shares_run).argmax())
    return order[np.sort(picks)]


def _share(shown: int, total: int, noun: str) -> str:
    return (
        f"{shown} of {total:,} {noun}s" if shown < total else f"{total} {noun}{'s' * (total > 1)}"
    )


def _draw_row(ax: "Axes", floor: int, times: np.ndarray, losses: np.ndarray, scale: Scale) -> None:
    from matplotlib.collections import LineCollection
    from matplotlib.transforms import Bbox, TransformedBbox

    # A run that stops being finite leaves by the top. One that never ran has no start.
    losses = np.where(np.isnan(losses) & ~np.isnan(losses[..., :1]), np.inf, losses)
    x = np.arange(len(losses))[:, None, None] + _PANEL * times
    y = floor + _PANEL * scale.position(scale.drawable(losses))
    points = np.stack(np.broadcast_arrays(x, y), axis=-1).reshape(-1, len(times), 2)
    lines = LineCollection(list(points), color=canvas.COLOURS[1], linewidth=0.9, alpha=0.8)
    ax.add_collection(lines, autolim=False)
    strip = Bbox.from_bounds(0, floor - 0.02, len(losses), _PANEL + 0.02)
    lines.set_clip_box(TransformedBbox(strip, ax.transData))
    lines.set_clip_path(None)


def _draw_panels(ax: "Axes", columns: int, floors: np.ndarray, baseline: float) -> None:
    from matplotlib.collections import PolyCollection

    corners = np.array([(x, y) for x in range(columns) for y in floors])
    squares = corners[:, None] + _SQUARE
    ax.add_collection(PolyCollection(list(squares), color="#f4f4f4", zorder=0), autolim=False)
    x, y = corners.T
    ax.hlines(y + _PANEL * baseline, x, x + _PANEL, zorder=1, **canvas.BASELINE)


def _write_statuses(
    ax: "Axes", grid: Grid, columns: np.ndarray, floors: np.ndarray, ends: np.ndarray, scale: Scale
) -> None:
    style: canvas.Style = {"fontsize": SMALL - 1, "color": canvas.MUTED, "in_layout": False}
    faults = failures(grid)[:, columns]
    for (row, x), loss in np.ndenumerate(ends.mean(axis=2)):
        words = str(faults[row, x]).replace("unrun", "not run")
        if np.isfinite(loss) and not scale.low <= loss <= scale.high:
            words = f"ends at {canvas.number(loss, 2)}\n{words}".strip()
        if words:
            ax.text(x + 0.04, floors[row] + 0.06, words, **style)


def _frame_bests(ax: "Axes", grid: Grid, columns: np.ndarray, floors: np.ndarray) -> None:
    from matplotlib.collections import PolyCollection

    frames = [
        np.add((x, floor), _SQUARE)
        for floor, best in zip(floors, map(grid.best, grid.scalers), strict=True)
        for x in np.flatnonzero((columns == best.index) & best.trained)
    ]
    style: canvas.Style = {"facecolor": "none", "edgecolor": canvas.INK, "clip_on": False}
    ax.add_collection(PolyCollection(frames, linewidth=1, zorder=3, **style), autolim=False)


def _label_panels(
    ax: "Axes", grid: Grid, columns: np.ndarray, floors: np.ndarray, scale: Scale
) -> None:
    """Major ticks give the steps and the scalers; minor ones, opposite, the rates and losses."""
    x = np.arange(len(columns))
    ax.set_xticks(np.r_[x, x + _PANEL], ["0"] * len(x) + [f"{grid.steps:,}"] * len(x))
    for position, text in enumerate(ax.get_xticklabels()):
        text.set_horizontalalignment("left" if position < len(x) else "right")
    rates = [
        f"rate {canvas.compact(text)}" for text in rate_labels(grid.learning_rates[columns], 2)
    ]
    ax.set_xticks(x + _PANEL / 2, rates, minor=True)
    ticks = scale.ticks(3)
    heights = floors[:, None] + _PANEL * scale.position(np.array(ticks))
    ax.yaxis.remove_overlapping_locs = False
    ax.set_yticks(heights.ravel(), [canvas.number(t, 6) for t in ticks] * len(floors), minor=True)
    ax.tick_params("x", which="minor", length=0, labeltop=True, labelbottom=False)
    ax.tick_params("x", which="major", length=2, labelsize=SMALL - 1)
    sides = {"left": False, "labelleft": False, "right": True, "labelright": True}
    ax.tick_params("y", which="minor", labelsize=SMALL - 1, **sides)
    ax.yaxis.set_label_position("right")
    ax.spines[:].set_visible(False)
    ax.grid(False)
