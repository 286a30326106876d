"""Divides runs into jobs whose tiles fit in memory."""

import collections
import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from scalefx.sweeps import hosts
from scalefx.sweeps.hardware import Hardware, refuse_beyond
from scalefx.sweeps.lanes import Placed, Spec
from scalefx.sweeps.program import Program, compiled, shardings
from scalefx.sweeps.rates import WAVE
from scalefx.sweeps.request import RATE, SCALER, SEED, Request
from scalefx.sweeps.shelves import Shelves
from scalefx.sweeps.tiles import Tile, Workload, cached_tile, pack, wide_tile
from scalefx.training.keyed import Keyed
from scalefx.training.pacing import LIGHT_STEP_SECONDS, stride_on
from scalefx.training.survey import bytes_of, shapes_of

Stack = tuple[int, ...]  # scalers whose rows lie together on the devices

_JOBS_A_WORKER = 4  # enough to even out their ends
_SHORTEST_JOB_SECONDS = 0.05  # below which Python takes a noticeable share
_MOST_TILES_A_JOB = 16
_MOST_STATE_A_JOB = 2**27
_SMALL_STACK = 2**24  # bytes
_TRACING_SETTINGS = (
    jax.default_matmul_precision,
    jax.threefry_partitionable,
)


@dataclasses.dataclass(frozen=True)
class Family:
    """How the runs of scalers with rows of one shape are trained."""

    program: Program
    stacks: list[Stack]
    workers: int
    step_seconds: float
    extents: np.ndarray  # of each split on the shelves


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """A few tiles that one worker trains in step, sharing their batch order."""

    family: Family
    stack: Stack
    runs: np.ndarray  # sorted by group


def shares_of(wanted: np.ndarray, request: Request, hardware: Hardware) -> list[np.ndarray]:
    """Each process's runs of the cells marked in `wanted`, which is scalers by rates.

    They are sorted by group and, within one, by rate: neighbours tend to diverge together.
    """
    runs = np.argwhere(np.repeat(wanted[:, :, None], len(request.seeds), axis=2))
    order = np.lexsort((runs[:, SEED], request.rates[runs[:, RATE]], groups_of(runs, request)))
    return hosts.shares(runs[order], hardware.hosts)


def groups_of(runs: np.ndarray, request: Request) -> np.ndarray:
    """Equal labels for the runs that train on the same batches."""
    return runs[:, SCALER] * len(request.seeds) + runs[:, SEED] * request.shuffled


class Planner:
    """Compiles once for each shape of rows, so that later waves of a search trace nothing.

    Making one starts the compiler. `fit_to_memory` waits for it, and must come before `jobs`.
    """

    def __init__(self, request: Request, hardware: Hardware, first_wave: np.ndarray) -> None:
        """`first_wave` marks the first cells to run. No later wave is larger."""
        shares = shares_of(first_wave, request, hardware)
        self._request, self._hardware = request, hardware
        self._shelves = Shelves(request, hardware.on_cpu)
        by_shape = collections.defaultdict(list)
        for index, arm in enumerate(request.arms):
            by_shape[arm.x["train"].shape].append(index)
        mine, self._attempts = shares[jax.process_index()], []
        for scalers in by_shape.values() if len(mine) else ():
            # Scalers that fall to other processes now may fall to this one later.
            runs = mine if np.isin(mine[:, SCALER], scalers).any() else np.concatenate(shares)
            self._attempts.append(self._narrowing(scalers, runs))
        self._families = [next(attempts) for attempts in self._attempts]

    def fit_to_memory(self) -> int:
        """Narrows the tiles that need too much once compiled, and returns the peak bytes."""
        for index, attempts in enumerate(self._attempts):
            for narrower in attempts:
                self._families[index] = narrower
        return max((each.workers * each.program.peak_bytes for each in self._families), default=0)

    def abandon(self) -> None:
        """Drops the unfinished attempts, whose reference cycle would keep the rows alive."""
        self._attempts.clear()

    def jobs(self, runs: np.ndarray) -> list[Job]:
        """Jobs for one process's share of runs."""
        return [job for family in self._families for job in self._divide(family, runs)]

    def place(self, stack: Stack) -> Placed:
        """Copies the rows of some scalers to the devices."""
        placed = Placed(self._shelves.filled(stack), self._request.params)
        return jax.device_put(placed, shardings(self._hardware.devices)[1])

    def _divide(self, family: Family, runs: np.ndarray) -> list[Job]:
        packed = [
            (stack, mine, pack(groups_of(mine, self._request), family.program.spec.tile))
            for stack, mine in _by_stack(runs, family.stacks)
        ]
        share = sum(len(tiles) for *_, tiles in packed) / family.workers
        jobs = share * self._request.steps * family.step_seconds / _SHORTEST_JOB_SECONDS
        even = math.ceil(share / np.clip(round(jobs), 1, _JOBS_A_WORKER))
        roomy = _MOST_STATE_A_JOB // family.program.state_bytes
        length = 1 if self._hardware.plan == "wide" else max(1, min(even, roomy, _MOST_TILES_A_JOB))
        parts = [
            (stack, mine, part)
            for stack, mine, tiles in packed
            for part in np.array_split(tiles, math.ceil(len(tiles) / length))
        ]
        # Jobs left over from the last full round would leave workers idle: divide them again.
        whole = len(parts) - len(parts) % family.workers
        return [
            Job(family, stack, mine[piece.min() : piece.max() + 1])
            for index, (stack, mine, part) in enumerate(parts)
            for piece in np.array_split(
                part, 1 if index < whole else min(family.workers, len(part))
            )
        ]

    def _narrowing(self, scalers: list[int], runs: np.ndarray) -> Iterator[Family]:
        """A tile from an estimate, then narrower ones until the compiled needs of one fit."""
        request, hardware = self._request, self._hardware
        arm, devices = request.arms[scalers[0]], len(hardware.devices)
        stacks: list[Stack] = [tuple(scalers)]
        # A search's waves have a tile or two for each scaler: too few for a job.
        room = math.inf if hardware.plan == "wide" else _SMALL_STACK * request.searching
        if bytes_of(self._shapes(stacks[0])) > min(room, hardware.memory / 2):
            stacks = [(scaler,) for scaler in scalers]
        placed = self._shapes(stacks[0])
        groups = [groups_of(mine, request) for _, mine in _by_stack(runs, stacks)]
        work = Workload(
            [np.unique_counts(labels).counts for labels in groups],
            arm.survey,
            arm.survey.rows * arm.x["train"][0].size,
            request.steps,
        )
        shared = bytes_of(placed)
        each = max(1, 3 * bytes_of(arm.survey.params) + arm.survey.activations // 2)  # at the least
        runs_a_device = 1
        need = shared + each
        while True:
            if runs_a_device == 1:
                refuse_beyond(
                    hardware.memory,
                    need,
                    f"The rows of scaler {request.names[scalers[0]]!r} and a single run",
                    "Lower batch_size, the model's size or the number of rows, or raise "
                    "max_memory.",
                )
            workers = max(1, min(hardware.workers, hardware.memory // (shared + each)))
            tile = self._tile(work, max(1, (hardware.memory // workers - shared) // each), workers)
            step_seconds = work.step_seconds(tile) / devices
            program = compiled(self._spec(placed, tile, step_seconds < LIGHT_STEP_SECONDS))
            yield Family(program, stacks, workers, step_seconds, self._shelves.extents)
            runs_a_device, need = tile.size // devices, program.peak_bytes
            if need * workers <= hardware.memory:
                return
            each = max(each + 1, math.ceil((need - shared) / runs_a_device))

    def _tile(self, work: Workload, most_runs: int, workers: int) -> Tile:
        request, devices = self._request, len(self._hardware.devices)
        if self._hardware.plan == "wide":
            return wide_tile(work, most_runs, devices)
        # Shuffled runs share batches only across rates, and few sweeps have over 16 of those.
        lanes = WAVE if request.searching else 16 if request.shuffled else 64
        return cached_tile(work, most_runs, lanes, devices, workers, not request.searching)

    def _shapes(self, stack: Stack) -> Placed:
        return Placed(self._shelves.shapes(stack), shapes_of(self._request.params))

    def _spec(self, placed: Any, tile: Tile, is_light: bool) -> Spec:
        request, devices = self._request, self._hardware.devices
        return Spec(
            Keyed((request.model, request.loss, request.optimizer)),
            request.task,
            Keyed(placed),
            self._shelves.windows,
            request.batch_size or len(request.y["train"]),
            request.batch_size is None,
            tile,
            devices,
            stride_on(devices[0]),
            is_light,
            tuple(setting.value for setting in _TRACING_SETTINGS),
        )


def _by_stack(runs: np.ndarray, stacks: list[Stack]) -> list[tuple[Stack, np.ndarray]]:
    shares = ((stack, runs[np.isin(runs[:, SCALER], stack)]) for stack in stacks)
    return [(stack, mine) for stack, mine in shares if len(mine)]
