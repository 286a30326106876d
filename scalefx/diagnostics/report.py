"""A diagnosis as text and as a table."""

import math
import textwrap
from typing import TYPE_CHECKING

import numpy as np

from scalefx.base.presenting import WIDTH, Table, one_line, several

if TYPE_CHECKING:
    from scalefx.diagnostics.diagnosis import Diagnosis

_LONGEST_TABLE = 12
_LONGEST_NAME = 24


def shown_columns(diagnosis: "Diagnosis") -> list[int]:
    """Every column of a short table. Of a long one, the extreme spreads and the worst problems."""
    std = diagnosis.std
    if len(std) <= _LONGEST_TABLE:
        return list(range(len(std)))
    extremes = [int(std.argmax()), int(np.where(std > 0, std, np.inf).argmin())]
    examples = [int(found.argmax()) for found in diagnosis.flags.values() if found.any()]
    # A problem that few columns have says more than one that most have.
    rarity = sum(found / max(found.sum(), 1) for found in diagnosis.flags.values())
    worst = np.argsort(-np.where(std > 0, rarity, 0), kind="stable")
    chosen = dict.fromkeys([*extremes, *examples, *worst[:_LONGEST_TABLE].tolist()])
    return sorted(list(chosen)[:_LONGEST_TABLE])


def column_table(diagnosis: "Diagnosis") -> list[list[str]]:
    """A header, and a row of cells for each column shown."""
    figures = {"mean": diagnosis.mean, "std": diagnosis.std, "offset/std": diagnosis.offset}
    if diagnosis.gradient is not None:
        figures["gradient"] = diagnosis.gradient
    names, problems = diagnosis.columns, diagnosis.problems
    return [["column", *figures, "problems"]] + [
        [
            str(names[index]),
            *(
                "-" if np.isnan(values[index]) else f"{values[index]:.4g}"
                for values in figures.values()
            ),
            ", ".join(problems[names[index]]),
        ]
        for index in shown_columns(diagnosis)
    ]


def findings(diagnosis: "Diagnosis") -> dict[str, str]:
    """A sentence for each topic that the diagnosis covers."""
    d, found = diagnosis, {}
    if len(d.std) > _LONGEST_TABLE:
        counts = [f"{flag.sum():,} {problem}" for problem, flag in d.flags.items() if flag.any()]
        summary = ", ".join(counts) or "no problems"
        found["columns"] = f"{_LONGEST_TABLE} of {len(d.std):,} shown; in all, {summary}"
    if d.incomplete_rows:
        found["missing values"] = (
            f"{several(d.incomplete_rows, 'incomplete row')} left out of every figure; "
            "fill them with impute() before training"
        )
    found["rank"] = f"{d.rank:,} of {len(d.std) + 1:,}, bias included"
    found["condition number"] = _conditioning(d)
    found["steps"] = f"{_count(d.steps)} for each tenfold cut in error, at least squares' best rate"
    found["max stable rate"] = f"{d.max_stable_rate:.4g}, " + (
        "exact for full-batch gradient descent on least squares"
        if d.rate_is_exact
        else "an estimate from the curvature at the initial weights"
    )
    if d.dead is not None:
        found["first layer"] = f"{d.saturated:.0%} of units saturated, {d.dead:.0%} dead"
    if d.separable:
        found["two classes"] = (
            f"radius {d.radius:.4g}, margin {d.margin:.4g}: a perceptron makes at most "
            f"{_count(d.mistake_bound or math.inf)} mistakes"
        )
    elif d.separable is not None:
        found["two classes"] = f"radius {d.radius:.4g}; not separable, so a perceptron never stops"
    found["advice"] = f"{d.advice.scaler}(): {d.advice.reason}"
    return found


def summary(diagnosis: "Diagnosis") -> Table:
    """The column table, with the findings as its notes."""
    header, *rows = column_table(diagnosis)
    notes = [f"{topic.capitalize()}: {text}" for topic, text in findings(diagnosis).items()]
    return Table(_size(diagnosis), header, rows, notes)


def _size(diagnosis: "Diagnosis") -> str:
    return f"{several(diagnosis.rows, 'row')} x {several(len(diagnosis.std), 'column')}"


def _conditioning(d: "Diagnosis") -> str:
    text = f"{d.effective_condition_number:.4g}"
    if d.rank <= len(d.std):
        text = f"infinite, or {text} without the directions in which the rows never vary"
    if d.standardized_condition_number is not None:
        text += f"; {d.standardized_condition_number:.4g} once standardised"
    return text


def _count(value: float) -> str:
    return f"{int(value):,}" if value < 1e9 else f"{value:.3g}"


def _fitted(name: str) -> str:
    name = one_line(name)
    return name if len(name) <= _LONGEST_NAME else f"{name[:13]}...{name[-8:]}"


def _hanging(head: str, text: str) -> str:
    filled = textwrap.fill(text, WIDTH, initial_indent=head, subsequent_indent=" " * len(head))
    return filled or head.rstrip()


def report(diagnosis: "Diagnosis") -> str:
    """The column table and the findings, within 100 characters a line."""
    table = [[_fitted(name), *cells] for name, *cells in column_table(diagnosis)]
    widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
    lines = [_size(diagnosis), ""]
    for name, *figures, problems in table:
        cells = [name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), ""]
        lines.append(_hanging("  ".join(cells), problems))
    lines.append("")
    lines += [_hanging(f"{topic:<18}", text) for topic, text in findings(diagnosis).items()]
    return "\n".join(lines)
