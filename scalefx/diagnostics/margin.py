"""The largest margin between two classes, with a constant 1 appended to every row.

The margin is 1 / |w| for the shortest `w` that gives every signed row a score of at least 1. That
is a least-distance problem, which reduces to non-negative least squares (Lawson and Hanson, 1974).
"""

import math

import numpy as np

from scalefx.diagnostics.columns import Standardized
from scalefx.diagnostics.spectrum import graded_triangle

_SLACK = 1e-7  # a score this close to 1 counts as 1
_POOL_FACTOR = 20


def _shortest_separator(signed: np.ndarray) -> np.ndarray | None:
    """The shortest `w` with `signed @ w >= 1`, or None. Columns come longest first."""
    from scipy.optimize import nnls

    count, width = signed.shape
    system = np.vstack([signed.T, np.ones(count)])
    target = np.append(np.zeros(width), 1)
    support = signed[nnls(system, target, maxiter=50 * count)[0] > 0]
    if len(support) > width:
        return None
    # Solving again on the support avoids the cancellation in the solver's residual.
    basis, triangle = np.linalg.qr(support.T)
    if not triangle.diagonal().all():
        return None
    w = basis @ np.linalg.inv(triangle).sum(axis=0)
    rounding = 1e-14 * (np.abs(signed) @ np.abs(w))
    return w if (signed @ w > rounding).all() else None


def _graded_separator(signed: np.ndarray, lengths: np.ndarray) -> np.ndarray | None:
    """The same, for columns whose typical `lengths` differ by more than float64 can span.

    Weight on a column far longer than the margin costs nothing, so such a column can be shortened
    without changing the answer. Each solution is a true separator, and shows how far is safe.
    """
    best, cap = None, 1e6 * lengths.min()
    while True:
        shrink = np.minimum(1, cap / lengths)
        shrink /= max(lengths.min(), 1e-12 * cap)
        w = _shortest_separator(signed * shrink)
        if w is None:
            return best
        best = w * shrink
        safe_cap = 1e10 / math.hypot(*best)
        if cap >= lengths.max() or safe_cap < 10 * cap:
            return best
        cap = safe_cap


def _separator_of_many(data: Standardized, signs: np.ndarray) -> tuple[np.ndarray, float] | None:
    """Solves on a few rows, adds those that score worst, and repeats until none is left out.

    Returns the weights and their lowest score. Rows that cannot be separated end the search.
    """
    to_raw = graded_triangle(data.with_mean_row(np.diag(data.std)))
    lengths = np.abs(to_raw).max(axis=0)
    batch = max(300, 3 * len(lengths))
    classes = np.flatnonzero(signs > 0), np.flatnonzero(signs < 0)
    pool = active = np.concatenate([rows[:: max(1, 2 * len(rows) // batch)] for rows in classes])
    while True:
        signed = (data.take(active) @ to_raw[:-1] + to_raw[-1]) * signs[active, None]
        w = _graded_separator(signed, lengths)
        if w is None:
            return None
        if len(active) == data.rows:
            return w, (signed @ w).min()
        weights = to_raw @ w
        candidates = np.setdiff1d(pool, active, assume_unique=True)
        scores = signs[candidates] * (data.take(candidates) @ weights[:-1] + weights[-1])
        if not (scores < 1 - _SLACK).any():  # the pool of near rows is settled: look at them all
            scores = signs * (data.times(weights[:-1]) + weights[-1])
            lowest, scores[active] = scores.min(), np.inf
            if scores.min() >= 1 - _SLACK:
                return w, lowest
            candidates = pool = _lowest(scores, min(_POOL_FACTOR * batch, data.rows - len(active)))
            scores = scores[pool]
        active = np.concatenate([active, candidates[_lowest(scores, batch)]])


def _lowest(scores: np.ndarray, count: int) -> np.ndarray:
    return np.argpartition(scores, min(count, len(scores)) - 1)[:count]


def _margin_from_gram(gram: np.ndarray) -> float | None:
    """Swaps many rows in and out of the support at once. None unless that proves the optimum."""
    support, largest = np.ones(len(gram), bool), gram.diagonal().max()
    solvable = gram + np.diag(1e-14 * gram.diagonal())  # repeated rows then share their weight
    for _ in range(20):
        try:
            solution = np.linalg.solve(solvable[support][:, support], np.ones(support.sum()))
        except np.linalg.LinAlgError:
            return None
        dual = np.zeros(len(gram))
        dual[support] = solution
        scores = gram @ dual
        if dual.min() >= 0 and scores.min() >= 1 - _SLACK:
            resolved = 1e-16 * largest * dual.sum() < _SLACK
            return 1 / math.sqrt(dual.sum()) if resolved else None
        support = (dual > 0) | (scores < 1 - _SLACK)
    return None


def _margin_of_few(data: Standardized, signs: np.ndarray, rank: int) -> float:
    """For fewer rows than columns, where most rows touch the margin."""
    products, along_mean, _ = data.wide_sums
    gram = products + (along_mean + data.mean_row @ data.mean_row) + along_mean[:, None]
    if (margin := _margin_from_gram(gram * signs * signs[:, None])) is not None:
        return margin
    to_raw = graded_triangle(data.with_mean_row(data.centered(slice(None))))[:, :rank]
    signed = (to_raw[:-1] + to_raw[-1]) * signs[:, None]
    w = _graded_separator(signed, np.abs(to_raw).max(axis=0))
    return 0.0 if w is None else float((signed @ w).min() / math.hypot(*w))


def largest_margin(data: Standardized, signs: np.ndarray, rank: int) -> float:
    """The margin of the raw rows with labels `signs`, or 0 if no hyperplane separates them."""
    if data.wide:
        return _margin_of_few(data, signs, rank)
    found = _separator_of_many(data, signs)
    return 0.0 if found is None else float(found[1] / math.hypot(*found[0]))
