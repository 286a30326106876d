"""Reads a target column as classes or as numbers."""

import dataclasses
from typing import Literal

import numpy as np

from scalefx.base.checks import check_choice, listing
from scalefx.base.columns import Column, Level
from scalefx.studies import untidy

TaskName = Literal["classification", "regression"]

_MOST_AMBIGUOUS = 20  # whole numbers, which could be ratings, counts or codes
_MISSING_MARKS = {"?", "-", "--", ".", "na", "n/a", "#n/a", "nan", "null", "<na>", "\\n"}


@dataclasses.dataclass(frozen=True, eq=False)
class Target:
    """Each row's number or, if there are `classes`, its index among them."""

    values: np.ndarray
    classes: tuple[Level, ...] | None


def read_target(column: Column, task: TaskName | None) -> Target:
    """The target, from a column with no missing value."""
    check_choice("task", task, ("classification", "regression", None))
    subject = f"The target {column.name!r}"
    if column.clock:
        raise ValueError(f"{subject} holds {column.clock}; convert it to numbers, such as days.")
    column = as_categories(column) if task == "classification" else parsed(column)
    levels, codes = column.categories()
    if len(levels) < 2:
        raise ValueError(
            f"{subject} needs at least two different values, got {listing(levels) or 'none'}."
        )
    is_classes = column.kind != "number" or len(levels) == 2
    if task == "classification" or (task is None and is_classes):
        _check_classes(subject, levels, len(column), declared=task is not None)
        return Target(codes.astype(np.int32), tuple(levels))
    values, origin, _ = column.numbers()
    values = values.astype(np.float64) + origin
    if np.isinf(values).any():
        raise ValueError(f"{subject} has infinite values; correct them or leave those rows out.")
    if task is None and len(levels) <= _MOST_AMBIGUOUS and (values % 1 == 0).all():
        raise ValueError(
            f"{subject} has {len(levels)} whole-number values ({listing(levels, 8)}), which "
            'could be classes or amounts. Pass task="classification" or task="regression".'
        )
    return Target(values, None)


def parsed(column: Column) -> Column:
    """Text that spells numbers, as those numbers: readers differ in which they give."""
    if column.levels is None or column.kind != "number":
        return column
    return Column(column.name, column.values)


def as_categories(column: Column) -> Column:
    """A column that the user calls categories, even if it looks like spoilt numbers."""
    try:
        return parsed(column)
    except ValueError:
        return dataclasses.replace(column, categorical=True)


def _check_classes(subject: str, levels: list[Level], rows: int, declared: bool) -> None:
    if untidy.are_identifiers(len(levels), rows):
        raise ValueError(
            f"{subject} has {len(levels):,} different values in {rows:,} rows "
            f"({listing(levels, 3)}), too many to be classes. Choose another target, or give it "
            'as numbers with task="regression".'
        )
    if declared:
        return
    untidy.refuse_measurements(subject, levels, 'task="classification"')
    untidy.refuse_misspelt(subject, levels, 'task="classification"')
    marks = [level for level in levels if str(level).lower() in _MISSING_MARKS]
    if marks and len(levels) > 2:
        raise ValueError(
            f"{subject} has {listing(marks)}, which may mean missing. Declare it missing when "
            'reading the file, or pass task="classification" if it is a class.'
        )
