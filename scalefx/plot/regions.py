"""A classifier's decision boundary among its rows."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from scalefx.base.checks import listing
from scalefx.models import ModelLike
from scalefx.plot import canvas
from scalefx.plot.planes import feature_names, tick, two_features
from scalefx.scalers import Stats
from scalefx.training import inputs
from scalefx.training.loop import predict

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MESH = 150  # points a side
_MOST_POINTS = 2000


def boundaries(
    model: ModelLike,
    data: tuple[Any, Any],
    trained: Mapping[str, tuple[Stats, Any]],
    *,
    fig: "Figure | None" = None,
) -> "Figure":
    """The rows and a classifier's decision boundary, a panel a scaler, in the units that it sees.

    Args:
        model: gives one logit a row, or one a class.
        data: raw rows `(x, y)` of two features. All are scored, and at most 2,000 are drawn.
        trained: by name, the fitted stats and what `train` or `train_perceptron` returned for
            the rows under them.
        fig: where to draw.
    """
    x, y = inputs.unpack("data", data)
    if not trained:
        raise ValueError("trained is empty; give it a (stats, run) pair for each panel.")
    rows = {name: two_features(name, stats, x) for name, (stats, _) in trained.items()}
    names = [canvas.wrapped(name, 30) for name in trained]
    fig, axes = canvas.panels(fig, len(rows), (3, 2.8 + canvas.height_of(names)))
    drawn = np.random.default_rng(0).permutation(len(y))[:_MOST_POINTS]
    for ax, title, z, (_, run) in zip(axes, names, rows.values(), trained.values(), strict=True):
        margin = 0.05 * np.where(np.ptp(z, axis=0) > 0, np.ptp(z, axis=0), 1)
        sides = np.linspace(z.min(axis=0) - margin, z.max(axis=0) + margin, _MESH).T
        mesh = np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 2)
        scores = _scores(model, run, np.concatenate([z, mesh]))
        classes = _classes(y.ravel(), scores.shape[1])
        outcome = "diverged"
        if np.isfinite(scores).all():
            _shade(ax, sides, scores[len(z) :].reshape(_MESH, _MESH, -1))
            outcome = (
                f"accuracy {np.mean(classes[scores[: len(z)].argmax(axis=1)] == y.ravel()):.3f}"
            )
        entries = _scatter(ax, z[drawn], y.ravel()[drawn], classes)
        ax.set(xlim=sides[0, [0, -1]], ylim=sides[1, [0, -1]])
        tick(ax)
        canvas.label(ax, f"{title}\n{outcome}", *feature_names(x))
    entries["decision boundary"] = canvas.key(color=canvas.INK, linewidth=1.2)
    canvas.legend(
        fig, list(entries.items()), loc="outside lower center", ncols=min(len(entries), 5)
    )
    return fig


def _scores(model: ModelLike, run: Any, z: np.ndarray) -> np.ndarray:
    """Rows by classes; the greatest wins."""
    outputs = np.asarray(predict(model, run.params, getattr(run, "state", None), z))
    outputs = outputs.reshape(len(z), -1)
    return np.column_stack([np.zeros_like(outputs), outputs]) if outputs.shape[1] == 1 else outputs


def _classes(y: np.ndarray, count: int) -> np.ndarray:
    """The label of each of the model's classes."""
    classes = np.array([-1, 1]) if count == 2 and y.min() < 0 else np.arange(count)
    if not (known := np.isin(y, classes)).all():
        raise ValueError(
            f"y has labels {listing(np.unique(y[~known]).tolist())}, outside the model's {count} "
            "classes. Number the classes from 0; for a regression, draw descent instead."
        )
    return classes


def _shade(ax: "Axes", sides: np.ndarray, scores: np.ndarray) -> None:
    for index in range(scores.shape[-1]):
        lead = scores[..., index] - np.delete(scores, index, axis=-1).max(axis=-1)
        if lead.max() > 0:
            colour = canvas.COLOURS[index % len(canvas.COLOURS)]
            ax.contourf(*sides, lead, [0, np.inf], colors=[colour], alpha=0.12)
        if index and lead.min() < 0 < lead.max():  # class 0 borders only on the others
            ax.contour(*sides, lead, [0], colors=[canvas.INK], linewidths=1.2, zorder=3)


def _scatter(ax: "Axes", z: np.ndarray, y: np.ndarray, classes: np.ndarray) -> dict[str, "Artist"]:
    size = float(np.clip(70 / len(z) ** 0.5, 2, 6))
    entries = {}
    for index, label in enumerate(classes):
        style: canvas.Style = {
            "color": canvas.COLOURS[index % len(canvas.COLOURS)],
            "marker": canvas.MARKERS[index % len(canvas.MARKERS)],
            "linestyle": "",
            "markeredgewidth": 0,
        }
        ax.plot(*z[y == label].T, markersize=size, alpha=0.85, **style)
        entries[f"class {label}"] = canvas.key(markersize=5, **style)
    return entries
