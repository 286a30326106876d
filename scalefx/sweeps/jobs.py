"""Trains one job, a short span of steps at a time, and retires tiles that turn to NaN."""

import itertools
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from scalefx.base.arrays import aligned_zeros
from scalefx.sweeps.lanes import MOST_STOPS, Placed, Span
from scalefx.sweeps.planning import Job, groups_of
from scalefx.sweeps.request import RATE, SCALER, SEED, Request, Schedule
from scalefx.sweeps.tiles import pack
from scalefx.training.batches import Batches, Epochs
from scalefx.training.pacing import first_pace, paced


class Training:
    """A job under way. Where its spans begin and end changes no result."""

    def __init__(self, job: Job, request: Request, placed: Placed, epochs: Epochs) -> None:
        self._job, self._request, self._placed, self._epochs = job, request, placed, epochs
        self._program, self._tile = job.family.program, job.family.program.spec.tile
        self._sources = np.searchsorted(job.stack, job.runs[:, SCALER]).astype(np.int32)
        self._batches: dict[int | None, Batches] = {}
        self._live = np.ones(len(job.runs), bool)
        self._tiles = pack(groups_of(job.runs, request), self._tile)
        self._states = [self._start(tile) for tile in self._tiles]
        self._pace = first_pace(len(self._tiles) * job.family.step_seconds)
        self.step = 0
        self.scores = request.blank_scores(len(job.runs))

    @property
    def unfinished(self) -> bool:
        return self.step < self._request.steps and bool(self._live.any())

    def advance(self) -> None:
        """Takes every tile through the next span of steps."""
        span, (_, scored, splits, checkpoints) = self._next_span()
        end = int(span.stops[span.count])
        spans, started = [span] * len(self._tiles), time.perf_counter()
        if self.step == 0:  # runs that differ only in their rate start alike, so one is scored
            twins = self._twins()
            brief = span._replace(extents=span.extents * (span.stops[1:, None, None] > 0))
            spans = [span if (twins[tile] == tile).any() else brief for tile in self._tiles]
        # All are dispatched before any is read, so that no core waits for Python.
        results = [
            self._program.advance(state, (self._tile_sources(tile), order), (self._placed, its))
            for tile, state, order, its in zip(
                self._tiles, self._states, self._orders(end), spans, strict=True
            )
        ]
        self._states = [state for state, _, _ in results]
        for tile, (_, scores, dead) in zip(self._tiles, results, strict=True):
            self.scores[tile[:, None], splits, checkpoints] = np.asarray(scores)[:, scored]
            self._live[tile] = ~np.asarray(dead)
        if self.step == 0:
            self.scores[:, :, 0] = self.scores[twins, :, 0]
        self._pace = paced(end - self.step, time.perf_counter() - started)
        self.step = end
        self._retire()
        self.scores[~self._live, :, -1] = np.nan

    def snapshot(self) -> dict[str, Any]:
        """All that `restore` needs, as NumPy arrays."""
        return {
            "step": self.step,
            "scores": self.scores,
            "live": self._live,
            "shape": (self._tile.groups, self._tile.lanes),
            "tiles": self._tiles,
            "states": [jax.device_get(jax.tree.leaves(state)) for state in self._states],
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        if snapshot["shape"] != (self._tile.groups, self._tile.lanes):  # another machine's plan
            return
        self.step, self.scores, self._live = snapshot["step"], snapshot["scores"], snapshot["live"]
        fresh, structure = jax.tree.flatten(self._states[0])
        self._tiles = snapshot["tiles"]
        self._states = [
            jax.tree.unflatten(structure, map(_turned_like, leaves, fresh))
            for leaves in snapshot["states"]
        ]

    def _tile_sources(self, tile: np.ndarray) -> np.ndarray:
        return self._sources[tile[:: self._tile.lanes]]

    def _start(self, tile: np.ndarray) -> Any:
        runs, request = self._job.runs[tile], self._request
        seeds = request.seeds[runs[:, SEED]].astype(np.uint32)
        rates = request.rates[runs[:, RATE]].astype(self._placed.rows[0].x.dtype)
        return self._program.start((seeds, rates), self._tile_sources(tile), self._placed)

    def _twins(self) -> np.ndarray:
        """For each run, the first with its scaler and seed."""
        labels = self._job.runs[:, SCALER] * len(self._request.seeds) + self._job.runs[:, SEED]
        _, firsts, inverse = np.unique(labels, return_index=True, return_inverse=True)
        return firsts[inverse]

    def _next_span(self) -> tuple[Span, Schedule]:
        """The next call's work, and the part of the schedule that it covers."""
        request, spec, extents = self._request, self._program.spec, self._job.family.extents
        steps = request.schedule.steps
        length = self._pace if spec.is_full_batch else min(self._pace, spec.most_steps)
        end = min(request.steps, self.step + max(length, spec.stride))
        first = np.searchsorted(steps, self.step, side="right") if self.step else 0
        if first + MOST_STOPS <= len(steps):
            end = min(end, steps[first + MOST_STOPS - 1] - 1)
        due = request.schedule.part(first, np.searchsorted(steps, end, side="right"))
        count = len(due.steps)
        stops = np.full(MOST_STOPS + 1, end, np.int32)
        stops[: count + 1] = self.step, *due.steps
        scored = np.zeros((MOST_STOPS, *extents.shape[1:]), np.int32)
        scored[due.stops] = extents[due.splits]
        return Span(stops, scored, np.uint32(count + 1)), due

    def _orders(self, end: int) -> Iterator[np.ndarray | None]:
        """For each tile, the rows that its groups train on from now until step `end`."""
        request, spec = self._request, self._program.spec
        order, filled_for = None, None
        for tile in self._tiles:
            seeds = request.seeds[self._job.runs[tile[:: self._tile.lanes], SEED]].tolist()
            seeds = seeds if request.shuffle else [None] * len(seeds)
            if request.batch_size and seeds != filled_for:
                filled_for = seeds
                order = aligned_zeros(
                    (len(seeds), spec.most_steps, spec.batch_size), np.dtype("i4")
                )
                for table, seed in zip(order, seeds, strict=True):
                    if seed not in self._batches:
                        self._batches[seed] = Batches(len(request.y["train"]), seed, self._epochs)
                    self._batches[seed].fill(table, self.step, end)
            yield order

    def _retire(self) -> None:
        """Drops the tiles whose runs are all dead; sorted by rate, those lie together.

        No run moves to another lane, where it could round differently.
        """
        kept = self._live[self._tiles].any(axis=1)
        self._tiles, self._states = self._tiles[kept], list(itertools.compress(self._states, kept))


def _turned_like(saved: np.ndarray, fresh: jax.Array) -> np.ndarray:
    """A snapshot may hold a first layer either way round."""
    return saved if saved.shape == fresh.shape else saved.mT
