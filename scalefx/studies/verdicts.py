"""The paired comparison of two scalers' test losses over the same splits."""

import math
from typing import Literal

import numpy as np

Verdict = Literal["reference", "better", "worse", "tie", "failed"]

CONFIDENCE = 0.95
DECISIVE = 1.5  # a ratio that, if reached in every split, needs no interval


def ratio_interval(
    ratios: np.ndarray, test_share: float, comparisons: int
) -> tuple[float, tuple[float, float]]:
    """The geometric mean of the splits' ratios, and its interval.

    Splits share rows, so their mean varies more than that of independent ones: Nadeau and Bengio
    (2003) add `test_share`, test rows over training rows, to 1 / splits. The level is divided
    among the `comparisons` (Bonferroni), so that all of a study's intervals hold together.

    >>> ratio, (low, high) = ratio_interval(np.array([1.1, 1.2, 1.3]), 1 / 3, 1)
    >>> round(ratio, 2), round(low, 2), round(high, 2)
    (1.2, 0.89, 1.61)
    """
    from scipy.special import stdtrit

    logs, splits = np.log(ratios), len(ratios)
    if splits < 2:
        return float(ratios[0]), (0.0, math.inf)
    error = logs.std(ddof=1) * math.sqrt(1 / splits + test_share)
    reach = error * stdtrit(splits - 1, 1 - (1 - CONFIDENCE) / 2 / comparisons)
    with np.errstate(over="ignore"):
        low, ratio, high = np.exp(logs.mean() + np.array([-reach, 0, reach])).tolist()
    return ratio, (low, high)


def verdict_of(ratios: np.ndarray, interval: tuple[float, float]) -> Verdict:
    """Whether a scaler that trained did better or worse than the reference."""
    if interval[0] > 1 or (ratios >= DECISIVE).all():
        return "worse"
    if interval[1] < 1 or (ratios <= 1 / DECISIVE).all():
        return "better"
    return "tie"
