"""The least-squares loss over two weights, and the path that gradient descent takes down it."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from scalefx.plot import canvas
from scalefx.plot.planes import feature_names, tick, two_features
from scalefx.scalers import Scaler
from scalefx.sweeps.arguments import checked_scalers
from scalefx.training import inputs

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_STEPS = 10_000
_PATH: canvas.Style = {"color": canvas.COLOURS[0], "marker": "o", "markersize": 3, "linewidth": 1}
_START: canvas.Style = {"color": canvas.INK, "marker": "s", "fillstyle": "none", "linestyle": ""}
_MINIMUM: canvas.Style = canvas.STAR | {"markersize": 14}
_CONTOUR: canvas.Style = {"color": canvas.COLOURS[1], "linewidth": 0.7, "alpha": 0.6}


@dataclasses.dataclass(frozen=True)
class _Bowl:
    """A quadratic loss. Along its axes, descent has a closed form, which float64 keeps exact."""

    minimum: np.ndarray
    least: float
    curvatures: np.ndarray  # the Hessian's eigenvalues, greatest first
    axes: np.ndarray  # its eigenvectors, as rows

    def offsets(self, rate: Any, step: Any) -> np.ndarray:
        """Along each axis, how far from the minimum descent from zero is after `step` steps."""
        return -(self.axes @ self.minimum) * (1 - rate * self.curvatures) ** step

    def excess(self, offsets: np.ndarray) -> np.ndarray:
        return offsets**2 @ self.curvatures / 2

    def best_rate(self, steps: int) -> float:
        rates = np.linspace(0.5, 1, 500, endpoint=False) * 2 / self.curvatures[0]
        return rates[self.excess(self.offsets(rates[:, None], steps)).argmin()]


def descent(
    data: tuple[Any, Any],
    *,
    scalers: Mapping[str, Scaler] | None = None,
    steps: int = 30,
    fig: "Figure | None" = None,
) -> "Figure":
    """Contours of a linear model's squared error, and gradient descent on it, a panel a scaler.

    The plane is that of the two weights, with the bias held at its value at the minimum. Each
    path starts from zero weights, at the rate that ends lowest. Both axes have the same unit, so
    a narrow valley looks narrow.

    Args:
        data: raw rows `(x, y)` of two features and one target.
        scalers: unfitted scalers by name; raw and standard by default.
        steps: the number of updates, up to 10,000.
        fig: where to draw.
    """
    x, y = inputs.unpack("data", data)
    if y.size != len(y):
        raise ValueError(f"y has shape {y.shape}; this figure needs one target a row.")
    inputs.as_finite_floats("y in data", y)
    steps = inputs.whole_number("steps", steps, 1, _MOST_STEPS)
    scalers = checked_scalers(scalers)
    bowls = [
        _bowl(name, two_features(name, scaler.fit(x), x), y.ravel().astype(np.float64))
        for name, scaler in scalers.items()
    ]
    names = [canvas.wrapped(name, 30) for name in scalers]
    fig, axes = canvas.panels(fig, len(bowls), (3.2, 3.1 + canvas.height_of(names)))
    for ax, name, bowl in zip(axes, names, bowls, strict=True):
        rate = bowl.best_rate(steps)
        offsets = bowl.offsets(rate, np.arange(steps + 1)[:, None])
        _draw(ax, bowl, offsets)
        loss = canvas.number(bowl.least + bowl.excess(offsets[-1]))
        title = f"{name}\nloss {loss} at rate {canvas.number(rate, 2)}"
        canvas.label(ax, title, *(f"weight of {feature}" for feature in feature_names(x)))
    styles = {"start": _START, f"{steps:,} steps": _PATH, "minimum": _MINIMUM}
    styles["contours (bias held fixed)"] = _CONTOUR
    entries = [(words, canvas.key(**style)) for words, style in styles.items()]
    canvas.legend(fig, entries, loc="outside lower center", ncols=4, columnspacing=1.2)
    return fig


def _bowl(name: str, z: np.ndarray, y: np.ndarray) -> _Bowl:
    centred, spread = z - z.mean(axis=0), z.std(axis=0)
    spread[spread == 0] = 1
    weights, _, rank, _ = np.linalg.lstsq(centred / spread, y - y.mean())
    if rank < 2:
        raise ValueError(
            f"Under {name!r}, a feature is constant or a multiple of the other, so the loss has "
            "no single minimum. Choose two features that vary apart."
        )
    minimum = weights / spread
    _, singular, axes = np.linalg.svd(z, full_matrices=False)
    least = np.mean((centred @ minimum - y + y.mean()) ** 2)
    return _Bowl(minimum, float(least), 2 * singular**2 / len(z), axes)


def _draw(ax: "Axes", bowl: _Bowl, offsets: np.ndarray) -> None:
    path = bowl.minimum + offsets @ bowl.axes
    corners = np.vstack([path, bowl.minimum])
    middle = (corners.min(axis=0) + corners.max(axis=0)) / 2
    reach = 0.8 * np.ptp(corners, axis=0).max() or 1.0
    # Exact ellipses, evenly spaced across the valley, since a mesh would miss a narrow one.
    angles = np.linspace(0, 2 * np.pi, 361)
    shape = np.sqrt(bowl.curvatures[0] / bowl.curvatures)
    ellipse = (np.column_stack([np.cos(angles), np.sin(angles)]) * shape) @ bowl.axes
    rings = bowl.minimum + np.linspace(0, 2.4 * reach, 13)[1:, None] * ellipse[:, None]
    ax.plot(rings[..., 0], rings[..., 1], **_CONTOUR)
    ax.plot(*bowl.minimum, label="minimum", **_MINIMUM)
    ax.plot(*path.T, label="path", **_PATH)
    ax.plot(*path[0], **_START)
    limits = middle[:, None] + [-reach, reach]
    ax.set(xlim=limits[0], ylim=limits[1], aspect="equal")
    tick(ax)
