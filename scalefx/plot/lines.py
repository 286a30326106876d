"""One line a scaler: loss against the rate, and against the step at the best rate."""

from typing import TYPE_CHECKING, Literal

import numpy as np

from scalefx.plot import canvas
from scalefx.plot.scales import Scale, loss_scale
from scalefx.sweeps.grid import Best, Grid
from scalefx.sweeps.report import heading, seeds_averaged

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

Rows = Literal["training", "validation"]

_WIDTH = 4.8  # inches, without labels or legend


def loss_by_rate(grid: Grid, *, ax: "Axes | None" = None) -> "Axes":
    """Each scaler's mean final loss against the rate, shaded from its best seed to its worst.

    The constant predictor is a dotted line, and losses far above it run off the top. Above them,
    a strip marks the rates at which a seed diverged.
    """
    order = np.argsort(grid.learning_rates, kind="stable")
    rates, means = grid.learning_rates[order], grid.mean_loss[:, order]
    runs = np.where(np.isinf(means)[..., None], np.nan, grid.loss[:, order])
    bests = [grid.best(name) for name in grid.scalers]
    scale = _with_bests(loss_scale(runs, grid.baseline_loss), bests).padded(0.1, 0.15)
    names = [_entry(best, scale, "" if best.trained else "nothing trained") for best in bests]
    given, ax = ax, ax or _new_axes(names)
    entries = []
    for row, (name, best) in enumerate(zip(names, bests, strict=True)):
        entries.append((name, _line(ax, row, rates, runs[row], scale)))
        if best.trained:
            star: canvas.Style = canvas.STAR | {"color": _style(row)["color"]}
            ax.plot(best.learning_rate, best.loss, zorder=2.1, **star)
    if any(best.trained for best in bests):
        entries.append(("best rate", canvas.key(**canvas.STAR)))
    _finish(ax, grid, scale, grid.baseline_loss, entries)
    _mark_divergence(ax, rates, np.isinf(means), scale)
    span = Scale(rates[0] / 1.05, rates[-1] * 1.05).padded(0.03, 0.03)
    ax.set(xscale="log", xlim=(span.low, span.high))
    span.mark(ax.xaxis, most=8)
    title = canvas.filled(heading(grid), canvas.width_of(ax) + 0.6)
    canvas.label(ax, title, "learning rate", f"{grid.chosen_on} loss")
    return given or canvas.fitted(ax)


def best_curves(grid: Grid, *, rows: Rows | None = None, ax: "Axes | None" = None) -> "Axes":
    """Each scaler's loss as it trains at its best rate, shaded from its best seed to its worst.

    `rows` is "validation" (the default where the sweep had such rows) or "training".
    """
    on, curves, baseline = curves_on(grid, rows)
    bests = [grid.best(name) for name in grid.scalers]
    chosen = curves[np.arange(len(bests)), [best.index for best in bests]]
    scale = _with_bests(curve_scale(chosen, baseline), bests).padded(0.06, 0.15)
    notes = [
        "diverged" if best.status == "diverged" else f"rate {canvas.number(best.learning_rate, 2)}"
        for best in bests
    ]
    names = [_entry(best, scale, note) for best, note in zip(bests, notes, strict=True)]
    given, ax = ax, ax or _new_axes(names)
    entries = [
        (name, _line(ax, row, grid.checkpoints, chosen[row].T, scale))
        for row, name in enumerate(names)
    ]
    ax.set_xlim(0, grid.steps)
    ax.locator_params(axis="x", integer=True, nbins=6)
    _finish(ax, grid, scale, baseline, entries)
    title = f"Each scaler at its best rate, {seeds_averaged(grid)}"
    canvas.label(ax, canvas.filled(title, canvas.width_of(ax) + 0.6), "step", f"{on} loss")
    return given or canvas.fitted(ax)


def curves_on(grid: Grid, rows: Rows | None) -> tuple[str, np.ndarray, float]:
    """The rows' name, the curves on them and the constant predictor's loss there."""
    if rows in (None, grid.chosen_on):
        return grid.chosen_on, grid.curves, grid.baseline_loss
    if rows == "training" and grid.train_curves is not None:
        return rows, grid.train_curves, grid.train_baseline
    raise ValueError(
        f'The grid has no curves on {rows!r} rows. Use rows="training" after a sweep with '
        'train_curves=True, or rows="validation" after one with valid=.'
    )


def curve_scale(curves: np.ndarray, baseline: float) -> Scale:
    """Holds the constant predictor and the lowest start; raw inputs may start far above."""
    starts = curves[..., 0]
    start = starts[np.isfinite(starts)].min(initial=np.inf)
    return loss_scale(curves, baseline, start)


def _with_bests(scale: Scale, bests: list[Best]) -> Scale:
    """The range raised to show each scaler's best loss, unless that would more than double it."""
    near = [best.loss for best in bests if scale.position(best.loss) <= 2]
    return Scale(scale.low, max([scale.high, *near]))


def _entry(best: Best, scale: Scale, note: str) -> str:
    name = canvas.wrapped(best.scaler, 34)
    if np.isfinite(best.loss) and not scale.low <= best.loss <= scale.high:
        return f"{name}\n({note}{'; ' * bool(note)}off the scale, at {canvas.number(best.loss, 2)})"
    return f"{name} ({note})" if note else name


def _mark_divergence(ax: "Axes", rates: np.ndarray, diverged: np.ndarray, scale: Scale) -> None:
    """Adds a strip above the losses, with a row of markers for each scaler that diverged."""
    rows = np.flatnonzero(diverged.any(axis=1)).tolist()
    if not rows:
        return
    top = 1.03 + 0.03 * len(rows)
    ax.axhspan(scale.high, scale.at(top), color="#f2f2f2", linewidth=0, zorder=2.2)
    for row, height in zip(rows, np.linspace(top, 1, len(rows) + 2)[1:], strict=False):
        x = rates[diverged[row]]
        style: canvas.Style = _style(row) | {"linestyle": "", "markersize": 3}
        ax.plot(x, np.full(len(x), scale.at(height)), zorder=2.3, **style)
    ticks = [tick for tick in ax.get_yticks() if scale.position(tick) < 0.98]
    labels = [canvas.number(tick, 6) for tick in ticks]
    ax.set_yticks([*ticks, scale.at((1 + top) / 2)], [*labels, "diverged"])
    ax.set_ylim(top=scale.at(top))


def _new_axes(names: list[str]) -> "Axes":
    lines = sum(name.count("\n") + 1.4 for name in names) + 6
    return canvas.new_axes(_WIDTH, max(2.9, 0.14 * lines))


def _style(row: int) -> canvas.Style:
    """Scalers differ in marker and, once the colours run out, in dashes too."""
    turn, colour = divmod(row, len(canvas.COLOURS))
    return {
        "color": canvas.COLOURS[colour],
        "marker": canvas.MARKERS[row % len(canvas.MARKERS)],
        "linestyle": ("-", "--", "-.")[turn % 3],
    }


def _line(ax: "Axes", row: int, x: np.ndarray, runs: np.ndarray, scale: Scale) -> "Artist":
    """The mean of `runs`, which are points by seeds, in the band that they span."""
    style = _style(row)
    if runs.shape[1] > 1:
        least, most = (scale.drawable(edge) for edge in (runs.min(axis=1), runs.max(axis=1)))
        ax.fill_between(x, least, most, color=style["color"], alpha=0.15, linewidth=0)
    mean = scale.drawable(runs.mean(axis=1))
    every = max(1, np.isfinite(mean).sum() // 12)
    return ax.plot(x, mean, linewidth=1.3, markersize=3.5, markevery=every, **style)[0]


def _finish(ax: "Axes", grid: Grid, scale: Scale, baseline: float, entries: canvas.Entries) -> None:
    from matplotlib.patches import Patch

    scale.use_for_y(ax)
    entries.append(("constant predictor", ax.axhline(baseline, **canvas.BASELINE)))
    if len(grid.seeds) > 1:
        entries.append(("range of seeds", Patch(color=canvas.MUTED, alpha=0.2, linewidth=0)))
    canvas.legend(ax, entries, loc="upper left", bbox_to_anchor=(1.02, 1), borderaxespad=0)
