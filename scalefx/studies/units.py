"""Finds the rows that must stay on one side of a split: identical rows, and a user's groups."""

import numpy as np

from scalefx.base.columns import Column
from scalefx.studies.dataset import Dataset

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def twin_labels(dataset: Dataset) -> np.ndarray:
    """Equal labels for rows with equal features. A clash of hashes would only join two more."""
    hashes = np.zeros(len(dataset.positions), np.uint64)
    numbers = (column.numbers().values for column in dataset.numbers.values())
    codes = (column.categories()[1] for column in dataset.categories.values())
    for columns in (numbers, codes):
        for values in columns:
            # Adding zero makes -0.0 plain, and NaN has many patterns of bits.
            bits = np.where(values != values, np.inf, values.astype(np.float64) + 0.0)
            hashes = (hashes ^ bits.view(np.uint64)) * _MIXER
            hashes ^= hashes >> np.uint64(32)
    return _by_first_row(hashes)


def group_labels(groups: Column) -> np.ndarray:
    """Equal labels for the rows of one group."""
    if missing := int(groups.missing.sum()):
        raise ValueError(
            f"groups has no value in {missing:,} rows; give them a group or leave them out."
        )
    return _by_first_row(groups.categories()[1])


def joined(twins: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Equal labels for rows that are linked, however indirectly, as twins or by a group."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows = len(twins)
    links = coo_array((np.ones(rows), (groups, rows + twins)), shape=(2 * rows, 2 * rows))
    return _by_first_row(connected_components(links, directed=False)[1][groups])


def _by_first_row(labels: np.ndarray) -> np.ndarray:
    """Labels numbered in order of appearance, so that splits do not depend on the values."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]
