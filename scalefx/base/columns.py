"""One column of a table on the host: its kind, its numbers and its categories."""

import dataclasses
import datetime
import functools
import itertools
import numbers
import sys
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from scalefx.base.arrays import FLOAT32, FLOAT64, float_type, is_wide_integer, resolution_of
from scalefx.base.checks import Name, listing
from scalefx.base.precise import rebase
from scalefx.base.text import is_mostly_numbers, parse_number

Kind = Literal["number", "boolean", "text", "time"]
Level = str | int | float | bool
Clocks = tuple[tuple[Name, str], ...]  # the sort of each time column

_FEW_LEVELS = 64  # comparing with each of so few is faster than searching


class Numbers(NamedTuple):
    """`origin + values` is the column, NaN where missing. `resolution` is 0 if it is exact."""

    values: np.ndarray
    origin: float
    resolution: float


@dataclasses.dataclass(frozen=True, eq=False)
class Column:
    """A column as its table stores it. For text, `data` indexes `levels`, with -1 for missing."""

    name: Name
    data: np.ndarray
    absent: np.ndarray | None = None  # the missing rows of integers or booleans
    levels: tuple[str, ...] | None = None  # sorted, trimmed, none empty
    categorical: bool = False  # the table itself calls these categories
    zoned: bool = False  # times that had a zone, now in UTC

    def __len__(self) -> int:
        return len(self.data)

    @property
    def kind(self) -> Kind:
        """How the column reads. Raises if it is numbers spoilt by text."""
        if self.levels is None:
            dtype = self.data.dtype.kind
            return "boolean" if dtype == "b" else "time" if dtype in "mM" else "number"
        if self.categorical:
            return "text"
        if None not in self._parsed:
            return "number"
        if self._is_spoilt():
            raise self._not_numbers()
        return "text"

    @property
    def clock(self) -> str | None:
        """What sort of time the column holds, if any; different sorts cannot be compared."""
        if self.data.dtype.kind == "M":
            return "times with a zone" if self.zoned else "times without a zone"
        return "durations" if self.data.dtype.kind == "m" else None

    @property
    def missing(self) -> np.ndarray:
        """Which rows have no value: null, NaN, NaT or blank text."""
        if self.levels is not None:
            numeric = not self.categorical and None not in self._parsed
            return self._as_numbers().missing if numeric else self.data < 0
        return self.data != self.data if self.absent is None else self.absent

    @property
    def values(self) -> np.ndarray:
        """Text as objects with None for missing; otherwise floats with NaN, times in seconds."""
        if self.kind == "text":
            return np.array([*(self.levels or ()), None], object)[self.data]
        values, origin, _ = self.numbers()
        return values + origin if origin else values.astype(float_type(values), copy=False)

    def take(self, rows: Any) -> "Column":
        """The column at the given rows."""
        absent = None if self.absent is None else self.absent[rows]
        return dataclasses.replace(self, data=self.data[rows], absent=absent)

    def numbers(self) -> Numbers:
        """The column as numbers with no digit lost. Raises if it holds other text."""
        if self.levels is not None:
            return self._as_numbers().numbers()
        if self.clock:
            return _seconds(self.data)
        values, origin = self.data, 0.0
        if is_wide_integer(values):
            present = None if self.absent is None else ~self.absent
            values, origin = rebase(values, present)
        if self.absent is not None:
            values = np.where(self.absent, np.nan, values.astype(float_type(values)))
        return Numbers(values, float(origin), resolution_of(self.data.dtype))

    def distinct(self) -> tuple[list[Level], bool]:
        """The distinct values in order, and whether any value is missing."""
        if self.levels is not None:
            counts = self._counts
            return list(itertools.compress(self.levels, counts[1:])), bool(counts[0])
        distinct, missing = self._distinct
        labels = [_time_label(time) for time in distinct] if self.clock else distinct.tolist()
        return labels, bool(missing.any())

    def categories(self) -> tuple[list[Level], np.ndarray]:
        """The distinct values in order, and each row's index among them (-1 if missing)."""
        levels, any_missing = self.distinct()
        if self.levels is not None:
            return levels, np.append(np.cumsum(self._counts[1:] > 0) - 1, -1)[self.data]
        distinct, missing = self._distinct
        if len(distinct) <= _FEW_LEVELS and len(self) > 64 * _FEW_LEVELS:
            codes: np.ndarray = np.zeros(len(self), np.int8)
            for level in distinct[1:]:
                codes += (self.data >= level).view(np.int8)
        else:
            codes = np.searchsorted(distinct, self.data)
        return levels, np.where(missing, -1, codes) if any_missing else codes

    @functools.cached_property
    def _counts(self) -> np.ndarray:
        """How many rows are missing, then how many have each level."""
        return np.bincount(self.data + 1, minlength=len(self.levels or ()) + 1)

    @functools.cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray]:
        missing = self.missing
        ordered = np.sort(self.data[~missing] if missing.any() else self.data)
        return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]]), missing

    @functools.cached_property
    def _parsed(self) -> list[int | float | None]:
        """The number that each level spells. Levels that no row uses count as 0."""
        pairs = zip(self.levels or (), self._counts[1:], strict=True)
        return [parse_number(text) if count else 0 for text, count in pairs]

    def _as_numbers(self) -> "Column":
        if None in self._parsed:
            raise self._not_numbers()
        return from_objects(self.name, [*self._parsed, None]).take(self.data)

    def _is_spoilt(self) -> bool:
        levels, codes = self.categories()
        return is_mostly_numbers([str(level) for level in levels], np.bincount(codes + 1)[1:])

    def _not_numbers(self) -> ValueError:
        pairs = zip(self.levels or (), self._parsed, strict=True)
        faults = listing(text for text, number in pairs if number is None)
        if self._is_spoilt() and not self.categorical:
            return ValueError(
                f"Column {self.name!r} holds numbers spoilt by text: {faults}. Correct those "
                "values or declare them missing when reading the file; if the column is "
                "categories, say so with one_hot() or categorical=."
            )
        return ValueError(
            f"Column {self.name!r} holds text ({faults}), not numbers. Encode it, as in "
            f"per_column({{{self.name!r}: one_hot()}}, default=standard()), or leave it out."
        )


def clocks_of(columns: Sequence[Column]) -> Clocks:
    """The name and sort of each column that holds times."""
    return tuple((column.name, column.clock) for column in columns if column.clock)


def _seconds(times: np.ndarray) -> Numbers:
    """Seconds since 1970, or of duration, whatever the unit."""
    missing = np.isnat(times)
    whole = times.astype(f"{times.dtype.kind}8[s]")
    fraction = (times - whole) / np.timedelta64(1, "s")
    seconds = whole.view(np.int64)
    present = seconds[~missing]
    # Over a short span, float64 seconds since 1970 would blur the fractions.
    close = present.size and np.ptp(present) * 2.0**20 < abs(present[0])
    origin = present.min() if close else 0
    return Numbers((seconds - origin) + fraction, float(origin), 0.0)


def _time_label(time: Any) -> str:
    if isinstance(time, np.datetime64):
        return str(np.datetime_as_string(time, unit="auto"))
    return f"{time / np.timedelta64(1, 's')} s"


def from_text(name: Name, levels: Sequence[Any], codes: np.ndarray, categorical: bool) -> Column:
    """A text column from any levels and their codes: trims, merges and sorts the levels."""
    trimmed = ["" if _is_null(level) else str(level).strip() for level in levels]
    distinct = sorted(set(trimmed) - {""})
    position = {text: index for index, text in enumerate(distinct)}
    recode = np.array([*(position.get(text, -1) for text in trimmed), -1], np.int32)
    return Column(name, recode[codes], levels=tuple(distinct), categorical=categorical)


def from_objects(name: Name, cells: Sequence[Any]) -> Column:
    """A column from Python objects of any mix of types."""
    if cells and set(map(type, cells)) == {str}:
        return from_strings(name, cells)
    absent = np.fromiter(map(_is_null, cells), bool, len(cells))
    present = list(itertools.compress(cells, ~absent))
    types = set(map(type, present))

    def all_are(*bases: type) -> bool:
        return all(issubclass(kind, bases) for kind in types)

    def filled(values: np.ndarray, blank: Any) -> np.ndarray:
        data = np.full(len(cells), blank, values.dtype)
        data[~absent] = values
        return data

    if present and all_are(datetime.date, np.datetime64):
        zoned = {getattr(cell, "tzinfo", None) is not None for cell in present}
        if len(zoned) > 1:
            raise ValueError(f"Column {name!r} mixes times with and without a zone; use one sort.")
        times = np.array([np.datetime64(_in_utc(cell)) for cell in present])
        return Column(name, filled(times, "NaT"), zoned=zoned.pop())
    if present and all_are(datetime.timedelta, np.timedelta64):
        return Column(name, filled(np.array([np.timedelta64(cell) for cell in present]), "NaT"))
    if present and all_are(numbers.Integral, np.bool_):
        exact = np.array(present)
        if exact.dtype.kind in "biu":
            return Column(name, filled(exact, 0), absent if absent.any() else None)
        low, high = int(min(present)), int(max(present))
        if max(-low, high) > sys.float_info.max:
            raise ValueError(f"Column {name!r} holds integers beyond float64; divide them first.")
        if 0 < (high - low) * 2**32 < max(-low, high):
            raise ValueError(
                f"Column {name!r} holds integers beyond 64 bits that differ only in their last "
                "digits. Subtract the smallest or, if they are codes, give them to one_hot() as "
                "text."
            )
    if all_are(numbers.Number, np.bool_) and not any(issubclass(t, complex) for t in types):
        dtype = FLOAT32 if types == {np.float32} else FLOAT64
        return Column(name, filled(np.array(present, dtype), np.nan))
    if any(issubclass(kind, list | dict | set | tuple | np.ndarray) for kind in types):
        raise ValueError(f"Column {name!r} holds nested values; give each its own column.")
    return from_strings(
        name, ["" if null else str(c) for c, null in zip(cells, absent, strict=True)]
    )


def from_strings(name: Name, cells: Sequence[str | None], categorical: bool = False) -> Column:
    """A text column from its cells."""
    position = {text: index for index, text in enumerate(set(cells))}
    codes = np.fromiter(map(position.get, cells), np.int32)
    return from_text(name, list(position), codes, categorical)


def _is_null(cell: Any) -> bool:
    """None, NaN, NaT, or pandas' NA, which answers every comparison with itself."""
    if cell is None:
        return True
    differs = cell != cell
    return differs is True or differs is np.True_ or type(cell).__name__ == "NAType"


def _in_utc(time: Any) -> Any:
    zoned = getattr(time, "tzinfo", None) is not None
    return time.astimezone(datetime.UTC).replace(tzinfo=None) if zoned else time
