"""Runs jobs on worker threads, with a progress bar, resumption and a prompt end on Ctrl-C."""

import dataclasses
import functools
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed

import jax
import numpy as np

from scalefx.sweeps import hosts
from scalefx.sweeps.hardware import Hardware
from scalefx.sweeps.jobs import Training
from scalefx.sweeps.planning import Job, Planner, shares_of
from scalefx.sweeps.progress import Progress
from scalefx.sweeps.request import Request
from scalefx.sweeps.resume import Folder
from scalefx.training.batches import ROWS_AT_ONCE, epochs
from scalefx.training.survey import bytes_of

SNAPSHOT_SECONDS = 10.0
_KEPT_BYTES = 2**25  # of placed rows, and of shuffled epochs, for later jobs to use again


class Runner:
    """Fills `scores`, by scaler, rate and seed, for whichever runs it is asked for."""

    def __init__(
        self, request: Request, hardware: Hardware, folder: Folder | None, first_wave: np.ndarray
    ) -> None:
        self._request, self._hardware, self._folder = request, hardware, folder
        shape = len(request.arms), len(request.rates), len(request.seeds)
        self.scores = request.blank_scores(*shape)
        self.asked, self._stored = np.zeros(shape, bool), np.zeros(shape, bool)
        for runs, scores in folder.finished() if folder else ():
            self.scores[*runs.T], self._stored[*runs.T] = scores, True
        self.planner = Planner(request, hardware, first_wave)
        self._placing, self.interrupted = threading.Lock(), threading.Event()
        arm_bytes = max(bytes_of(arm.x) for arm in request.arms)
        spare = min(_KEPT_BYTES, hardware.memory // 16)
        self._placed = functools.lru_cache(max(hardware.workers, spare // arm_bytes))(
            self.planner.place
        )
        block_bytes = 4 * max(ROWS_AT_ONCE, len(request.y["train"]))
        self._epochs = functools.lru_cache(_KEPT_BYTES // block_bytes)(epochs)

    def run(self, wanted: np.ndarray, progress: Progress) -> None:
        """Runs every seed of the cells marked in `wanted`, which is scalers by rates."""
        shares = shares_of(wanted, self._request, self._hardware)
        # Planning as if nothing were stored gives a resumed sweep the same tiles.
        jobs = self.planner.jobs(shares[jax.process_index()])
        jobs = [dataclasses.replace(job, runs=job.runs[~self._stored[*job.runs.T]]) for job in jobs]
        jobs = [job for job in jobs if len(job.runs)]
        progress.expect(sum(len(job.runs) for job in jobs) * self._request.steps)
        with ThreadPoolExecutor(min((job.family.workers for job in jobs), default=1)) as pool:
            try:
                futures = [pool.submit(self._work, job, progress) for job in jobs]
                for future in as_completed(futures):
                    future.result()
            except BaseException:
                self.interrupted.set()
                pool.shutdown(cancel_futures=True)
                raise
        hosts.exchange(self.scores, shares, self._hardware.hosts)
        self.asked[wanted] = True

    def _work(self, job: Job, progress: Progress) -> None:
        with jax.enable_x64(self.scores.dtype == np.float64):  # JAX's settings are each thread's
            with self._placing:
                placed = self._placed(job.stack)
            training = Training(job, self._request, placed, self._epochs)
            if self._folder and (snapshot := self._folder.snapshot(job.runs)):
                training.restore(snapshot)
            shown, saved = 0, time.monotonic()
            while training.unfinished:
                due = self.interrupted.is_set() or time.monotonic() > saved + SNAPSHOT_SECONDS
                if self._folder and training.step and due:
                    self._folder.store_snapshot(job.runs, training.snapshot())
                    saved = time.monotonic()
                if self.interrupted.is_set():
                    raise CancelledError
                training.advance()
                reached = training.step if training.unfinished else self._request.steps
                progress.add(len(job.runs) * (reached - shown))
                shown = reached
        self.scores[*job.runs.T] = training.scores
        if self._folder:
            self._folder.store_finished(job.runs, training.scores)
