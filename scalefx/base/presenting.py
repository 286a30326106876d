"""Shows a result's summary as HTML, Markdown or LaTeX. Users' text stays text in all three."""

import dataclasses
import html
import re
from collections.abc import Callable, Sequence

import numpy as np

from scalefx.base.extras import require

WIDTH = 100  # letters in a line of a printed report

_LONGEST_UNWRAPPED = 24  # letters in a cell of LaTeX
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_LIGATURE = re.compile(r"([-',])(?=\1)")
_NUMBER = re.compile(r"[-+<>≥≤ ]*\d")
_MARKDOWN = str.maketrans({mark: f"\\{mark}" for mark in "\\`*_[]<>|$&~"})
_LATEX = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "&%$#_{}"},
        # At the start of a row, LaTeX would read these as options of the line break before it.
        **{mark: f"{{{mark}}}" for mark in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
    }
)


@dataclasses.dataclass(frozen=True)
class Table:
    """Plain text throughout: numbers already formatted, and nothing escaped."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    @property
    def alignments(self) -> list[str]:
        """Columns that hold numbers go right; the first, and those of words, go left."""
        numeric = [
            any(_NUMBER.match(row[column]) for row in self.rows)
            for column in range(1, len(self.header))
        ]
        return ["left", *("right" if is_numeric else "left" for is_numeric in numeric)]


class Presentable:
    """Gives a notebook display, `to_markdown` and `to_latex` to a class with a `_summary`."""

    def _summary(self) -> Table:
        raise NotImplementedError

    def _details(self) -> Sequence[Table]:
        """Further tables that a notebook shows below the summary."""
        return ()

    def to_markdown(self) -> str:
        """The summary as a Markdown table, with its caption above and its notes below."""
        table = self._summary()
        header, *rows = _escaped(table, _markdown_text)
        body = require("tabulate", "export").tabulate(
            rows, header, "pipe", disable_numparse=True, colalign=table.alignments
        )
        return "\n\n".join([_markdown_text(table.caption), body, *map(_markdown_text, table.notes)])

    def to_latex(self) -> str:
        """The summary as a LaTeX table, for the booktabs package. Its notes join the caption."""
        require("jinja2", "export")
        table = self._summary()
        sentences = [f"{text.rstrip('.')}." for text in (table.caption, *table.notes)]
        pandas, cells = require("pandas", "export"), np.array(_escaped(table, _latex_text), object)
        frame = pandas.DataFrame(cells[1:], columns=pandas.Index(cells[0], object), dtype=object)
        longest = [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]
        styler = frame.style.set_table_styles([{"selector": "footnotesize", "props": ":;"}])
        return styler.hide(axis="index").to_latex(
            column_format="".join(
                side[0] if letters <= _LONGEST_UNWRAPPED else "p{11em}"
                for side, letters in zip(table.alignments, longest, strict=True)
            ),
            caption=_latex_text(" ".join(sentences)),
            position_float="centering",
            hrules=True,
        )

    def _repr_html_(self) -> str:
        tables = "\n".join(map(_html, [self._summary(), *self._details()]))
        # These classes stop a notebook from typesetting a name such as $x_1$.
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{tables}\n</div>'


def one_line(text: str) -> str:
    """`text` with line breaks and other control characters turned into spaces."""
    return " ".join(_CONTROL.sub(" ", text).split())


def several(count: int, noun: str) -> str:
    """Words such as "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _markdown_text(text: str) -> str:
    return one_line(text).translate(_MARKDOWN)


def _latex_text(text: str) -> str:
    return _LIGATURE.sub(lambda found: found[0] + "{}", one_line(text).translate(_LATEX))


def _escaped(table: Table, escape: Callable[[str], str]) -> list[list[str]]:
    return [list(map(escape, row)) for row in (table.header, *table.rows)]


def _html(table: Table) -> str:
    sides = {"left": "text-align: left", "right": "text-align: right; white-space: nowrap"}
    styles = [f"{sides[side]}; padding: 0.2em 0.7em" for side in table.alignments]

    def row(tag: str, cells: Sequence[str]) -> str:
        pairs = zip(styles, map(html.escape, cells), strict=True)
        return "".join(f'<{tag} style="{style}">{text}</{tag}>' for style, text in pairs)

    body = "\n".join(f"<tr>{row('td', cells)}</tr>" for cells in table.rows)
    notes = "".join(f"<p>{html.escape(note)}</p>" for note in table.notes)
    return (
        f"<p><strong>{html.escape(table.caption)}</strong></p>\n"
        '<div style="overflow-x: auto"><table>\n'
        f"<thead><tr>{row('th', table.header)}</tr></thead>\n"
        f"<tbody>\n{body}\n</tbody></table></div>{notes}"
    )
