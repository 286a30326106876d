"""The extreme eigenvalues and the rank of the second-moment matrix, bias included.

An eigensolver finds the top eigenvalue to full precision, and the bottom one only to within
1e-16 of the top. So the bottom one is found as the top eigenvalue of the inverse, assembled from
parts that are each well conditioned: the means, the spreads and a factor of the correlations.
"""

import dataclasses
import math
from collections.abc import Iterable

import numpy as np

from scalefx.diagnostics.columns import Standardized
from scalefx.diagnostics.curvature import squared_norm, top_eigenvalue

_WEAK = 1e-7  # a Gram matrix resolves eigenvalues down to this share of its diagonal
_NULL = 1e-12  # singular values below this share of the largest are our own rounding


@dataclasses.dataclass(frozen=True)
class Spectrum:
    """`condition` leaves null directions out; `dependent` marks the columns that make them."""

    top: float
    condition: float
    rank: int
    standardized_condition: float | None
    dependent: np.ndarray


def graded_triangle(rows: np.ndarray) -> np.ndarray:
    """Rotates the columns of `rows` into a row-permuted triangle, longest column first.

    Sorting and pivoting keep the short columns accurate beside the long ones.
    """
    from scipy.linalg import qr

    longest_first = np.argsort(-np.abs(rows).max(axis=0))
    _, triangle, pivots = qr(rows.T[longest_first], mode="raw", pivoting=True, overwrite_a=True)
    return triangle.T[np.argsort(pivots)]


def _inverse_cholesky(gram: np.ndarray) -> np.ndarray:
    """By halves, so that the work is matrix products. SciPy's threads would fight NumPy's."""
    if len(gram) <= 64:
        return np.linalg.inv(np.linalg.cholesky(gram).T)
    half, inverse = len(gram) // 2, np.zeros_like(gram)
    inverse[:half, :half] = first = _inverse_cholesky(gram[:half, :half])
    coupling = first.T @ gram[:half, half:]
    inverse[half:, half:] = second = _inverse_cholesky(gram[half:, half:] - coupling.T @ coupling)
    inverse[:half, half:] = -(first @ coupling) @ second
    return inverse


def _inverse_factor(gram: np.ndarray) -> np.ndarray | None:
    """`w` such that `w @ w.T` inverts `gram`, or None if rounding has blurred its bottom."""
    try:
        inverse = _inverse_cholesky(gram)
    except np.linalg.LinAlgError:
        return None
    resolved = gram.diagonal() @ np.einsum("ij,ij->i", inverse, inverse) < 1 / _WEAK
    return inverse if resolved else None


def _singular_pairs(
    gram: np.ndarray, blocks: Iterable[np.ndarray], rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Singular values and right vectors of the stacked `blocks` over sqrt(rows).

    The strong directions come from the Gram matrix. The weak ones are measured again on the data.
    """
    squares, vectors = np.linalg.eigh(gram)
    weak = max(1, np.count_nonzero(squares < 10 * _WEAK * squares[-1]))
    triangles = [np.linalg.qr(block @ vectors[:, :weak], mode="r") for block in blocks]
    _, small, rotation = np.linalg.svd(np.concatenate(triangles), full_matrices=False)
    vectors[:, :weak] = vectors[:, :weak] @ rotation.T
    return np.concatenate([small / math.sqrt(rows), np.sqrt(squares[weak:])]), vectors


def _inverse_bottom(data: Standardized, spreads: np.ndarray) -> float:
    """One over the bottom eigenvalue, given independent rows whose Gram is the covariance."""
    rows = data.with_mean_row(spreads)
    inverse = _inverse_factor(rows @ rows.T)
    if inverse is None:
        triangle = graded_triangle(rows)
        lengths = np.abs(triangle).max(axis=0)
        inverse = np.linalg.inv(triangle / lengths) / lengths[:, None]
    return squared_norm(inverse)


def _condition(top: float, inverse_bottom: float) -> float:
    return top * inverse_bottom if top < math.inf else math.inf


def _tall_spectrum(data: Standardized, correlation: np.ndarray) -> Spectrum:
    width = len(correlation)
    moments = np.outer(data.mean_row, data.mean_row)
    moments[:-1, :-1] += correlation * data.std * data.std[:, None]
    top = top_eigenvalue(moments)

    whitening = _inverse_factor(correlation)
    null = np.zeros((width, 0))
    if whitening is None:
        values, vectors = _singular_pairs(correlation, map(data.take, data.parts()), data.rows)
        rounding = np.linalg.norm(vectors * data.rounding[:, None], axis=0)
        kept = values > np.maximum(rounding, _NULL * values.max())
        null, values, vectors = vectors[:, ~kept], values[kept], vectors[:, kept]
        whitening = vectors / values
    if null.size:
        inverse_bottom = _inverse_bottom(data, (vectors * values).T * data.std)
    else:
        inverse = np.zeros_like(moments)
        inverse[:-1, :-1] = whitening / data.std[:, None]
        inverse[-1] = -data.mean_row @ inverse
        inverse[-1, -1] = 1
        inverse[-1] /= data.mean_row[-1]
        inverse_bottom = squared_norm(inverse)
    return Spectrum(
        top,
        _condition(top, inverse_bottom),
        rank=width + 1 - null.shape[1],
        standardized_condition=top_eigenvalue(correlation) * squared_norm(whitening),
        dependent=np.linalg.norm(null, axis=1) > 1e-3,
    )


def _reflected(centered: np.ndarray) -> np.ndarray:
    """Centred rows sum to zero, so a reflection can empty the first; returns the others."""
    return centered[1:] - centered[0] / (math.sqrt(len(centered)) + 1)


def _wide_spectrum(data: Standardized) -> Spectrum:
    """Works on rows x rows matrices, which have the same nonzero eigenvalues."""
    products, along_mean, _ = data.wide_sums
    gram = np.empty_like(products)
    gram[:-1, :-1] = _reflected(_reflected(products).T) / data.rows
    gram[-1, :-1] = gram[:-1, -1] = _reflected(along_mean) / math.sqrt(data.rows)
    gram[-1, -1] = data.mean_row @ data.mean_row
    top, rank = top_eigenvalue(gram), data.rows

    inverse = _inverse_factor(gram)
    if inverse is None:
        z = _reflected(data.take(slice(None))) / math.sqrt(data.rows)
        values, vectors = _singular_pairs(z @ z.T, [z.T], 1)
        rounding = np.linalg.norm(data.rounding) / math.sqrt(data.rows)
        kept = values > max(rounding, _NULL * values.max())
        rank = 1 + int(np.count_nonzero(kept))
        inverse_bottom = _inverse_bottom(data, vectors[:, kept].T @ z * data.std)
    else:
        inverse_bottom = squared_norm(inverse)
    dependent = np.zeros(len(data.std), bool)
    return Spectrum(top, _condition(top, inverse_bottom), rank, None, dependent)


def spectrum(data: Standardized, correlation: np.ndarray | None) -> Spectrum:
    """`correlation` is that of the varying columns, or None where they outnumber the rows."""
    if not len(data.std):
        return Spectrum(float(data.mean_row[-1] ** 2), 1.0, 1, 1.0, np.zeros(0, bool))
    return _wide_spectrum(data) if correlation is None else _tall_spectrum(data, correlation)
