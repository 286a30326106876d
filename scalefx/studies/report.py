"""A study as tables of plain text."""

import collections
import math
import textwrap
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from scalefx.base.presenting import WIDTH, Table, one_line, several
from scalefx.studies.choices import NEARLY, WINDOW_DECADES
from scalefx.studies.results import Result
from scalefx.studies.verdicts import CONFIDENCE, DECISIVE

if TYPE_CHECKING:
    from scalefx.studies.study import Study

_MOST_NAMES = 20  # of columns that were read alike


def verdict_table(study: "Study") -> Table:
    def cells(result: Result) -> list[str]:
        low, high = map(_figure, result.interval)
        return [
            _figure(result.test_loss, 4),
            _figure(result.test_metric, 4),
            _figure(result.ratio),
            "" if result.verdict == "reference" else f"{low} to {high}",
            result.verdict,
        ]

    labels, rows = _labelled(study, cells)
    constant = [_figure(study.baseline_loss, 4), _figure(study.baseline_metric, 4), "", "", ""]
    rows.append([*[""] * (len(labels) - 1), "constant", *constant])
    metric = "accuracy" if study.classes else "RMSE"
    header = [*labels, "test loss", metric, "ratio", f"{CONFIDENCE:.0%} interval", "verdict"]
    return Table(_caption(study), header, rows, [*_legend(study), *_caveats(study)])


def rate_table(study: "Study") -> Table:
    def cells(result: Result) -> list[str]:
        reached = math.isfinite(result.steps_to_common_loss)
        return [
            "-" if math.isnan(result.learning_rate) else f"{result.learning_rate:.3g}",
            f"{'>= ' * result.usable_is_lower_bound}{result.usable_decades:.1f}",
            f"{result.steps_to_common_loss:,.0f}" if reached else "-",
            _figure(result.rate_sensitivity),
            *(f"{count:,}" for count in (result.diverged, result.stalled, result.runs)),
        ]

    labels, rows = _labelled(study, cells)
    header = ["best rate", "usable", "steps to", "sensitivity", "diverged", "stalled", "runs"]
    note = (
        f"usable: decades of rates that get {NEARLY:.0%} of the scaler's best gain over the "
        f"constant predictor. steps to: steps until it has {NEARLY:.0%} of the reference's gain. "
        f"sensitivity: the mean extra loss within {WINDOW_DECADES} decades of the best rate."
    )
    return Table("Learning rates, on the validation rows", [*labels, *header], rows, [note])


def column_table(study: "Study") -> Table:
    alike = collections.defaultdict(list)
    for name, reading in study.columns.items():
        alike[reading].append(str(name))
    rows = [
        [reading, ", ".join(names[:_MOST_NAMES]) + _more(len(names) - _MOST_NAMES)]
        for reading, names in alike.items()
    ]
    target = "numbers"
    if study.classes:
        named = ", ".join(map(str, study.classes[:_MOST_NAMES]))
        target = (
            f"{len(study.classes):,} classes ({named}{_more(len(study.classes) - _MOST_NAMES)})"
        )
    notes = [f"The target is {target}."]
    if study.rows_without_target:
        notes.append(f"Left out, having no target: {several(study.rows_without_target, 'row')}.")
    if study.repeated_rows:
        placed = {"given": "as splits= says", "ordered": "by their order"}
        notes.append(
            f"Repeats of an earlier row's features: {several(study.repeated_rows, 'row')}, "
            f"placed {placed.get(study.settings.splitting, 'on the same side as that row')}."
        )
    return Table("How the columns were read", ["read as", "columns"], rows, notes)


def as_text(study: "Study") -> str:
    columns = column_table(study)
    readings = [f"  {reading}: {names}" for reading, names in columns.rows]
    last = "\n".join(map(_wrapped, [columns.caption, *readings, *columns.notes]))
    return "\n\n".join([_table_text(verdict_table(study)), _table_text(rate_table(study)), last])


def _labelled(
    study: "Study", cells: Callable[[Result], list[str]]
) -> tuple[list[str], list[list[str]]]:
    """The headings of the labels, and a row for each result. One budget needs no label."""
    skipped = int(len(study.budgets) == 1)
    rows = [
        [f"{steps:,}", optimizer, scaler, *cells(result)][skipped:]
        for steps, optimizer, scaler, result in _results(study)
    ]
    return ["steps", "optimiser", "scaler"][skipped:], rows


def _results(study: "Study") -> Iterator[tuple[int, str, str, Result]]:
    for steps, by_optimizer in study.budgets.items():
        for optimizer, by_scaler in by_optimizer.items():
            yield from ((steps, optimizer, *item) for item in by_scaler.items())


def _caption(study: "Study") -> str:
    settings = study.settings
    target = "" if settings.roles.target is None else f" of {settings.roles.target}"
    batch_size = study.grids[settings.steps[0]][settings.optimizers[0]][0].batch_size
    kind = f"{settings.splitting}{', grouped' * settings.grouped} split"
    return (
        f"{study.task.capitalize()}{target}: {study.rows:,} rows, "
        f"{several(len(study.splits), kind)}, {settings.model}, "
        f"{' and '.join(f'{steps:,}' for steps in settings.steps)} steps "
        f"{f'of {batch_size:,} rows' if batch_size else 'on the full batch'}"
    )


def _legend(study: "Study") -> Iterator[str]:
    units = "" if study.classes else " on the standardised target; RMSE is in the target's units"
    yield f"The loss is {study.settings.loss.replace('_', ' ')}{units}."
    yield (
        f"ratio: test loss over that of {study.reference}, paired by split. Intervals allow for "
        f"overlapping splits and for {several(study.comparisons, 'comparison')}."
    )
    results = [result for *_, result in _results(study)]
    if any(result.verdict == "tie" for result in results):
        yield "tie: no difference shown, which does not prove that there is none."
    if any(result.verdict == "failed" for result in results):
        yield "failed: no rate beat the constant predictor in most splits."
    if any(
        r.verdict in ("better", "worse") and r.interval[0] <= 1 <= r.interval[1] for r in results
    ):
        yield f"A factor of {DECISIVE} or more in every split decides, however wide the interval."


def _caveats(study: "Study") -> Iterator[str]:
    splits = len(study.splits)
    if splits == 1:
        yield "One split gives no interval; use more splits to tell small differences."
    for steps, optimizer, scaler, result in _results(study):
        if result.verdict == "failed":
            continue
        counts = {
            "no rate beat the constant predictor": splits - result.splits_trained,
            "the best rate was at the edge of those tried": result.splits_at_edge,
        }
        faults = [
            f"{text} in {count} of {splits} splits" for text, count in counts.items() if count
        ]
        if result.test_loss >= study.baseline_loss:
            faults.append("its mean test loss is no better than the constant predictor's")
        if faults:
            budget = f" at {steps:,} steps" * (len(study.budgets) > 1)
            yield f"{scaler} under {optimizer}{budget}: {'; '.join(faults)}."


def _table_text(table: Table) -> str:
    lines = [list(map(one_line, row)) for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    formats = [
        f"{'<' if side == 'left' else '>'}{width}"
        for side, width in zip(table.alignments, widths, strict=True)
    ]
    body = "\n".join("  ".join(map(format, line, formats)).rstrip() for line in lines)
    return "\n\n".join([_wrapped(table.caption), body, "\n".join(map(_wrapped, table.notes))])


def _wrapped(text: str) -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent="    ")


def _figure(value: float, digits: int = 3) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= value < 1e7 else f"{value:#.{digits}g}"


def _more(count: int) -> str:
    return f" and {count:,} more" if count > 0 else ""
