"""Compiles the training loop for one tile: vmapped over its runs, sharded over the devices."""

import dataclasses
import functools
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from scalefx.models import Dense
from scalefx.sweeps.lanes import MOST_STOPS, Span, Spec, advance_lane, start_lane
from scalefx.training.pacing import RUN_ONCE, compiler_options
from scalefx.training.survey import Shape, bytes_of
from scalefx.training.transposing import XLA_LOOPS_OVER_SMALL_PRODUCTS


@dataclasses.dataclass(frozen=True)
class Program:
    """A tile's functions, which may still be compiling.

    Each takes arrays by run, arrays by group, and shared ones.
    """

    spec: Spec
    compiling: dict[str, Future[Any]]
    state_bytes: int

    @property
    def start(self) -> Any:
        return self.compiling["start"].result()

    @property
    def advance(self) -> Any:
        return self.compiling["advance"].result()

    @functools.cached_property
    def peak_bytes(self) -> int:
        """On one device, the placed rows included."""
        return max(
            needs.argument_size_in_bytes + needs.temp_size_in_bytes + needs.output_size_in_bytes
            for needs in (self.start.memory_analysis(), self.advance.memory_analysis())
        )


def _over_tile(function: Callable[..., Any], spec: Spec) -> Any:
    """Jits `function(spec, run, group, shared)` for a tile, whose runs lie along one flat axis."""
    axes, size = tuple(spec.axes.values()), spec.tile.size // len(spec.devices)
    mapped: Callable[..., Any] = functools.partial(function, spec)
    for name in reversed(spec.axes):
        mapped = jax.vmap(mapped, (0, 0 if name == "groups" else None, None), axis_name=name)

    def on_device(runs: Any, by_group: Any, shared: Any) -> Any:
        runs = jax.tree.map(lambda a: a.reshape(*axes, *a.shape[1:]) if axes else a[0], runs)
        by_group = by_group if "groups" in spec.axes else jax.tree.map(lambda a: a[0], by_group)
        results = mapped(runs, by_group, shared)
        return jax.tree.map(lambda a: jnp.reshape(a, (size, *jnp.shape(a)[len(axes) :])), results)

    split, whole = shardings(spec.devices)
    sharded = on_device
    if len(spec.devices) > 1:
        specs = (split.spec, split.spec, whole.spec)
        sharded = jax.shard_map(
            on_device, mesh=split.mesh, in_specs=specs, out_specs=split.spec, check_vma=False
        )
    options = _compiler_options(function, spec)
    return jax.jit(
        sharded, in_shardings=(split, split, whole), out_shardings=split, compiler_options=options
    )


@functools.cache
def shardings(devices: tuple[jax.Device, ...]) -> tuple[NamedSharding, NamedSharding]:
    """The sharding that divides runs among devices, and the one that copies to all."""
    mesh = Mesh(np.array(devices), ("runs",))
    return NamedSharding(mesh, PartitionSpec("runs")), NamedSharding(mesh, PartitionSpec())


def functions(spec: Spec) -> dict[str, tuple[Any, tuple[Any, ...]]]:
    """Each jitted function of a tile with its arguments' shapes, the slowest to compile first."""
    placed, tile = spec.placed.value, spec.tile
    runs = Shape((tile.size,), np.uint32), Shape((tile.size,), placed.rows[0].x.dtype)
    sources = Shape((tile.groups,), np.int32)
    start = _over_tile(start_lane, spec)
    state = start.eval_shape(runs, sources, placed)
    order = None
    if not spec.is_full_batch:
        order = Shape((tile.groups, spec.most_steps, spec.batch_size), np.int32)
    extents = Shape((MOST_STOPS, len(placed.rows), 2), np.int32)
    span = Span(Shape((MOST_STOPS + 1,), np.int32), extents, Shape((), np.uint32))
    return {
        "advance": (_over_tile(advance_lane, spec), (state, (sources, order), (placed, span))),
        "start": (start, (runs, sources, placed)),
    }


@functools.lru_cache(maxsize=64)
def compiled(spec: Spec) -> Program:
    """Traces a tile's functions, and leaves them compiling on other threads."""
    parts, pool = functions(spec), ThreadPoolExecutor()
    compiling = {
        name: pool.submit(function.lower(*arguments).compile)
        for name, (function, arguments) in parts.items()
    }
    pool.shutdown(wait=False)
    return Program(spec, compiling, bytes_of(parts["advance"][1][0]))


def _compiler_options(function: Callable[..., Any], spec: Spec) -> dict[str, Any]:
    if spec.devices[0].platform != "cpu":
        return {}
    if function is start_lane:  # it runs once a tile, so it is not worth optimising
        draws = spec.placed.value.params is None
        return RUN_ONCE if draws else {"xla_backend_optimization_level": 0}
    options = compiler_options(spec.devices[0], spec.is_light)
    model = spec.learner.value[0]
    is_linear = isinstance(model, Dense) and not model.hidden and model.outputs == 1
    if is_linear and spec.has_lanes and not XLA_LOOPS_OVER_SMALL_PRODUCTS:
        # The step is then two plain products, which Eigen does faster than XLA's default library.
        options["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_REDUCE"
        options["xla_cpu_multi_thread_eigen"] = False
    return options
