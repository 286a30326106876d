"""Reads a user's table for a study: which column is what, and which rows can be used."""

import dataclasses
import difflib
import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from scalefx.base.checks import Name, check_row_order, listing
from scalefx.base.columns import Column, Level
from scalefx.base.pytree import record
from scalefx.base.tables import (
    Matrix,
    as_array,
    as_name,
    column_names,
    is_table,
    read_columns,
    read_matrix,
)
from scalefx.studies import untidy
from scalefx.studies.target import Target, TaskName, as_categories, parsed, read_target
from scalefx.sweeps.fingerprint import digest

_MOST_CATEGORIES = 1000  # unless the column is named in categorical=


@record("StudyColumns")
class Roles:
    """What the user said about the columns. `target` is None if it came as an array."""

    target: Name | None
    task: TaskName | None
    drop: tuple[Name, ...]
    categorical: tuple[Name, ...]
    groups: Name | None


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that have a target. `positions` says where each stood among all `total` rows."""

    numbers: dict[Name, Column]
    categories: dict[Name, Column]
    row_shape: tuple[int, ...] | None  # of images and the like
    target: Target
    positions: np.ndarray
    total: int
    readings: dict[Name, str]

    @functools.cached_property
    def matrix(self) -> Matrix:
        return read_matrix(self.numbers)

    @functools.cached_property
    def indicators(self) -> int:
        """How many columns it would take to encode every row's categories."""
        found = (column.distinct() for column in self.categories.values())
        return sum(len(levels) + has_gaps for levels, has_gaps in found)

    def digest(self) -> str:
        """Equal for equal data, whichever library read it."""
        with np.errstate(over="ignore"):  # parsers differ in the last digit of a float64
            values = [c.numbers().values.astype(np.float32) for c in self.numbers.values()]
            target = self.target.values.astype(np.float32)
        values = [np.where(np.isnan(column), np.nan, column) for column in values]
        codes = [column.categories()[1].astype(np.int32) for column in self.categories.values()]
        return digest([[*self.numbers, *self.categories], values, codes, target, self.positions])


def as_names(argument: str, names: Any) -> tuple[Name, ...]:
    """One column's name, or several, as a tuple."""
    if is_name(names):
        return (as_name(names),)
    if names is not None and not isinstance(names, Iterable):
        raise ValueError(f"{argument} must be a column's name or a list of names, got {names!r}.")
    return () if names is None else tuple(map(as_name, names))


def is_name(value: Any) -> bool:
    return isinstance(value, str | int | np.integer)


def as_table(x: Any) -> tuple[Any, tuple[int, ...] | None]:
    """A table, and the shape of a row if that had to be flattened."""
    if is_table(x):
        return x, None
    if isinstance(x, str) or hasattr(x, "__fspath__"):
        raise ValueError(f"Expected a table, got the path {x!r}; read it with pandas or polars.")
    array = as_array(x)
    if array.ndim <= 2:
        return read_columns(array), None
    return read_columns(array.reshape(len(array), math.prod(array.shape[1:]))), array.shape[1:]


def read_beside(argument: str, values: Any, table: Any, rows: int) -> Column:
    """A column that was passed beside the table. Their rows are paired by position."""
    columns = read_columns(values if is_table(values) or np.ndim(values) > 1 else {0: values})
    shape = len(next(iter(columns.values()), ())), len(columns)
    if shape != (rows, 1):
        raise ValueError(
            f"{argument} must be a column's name, or one value for each of {rows:,} rows; got "
            f"{shape[0]:,} rows of {shape[1]}."
        )
    check_row_order(argument, values, table)
    return dataclasses.replace(*columns.values(), name=argument)


def read_dataset(x: Any, y: Any, roles: Roles) -> Dataset:
    """Reads the table `x`, whose target is `y` unless `roles` names a column."""
    table, row_shape = as_table(x)
    names = column_names(table)
    _check_names(table, names, roles)
    aside = dict.fromkeys(roles.drop, "dropped") | {roles.groups: "groups", roles.target: "target"}
    columns = read_columns(table, [name for name in names if name not in aside])
    if not columns:
        raise ValueError("No column is left to learn from; pass at least one beside the target.")
    total = len(next(iter(columns.values())))
    if roles.target is None:
        labels = read_beside("target", y, x, total)
    else:
        labels = read_columns(table, [roles.target])[roles.target]
    if roles.target is None and is_table(x):
        _refuse_target_among(columns, labels)
    positions = np.flatnonzero(~labels.missing)
    is_declared = roles.task is None and roles.target in roles.categorical
    target = read_target(labels.take(positions), "classification" if is_declared else roles.task)

    numbers: dict[Name, Column] = {}
    categories: dict[Name, Column] = {}
    faults = []
    readings = {name: aside.get(name, "empty") for name in names}
    for name, column in columns.items():
        column = column.take(positions)
        if row_shape is None and column.missing.all():
            continue
        try:
            column, readings[name] = _read_feature(column, name in roles.categorical)
        except ValueError as error:
            faults.append(str(error))
            continue
        is_number = column.kind in ("number", "time") and name not in roles.categorical
        (numbers if is_number else categories)[name] = column
    if faults:
        rest = f"\n{len(faults) - 10:,} more columns have such faults." * (len(faults) > 10)
        raise ValueError("\n".join(faults[:10]) + rest)
    if not numbers:
        raise ValueError(
            "No column holds numbers, so every scaler would give the same rows. Pass a table "
            "with at least one numeric column beside the target."
        )
    if row_shape is not None and len(numbers) < len(names):
        raise ValueError("Rows with several axes must be all numbers; flatten them first.")
    amounts = [column.values for column in numbers.values() if not column.clock]
    untidy.refuse_totals(amounts if target.classes else [*amounts, target.values], positions)
    return Dataset(numbers, categories, row_shape, target, positions, total, readings)


def _refuse_target_among(columns: dict[Name, Column], target: Column) -> None:
    """`compare(table, table["y"])` would let every model read the answer."""
    for name, column in columns.items():
        if column.levels == target.levels and np.array_equal(
            column.data,
            target.data,
            equal_nan=column.data.dtype.kind == target.data.dtype.kind == "f",
        ):
            raise ValueError(
                f"Column {name!r} is the target itself. Pass target={name!r} or drop=[{name!r}]."
            )


def _read_feature(column: Column, declared: bool) -> tuple[Column, str]:
    """The column as the study uses it, and that in words."""
    name, column = column.name, as_categories(column) if declared else parsed(column)
    missing = int(column.missing.sum())
    gaps = f", {missing:,} missing" if missing else ""
    if declared or column.kind in ("text", "boolean"):
        levels, rows = column.distinct()[0], len(column) - missing
        if not declared:
            _check_categories(name, levels, rows)
        return column, f"{len(levels):,} categor{'y' if len(levels) == 1 else 'ies'}{gaps}"
    if column.data.dtype.kind == "f" and np.isinf(column.data).any():
        raise ValueError(f"Column {name!r} has infinite values; correct them or make them missing.")
    untidy.refuse_row_numbers(column)
    return column, f"{'seconds' if column.clock else 'numbers'}{gaps}"


def _check_categories(name: Name, levels: list[Level], rows: int) -> None:
    subject, declaring = f"Column {name!r}", f"categorical=[{name!r}]"
    untidy.refuse_measurements(subject, levels, declaring)
    if untidy.are_identifiers(len(levels), rows) or len(levels) > _MOST_CATEGORIES:
        raise ValueError(
            f"{subject} looks like identifiers: {len(levels):,} different values in {rows:,} "
            f"rows ({listing(levels[:2])}, ...). Pass drop=[{name!r}]; or convert it, if it is "
            f"dates or numbers; or pass {declaring} to encode it."
        )
    untidy.refuse_misspelt(subject, levels, declaring)


def _check_names(table: Any, names: Sequence[Name], roles: Roles) -> None:
    asked = {
        "target": () if roles.target is None else (roles.target,),
        "drop": roles.drop,
        "categorical": roles.categorical,
        "groups": () if roles.groups is None else (roles.groups,),
    }
    if len(names) == 1:
        untidy.refuse_unsplit(read_columns(table)[names[0]])
    for argument, wanted in asked.items():
        for name in set(wanted) - set(names):
            spelt = {str(known).strip().lower(): known for known in names}
            close = difflib.get_close_matches(str(name).strip().lower(), spelt, 1)
            hint = f"Did you mean {spelt[close[0]]!r}?" if close else "Check the file's header row."
            raise ValueError(
                f"{argument}= names {name!r}, but the columns are {listing(names, 12)}. {hint}"
            )
    if roles.target is not None and roles.target in (*roles.drop, roles.groups):
        raise ValueError(f"The target {roles.target!r} cannot also be in drop= or groups=.")
