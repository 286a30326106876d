"""Shares runs among the processes of `jax.distributed`, and gives each of them all the scores."""

import jax
import numpy as np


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
    mine = runs[jax.process_index()]
    sent = np.zeros((max(map(len, runs)), *scores.shape[3:]), scores.dtype)
    sent[: len(mine)] = scores[*mine.T]
    for share, received in zip(runs, _gather(sent), strict=True):
        scores[*share.T] = received[: len(share)]


def check_agreement(digests: dict[str, str]) -> None:
    """Refuses to mix the results of processes that were called differently."""
    gathered = _gather(np.array(list(digests.values()), "S"))
    for part, differs in zip(digests, (gathered != gathered[0]).any(axis=0), strict=True):
        if differs:
            raise ValueError(
                f"The processes differ in their {part}. Give each the same call, with all the "
                "rows; or pass devices=jax.local_devices() for a sweep of its own."
            )


def _gather(array: np.ndarray) -> np.ndarray:
    """Every process's array, sent as bytes so that no type is narrowed."""
    from jax.experimental.multihost_utils import process_allgather

    return np.array(process_allgather(array.view(np.uint8))).view(array.dtype)
