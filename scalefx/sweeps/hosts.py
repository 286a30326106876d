"""Shares runs among the processes of `jax.distributed`, and gives each of them all the scores."""

import jax
import numpy as np

from scalefx.base.processes import from_every_process


def shares(runs: np.ndarray, hosts: tuple[int, ...]) -> list[np.ndarray]:
    """The runs of each process; none for one that has no chosen device."""
    parts = dict(zip(hosts, np.array_split(runs, len(hosts)), strict=True))
    return [parts.get(process, runs[:0]) for process in range(jax.process_count())]


def is_shared(hosts: tuple[int, ...]) -> bool:
    """Whether other processes take part. With only its own devices, a process works alone."""
    return hosts != (jax.process_index(),)


def exchange(scores: np.ndarray, runs: list[np.ndarray], hosts: tuple[int, ...]) -> None:
    """Fills in the scores of the other processes' runs."""
    if not is_shared(hosts):
        return
    sent = scores[*runs[jax.process_index()].T]
    for share, received in zip(runs, from_every_process(sent), strict=True):
        scores[*share.T] = received


def check_agreement(digests: dict[str, str]) -> None:
    """Refuses to mix the results of processes that were called differently."""
    gathered = from_every_process(digests)
    for part, mine in digests.items():
        if any(theirs[part] != mine for theirs in gathered):
            raise ValueError(
                f"The processes differ in their {part}. Give each the same call, with all the "
                "rows; or pass devices=jax.local_devices() for a sweep of its own."
            )
