"""Compiles the training loop for one tile: vmapped over its runs, sharded over the devices."""

import dataclasses
import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from scalefx.models import Dense
from scalefx.sweeps.scoring import Rows, score
from scalefx.sweeps.tiles import Tile
from scalefx.training.keyed import Keyed
from scalefx.training.loop import Batch, Learner, State, flip_first_layer
from scalefx.training.survey import Shape
from scalefx.training.targets import Task

MOST_STOPS = 16  # checkpoints in one call


class Placed(NamedTuple):
    """What every device holds for the whole sweep."""

    rows: dict[str, Rows]
    params: Any


class Span(NamedTuple):
    """The steps of one call: it stops at each of `stops[1:count + 1]` and scores the first few."""

    stops: Any
    count: Any
    scored: Any


@dataclasses.dataclass(frozen=True)
class Spec:
    """All that compiled code depends on. Steps, rates and seeds are not part of it."""

    learner: Keyed[Any]  # model, loss and the function from a rate to an optimiser
    task: Task
    placed: Keyed[Placed]  # as shapes
    watched: tuple[str, ...]
    batch_size: int | None
    tile: Tile
    devices: tuple[jax.Device, ...]
    window: int
    stride: int
    settings: tuple[Any, ...]  # JAX's own, which tracing reads

    @property
    def features(self) -> int:
        return math.prod(self.placed.value.rows["train"].x.shape[2:])

    @property
    def most_steps(self) -> int:
        """The steps in one call, for which the batch order is sent ahead."""
        rows = 2**17 if self.stride == 1 else 2**24
        return max(self.stride, min(4096, rows // (self.tile.groups * (self.batch_size or 1))))


@dataclasses.dataclass(frozen=True)
class Program:
    """A tile's compiled functions. Each takes arrays by run, arrays by group, and shared ones."""

    spec: Spec
    start: Any
    advance: Any
    score: dict[str, Any]  # for the splits that `advance` does not watch
    state_bytes: int
    peak_bytes: int  # on one device, the placed rows included


@functools.partial(jax.tree_util.register_dataclass, data_fields=["data"], meta_fields=["impl"])
@dataclasses.dataclass
class _StoredKey:
    data: jax.Array
    impl: Any


def _stored(state: State, spec: Spec) -> Any:
    """The state as plain arrays in the loop's layout, which NumPy can regroup and save."""

    def plain(leaf: jax.Array) -> Any:
        if jnp.issubdtype(jnp.result_type(leaf), jax.dtypes.prng_key):
            return _StoredKey(jax.random.key_data(leaf), jax.random.key_impl(leaf))
        return leaf

    return jax.tree.map(plain, flip_first_layer(state, spec.features))


def _restored(stored: Any, spec: Spec) -> State:
    def typed(leaf: Any) -> jax.Array:
        is_key = isinstance(leaf, _StoredKey)
        return jax.random.wrap_key_data(leaf.data, impl=leaf.impl) if is_key else leaf

    state = jax.tree.map(typed, stored, is_leaf=lambda a: isinstance(a, _StoredKey))
    return flip_first_layer(state, spec.features)


def learner_at(parts: tuple[Any, ...], rate: jax.Array) -> Learner:
    """The learner of one run, from `(model, loss, optimizer)` and its traced rate."""
    model, loss, optimizer = parts
    try:
        transformation = optimizer(rate)
    except jax.errors.ConcretizationTypeError as error:
        raise ValueError(
            "optimizer needs the rate as a Python number, but a sweep passes all rates at once. "
            "Multiply a schedule that peaks at 1 by it: "
            "lambda rate: optax.adam(lambda step: rate * schedule(step))."
        ) from error
    if not hasattr(transformation, "update"):
        raise ValueError(
            f"optimizer(rate) must return an optax transformation, got {transformation!r}."
        )
    return Learner(model, loss, transformation)


def _source(rows: Rows, source: jax.Array) -> jax.Array | int:
    return 0 if len(rows.x) == 1 else source  # a constant index keeps the rows shared


def _start(spec: Spec, run: Any, source: jax.Array, placed: Placed) -> Any:
    (seed, rate), train = run, placed.rows["train"]
    sample = train.x[_source(train, source), : spec.batch_size]
    state = learner_at(spec.learner.value, rate).start(seed, sample, placed.params)
    return _stored(state, spec), rate


def for_scoring(run: Any) -> Any:
    """A run's state without the optimiser's part, so that all optimisers share scoring code."""
    return run[0]._replace(optimizer=None)


def _score(spec: Spec, stored: Any, source: jax.Array, rows: Rows) -> jax.Array:
    (model, loss, _), state = spec.learner.value, _restored(stored, spec)
    return score(model, loss, spec.task, state, rows, _source(rows, source), spec.window)


def _advance(spec: Spec, run: Any, group: Any, shared: tuple[Placed, Span]) -> Any:
    (stored, rate), (source, order), (placed, span) = run, group, shared
    learner, train = learner_at(spec.learner.value, rate), placed.rows["train"]
    scaler = _source(train, source)
    whole = (train.x[scaler], train.y) if order is None else None

    def batch_at(step: jax.Array) -> Batch:
        if whole is not None:
            return whole
        rows, mode = order[step - span.stops[0]], "promise_in_bounds"
        return train.x.at[scaler, rows].get(mode=mode), train.y.at[rows].get(mode=mode)

    def watch(stored: Any) -> jax.Array:
        return jnp.stack([_score(spec, stored, source, placed.rows[s]) for s in spec.watched])

    def segment(index: jax.Array, carry: Any) -> Any:
        stored, scores = carry
        begin, end = span.stops[index], span.stops[index + 1]
        state = _restored(stored, spec)
        stored = _stored(learner.advance(state, batch_at, begin, end, stride=spec.stride)[0], spec)
        latest = jax.lax.cond(index < span.scored, watch, lambda _: scores[0], stored)
        return stored, scores.at[index].set(latest)

    scores = jnp.zeros((MOST_STOPS, len(spec.watched), 2), train.x.dtype)
    stored, scores = jax.lax.fori_loop(0, span.count, segment, (stored, scores))
    # NaN weights stay NaN, so such a run can be retired without changing its results.
    dead = sum(jnp.isnan(leaf).any() for leaf in jax.tree.leaves(stored.params)) > 0
    return (stored, rate), scores, dead


@functools.lru_cache(maxsize=256)
def _over_tile(function: Callable[..., Any], spec: Spec) -> Any:
    """Jits `function(spec, run, group, shared)` for a tile, whose runs lie along one flat axis."""
    groups, lanes = spec.tile.groups // len(spec.devices), spec.tile.lanes
    # An axis of length one is left out: XLA has faster kernels for unbatched products.
    axes = [size for size in (groups, lanes) if size > 1]
    mapped: Callable[..., Any] = functools.partial(function, spec)
    mapped = jax.vmap(mapped, (0, None, None)) if lanes > 1 else mapped
    mapped = jax.vmap(mapped, (0, 0, None)) if groups > 1 else mapped

    def on_device(runs: Any, by_group: Any, shared: Any) -> Any:
        runs = jax.tree.map(lambda a: a.reshape(*axes, *a.shape[1:]) if axes else a[0], runs)
        by_group = by_group if groups > 1 else jax.tree.map(lambda a: a[0], by_group)
        results = mapped(runs, by_group, shared)
        return jax.tree.map(
            lambda a: jnp.reshape(a, (groups * lanes, *jnp.shape(a)[len(axes) :])), results
        )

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
    runs = Shape((tile.size,), np.uint32), Shape((tile.size,), placed.rows["train"].x.dtype)
    sources = Shape((tile.groups,), np.int32)
    start = _over_tile(_start, spec)
    state = start.eval_shape(runs, sources, placed)
    order = None
    if spec.batch_size:
        order = Shape((tile.groups, spec.most_steps, spec.batch_size), np.int32)
    span = Span(Shape((MOST_STOPS + 1,), np.int32), Shape((), np.int32), Shape((), np.int32))
    scoring = dataclasses.replace(spec, learner=Keyed((*spec.learner.value[:2], None)))
    return {
        "advance": (_over_tile(_advance, spec), (state, (sources, order), (placed, span))),
        "start": (start, (runs, sources, placed)),
        **{
            split: (_over_tile(_score, scoring), (for_scoring(state), sources, rows))
            for split, rows in placed.rows.items()
            if split not in spec.watched
        },
    }


@functools.lru_cache(maxsize=64)
def compiled(spec: Spec) -> Program:
    """Compiles a tile's functions side by side, while the next is still being traced."""
    parts = functions(spec)
    with ThreadPoolExecutor() as pool:
        futures = {
            name: pool.submit(function.lower(*arguments).compile)
            for name, (function, arguments) in parts.items()
        }
    done = {name: future.result() for name, future in futures.items()}
    peak = max(
        needs.argument_size_in_bytes + needs.temp_size_in_bytes + needs.output_size_in_bytes
        for needs in (function.memory_analysis() for function in done.values())
    )
    state_bytes = bytes_of(parts["advance"][1][0])
    return Program(spec, done.pop("start"), done.pop("advance"), done, state_bytes, peak)


def _compiler_options(function: Callable[..., Any], spec: Spec) -> dict[str, int]:
    if spec.devices[0].platform != "cpu":
        return {}
    if function is _start:  # it runs once a tile, and full optimisation doubles its compile time
        return {"xla_backend_optimization_level": 1}
    # The widest vectors pay only along rows, and only the built-in models put those last.
    return {"xla_cpu_prefer_vector_width": 512} if isinstance(spec.learner.value[0], Dense) else {}


def bytes_of(shapes: Any) -> int:
    """The size of a pytree of arrays or shapes."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))
