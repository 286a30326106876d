"""Exchanges values among the processes of `jax.distributed`."""

from typing import Any

import numpy as np

from scalefx.base import archive


def from_every_process(value: Any) -> list[Any]:
    """Each process's `value`, in order. Sent as bytes, since JAX would narrow float64."""
    from jax.experimental import multihost_utils

    data = np.frombuffer(archive.to_bytes(value), np.uint8)
    sizes = multihost_utils.process_allgather(np.array([len(data)], np.int32), tiled=True)
    padded = np.pad(data, (0, sizes.max() - len(data)))
    gathered = multihost_utils.process_allgather(padded[None], tiled=True)
    return [archive.from_bytes(row[:n].tobytes()) for row, n in zip(gathered, sizes, strict=True)]
