"""What one run, a lane of a tile, does in each compiled call."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from scalefx.sweeps.request import optimizer_at
from scalefx.sweeps.scoring import add_scores
from scalefx.sweeps.shelves import Rows
from scalefx.sweeps.tiles import Tile
from scalefx.training.keyed import Keyed
from scalefx.training.layout import flip_first_layer, with_bias_folded
from scalefx.training.loop import Batch, Learner, State, take_rows
from scalefx.training.pacing import steps_a_call
from scalefx.training.targets import Task

MOST_STOPS = 32  # in one call
_CPU_ROWS_A_CALL = 2**17


class Placed(NamedTuple):
    """What every device holds for the whole sweep."""

    rows: tuple[Rows, ...]  # by shelf
    params: Any


class Span(NamedTuple):
    """One call: for each `i < count`, train up to `stops[i + 1]`, then score `extents[i]`."""

    stops: Any
    extents: Any
    count: Any


@dataclasses.dataclass(frozen=True)
class Spec:
    """All that compiled code depends on. Steps, rates and seeds are not part of it."""

    learner: Keyed[Any]  # model, loss and the function from a rate to an optimiser
    task: Task
    placed: Keyed[Placed]  # as shapes
    windows: tuple[int, ...]
    batch_size: int
    is_full_batch: bool
    tile: Tile
    devices: tuple[jax.Device, ...]
    stride: int
    is_light: bool
    settings: tuple[Any, ...]  # JAX's own, which tracing reads

    @property
    def has_lanes(self) -> bool:
        """Whether several runs share each batch."""
        return self.tile.lanes > 1

    @property
    def axes(self) -> dict[str, int]:
        """The vmapped axes on a device. One of length one is left out, as XLA is then faster."""
        sizes = {"groups": self.tile.groups // len(self.devices), "lanes": self.tile.lanes}
        return {name: size for name, size in sizes.items() if size > 1}

    @property
    def parts(self) -> tuple[Any, ...]:
        """The model as the tile computes it, the loss and the optimiser's function."""
        model, *others = self.learner.value
        return with_bias_folded(model) if self.has_lanes else model, *others

    def layout(self, state: State) -> State:
        """The state as it is stored and carried, or back again."""
        features = math.prod(self.placed.value.rows[0].x.shape[2:])
        return flip_first_layer(state, features) if self.has_lanes else state

    @property
    def most_steps(self) -> int:
        """The steps in one call, for which the batch order is sent ahead."""
        return steps_a_call(self.stride, self.tile.groups * self.batch_size, _CPU_ROWS_A_CALL)


@functools.partial(jax.tree_util.register_dataclass, data_fields=["data"], meta_fields=["impl"])
@dataclasses.dataclass
class _StoredKey:
    data: jax.Array
    impl: Any


def is_random_key(leaf: jax.Array) -> bool:
    """Whether an array holds typed keys, which NumPy cannot read."""
    return jnp.issubdtype(jnp.result_type(leaf), jax.dtypes.prng_key)


def _stored(state: State, spec: Spec) -> Any:
    """The state as plain arrays in the loop's layout, which can be saved."""

    def plain(leaf: jax.Array) -> Any:
        if is_random_key(leaf):
            return _StoredKey(jax.random.key_data(leaf), jax.random.key_impl(leaf))
        return leaf

    return jax.tree.map(plain, spec.layout(state))


def _restored(stored: Any, spec: Spec) -> State:
    def typed(leaf: Any) -> jax.Array:
        is_key = isinstance(leaf, _StoredKey)
        return jax.random.wrap_key_data(leaf.data, impl=leaf.impl) if is_key else leaf

    state = jax.tree.map(typed, stored, is_leaf=lambda a: isinstance(a, _StoredKey))
    return spec.layout(state)


def learner_at(parts: tuple[Any, ...], rate: jax.Array, has_lanes: bool = False) -> Learner:
    """The learner of one run, from `(model, loss, optimizer)` and its traced rate."""
    model, loss, optimizer = parts
    return Learner(model, loss, optimizer_at(optimizer, rate), has_lanes)


def _source(rows: Rows, source: jax.Array) -> jax.Array | int:
    return 0 if len(rows.x) == 1 else source  # a constant index keeps the rows shared


def start_lane(spec: Spec, run: Any, source: jax.Array, placed: Placed) -> Any:
    (seed, rate), train = run, placed.rows[0]
    sample = train.x[_source(train, source), : spec.batch_size]
    state = learner_at(spec.parts, rate).start(seed, sample, placed.params)
    return _stored(state, spec), rate


def advance_lane(spec: Spec, run: Any, group: Any, shared: tuple[Placed, Span]) -> Any:
    (stored, rate), (source, order), (placed, span) = run, group, shared
    learner, train = learner_at(spec.parts, rate, spec.has_lanes), placed.rows[0]
    scaler, size = _source(train, source), spec.batch_size
    whole = (train.x[scaler, :size], train.y[:size]) if spec.is_full_batch else None

    def batch_at(step: jax.Array) -> Batch:
        return whole or take_rows(train.x, train.y, order[step - span.stops[0]], scaler)

    def goes_on(carry: Any) -> jax.Array:
        index, _, _, dead = carry
        return (index < span.count) & ~jax.lax.pmin(dead, tuple(spec.axes))

    def segment(carry: Any) -> Any:
        index, stored, scores, _ = carry
        begin, end = span.stops[index], span.stops[index + 1]
        state = _restored(stored, spec)
        state, _ = learner.advance(state, batch_at, begin, end, None, spec.stride, spec.layout)
        stored, sums = _stored(state, spec), (zero, zero)
        latest = functools.partial(_restored, stored, spec)
        for rows, extent, window in zip(
            placed.rows, span.extents[index], spec.windows, strict=True
        ):
            sums = add_scores(sums, learner, spec.task, latest, rows, scaler, extent, window)
        # NaN weights stay NaN, so a tile of such runs can stop without changing its results.
        dead = sum(jnp.isnan(leaf).any() for leaf in jax.tree.leaves(stored.params)) > zero
        return index + 1, stored, scores.at[index].set(jnp.stack(sums)), dead

    zero = 0 * rate  # each lane's own from the start, or vmap would trace the loops again
    carry = jnp.uint32(0), stored, jnp.full((MOST_STOPS, 2), zero + jnp.nan), zero > 0
    _, stored, scores, dead = jax.lax.while_loop(goes_on, segment, carry)
    return (stored, rate), scores, dead
