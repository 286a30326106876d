"""Tiles: the runs that one compiled call trains together, and how many those should be.

A tile is `groups` x `lanes`. The lanes of a group share a scaler and a batch order, so each batch
is gathered once and their first layers are one matrix product.
"""

import dataclasses
import math

import numpy as np

from scalefx.training.survey import Survey

_CACHED_ACTIVATIONS = 160_000  # a tile's worth, at which a step stays in one core's cache
_CACHED_WEIGHTS = 2**21
_STEP_OVERHEAD_SECONDS = 2e-6
_GATHER_SECONDS = 3e-10  # for each value of a batch
_WORTH_COMPILING_SECONDS = 0.05
_LONG_SECONDS = 10  # beside which compiling hardly counts


@dataclasses.dataclass(frozen=True)
class Tile:
    groups: int
    lanes: int

    @property
    def size(self) -> int:
        return self.groups * self.lanes


@dataclasses.dataclass(frozen=True)
class Workload:
    """Runs to be tiled: `group_sizes[s]` lists the groups of one set of placed rows."""

    group_sizes: list[np.ndarray]
    survey: Survey
    batch_values: int
    steps: int

    def tiles(self, tile: Tile) -> int:
        """How many tiles of this shape the runs fill."""
        rows = (int(np.ceil(sizes / tile.lanes).sum()) for sizes in self.group_sizes)
        return sum(math.ceil(count / tile.groups) for count in rows)

    def step_seconds(self, tile: Tile) -> float:
        """A rough time for one step of a tile on one core."""
        group = _GATHER_SECONDS * self.batch_values + tile.lanes * self.survey.step_seconds
        return _STEP_OVERHEAD_SECONDS + tile.groups * group

    def seconds(self, tile: Tile, workers: int) -> float:
        return math.ceil(self.tiles(tile) / workers) * self.steps * self.step_seconds(tile)


def pack(groups: np.ndarray, tile: Tile) -> np.ndarray:
    """Positions of runs, a tile to a line, from their sorted group labels.

    Spare lanes repeat a real run, so they need no mask and write the same scores.
    """
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    ends = np.append(starts[1:], len(groups))
    counts = -((starts - ends) // tile.lanes)
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    firsts = np.repeat(starts, counts) + within * tile.lanes
    lines = np.minimum(
        firsts[:, None] + np.arange(tile.lanes), np.repeat(ends, counts)[:, None] - 1
    )
    padded = np.minimum(np.arange(-(-len(lines) // tile.groups) * tile.groups), len(lines) - 1)
    return lines[padded].reshape(-1, tile.size)


def cached_tile(
    work: Workload, most_runs: int, most_lanes: int, devices: int, workers: int, adapt: bool
) -> Tile:
    """A tile that stays in a CPU core's cache, with at most `most_runs` on each device.

    The usual shape depends on the model alone, so other steps, seeds and rates reuse its code.
    Another is compiled for a long sweep, or if the usual one would waste a third of a short one.
    """
    width = max(4, _CACHED_ACTIVATIONS // max(work.survey.activations, 1))
    width = min(width, most_runs, max(1, _CACHED_WEIGHTS // max(work.survey.weights, 1)))
    usual = Tile(devices, 1 << (min(width, most_lanes).bit_length() - 1))
    usual_seconds = work.seconds(usual, workers)
    if not adapt or usual_seconds < _WORTH_COMPILING_SECONDS:
        return usual
    largest = int(max(sizes.max() for sizes in work.group_sizes))
    widest = min(width + width // 2, most_runs, 128)
    lanes = {math.ceil(largest / parts) for parts in range(1, 9)} | {1, 2, 4, 8, 16, 32}
    shapes = [
        Tile(devices * groups, count)
        for count in sorted(lanes, reverse=True)
        for groups in (1, 2, 4, 8, 16, 32)
        if groups * count <= widest
    ]
    best = min(shapes, key=lambda tile: work.seconds(tile, workers))
    needed = 1 if usual_seconds > _LONG_SECONDS else 0.7
    return best if work.seconds(best, workers) < needed * usual_seconds else usual


def wide_tile(work: Workload, most_runs: int, devices: int) -> Tile:
    """As few and as even tiles as `most_runs` on each device allows: accelerators like width."""
    largest = int(max(sizes.max() for sizes in work.group_sizes))
    fewest_parts = math.ceil(largest / most_runs)

    def shape(parts: int) -> Tile:
        lanes = math.ceil(largest / parts)
        lines = max(int(np.ceil(sizes / lanes).sum()) for sizes in work.group_sizes)
        tiles = math.ceil(lines / (devices * (most_runs // lanes)))
        return Tile(devices * math.ceil(lines / tiles / devices), lanes)

    shapes = [shape(parts) for parts in range(fewest_parts, fewest_parts + devices)]
    return min(shapes, key=lambda tile: work.tiles(tile) * tile.size)
