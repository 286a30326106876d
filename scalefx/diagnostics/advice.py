"""What is wrong with each column, and the scaler that those findings call for."""

import dataclasses
import math

import numpy as np

from scalefx.diagnostics.columns import Columns

_FAR = 3  # in standard deviations
_HEAVY_KURTOSIS = 15  # normal data has 3, exponential data 9
_UNEVEN_SPREADS = 5
_CORRELATED = 1000
_IMAGE_COLUMNS = 16


@dataclasses.dataclass(frozen=True)
class Advice:
    """The scaler to use, as the name of its factory in scalefx, and why."""

    scaler: str
    reason: str


def column_flags(columns: Columns) -> dict[str, np.ndarray]:
    """For each kind of problem, which columns have it."""
    return {
        "constant": columns.std == 0,
        "far from zero": columns.offset > _FAR,
        "heavy-tailed": _heavy_tailed(columns),
        "too fine for float32": columns.too_fine,
    }


def _heavy_tailed(columns: Columns) -> np.ndarray:
    """High kurtosis, unless from a rare value in a column that has only two."""
    peaked = columns.kurtosis > _HEAVY_KURTOSIS
    if not peaked.any():
        return peaked
    # Only a column that sits on its two extremes reaches the Bhatia-Davis bound on its variance.
    below, above = (np.sqrt(abs(bound - columns.mean)) for bound in columns.bounds)
    return peaked & (columns.std < (1 - 1e-9) * below * above)


def _indicators(columns: Columns) -> np.ndarray:
    """Columns of 0 and 1, known by their variance of p * (1 - p)."""
    p = np.minimum(np.maximum(columns.mean, 0), 1)
    return abs(columns.std - np.sqrt(p * (1 - p))) < 1e-9 * columns.std


def _share_a_range(columns: Columns) -> bool:
    """Whether most columns run between the same two values, as pixels do."""
    low, high = columns.bounds
    filling = np.count_nonzero(high - low >= 0.9 * (high.max() - low.min()))
    return bool(filling >= max(_IMAGE_COLUMNS, np.count_nonzero(columns.std) / 2))


def advise(
    columns: Columns, heavy_tailed: np.ndarray, rows: int, standardized_condition: float | None
) -> Advice:
    """Picks the mildest scaler that deals with the worst finding."""
    indicator = _indicators(columns)
    measured = (columns.std > 0) & ~indicator
    width = np.count_nonzero(measured)

    if heavy := np.count_nonzero(heavy_tailed):
        if not _share_a_range(columns):
            return Advice(
                "squash",
                f"{heavy} of {len(measured)} columns are heavy-tailed; an affine scaler would "
                "leave a few rows far out, and those rows would limit the rate",
            )
        if np.abs(columns.bounds).max() <= 1:
            return Advice("identity", "the columns share one small range already")
        return Advice(
            "minmax",
            "the columns share one range, as pixels do; standardising would blow up those that "
            "rarely move",
        )
    # With few rows to a column, chance alone makes columns look correlated.
    if standardized_condition and standardized_condition > _CORRELATED and rows >= 2 * width:
        return Advice(
            "whiten",
            "the columns are so correlated that standardising would leave a condition number of "
            f"{standardized_condition:.3g}",
        )

    spreads = np.append(columns.std[measured], 1)  # the bias acts as a column of ones
    if spreads.max() > _UNEVEN_SPREADS * spreads.min():
        return Advice(
            "standard",
            f"the spreads, with the bias's 1, run from {spreads.min():.3g} to {spreads.max():.3g}; "
            "the largest limits the rate and the smallest sets the pace",
        )
    offsets = np.where(columns.std > 0, columns.offset, np.abs(columns.mean))[~indicator]
    by_chance = 2 * width / rows
    if math.hypot(*offsets.tolist()) > math.sqrt(_FAR**2 + by_chance):
        return Advice(
            "center",
            "the spreads are alike, but the rows lie far from zero, which limits the rate",
        )
    return Advice("identity", "the columns are near zero already, with spreads near 1")
