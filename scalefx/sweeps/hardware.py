"""The devices, cores and memory that a sweep may use."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

import jax
import numpy as np

from scalefx.base.blocks import CORES
from scalefx.base.checks import check_choice

Plan = Literal["tiled", "wide"]


@dataclasses.dataclass(frozen=True)
class Hardware:
    """This process's devices, and the processes that share the sweep."""

    devices: tuple[jax.Device, ...]
    hosts: tuple[int, ...]
    on_cpu: bool
    plan: Plan
    workers: int  # threads, each running its own tiles
    memory: int  # bytes on each device
    description: str


def find_hardware(
    devices: Sequence[jax.Device] | None, max_memory: float | None, plan: Plan | None
) -> Hardware:
    chosen = tuple(jax.devices() if devices is None else np.ravel(np.array(devices, object)))
    usable = chosen and all(isinstance(device, jax.Device) for device in chosen)
    if not usable or len(set(chosen)) < len(chosen) or len({d.platform for d in chosen}) > 1:
        raise ValueError(
            f"devices must list different devices of one platform, got {devices!r}; "
            "for example jax.devices()[:2]."
        )
    if max_memory is not None and (isinstance(max_memory, str) or not 0 < max_memory < 2**63):
        raise ValueError(f"max_memory must be a positive number of bytes, got {max_memory!r}.")
    check_choice("plan", plan, ("tiled", "wide", None))
    on_cpu = chosen[0].platform == "cpu"
    plan = plan or ("tiled" if on_cpu else "wide")
    local = tuple(device for device in chosen if device.process_index == jax.process_index())
    workers = max(1, CORES // max(len(local), 1)) if plan == "tiled" and on_cpu else 1
    return Hardware(
        local,
        tuple(sorted({device.process_index for device in chosen})),
        on_cpu,
        plan,
        workers,
        int(max_memory or min((_memory_of(device, len(local)) for device in local), default=0)),
        f"{len(chosen)} x {chosen[0].device_kind}",
    )


def _memory_of(device: jax.Device, devices: int) -> float:
    """Totals, not what is free just now, so that the same call always gets the same plan."""
    if device.platform == "cpu":
        return host_memory() / devices
    return 0.8 * device.memory_stats()["bytes_limit"]


def host_memory() -> int:
    import psutil

    return psutil.virtual_memory().total


def refuse_beyond(limit: int, need: int, what: str, remedy: str) -> None:
    if need > limit:
        raise ValueError(f"{what} need {_size(need)}, but the limit is {_size(limit)}. {remedy}")


def _size(count: int) -> str:
    unit = min(max(len(str(count)) - 1, 0) // 3, 4)
    return f"{count / 1000**unit:,.1f} {('bytes', 'kB', 'MB', 'GB', 'TB')[unit]}"
