"""What the figures share: a canvas, a palette, legends, and text that stays text."""

import functools
import math
import re
import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from scalefx.base.extras import require
from scalefx.base.presenting import one_line

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.text import Text

Style = dict[str, Any]  # matplotlib's keywords
Entries = list[tuple[str, "Artist"]]  # a legend's labels and keys

FONT, SMALL = 9, 8  # points
LETTER, LINE = 0.075, 0.15  # inches that a letter and a line of FONT take, with some to spare
INK, MUTED, FAINT = "#222222", "#666666", "#e3e3e3"
# Okabe and Ito's palette for colour-blind readers, without its yellow, which is faint on white.
COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "o^sDv<>phdP8"
STAR: Style = {
    "marker": "*",
    "markersize": 11,
    "color": "white",
    "markeredgecolor": INK,
    "markeredgewidth": 0.7,
    "linestyle": "",
}
BASELINE: Style = {"color": MUTED, "linewidth": 0.9, "linestyle": (0, (1, 2))}

_LONGEST_NAME = 100


def new_figure(width: float, height: float, layout: str = "constrained") -> "Figure":
    """A pyplot figure, so that `plt.show()` and notebooks find it."""
    pyplot = require("matplotlib.pyplot", "plot")
    return pyplot.figure(figsize=(width, height), dpi=150, layout=layout)


def new_axes(width: float, height: float) -> "Axes":
    """Axes of this many inches that fill a new figure, until `fitted` makes room round them."""
    whole = {"left": 0, "right": 1, "bottom": 0, "top": 1}
    return new_figure(width, height, "none").subplots(gridspec_kw=whole)


def fitted(ax: "Axes") -> "Axes":
    """Grows the figure of `new_axes` to hold their labels and legend.

    No name is too long for this, and it takes half the time of matplotlib's constrained layout.
    """
    figure: Any = ax.figure
    box = cast(Any, ax.get_tightbbox()).transformed(figure.dpi_scale_trans.inverted()).padded(0.08)
    width, height = figure.get_size_inches()
    figure.set_size_inches(box.size)
    ax.set_position(
        (-box.x0 / box.width, -box.y0 / box.height, width / box.width, height / box.height)
    )
    return ax


def width_of(ax: "Axes") -> float:
    """In inches."""
    return ax.bbox.width / ax.figure.dpi


def panels(fig: "Figure | None", count: int, size: tuple[float, float]) -> tuple["Figure", list]:
    """`count` axes, at most four to a row; `size` is the inches that each gets in a new figure."""
    rows = math.ceil(count / 4)
    columns = math.ceil(count / rows)
    fig = fig or new_figure(max(columns * size[0], 5), rows * size[1] + 0.6)
    return fig, [fig.add_subplot(rows, columns, index + 1) for index in range(count)]


def label(ax: "Axes", title: str = "", x: str = "", y: str = "") -> None:
    """Sets the title and the axis labels, and gives the axes the common look."""
    # With `y` given, matplotlib does not measure every tick to place the title.
    literal([ax.set_title(title, fontsize=FONT, loc="left", y=1)])
    literal([ax.set_xlabel(x, fontsize=FONT), ax.set_ylabel(y, fontsize=FONT)])
    ax.tick_params(which="both", labelsize=SMALL)
    ax.spines[["top", "right"]].set_visible(False)


def legend(owner: "Axes | Figure", entries: Entries, **placing: Any) -> None:
    """A legend of `entries`, whose labels may be users' names."""
    # The labels are set afterwards: matplotlib drops those that start with an underscore.
    labels, keys = zip(*entries, strict=True)
    box = owner.legend(keys, [""] * len(keys), frameon=False, fontsize=SMALL, **placing)
    for text, words in zip(box.get_texts(), labels, strict=True):
        text.set_text(words)
    literal(box.get_texts())


def legend_below(ax: "Axes", entries: Entries, width: float) -> None:
    """A legend under the x label, in as many columns as `width` inches hold."""
    from matplotlib.transforms import ScaledTranslation

    below = ax.transAxes + ScaledTranslation(0, -0.48, ax.figure.dpi_scale_trans)
    needed = sum(0.45 + 0.06 * len(words) for words, _ in entries)
    columns = math.ceil(len(entries) / math.ceil(needed / width))
    spacing = {"columnspacing": 1.2, "handletextpad": 0.5, "borderaxespad": 0, "borderpad": 0}
    placing = {"loc": "upper left", "bbox_to_anchor": (0, 0), "bbox_transform": below}
    legend(ax, entries, ncols=columns, **placing, **spacing)


def key(**style: Any) -> "Artist":
    """A line or marker for a legend."""
    from matplotlib.lines import Line2D

    return Line2D([], [], **style)


def name_rows(ax: "Axes", positions: Iterable[float], names: list[str]) -> None:
    """Writes users' names down the left side."""
    ax.set_yticks(list(positions), names, fontsize=FONT)
    ax.tick_params(axis="y", length=0, pad=6)
    literal(ax.get_yticklabels())


def wrapped(name: str, width: int = 26) -> str:
    """A name over as many lines as it needs. Only one of over 100 letters loses its middle."""
    name, half = one_line(name), _LONGEST_NAME // 2
    return textwrap.fill(name if len(name) <= 2 * half else f"{name[:half]}…{name[-half:]}", width)


def filled(sentence: str, width: float) -> str:
    """A sentence over as many lines as `width` inches call for."""
    return textwrap.fill(sentence, max(20, int(width / (0.88 * LETTER))))


def height_of(names: Iterable[str]) -> float:
    """The inches that hold any one of these wrapped names."""
    return LINE * max(name.count("\n") + 1 for name in names)


def number(value: float, digits: int = 3) -> str:
    """A number in few letters: 0.25, 100, 3e-5."""
    return compact(f"{value:.{digits}g}")


def compact(text: str) -> str:
    """A formatted number, written out from 0.001 to 9999 and with a bare exponent beyond."""
    size = abs(float(text))
    if 1 <= size < 1e4 and "e" in text:
        text = f"{float(text):g}"
    elif 0 < size < 1e-3:
        text = np.format_float_scientific(float(text), trim="-")
    return re.sub(r"e\+?(-?)0*", r"e\1", text)


def literal(texts: Iterable["Text"]) -> None:
    """Shows each text as written: not as mathematics or TeX, and in fonts that have its letters."""
    for text in texts:
        text.set(parse_math=False, usetex=False)
        if rare := {letter for letter in text.get_text() if not letter.isascii()}:
            fallbacks = dict.fromkeys(filter(None, map(_family_with, sorted(rare))))
            text.set_fontfamily([*text.get_fontfamily(), *fallbacks])


@functools.cache
def _family_with(letter: str) -> str | None:
    """An installed font that has `letter`. If there is none, matplotlib warns as it draws."""
    from matplotlib.font_manager import fontManager, get_font

    fonts = sorted(fontManager.ttflist, key=lambda font: (font.name != "DejaVu Sans", font.name))
    # Colour emoji are bitmaps, which matplotlib cannot scale, and Last Resort is only boxes.
    usable = (font for font in fonts if not re.search("Color Emoji|Last ?Resort", font.name))
    return next((f.name for f in usable if get_font(f.fname).get_char_index(ord(letter))), None)
