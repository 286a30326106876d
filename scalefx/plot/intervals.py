"""A study's paired ratios of test loss, with their intervals."""

from typing import TYPE_CHECKING

import numpy as np

from scalefx.base.checks import listing
from scalefx.plot import canvas
from scalefx.plot.scales import Scale
from scalefx.studies.results import Result
from scalefx.studies.study import Study
from scalefx.studies.verdicts import CONFIDENCE

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_WIDEST = 3  # ratios beyond it run off the side, or they would flatten the close ones
_VERDICTS: dict[str, canvas.Style] = {
    "reference": {"color": canvas.INK, "marker": "D"},
    "tie": {"color": canvas.MUTED, "marker": "o"},
    "better": {"color": canvas.COLOURS[1], "marker": "s"},
    "worse": {"color": canvas.COLOURS[0], "marker": "s"},
    "failed": {"color": canvas.COLOURS[0], "marker": "X"},
}


def differences(study: Study, *, steps: int | None = None, fig: "Figure | None" = None) -> "Figure":
    """Each scaler's test loss over the reference's, with its interval, a panel an optimiser.

    Small dots are the splits, and an arrowhead is a ratio or interval that runs off the side.
    `steps` picks one of the study's budgets; by default, the longest.
    """
    steps = max(study.budgets) if steps is None else steps
    if steps not in study.budgets:
        raise ValueError(
            f"The study has no steps={steps!r}; choose {listing(list(study.budgets))}."
        )
    panels = study.budgets[steps]
    names = [canvas.wrapped(name) for name in next(iter(panels.values()))]
    heights = np.array([canvas.height_of([name]) + 0.11 for name in names])
    rows, height = heights.cumsum() - heights / 2, heights.sum()  # in inches
    longest = max(len(line) for name in names for line in name.split("\n"))
    fig = fig or canvas.new_figure(
        6.2 + canvas.LETTER * longest, len(panels) * (height + 0.35) + 0.7
    )
    axes = fig.subplots(len(panels), squeeze=False, sharex=True)[:, 0]
    scale = _scale([result for results in panels.values() for result in results.values()])
    axes[-1].set(xscale="log", xlim=(scale.low, scale.high))
    scale.mark(axes[-1].xaxis, most=7)
    for ax, (optimizer, results) in zip(axes, panels.items(), strict=True):
        ax.set_ylim(height, 0)
        ax.axvline(1, **canvas.BASELINE)
        for row, result in zip(rows, results.values(), strict=True):
            _draw(ax, row, result, scale)
        measure = f"test loss over that of {canvas.wrapped(study.reference, 40)} (lower is better)"
        title = f"{canvas.wrapped(optimizer, 50)}, {steps:,} steps"
        canvas.label(ax, title, x=measure if ax is axes[-1] else "")
        canvas.name_rows(ax, rows, names)
        ax.spines["left"].set_visible(False)
    entries = [
        (f"geometric mean and {CONFIDENCE:.0%} interval", canvas.key(**_VERDICTS["tie"])),
        (f"each split ({len(study.splits)})", canvas.key(**_dots(canvas.MUTED))),
        ("tie: no difference shown", canvas.key(linestyle="")),
    ]
    canvas.legend(fig, entries, loc="outside lower center", ncols=3, columnspacing=0.5)
    return fig


def _scale(results: list[Result]) -> Scale:
    trained = [result for result in results if result.verdict != "failed"]
    values = np.array([1.01, 1 / 1.01, *(v for r in trained for v in (r.ratio, *r.interval))])
    values = np.clip(values[np.isfinite(values) & (values > 0)], 1 / _WIDEST, _WIDEST)
    return Scale(values.min(), values.max()).padded(0.08, 0.08)


def _dots(colour: str) -> canvas.Style:
    return {"color": colour, "marker": ".", "markersize": 4, "mew": 0, "alpha": 0.6, "ls": ""}


def _draw(ax: "Axes", row: float, result: Result, scale: Scale) -> None:
    style, words = _VERDICTS[result.verdict], str(result.verdict)
    ends = np.clip(result.interval, scale.low, scale.high)
    has_interval = len(result.ratios) > 1
    if result.verdict != "reference":
        low, high = map(_ratio, result.interval)
        words = f"{_ratio(result.ratio)}{f' ({low} to {high})' * has_interval}  {words}"
        ax.plot(result.ratios, np.full(len(result.ratios), row + 0.08), **_dots(style["color"]))
    if has_interval:
        ax.plot(ends, [row, row], color=style["color"], linewidth=1.4, label="interval")
    ax.plot(result.ratio, row, markersize=5, label="ratio", **style)
    low_end, high_end = result.interval if has_interval else (result.ratio, result.ratio)
    sides = (("<", scale.low, low_end < scale.low), (">", scale.high, high_end > scale.high))
    for arrowhead, edge, is_beyond in sides:
        if is_beyond:
            ax.plot(edge, row, arrowhead, color=style["color"], markersize=5, clip_on=False)
    beside = ax.get_yaxis_transform()
    ax.text(1.04, row, words, transform=beside, va="center", fontsize=canvas.SMALL)


def _ratio(value: float) -> str:
    return f"{value:#.3g}".rstrip(".") if 0.01 <= value < 999 else canvas.number(value, 2)
