"""Decorrelates the standardised columns."""

import dataclasses
import functools
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from scalefx.base.arrays import FLOAT64, Array, divide, float_type, namespace
from scalefx.base.blocks import Scratch, map_threads, reduce_columns, row_blocks, threads_for
from scalefx.base.checks import Name, check_choice
from scalefx.base.pytree import Tree, record, static
from scalefx.scalers.affine import scale_fields
from scalefx.scalers.centered import Affine, Scaled
from scalefx.scalers.contract import Scaler
from scalefx.scalers.extremes import Extremes
from scalefx.scalers.moments import Moments, find_moments
from scalefx.scalers.rows import Rows
from scalefx.scalers.stats import Kernel, Stats
from scalefx.scalers.summary import Summary

_MOST_NOISE = 1e-3  # of a column's variance; coarser values are taken as meant
_SHORTEST_PRODUCT = 1024  # rows
_NARROW = 48  # columns
_STACKED_ROWS = 256


@record("Whitened")
class Whitened(Scaled):
    """Stats for `((x - center) / scale) @ matrix`."""

    basis: Array  # columns by principal axes, largest first; zero for a null direction
    gains: Array  # 1 by axes: the reciprocal of the deviation along each, or zero
    method: str = static()

    takes_out: ClassVar[bool] = True
    shortest_block: ClassVar[int] = _SHORTEST_PRODUCT

    @property
    def matrix(self) -> Array:
        """The square matrix that multiplies the standardised columns."""
        xp, scaled = namespace(self.basis), self.basis * self.gains
        if self.method == "zca":
            return _product(scaled, self.basis.T)
        return xp.pad(scaled, ((0, 0), (0, len(scaled) - scaled.shape[1])))

    @property
    def output_names(self) -> tuple[Name, ...]:
        if self.method == "zca":
            return self.layout.labels
        return tuple(f"pc{index + 1}" for index in range(self.layout.width))

    def kernel(self, x: Array) -> Kernel:
        standardize, rotate = super().kernel(x), self._rotation(x, inverse=False)
        return lambda block, out=None: rotate(standardize(block), out)

    def inverse_kernel(self, z: Array) -> Kernel:
        restore, rotate = super().inverse_kernel(z), self._rotation(z, inverse=True)
        return lambda block, out=None: restore(rotate(block), out)

    def _rotation(self, x: Array, inverse: bool) -> Kernel:
        (width, axes), dtype, zca = self.basis.shape, float_type(x), self.method == "zca"
        gains = divide(1.0, self.gains[0]) if inverse else self.gains[0]
        if axes == width or (zca and 2 * axes >= width):
            scaled = self.basis * gains
            square = _product(scaled, self.basis.T) if zca else scaled.T if inverse else scaled
            return self._on_rows(functools.partial(_product, b=square.astype(dtype)))
        # The square matrix of wide data would be larger than the data.
        basis, gains = self.basis.astype(dtype, copy=False), gains.astype(dtype)

        def rotate(rows: Array, out: Array) -> Array:
            along = (_product(rows, basis) if zca or not inverse else rows[..., :axes]) * gains
            return _product(along, basis.T, out) if zca or inverse else _padded(along, width, out)

        return self._on_rows(rotate)

    def _on_rows(self, function: Kernel) -> Kernel:
        """`function` of blocks with all their columns on one axis."""

        def kernel(block: Array, out: Array = None) -> Array:
            shape = (*block.shape[: block.ndim - len(self.layout.shape)], len(self.basis))
            out = None if out is None else out.reshape(shape)
            return function(block.reshape(shape), out=out).reshape(block.shape)

        return kernel


def _product(a: Array, b: Array, out: Array = None) -> Array:
    if namespace(a, b) is not np:
        return jnp.matmul(a, b, precision="highest")
    if not _is_narrow(a):
        return np.matmul(a, b, out=out)
    out = np.empty((len(a), b.shape[1]), np.result_type(a, b)) if out is None else out
    for stack, into in zip(_stacks(a), _stacks(out), strict=True):
        np.matmul(stack, b, out=into)
    return out


def _is_narrow(a: np.ndarray) -> bool:
    return a.ndim == 2 and a.shape[1] <= _NARROW and len(a) > 2 * _STACKED_ROWS


def _stacks(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Views of the rows as stacks of small matrices, whose products BLAS keeps on one thread."""
    whole = len(a) - len(a) % _STACKED_ROWS
    return a[:whole].reshape(whole // _STACKED_ROWS, _STACKED_ROWS, a.shape[1]), a[None, whole:]


def _padded(z: Array, width: int, out: Array) -> Array:
    """`z`, then zeros up to `width`, or NaN in a row that has NaN."""
    xp = namespace(z)
    parts = [z, xp.broadcast_to(0 * z[..., :1] + 0, (*z.shape[:-1], width - z.shape[-1]))]
    return xp.concatenate(parts, -1) if out is None else np.concatenate(parts, -1, out)


@record("Comoments")
class Comoments(Tree):
    """Moments of the complete rows, and their summed cross products in the moments' units."""

    moments: Moments
    products: np.ndarray

    def merge(self, other: "Comoments") -> "Comoments":
        """The comoments of both sets of rows."""
        ours, theirs = self.moments, other.moments
        both = ours.merge(theirs)
        weight = divide(theirs.count.value, both.count.value)[0] * ours.count.value[0]
        gap = 2 * divide(ours.mean.half_gap(theirs.mean), both.unit) if weight else 0 * both.unit
        products = np.outer(weight * gap, gap)
        for part in (self, other):
            ratio = divide(part.moments.unit, both.unit)
            products += part.products * ratio * ratio[:, None]
        return Comoments(both, products)

    def reorder(self, order: np.ndarray) -> "Comoments":
        """The same, with the columns in another order."""
        moments = jax.tree.map(lambda leaf: leaf[order], self.moments)
        return Comoments(moments, self.products[np.ix_(order, order)])


@record("Whiten")
class Whiten(Scaler):
    method: str = "pca"

    streams: ClassVar[bool] = True
    fits_on_device: ClassVar[bool] = False

    def summarize_rows(self, rows: Rows) -> Summary:
        complete, extremes, moments = _measure(rows)
        (n, width), unit = complete.offsets.shape, moments.unit
        # Where the products cannot overflow or vanish, dividing them once is enough.
        divisor = np.where((unit > 1e-100) & (unit < 1e100), 1, unit)
        deviations, rest = _deviations(complete, moments, divisor), divide(divisor, unit)
        # Reused memory makes blocks of twice the usual size the quickest.
        blocks, scratch = row_blocks(complete.offsets, 4, _SHORTEST_PRODUCT), Scratch()
        threads = threads_for(n * width) if width <= _NARROW else 1  # otherwise BLAS has its own

        def products(share: int) -> np.ndarray:
            own = (deviations(b, scratch.like(complete.offsets[b])) for b in blocks[share::threads])
            return sum(map(_cross_products, own), np.zeros((width, width)))

        total = np.sum(map_threads(products, range(threads), n * width), 0)
        return Summary(extremes, Comoments(moments, total * rest * rest[:, None]), rows.layout)

    def from_summary(self, summary: Summary) -> Stats:
        detail = summary.detail_of(Comoments)
        moments, extremes = detail.moments, summary.extremes
        factor = divide(moments.unit, _spread(moments, extremes)) / np.sqrt(moments.count.value)
        variances, basis = _principal_axes(detail.products * factor * factor[:, None])
        return self._build(moments, extremes, variances, basis.copy())

    def fit_rows(self, rows: Rows) -> Stats:
        n, width = rows.offsets.shape
        if n >= width:
            return self.from_summary(self.summarize_rows(rows))
        # With fewer rows than columns, the rows' own products are the smaller problem.
        complete, extremes, moments = _measure(rows)
        deviations = _deviations(complete, moments, _spread(moments, extremes))
        z = np.empty_like(complete.offsets, FLOAT64)
        map_threads(lambda block: deviations(block, z[block]), row_blocks(z, 8), z.size)
        squares, across_rows = _principal_axes(z @ z.T)
        basis = z.T @ (across_rows * divide(1.0, np.sqrt(np.maximum(squares, 0))))
        return self._build(moments, extremes, squares / moments.count.value[0], basis)

    def _build(
        self, moments: Moments, extremes: Extremes, variances: np.ndarray, basis: np.ndarray
    ) -> Whitened:
        scale, half_scale = scale_fields(moments.deviation() / 2, extremes.constant)
        # A direction is null if rounding, of the inputs or of the solver, explains its variance.
        spacing = extremes.resolution * np.hypot(moments.mean.value / scale, 1)
        blur = np.minimum(spacing, _MOST_NOISE**0.5) ** 2
        floor = 4 * len(basis) * np.finfo(float).eps * variances[0]
        # Axes have length 1, so only the weakest can be in doubt.
        real = variances > floor + blur.max()
        weak = basis[:, real.sum() :]
        real[real.sum() :] = variances[~real] > floor + np.einsum("i,ij,ij->j", blur, weak, weak)
        gains = divide(1.0 * real, np.sqrt(np.where(real, variances, 0)))
        basis *= real * _leading_signs(basis)
        return Whitened(moments.mean, scale, half_scale, basis, gains[None], self.method)


def _principal_axes(products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and eigenvectors, largest first."""
    if len(products) <= _NARROW:
        # Even here `eigh` wakes the threads of BLAS, which then spin on the cores for 0.1 s.
        vectors, values, _ = np.linalg.svd(products)
        return values, vectors
    values, vectors = np.linalg.eigh(products, "U")
    return values[::-1], vectors[:, ::-1]


def _leading_signs(basis: np.ndarray) -> np.ndarray:
    """The sign of each column's first large entry: the very largest is often a tie."""
    low, high = reduce_columns(lambda b: (b.min(0), b.max(0)), (np.minimum, np.maximum), basis)
    large = np.maximum(high, -low) * (1 - 1e-4)
    signs, tied = np.sign(high + low), np.flatnonzero(np.minimum(high, -low) >= large)
    first = (abs(basis[:, tied]) >= large[tied]).argmax(0)
    signs[tied] = np.sign(basis[first, tied])
    return signs


def _cross_products(z: np.ndarray) -> np.ndarray:
    if not _is_narrow(z):
        return z.T @ z
    # BLAS is slow at a long, narrow symmetric product, and quick at a stack of small general ones.
    halves, whole = map(_stacks, np.array_split(z, 2, axis=1)), _stacks(z)
    return np.vstack([sum(map(_summed_products, half, whole)) for half in halves])


def _summed_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a.mT @ b).sum(0)


def _measure(rows: Rows) -> tuple[Rows, Extremes, Moments]:
    """The complete rows, the extremes of all the rows, and the moments of the complete ones."""
    (extremes, moments), x = find_moments(rows), rows.offsets
    if (moments.count.value == len(x)).all() and rows.weights is None:
        return rows, extremes, moments
    keep = ~np.isnan(x).any(1)
    weights = None if rows.weights is None else rows.weights[keep]
    complete = dataclasses.replace(rows, offsets=x[keep], weights=weights)
    return complete, extremes, find_moments(complete)[1]


def _spread(moments: Moments, extremes: Extremes) -> np.ndarray:
    """The standard deviation of each column; zero for a constant one."""
    if not moments.count.value.any():
        raise ValueError(
            "whiten needs complete rows, but every row has a missing value. "
            "Fill them first, as in chain(impute(), whiten())."
        )
    return np.where(extremes.constant, 0, moments.deviation())


def _deviations(rows: Rows, moments: Moments, unit: np.ndarray) -> Kernel:
    """Writes the weighted deviations of some rows from the mean, in `unit`; zero where that is."""
    mean = moments.mean if rows.origin is None else moments.mean.plus(-rows.origin)
    size = np.where(unit > 0, unit, 1)
    standardize = Affine(mean, size, size / 2).kernel(np.empty(0))
    constant = np.flatnonzero(unit == 0)

    def deviations(block: slice, out: np.ndarray) -> np.ndarray:
        out[...] = rows.offsets[block]
        standardize(out, out)
        out[:, constant] = 0
        if rows.weights is not None:
            out *= np.sqrt(rows.weights[block, None])
        return out

    return deviations


def whiten(method: str = "pca") -> Whiten:
    """Standardises, then makes the columns uncorrelated with variance 1.

    `"pca"` gives the principal components, largest first. `"zca"` rotates them back, so each
    output stays close to its own column. Directions with no variance come out as zero.

    >>> import numpy as np, scalefx as sfx
    >>> x = np.array([[0.0, 1.0], [1.0, 30.0], [2.0, 20.0], [3.0, 70.0]])
    >>> z = sfx.apply(sfx.whiten().fit(x), x)
    >>> np.allclose(z.T @ z / 4, np.eye(2))
    True
    """
    check_choice("method", method, ("pca", "zca"))
    return Whiten(method)
