"""The maximum-likelihood exponent of a power transform, for many columns at once."""

import numpy as np

from scalefx.base.arrays import Array, namespace

_MOST_STEPS = 100
_LARGEST_GROWTH = 300.0  # exp of this can still be squared
_PROBE = 2e-4  # these are in exponents times the deviation of the logarithms
_TOLERANCE = 1e-4  # Newton's next step would be near its square
_SAMPLE = 2**13  # rows that give a long column its starting point


def power_of(k: Array, logs: Array) -> Array:
    """`(exp(logs) ** k - 1) / k`, and its limit at `k = 0`."""
    xp = namespace(k, logs)
    k = xp.where(k == 0, 1e-15, k)
    return xp.expm1(k * logs) / k


def mean_and_deviation(y: np.ndarray, weights: np.ndarray | None) -> tuple[Array, Array]:
    """Of each row of `y`. Each row of `weights` sums to 1."""
    mean = y.mean(1) if weights is None else np.einsum("...j,...j", y, weights)
    centred = y - mean[:, None]
    weighted = centred if weights is None else centred * weights
    variance = np.einsum("ij,ij->i", centred, weighted)
    return mean, np.sqrt(variance / y.shape[1] if weights is None else variance)


def best_exponents(
    logs: np.ndarray, lowered: np.ndarray | None, weights: np.ndarray | None
) -> np.ndarray:
    """For each row of `logs`, the exponent that makes `power_of(exponent - lowered, logs)` most
    likely to be normal.

    The negative log-likelihood is convex, so Newton's method inside a shrinking bracket finds it.
    """
    mean_log, spread = mean_and_deviation(logs, weights)
    unit = 1 / np.where(spread > 0, spread, 1)

    def cost(exponent: np.ndarray) -> np.ndarray:
        k = exponent[:, None] if lowered is None else exponent[:, None] - lowered
        return (
            np.log(mean_and_deviation(power_of(k, logs), weights)[1] * unit) - exponent * mean_log
        )

    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        # Powers grow only where the exponent and the logarithm have the same sign.
        high = _LARGEST_GROWTH / np.maximum(logs.max(1), spread * 1e-3)
        low = _LARGEST_GROWTH / np.minimum(logs.min(1), -spread * 1e-3)
        if lowered is not None:
            low, high = low + 2 * lowered.any(1), high + 2 * lowered.all(1)
        exponent = _start(logs, lowered, weights)
        exponent = np.where((exponent > low) & (exponent < high), exponent, (low + high) / 2)
        done, probe = spread == 0, _PROBE * unit
        for _ in range(_MOST_STEPS):
            before, here, after = cost(exponent - probe), cost(exponent), cost(exponent + probe)
            slope, curvature = (after - before) / 2, after - 2 * here + before
            low, high = np.where(slope < 0, exponent, low), np.where(slope > 0, exponent, high)
            step = -slope / curvature * probe
            trusted = (curvature > 0) & (exponent + step >= low) & (exponent + step <= high)
            step = np.where(trusted, step, (low + high) / 2 - exponent)
            exponent = np.where(done, exponent, exponent + step)
            done |= abs(step) < _TOLERANCE * unit * np.where(trusted, 1, _TOLERANCE)
            if done.all():
                break
    return np.where(spread > 0, exponent, 1)


def _start(logs: np.ndarray, lowered: np.ndarray | None, weights: np.ndarray | None) -> np.ndarray:
    if weights is not None or logs.shape[1] < 4 * _SAMPLE:
        return np.zeros(len(logs)) if lowered is None else lowered.mean(1)
    stride = logs.shape[1] // _SAMPLE
    sample = None if lowered is None else lowered[:, ::stride].copy()
    return best_exponents(logs[:, ::stride].copy(), sample, None)
