"""How the loop is cut into compiled calls, and compiled, to suit a device."""

from typing import Any

import jax

LIGHT_STEP_SECONDS = 3e-4
MOST_STEPS_A_CALL = 2**12
RUN_ONCE = {"xla_backend_optimization_level": 1}  # quick to compile, and rounds as usual
_ACCELERATOR_ROWS_A_CALL = 2**24
_CALL_SECONDS = 0.25  # Ctrl-C is heard between compiled calls, so each is kept short


def stride_on(device: jax.Device) -> int:
    """The `stride` that suits a device."""
    return 1 if device.platform == "cpu" else 10


def steps_a_call(stride: int, rows_a_step: int, cpu_rows: int) -> int:
    """The most steps in one compiled call, for which the batch order is sent ahead."""
    rows = cpu_rows if stride == 1 else _ACCELERATOR_ROWS_A_CALL
    return max(stride, min(MOST_STEPS_A_CALL, rows // rows_a_step))


def compiler_options(device: jax.Device, is_light: bool, is_vector: bool = False) -> dict[str, Any]:
    """XLA's options for the loop. A light step loses more to XLA's own threads than it gains.

    `is_vector` if the weights are one vector, whose products lose by wide registers.
    """
    if device.platform != "cpu":
        return {}
    threads = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"} if is_light else {}
    return {"xla_cpu_prefer_vector_width": 256 if is_vector else 512, **threads}


def paced(steps: int, seconds: float) -> int:
    """How many steps the next compiled call should take, given what the last one took."""
    return max(1, int(steps * min(64, _CALL_SECONDS / max(seconds, 1e-9))))


def first_pace(step_seconds: float) -> int:
    """How many steps the first compiled call should take, given an estimate of one."""
    return max(1, int(_CALL_SECONDS / 3 / step_seconds))
