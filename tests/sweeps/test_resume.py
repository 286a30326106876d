import errno
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import optax
import pytest

import scalefx as sfx
from scalefx.sweeps import jobs, planning, program, resume, runner
from scalefx.sweeps.fingerprint import CONSTANTS
from scalefx.training import layout
from tests.sweeps.worker import X, Y, command, sweep


@pytest.fixture
def steps_taken(monkeypatch):
    """The steps of each span that this process takes, times its job's runs."""
    taken, advance = [], jobs.Training.advance

    def counted(training):
        before = training.step
        advance(training)
        taken.append((training.step - before) * len(training.scores))

    monkeypatch.setattr(jobs.Training, "advance", counted)
    return taken


def assert_same(grid, expected):
    np.testing.assert_array_equal(grid.curves, expected.curves)
    np.testing.assert_array_equal(grid.status, expected.status)


@pytest.mark.parametrize(("name", "span"), [("SIGKILL", 1), ("SIGKILL", 8), ("SIGINT", 14)])
def test_after_a_kill_only_what_is_missing_is_redone(name, span, tmp_path, steps_taken):
    killed = subprocess.run(
        command("resume", tmp_path, "--signal", name, "--span", span), capture_output=True
    )
    assert killed.returncode == -signal.Signals[name]
    expected, whole = sweep(), sum(steps_taken)
    steps_taken.clear()
    assert_same(sweep(resume=tmp_path), expected)
    assert span == 1 or sum(steps_taken) < whole
    steps_taken.clear()
    assert_same(sweep(resume=tmp_path), expected)
    assert not steps_taken


def test_a_full_disk_loses_nothing_not_even_a_job_under_way(tmp_path, monkeypatch, steps_taken):
    expected, writes = sweep(plan="wide"), iter(range(10**6))

    def fill_up(descriptor):
        if next(writes) >= 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(runner, "SNAPSHOT_SECONDS", 0)
        patch.setattr(jobs, "first_pace", lambda seconds: 30)
        patch.setattr(os, "fsync", fill_up)
        sweep(resume=tmp_path, plan="wide")
    steps_taken.clear()
    assert_same(sweep(resume=tmp_path, plan="wide"), expected)
    assert 0 < sum(steps_taken) < expected.status.size * expected.steps


def test_finished_runs_are_kept_when_jobs_are_cut_differently(tmp_path, steps_taken):
    expected = sweep(resume=tmp_path, plan="tiled")
    lost = next(tmp_path.glob("*.finished"))
    runs, _ = sfx.load(lost)
    lost.unlink()
    steps_taken.clear()
    resumed = sweep(resume=tmp_path, plan="wide")
    assert 0 < sum(steps_taken) <= len(runs) * expected.steps < expected.status.size * 300
    np.testing.assert_allclose(resumed.curves[:, :2], expected.curves[:, :2], rtol=1e-4)


def test_two_callers_share_a_folder_and_a_damaged_file_is_redone(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "SNAPSHOT_SECONDS", 0)
    with ThreadPoolExecutor(2) as pool:
        grids = list(pool.map(lambda _: sweep(resume=tmp_path), range(2)))
    next(tmp_path.glob("*.finished")).write_bytes(b"")
    for grid in [*grids, sweep(resume=tmp_path)]:
        assert_same(grid, sweep())


def scaled_by(factors):
    """Alike but for the middle of a long constant, which a printed form would leave out."""
    return sfx.Model(sfx.linear().init, lambda p, x: sfx.linear().apply(p, x) * jnp.mean(factors))


ONES = np.ones(5000, np.float32)


@pytest.fixture(scope="module")
def used_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resume")
    sweep(scaled_by(ONES), resume=folder)
    sweep(scaled_by(ONES.copy()), resume=folder)
    return folder


@pytest.mark.parametrize(
    ("change", "part"),
    [
        ({"data": (X, np.append(Y[:-1], 0))}, "data"),
        ({"scalers": {"raw": sfx.identity(), "standard": sfx.standard(ddof=1)}}, "data or scalers"),
        ({"model": scaled_by(np.where(np.arange(5000) == 2500, 2, ONES))}, "model"),
        ({"loss": optax.huber_loss}, "loss"),
        ({"optimizer": lambda rate: optax.sgd(rate, momentum=0.5)}, "optimizer"),
        ({"learning_rates": [1e-3, 1e-2, 31]}, "learning_rates"),
        ({"steps": 301}, "steps"),
        ({"seeds": [0, 1, 3]}, "seeds"),
        ({"shuffle": False}, "batch_size or shuffle"),
    ],
)
def test_a_changed_call_is_refused(change, part, used_folder):
    before = set(used_folder.iterdir())
    with pytest.raises(ValueError, match=f"a different {part}"):
        sweep(**{"model": scaled_by(ONES), "resume": used_folder} | change)
    assert set(used_folder.iterdir()) == before


def test_constants_are_compared_only_if_the_folder_recorded_them(tmp_path):
    runs, call = np.zeros((1, 3), int), {"seeds": "a"}
    resume.Folder(tmp_path / "without", call).store_finished(runs, np.ones(1))
    assert len([*resume.Folder(tmp_path / "without", call | {CONSTANTS: "b"}).finished()]) == 1
    resume.Folder(tmp_path / "with", call | {CONSTANTS: "b"})
    with pytest.raises(ValueError, match="a different model, loss or optimizer"):
        resume.Folder(tmp_path / "with", call | {CONSTANTS: "c"})


def test_a_refused_call_leaves_the_folder_free_for_the_corrected_one(tmp_path):
    with pytest.raises(ValueError, match="Lower batch_size"):
        sweep(resume=tmp_path, batch_size=64, max_memory=1000)
    assert_same(sweep(resume=tmp_path), sweep())


def test_a_snapshot_opens_whichever_way_it_holds_the_first_layer(
    tmp_path, monkeypatch, steps_taken
):
    def stop_half_way(folder, runs, snapshot):
        store(folder, runs, snapshot)
        raise KeyboardInterrupt

    store = resume.Folder.store_snapshot
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(layout, "SHORT", 0)
        patch.setattr(planning, "compiled", program.compiled.__wrapped__)
        patch.setattr(jobs, "first_pace", lambda seconds: 5)
        patch.setattr(runner, "SNAPSHOT_SECONDS", 0)
        patch.setattr(resume.Folder, "store_snapshot", stop_half_way)
        sweep(plan="wide", resume=tmp_path)
    steps_taken.clear()
    resumed, rest = sweep(plan="wide", resume=tmp_path), sum(steps_taken)
    assert rest == resumed.status.size * (resumed.steps - 5)
    np.testing.assert_allclose(resumed.curves, sweep(plan="wide").curves, rtol=1e-4)
