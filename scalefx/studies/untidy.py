"""Signs that a table is not what it seems, each refused with its cause and a remedy."""

import collections
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from scalefx.base.checks import listing
from scalefx.base.columns import Column, Level

_SEPARATORS = (";", "\t", "|", ",", " ")
_INDEX_NAMES = ("", "Unnamed: 0")  # what polars and pandas call an index that was saved to a file
_FEWEST_IDENTIFIERS = 10
_MEASUREMENT = re.compile(r"[-+]?[\d.,]*\d\s*([^\d]+)")


def are_identifiers(levels: int, rows: int) -> bool:
    """Whether values repeat too rarely to be categories."""
    return levels >= _FEWEST_IDENTIFIERS and levels > rows / 2


def refuse_unsplit(column: Column) -> None:
    """Refuses a table's only column if it looks like whole lines of a file."""
    name, lines = str(column.name), (column.levels or ())[:20]
    for mark in _SEPARATORS:
        in_every_line = bool(lines) and all(mark in line for line in lines)
        if in_every_line or (mark != " " and mark in name):
            raise ValueError(
                f"The table has only one column, {name[:60]!r}, so the file's separator is "
                f"probably {mark!r}. Read it again with sep={mark!r} in pandas, or "
                f"separator={mark!r} in polars."
            )


def refuse_row_numbers(column: Column) -> None:
    if column.name in _INDEX_NAMES and column.data.dtype.kind in "iu":
        raise ValueError(
            f"Column {column.name!r} looks like saved row numbers, which can give the target "
            f"away. Pass drop=[{column.name!r}], or give it a name to use it."
        )


def refuse_misspelt(subject: str, levels: Sequence[Level], remedy: str) -> None:
    """Refuses categories that differ only in case, Unicode form, spacing or a final stop."""
    spellings = collections.defaultdict(list)
    for level in levels:
        plain = " ".join(unicodedata.normalize("NFKC", str(level)).casefold().split())
        spellings[plain.rstrip(".\0")].append(level)
    if alike := next((found for found in spellings.values() if len(found) > 1), None):
        raise ValueError(
            f"{subject} has {listing(alike)}, which look like one value spelt in different ways. "
            f"Spell them alike or, if they do differ, pass {remedy}."
        )


def refuse_measurements(subject: str, levels: Sequence[Level], remedy: str) -> None:
    """Refuses many categories that are all numbers followed by one unit."""
    found = [_MEASUREMENT.fullmatch(str(level)) for level in levels]
    units = {match and match[1] for match in found}
    if len(levels) >= _FEWEST_IDENTIFIERS and len(units) == 1 and None not in units:
        raise ValueError(
            f"{subject} holds numbers with a unit ({listing(levels[:3])}, ...). Remove the unit "
            f"or, if they are categories, pass {remedy}."
        )


def refuse_totals(columns: Sequence[np.ndarray], positions: np.ndarray) -> None:
    """Refuses a first or last row that adds up the others in most of the numeric columns."""
    for row, others in ((-1, slice(-1)), (0, slice(1, None))):
        sums = [
            np.isclose(x[row], np.nansum(x[others], dtype=np.float64), rtol=1e-5, atol=0)
            and abs(x[row]) > 2 * np.nanmax(abs(x[others]), initial=0)
            for x in columns
        ]
        if sum(sums) > len(sums) / 2:
            raise ValueError(
                f"Row {positions[row]:,} holds the totals of the other rows; leave it out."
            )
