"""Moving a scaler into a model's first layer."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from scalefx.base.arrays import Array, is_traced
from scalefx.models import Layers
from scalefx.scalers.centered import Affine
from scalefx.scalers.chains import Chained
from scalefx.scalers.columnwise import Grouped
from scalefx.scalers.stats import Stats
from scalefx.scalers.whitening import Whitened

_TOLERATED_ERROR = 1e-3  # of how much a first-layer unit varies from row to row
_ROUNDINGS = 6  # the value, its weight, their product, the bias and the sums


class _Folded(NamedTuple):
    """`apply(stats, x) @ w` as `x @ weights + shift`. Arrays are by input column, then by unit."""

    weights: Array
    shift: Array
    terms: Array  # the typical size of each product in the sum, which rounding is relative to
    largest: Array  # a typical large value of each column
    rescaled: Array  # whether the stats say how much the columns vary


def _fold_affine(stats: Affine | Whitened, w: Array, xp: Any) -> _Folded:
    center, scale = (xp.resize(figure, len(w))[:, None] for figure in (stats.center, stats.scale))
    if isinstance(stats, Whitened):
        w = stats.matrix @ w
    weights, largest = w / scale, abs(center) + abs(scale)
    shift = -(center * weights).sum(axis=0)
    return _Folded(weights, shift, largest * abs(weights), largest[:, 0], (scale != 1).any())


def _fold_chain(stats: Chained, w: Array, xp: Any) -> _Folded:
    later = _fold(stats.parts[-1], w, xp)
    for part in stats.parts[-2::-1]:
        first = _fold(part, later.weights, xp)
        terms = first.terms + later.terms.sum(axis=0) / len(first.terms)
        later = first._replace(
            shift=first.shift + later.shift, terms=terms, rescaled=first.rescaled | later.rescaled
        )
    return later


def _fold_groups(stats: Grouped, w: Array, xp: Any) -> _Folded:
    outputs = zip(stats.parts, stats.output_groups, strict=True)
    parts = [_fold(part, w[own], xp) for part, own in outputs]
    kept = np.concatenate(stats.groups)
    dropped = np.setdiff1d(np.arange(stats.layout.width), kept)

    def in_input_order(pieces: list[Array]) -> Array:
        unused = xp.zeros((len(dropped), *pieces[0].shape[1:]))
        return xp.concatenate([*pieces, unused])[np.argsort(np.append(kept, dropped))]

    return _Folded(
        in_input_order([part.weights for part in parts]),
        sum(part.shift for part in parts),
        in_input_order([part.terms for part in parts]),
        in_input_order([part.largest for part in parts]),
        xp.stack([part.rescaled for part in parts]).any(),
    )


def _fold(stats: Stats, w: Array, xp: Any) -> _Folded:
    if isinstance(stats, Chained):
        return _fold_chain(stats, w, xp)
    if isinstance(stats, Grouped):
        return _fold_groups(stats, w, xp)
    return _fold_affine(stats, w, xp)  # type: ignore[arg-type]


def _check_affine(stats: Any) -> None:
    if isinstance(stats, Chained | Grouped):
        for part in stats.parts:
            _check_affine(part)
    elif not isinstance(stats, Stats):
        raise ValueError(f"fold takes fitted stats first, got {type(stats).__name__}; call fit.")
    elif not isinstance(stats, Affine | Whitened):
        raise ValueError(
            f"{type(stats).__name__} stats are not affine, so no linear layer can do their work. "
            "Keep calling apply(stats, x) before the model."
        )
    elif None in stats.layout.shape:
        raise ValueError(
            "These stats do not record the sizes of the axes after their channels, which fold "
            "needs. Put the channels last, or fit on flattened rows."
        )


def _first_layer(stats: Stats, params: Any) -> tuple[Array, Array]:
    layer = params[0] if isinstance(params, list | tuple) and params else None
    if not isinstance(layer, dict) or set(layer) != {"w", "b"} or np.ndim(layer["w"]) != 2:
        raise ValueError(
            "params must be those of linear(), mlp() or train_perceptron: a list of "
            '{"w": (inputs, outputs), "b": (outputs,)}. Give other models apply(stats, x).'
        )
    inputs, width = len(layer["w"]), stats.output_width
    # Stats for each channel, or for all values at once, repeat along a flattened image.
    repeats = stats.names is None and not isinstance(stats, Whitened | Grouped)
    if inputs % width if repeats else inputs != width:
        raise ValueError(
            f"The stats give {width} columns but the first layer takes {inputs}; pass the stats "
            "that the model was trained with."
        )
    return layer["w"], layer["b"]


def fold(stats: Stats, params: Layers) -> Layers:
    """Params that do on raw rows what `params` do on `apply(stats, rows)`.

    Takes the stats of an affine scaler or of `whiten`, also inside `chain` or `per_column`.
    Refuses where rounding could move a first-layer unit by over 0.1% of its spread, as with
    columns far from zero; under jit or vmap, the first layer is then NaN.

    >>> import numpy as np, scalefx as sfx
    >>> stats = sfx.standard().fit([[10.0], [30.0]])
    >>> (layer,) = sfx.fold(stats, [{"w": np.array([[5.0]]), "b": np.array([1.0])}])
    >>> layer["w"].item(), layer["b"].item()
    (0.5, -9.0)
    """
    _check_affine(stats)
    w, b = _first_layer(stats, params)
    dtype = jax.dtypes.canonicalize_dtype(jnp.promote_types(jnp.result_type(w), np.float32))
    limits, traced = np.finfo(dtype), is_traced((stats, params))
    xp = jnp if traced else np
    if not traced:
        stats, w, b = jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), (stats, w, b))
        if not (np.isfinite(w).all() and np.isfinite(b).all()):
            raise ValueError("The first layer holds NaN or infinity: its training diverged.")

    with np.errstate(over="ignore", invalid="ignore"), jax.default_matmul_precision("highest"):
        folded = _fold(stats, w, xp)
        # Scaled columns vary by about 1. Merely centred ones may vary by more, unknown to us.
        spread = xp.maximum(xp.linalg.norm(w, axis=0), xp.where(folded.rescaled, 0, 1))
        size = abs(folded.weights)
        lost = (size > limits.max) | (size < limits.tiny) | (folded.largest[:, None] > limits.max)
        flushed = limits.tiny * size  # XLA takes a raw value below `tiny` for zero
        errors = folded.terms * xp.where(lost, 1, _ROUNDINGS * limits.eps / 2) + flushed
        errors /= xp.where(spread > 0, spread, 1)
    accurate = (errors.sum(axis=0) <= _TOLERATED_ERROR).all()
    if not traced and not accurate:
        column = stats.layout.describe([errors.max(axis=1).argmax() % stats.layout.width])
        raise ValueError(
            f"{dtype} cannot hold the folded layer accurately: raw values in {column} are too "
            f"large against their spread, or beyond its range, and rounding could move a unit by "
            f"{errors.sum(axis=0).max():.2g} of its spread. Keep the scaler apart, and call "
            "apply(stats, x) on the host."
        )
    layer = {"w": folded.weights, "b": b + folded.shift}
    held = {
        name: jnp.asarray(xp.where(accurate, value, xp.nan), dtype) for name, value in layer.items()
    }
    return [held, *params[1:]]
