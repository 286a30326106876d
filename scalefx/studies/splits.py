"""Divides rows into training, validation and test rows, again and again."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from scalefx.base.checks import check_row_order
from scalefx.base.pytree import record
from scalefx.studies.dataset import Dataset

SIDES = ("train", "valid", "test")
_HELD_OUT = 0.2  # of the rows, for validation and again for test
_COARSE = 0.05  # of the rows: with a larger unit, shares are counted in units and not in rows
_DOMINANT = 0.4  # of the rows: a larger unit always trains
_FUTURE = 0.4  # of ordered rows, shared among the test blocks
_RECENT = 0.25  # of the rows before a test block, for validation


@record("Split", eq=False)
class Split:
    """The positions of the rows on each side."""

    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray

    @property
    def sides(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.train, self.valid, self.test

    def mapped(self, positions: np.ndarray) -> "Split":
        """The split with each row replaced by its entry in `positions`, or left out for -1."""
        moved = (positions[side] for side in self.sides)
        return Split(*(side[side >= 0].astype(np.int32) for side in moved))

    def within(self, dataset: Dataset) -> "Split":
        """From positions in the user's table to positions among the rows that have a target."""
        positions = np.full(dataset.total, -1)
        positions[dataset.positions] = np.arange(len(dataset.positions))
        return self.mapped(positions)


def random_splits(units: np.ndarray, strata: np.ndarray, count: int, seed: int) -> list[Split]:
    """Splits of 60%, 20% and 20% that keep each unit whole and each stratum in proportion."""
    splits = []
    for index in range(count):
        rng = np.random.default_rng([seed, index])
        sides = _deal(units, strata, (_HELD_OUT, _HELD_OUT), rng)
        splits.append(Split(*(np.flatnonzero(sides == side) for side in range(len(SIDES)))))
        if not all(map(len, splits[-1].sides)):
            raise ValueError(
                f"Cannot fill training, validation and test sets from {len(units):,} rows: once "
                f"identical rows and groups are kept together they count as {units.max() + 1:,}. "
                "Pass more rows or groups, or your own splits=."
            )
    return splits


def _deal(
    units: np.ndarray, strata: np.ndarray, shares: tuple[float, ...], rng: np.random.Generator
) -> np.ndarray:
    """Each row's side: 0 for training, and one more for each share that is held out."""
    _, first, units, sizes = np.unique_all(units)
    weights = sizes if sizes.max() <= _COARSE * len(units) else np.ones_like(sizes)
    order = rng.permutation(len(sizes))
    stratum = strata[first]
    order = order[np.lexsort((sizes[order] <= _DOMINANT * len(units), stratum[order]))]
    sides, owed = np.zeros(len(sizes), int), np.zeros(len(shares))
    for members in np.split(order, np.flatnonzero(np.diff(stratum[order])) + 1):
        # What one stratum cannot supply, the next makes up, so all splits are of one size.
        owed += np.multiply(shares, weights[members].sum())
        free = members[1:]  # every class is seen in training
        for side in range(len(shares)):
            taken = _fill(weights[free], round(owed[side]))
            sides[free[taken]] = side + 1
            owed[side] -= weights[free[taken]].sum()
            free = free[~taken]
    return sides[units]


def _fill(weights: np.ndarray, room: int) -> np.ndarray:
    """Marks each weight, in turn, that still fits."""
    taken = np.zeros(len(weights), bool)
    while len(fitting := np.flatnonzero(~taken & (weights <= room))):
        chosen = fitting[weights[fitting].cumsum() <= room]
        taken[chosen] = True
        room -= weights[chosen].sum()
    return taken


def ordered_splits(twins: np.ndarray, groups: np.ndarray | None, count: int) -> list[Split]:
    """A window that moves forward: it trains on the past and tests on the next block of rows."""
    rows = len(twins)
    can_cut = np.concatenate([[True], twins[1:] != twins[:-1], [True]])
    if groups is not None:
        if (np.diff(groups) < 0).any():
            raise ValueError(
                "With ordered=True, each group's rows must be next to each other, as when the "
                "groups are dates. Leave out groups= or ordered=, or pass your own splits=."
            )
        can_cut[1:-1] &= np.diff(groups) > 0
    cuts = np.flatnonzero(can_cut)
    block = int(rows * min(_FUTURE / count, _HELD_OUT))
    past = rows - count * block
    window = np.array([0, past - int(past * _RECENT), past, past + block])
    bounds = cuts[np.searchsorted(cuts, window + block * np.arange(count)[:, None])]
    if not np.diff(bounds).all():
        raise ValueError(
            f"Cannot cut {count} ordered splits from {rows:,} rows in {len(cuts) - 1:,} blocks; "
            "lower splits=, or pass more rows."
        )
    return [Split(*map(np.arange, edges[:-1], edges[1:])) for edges in bounds]


def in_row_order(splits: Any, table: Any) -> Iterator[Any]:
    """The user's splits, refusing a pandas mask whose rows are in another order."""
    for index, given in enumerate(splits):
        sides = list(given) if isinstance(given, Iterable) else []
        for side in sides:
            if np.asarray(side).dtype == bool:
                check_row_order(f"a mask in splits[{index}]", side, table)
        yield sides or given


def given_splits(
    splits: Any, dataset: Dataset, units: np.ndarray, strata: np.ndarray, ordered: bool, seed: int
) -> list[Split]:
    """The user's splits. A pair has no validation rows, so they come from its training rows."""
    checked = []
    for index, given in enumerate(splits):
        given = given.sides if isinstance(given, Split) else given
        sides = _checked_sides(f"splits[{index}]", given, dataset.total)
        is_pair = len(sides) == 2
        split = Split(sides[0], sides[0][:0] if is_pair else sides[1], sides[-1]).within(dataset)
        if is_pair and len(rows := split.train):
            rng = np.random.default_rng([seed, index])
            held = (
                rows > np.quantile(rows, 1 - _RECENT)
                if ordered
                else _deal(units[rows], strata[rows], (_RECENT,), rng) > 0
            )
            split = Split(rows[~held], rows[held], split.test)
        if not all(map(len, split.sides)):
            raise ValueError(f"splits[{index}] needs rows that have a target on every side.")
        checked.append(split)
    if not checked:
        raise ValueError(
            f"splits must be a count or a list of (train, valid, test) rows, got {splits!r}."
        )
    return checked


def _checked_sides(subject: str, given: Any, total: int) -> list[np.ndarray]:
    sides = [np.asarray(side) for side in given] if isinstance(given, Iterable) else []
    sides = [np.flatnonzero(s) if s.dtype == bool and s.shape == (total,) else s for s in sides]
    if len(sides) not in (2, 3) or not all(
        side.ndim == 1 and side.dtype.kind in "iu" and ((side >= 0) & (side < total)).all()
        for side in sides
    ):
        raise ValueError(
            f"{subject} must be (train, valid, test) or (train, test), each a non-empty list of "
            f"row positions from 0 to {total - 1:,}, or a mask. Put a single split in a list."
        )
    shared = np.flatnonzero(np.bincount(np.concatenate([np.unique(s) for s in sides])) > 1)
    if len(shared):
        raise ValueError(
            f"{subject} has {len(shared):,} rows on more than one side, first row {shared[0]}. "
            "Give each row one side."
        )
    return sides
