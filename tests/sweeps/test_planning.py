"""However the runs are tiled, retired or limited in memory, the results are the same."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scalefx as sfx
from scalefx.sweeps import jobs, planning, program
from scalefx.sweeps.tiles import Tile, Workload, cached_tile, pack
from scalefx.training.survey import Survey

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3)) * [1, 3, 1]
Y = np.sin(X[:, 0]) + X[:, 1] / 3
MODEL = sfx.mlp([6], activation=jnp.tanh)


def sweep(model=MODEL, **options):
    settings = {"learning_rates": np.logspace(-3, -1.5, 5), "steps": 35, "seeds": 3} | options
    return sfx.sweep(model, sfx.squared_error, (X, Y), **settings)


@pytest.fixture
def programs(monkeypatch):
    """The programs that sweeps ask for, in order."""
    seen = []
    monkeypatch.setattr(
        planning, "compiled", lambda s: seen.append(program.compiled(s)) or seen[-1]
    )
    return seen


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.integers(1, 4), st.integers(1, 5))
def test_tiles_hold_every_run_and_never_mix_groups(sizes, groups, lanes):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    lines = pack(labels, Tile(groups, lanes)).reshape(-1, lanes)
    assert set(lines.ravel()) == set(range(len(labels)))
    assert (labels[lines] == labels[lines[:, :1]]).all()


@pytest.mark.parametrize("batch_size", [None, 32])
def test_the_accelerator_plan_gives_the_tiled_plans_results(batch_size, programs, monkeypatch):
    tiled = sweep(batch_size=batch_size, plan="tiled")
    monkeypatch.setattr(planning, "stride_on", lambda device: 10)
    wide = sweep(batch_size=batch_size, plan="wide")
    assert programs[-1].spec.tile.size == 2 * 5 * 3
    np.testing.assert_allclose(wide.curves, tiled.curves, rtol=1e-5)


@pytest.mark.parametrize("steps, lanes", [(100, 4), (100_000, 5)])
def test_only_a_long_sweep_gets_a_tile_of_its_own_to_save_a_sixth(steps, lanes):
    sizes = Survey(outputs=(1,), rows=256, params=None, weights=5000, activations=100_000)
    work = Workload([np.array([10, 10])], sizes, batch_values=2048, steps=steps)
    assert cached_tile(work, 1000, 16, devices=1, workers=2, adapt=True) == Tile(1, lanes)


def test_max_memory_narrows_the_tile_and_changes_no_result(programs):
    whole = sweep(plan="wide")
    limit = programs[-1].peak_bytes // 4
    narrow = sweep(plan="wide", max_memory=limit)
    assert programs[-1].peak_bytes <= limit
    np.testing.assert_allclose(narrow.curves, whole.curves, rtol=1e-5)
    with pytest.raises(ValueError, match=r"a single run need [\d.]+ kB.*Lower batch_size"):
        sweep(max_memory=1000)


def test_scalers_may_differ_in_width():
    x = np.column_stack([X[:, 0], np.arange(200) % 3])
    scalers = {"codes": sfx.identity(), "one-hot": sfx.per_column({1: sfx.one_hot()})}
    y = np.array([0.0, 5.0, 1.0])[np.arange(200) % 3]
    grid = sfx.sweep(sfx.linear(), sfx.squared_error, (x, y), scalers=scalers, learning_rates=[0.1])
    assert grid.best("one-hot").loss < 1e-6 < 4 < grid.best("codes").loss


def test_dead_tiles_are_retired_and_no_survivor_changes(monkeypatch):
    taken, retire = {}, jobs.Training._retire

    def note_step(training):
        ((stored, _),) = training._states
        taken[training] = optax.tree.get(stored.optimizer, "count").max()
        retire(training)

    monkeypatch.setattr(jobs.Training, "_retire", note_step)
    monkeypatch.setattr(planning, "_MOST_TILES_A_JOB", 1)
    # The noise keeps a typed key in the optimiser's state.
    options = {
        "model": sfx.linear(),
        "optimizer": lambda rate: optax.noisy_sgd(rate, 1e-4, key=jax.random.key(0)),
        "batch_size": 32,
        "plan": "tiled",
    }
    stable, wild = np.logspace(-3, -2, 16), np.logspace(6, 8, 16)
    alone = sweep(learning_rates=[*stable, *stable + 0.01], **options)
    mixed = sweep(learning_rates=[*stable, *wild], **options)
    tiles, counts = 2 * 2 * 3, np.array(list(taken.values()))
    assert (counts == mixed.steps).sum() == tiles + tiles // 2
    assert (counts < mixed.steps / 3).sum() == tiles // 2
    assert (mixed.curves[:, :16] == alone.curves[:, :16]).all()
    assert (mixed.status[:, 16:] == "diverged").all() and np.isfinite(mixed.curves[..., 0]).all()


@pytest.mark.parametrize("batch_size", [None, 32])
def test_the_accelerator_plan_lowers_for_gpus_and_tpus(batch_size, monkeypatch):
    class Planned(Exception):
        pass

    def stop(spec):
        raise Planned(spec)

    monkeypatch.setattr(planning, "compiled", stop)
    monkeypatch.setattr(planning, "stride_on", lambda device: 10)
    valid = np.tile(X, (50, 1)), np.tile(Y, 50)
    with pytest.raises(Planned) as planned:
        sweep(plan="wide", batch_size=batch_size, optimizer=optax.adam, valid=valid)
    functions = program.functions(planned.value.args[0])
    assert set(functions) == {"start", "advance"}
    for function, arguments in functions.values():
        with jax.default_matmul_precision("highest"):
            text = jax.export.export(function, platforms=["cuda", "tpu"])(*arguments).mlir_module()
        assert "xf32>" in text and "f64>" not in text and "callback" not in text
