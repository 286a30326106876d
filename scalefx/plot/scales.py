"""Ranges of loss that one blown-up run cannot flatten, and their ticks."""

import dataclasses
import math
from typing import TYPE_CHECKING

import numpy as np

from scalefx.plot.canvas import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

_DEPTH = 1e-6  # of the top: nor may one exact fit flatten the rest
_FAR = 1e30
_LEAST_SPAN = 0.2  # of the top


@dataclasses.dataclass(frozen=True)
class Scale:
    """A range, logarithmic unless it reaches zero or below."""

    low: float
    high: float

    @property
    def is_log(self) -> bool:
        return self.low > 0

    def drawable(self, values: np.ndarray) -> np.ndarray:
        """Values out of range stay far out, but come near enough for a line to reach them."""
        if self.is_log:
            return np.clip(values, self.low / _FAR, self.high * _FAR)
        return np.clip(values, self.at(-1e3), self.at(1e3))

    def position(self, values: np.ndarray | float) -> np.ndarray:
        """0 at `low` and 1 at `high`."""
        if not self.is_log:
            return (np.asarray(values) - self.low) / (self.high - self.low)
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(values, 0) / self.low) / math.log(self.high / self.low)

    def at(self, position: float) -> float:
        """The inverse of `position`."""
        if self.is_log:
            return self.low * (self.high / self.low) ** position
        return self.low + (self.high - self.low) * position

    def padded(self, below: float, above: float) -> "Scale":
        """The range widened by these shares of itself."""
        return Scale(self.at(-below), self.at(1 + above))

    def ticks(self, most: int) -> list[float]:
        """Up to about `most` round values within the range."""
        from matplotlib.ticker import MaxNLocator

        if self.is_log and self.high > 4 * self.low:
            first, last = math.floor(math.log10(self.low)), math.ceil(math.log10(self.high))
            for leads in ((1, 1.5, 2, 3, 5, 7), (1, 2, 3, 5), (1, 2, 5), (1, 3), (1,)):
                values = self._within([k * 10.0**e for e in range(first, last + 1) for k in leads])
                if len(values) <= most:
                    return values
            stride = math.ceil(len(values) / most)
            return [value for value in values if round(math.log10(value)) % stride == 0]
        locator = MaxNLocator(most, steps=[1, 2, 5, 10])
        return self._within(list(locator.tick_values(self.low, self.high)))

    def mark(self, axis: "Axis", most: int = 8) -> None:
        """Puts ticks with plain labels on `axis`."""
        from matplotlib.ticker import FixedLocator, NullLocator

        axis.set_major_locator(FixedLocator(self.ticks(most)))
        axis.set_major_formatter(lambda value, _: number(value, 6))
        axis.set_minor_locator(NullLocator())

    def use_for_y(self, ax: "Axes") -> None:
        ax.set_yscale("log" if self.is_log else "linear")
        ax.set_ylim(self.low, self.high)
        self.mark(ax.yaxis)

    def _within(self, values: list[float]) -> list[float]:
        return [value for value in values if -1e-9 <= self.position(value) <= 1 + 1e-9]


def loss_scale(losses: np.ndarray, *references: float) -> Scale:
    """From the least of `losses` up to the greatest reference, such as the constant predictor.

    If no loss is below the references, the range runs from them to the median loss.
    """
    finite = losses[np.isfinite(losses)]
    anchors = [value for value in references if math.isfinite(value)]
    if not anchors:
        anchors = [float(np.median(finite)) if finite.size else 1.0]
    low, high = min(*anchors, finite.min(initial=math.inf)), max(anchors)
    if finite.size and finite.min() >= high:
        high = float(np.median(finite))
    if low >= 0:
        low = max(low, min(*anchors, high * _DEPTH) or high * _DEPTH)
    # Stretched over the whole scale, a trifling gain would look like training.
    return Scale(float(min(low, high - (abs(high) or 1) * _LEAST_SPAN)), float(high))
