"""Batches, memory maps and shards give what one array gives."""

import functools
import os
import subprocess
import sys
import tracemalloc

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import scalefx as sfx

EXACT = [
    sfx.center(),
    sfx.standard(ddof=1),
    sfx.minmax(),
    sfx.maxabs(),
    sfx.whiten(),
    sfx.impute("mean", flag=True),
    sfx.one_hot(),
    sfx.per_column({1: sfx.one_hot()}, default=sfx.standard()),
]


def sample(seed, rows):
    rng = np.random.default_rng(seed)
    columns = [rng.normal(1e6, 1, rows), rng.integers(0, 4, rows), rng.lognormal(0, 3, rows)]
    return np.column_stack(columns)


@pytest.mark.parametrize("scaler", EXACT, ids=repr)
@settings(derandomize=True, max_examples=10, deadline=None, database=None)
@given(seed=st.integers(0, 999), cuts=st.lists(st.integers(0, 60), max_size=5))
def test_any_batches_in_any_order_give_the_one_shot_answer(scaler, seed, cuts):
    x, weights = sample(seed, 60), 1 + np.arange(60) % 3
    x[seed % 60, 0] = np.nan
    parts = [np.split(array, sorted(cuts)) for array in (x, weights)]
    summaries = list(map(scaler.summarize, *parts))[::-1]
    expected = sfx.apply(scaler.fit(x, weights), x)
    merged = scaler.finalize(functools.reduce(sfx.merge, summaries))
    for stats in (merged, scaler.fit(*map(iter, parts))):
        assert_allclose(sfx.apply(stats, x), expected, 1e-8, 1e-8)


@pytest.mark.parametrize("scaler", [*EXACT[:-1], sfx.robust(), sfx.quantile()], ids=repr)
def test_batches_are_matched_by_name(scaler):
    table = pd.DataFrame(sample(0, 60), columns=list("abc"))
    stats = scaler.fit([table[:20], table[20:][["c", "a", "b"]]])
    assert_allclose(sfx.apply(stats, table), sfx.apply(scaler.fit(table), table), 1e-8, 1e-8)
    with pytest.raises(ValueError, match="lacks 'b'"):
        scaler.fit([table, table[["a", "c"]]])


@pytest.mark.parametrize("batch", [97, 5000])
@pytest.mark.parametrize("order", ["shuffled", "sorted"])
def test_sketches_are_within_half_a_percent_in_rank_and_stay_small(batch, order):
    x = sample(0, 200_000)
    x[::7, 2] = np.nan
    x = np.sort(x, 0) if order == "sorted" else x
    summary = functools.reduce(
        sfx.merge, map(sfx.robust().summarize, np.split(x, range(0, len(x), batch)))
    )
    assert sum(leaf.size for leaf in jax.tree.leaves(summary)) < x.size / 6
    exact = sfx.quantile().fit(x)
    ranks = sfx.apply(sfx.quantile().finalize(summary), x[::50])
    assert_allclose(ranks, sfx.apply(exact, x[::50]), atol=0.005)
    stats = sfx.robust().finalize(summary)
    assert_allclose(sfx.apply(exact, stats.center)[::2], 0.5, atol=0.005)
    assert_allclose(stats.scale, sfx.robust().fit(x).scale, rtol=0.03)


def test_weighted_sketch():
    x = np.random.default_rng(0).random(30_000)
    stats = sfx.robust().fit(iter(np.split(x, 3)), weights=np.split(x, 3))
    assert stats.center**2 == pytest.approx(0.5, abs=0.01)  # the density is 2x


@pytest.mark.parametrize("scaler", [sfx.standard(), sfx.minmax()], ids=repr)
def test_running_statistics_inside_scan(scaler):
    x = sample(0, 60).astype(np.float32)

    def step(summary, batch):
        summary = sfx.merge(summary, scaler.summarize(batch))
        return summary, sfx.apply(scaler.finalize(summary), batch)

    summary, z = jax.lax.scan(step, scaler.summarize(x[:10]), x[10:].reshape(5, 10, 3))
    assert_allclose(z[1], sfx.apply(scaler.fit(x[:30]), x[20:30]), atol=1e-5)
    assert_allclose(scaler.finalize(summary).scale, scaler.fit(x).scale, 1e-6)


def test_a_reader_may_reuse_its_buffer_and_change_its_type():
    x = np.arange(120.0).reshape(60, 2)

    def read():
        buffer = np.empty((10, 2))
        for start in range(0, 50, 10):
            buffer[:] = x[start : start + 10]
            yield buffer
        yield x[50:].astype(np.uint8)

    assert_allclose(sfx.standard().fit(read()).scale, x.std(0))


def test_what_cannot_stream_says_so():
    batches = np.split(sample(0, 60), 3)
    both = sfx.chain(sfx.log1p(), sfx.standard())
    for scaler in (sfx.power(), both, sfx.per_column({0: sfx.power()})):
        with pytest.raises(ValueError, match="one pass"):
            scaler.fit(iter(batches))
    assert_allclose(both.fit(batches).parts[1].scale, np.log1p(np.vstack(batches)).std(0), 1e-8)


def test_summaries_of_different_scalers_do_not_mix():
    moments, extremes = sfx.standard().summarize([1, 2]), sfx.minmax().summarize([1, 2])
    with pytest.raises(ValueError, match="different scalers"):
        sfx.merge(moments, extremes)
    for scaler, summary in [(sfx.minmax(), moments), (sfx.standard(), extremes)]:
        with pytest.raises(ValueError, match="another scaler"):
            scaler.finalize(summary)


def peak_bytes(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "float16"])
@pytest.mark.parametrize(
    "scaler", [sfx.standard(), sfx.minmax(), sfx.standard(axis=(0, 2))], ids=repr
)
def test_fitting_takes_under_a_quarter_of_the_input(scaler, dtype, monkeypatch):
    monkeypatch.setattr("scalefx.base.blocks.THREADS", 2)
    x = np.resize(np.arange(997, dtype=dtype), (2**19 // np.dtype(dtype).itemsize, 8, 8))
    assert peak_bytes(lambda: scaler.fit(x))[1] < x.nbytes / 4


def test_images_come_back_as_float32_with_no_large_temporary(monkeypatch):
    monkeypatch.setattr("scalefx.base.blocks.THREADS", 2)
    x = np.random.default_rng(0).integers(0, 256, (20_000, 784), np.uint8)
    stats, peak = peak_bytes(lambda: sfx.standard().fit(x))
    assert peak < x.nbytes / 4
    z, peak = peak_bytes(lambda: sfx.apply(stats, x))
    assert z.dtype == np.float32
    assert peak < 1.1 * z.nbytes


@pytest.mark.parametrize(
    "scaler",
    [
        sfx.standard(),
        sfx.robust(),
        sfx.whiten("zca"),
        sfx.chain(sfx.impute(), sfx.minmax()),
        sfx.per_column({0: sfx.robust()}, sfx.standard()),
    ],
    ids=repr,
)
def test_a_large_memory_map_is_read_in_pieces(scaler, tmp_path, monkeypatch):
    monkeypatch.setattr("scalefx.scalers.sources.LARGEST_MAP_TO_LOAD", 1000)
    monkeypatch.setattr("scalefx.scalers.sources.MAP_BATCH", 2**15)
    monkeypatch.setattr("scalefx.scalers.sources.POOL_SIZE", 2**15)
    monkeypatch.setattr("scalefx.scalers.rows.CHUNK_LIMITS", (2**15, 2**15))
    x = np.random.default_rng(0).normal(size=(500_000, 3))
    np.save(tmp_path / "x.npy", x)
    stats, peak = peak_bytes(lambda: scaler.fit(np.load(tmp_path / "x.npy", mmap_mode="r")))
    assert peak < x.nbytes / 3
    assert_allclose(sfx.apply(stats, x[:99]), sfx.apply(scaler.fit(x), x[:99]), atol=0.01)


SHARDED = """
import jax, numpy as np, scalefx as sfx
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
mesh = Mesh(np.reshape(jax.devices(), (2, 2)), ("a", "b"))
x = np.random.default_rng(0).normal(1000, 1, (64, 4)).astype("float32")
weights = np.arange(64) % 3
for spec in (P(("a", "b")), P("a"), P("a", "b"), P()):
    placed = jax.device_put(x, NamedSharding(mesh, spec))
    for scaler in (sfx.standard(), sfx.minmax(), sfx.whiten(), sfx.quantile()):
        expected = sfx.apply(scaler.fit(x, weights), x)
        summary = scaler.summarize(placed, weights)
        for stats in (scaler.fit(placed, weights), scaler.finalize(summary)):
            np.testing.assert_allclose(sfx.apply(stats, x), expected, atol=1e-6)
    for _ in range(2):
        z = sfx.apply(stats, placed)
    np.testing.assert_allclose(z, expected, atol=1e-5)
    assert len(z.devices()) == 4

x = np.random.default_rng(0).normal(size=(1012, 3)).astype("float32")
mesh = jax.make_mesh((4,), ("a",), axis_types=(jax.sharding.AxisType.Explicit,))
placed = jax.device_put(x, NamedSharding(mesh, P("a")))
for scaler in (sfx.standard(), sfx.minmax()):
    scale = lambda x: sfx.apply(scaler.fit(x), x)
    by_shard = jax.shard_map(scale, mesh=mesh, in_specs=P("a"), out_specs=P("a"))
    with jax.set_mesh(mesh):
        whole, parts = jax.jit(scale)(placed), jax.jit(by_shard)(placed)
    np.testing.assert_allclose(whole, scale(x.astype(float)), atol=1e-5)
    np.testing.assert_allclose(np.asarray(parts)[:253], scale(x[:253].astype(float)), atol=1e-5)
"""


def test_rows_sharded_over_four_devices():
    environment = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    subprocess.run([sys.executable, "-c", SHARDED], env=environment, check=True)


@pytest.mark.parametrize("scaler", [sfx.standard(), sfx.one_hot()], ids=repr)
def test_batches_must_agree_on_what_a_time_column_holds(scaler):
    days = np.array([1, 2], "datetime64[D]")
    with pytest.raises(ValueError, match=r"Column 'when' held .* and now holds"):
        scaler.fit([{"when": days}, {"when": days - days[0]}])


@pytest.mark.parametrize("scaler", [sfx.standard(), sfx.one_hot()], ids=repr)
@pytest.mark.parametrize("gaps", [np.full(2, "NaT", "datetime64[D]"), np.full(2, np.nan)])
def test_a_batch_with_no_times_has_no_say_in_their_sort(scaler, gaps):
    empty, spans = {"when": gaps}, {"when": np.array([1, 2], "timedelta64[D]")}
    for batches in ([empty, spans, spans], [spans, empty, spans]):
        stats = scaler.fit(batches)
        np.testing.assert_allclose(sfx.apply(stats, spans), sfx.apply(scaler.fit(spans), spans))
        assert np.isnan(sfx.apply(stats, empty)).all()
        with pytest.raises(ValueError, match="now holds"):
            sfx.apply(stats, {"when": np.array([1, 2], "datetime64[D]")})
