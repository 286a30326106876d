import gc
import threading
import weakref

import jax
import numpy as np
import optax
import pytest

import scalefx as sfx
from scalefx.studies import running
from scalefx.sweeps import driver, jobs
from scalefx.sweeps.driver import Sweep


@pytest.fixture(scope="module")
def resumed(houses, quick, tmp_path_factory):
    """A study that was interrupted in its second sweep and taken up again, and its files."""
    folder, run = tmp_path_factory.mktemp("resume"), Sweep.run
    options = quick | {"splits": 2, "resume": folder}

    def interrupted(sweep, progress):
        if sweep._folder._path.name != "sweep-0-0":
            raise KeyboardInterrupt
        return run(sweep, progress)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Sweep, "run", interrupted)
        sfx.compare(houses, "price", **options)
    before = files_in(folder)
    return sfx.compare(houses, "price", **options), options, before


def files_in(folder):
    return {(path, path.stat().st_ino) for path in folder.rglob("*") if path.is_file()}


def test_a_resumed_study_does_only_what_is_missing(resumed, study):
    finished, options, before = resumed
    assert finished.to_frame().equals(study.to_frame().query("split < 2"))
    assert len(before) > 2
    assert before < files_in(options["resume"])


@pytest.mark.parametrize(
    ("change", "part"),
    [
        ({"target": "year"}, "table"),
        ({"drop": "sea"}, "table"),
        ({"seed": 1}, "seed"),
        ({"splits": 3}, "choice of splits"),
        ({"steps": 100}, "number of steps"),
        ({"scalers": {"standard": sfx.standard(ddof=1)}}, "choice of scalers"),
        ({"model": sfx.mlp([8])}, "(params|model)"),
        ({"loss": optax.huber_loss}, "loss"),
        ({"optimizers": {"sgd": lambda rate: optax.sgd(2 * rate)}}, "optimizer"),
    ],
)
def test_a_changed_study_is_refused(resumed, houses, change, part):
    _, options, _ = resumed
    before = files_in(options["resume"])
    with pytest.raises(ValueError, match=f"different {part}"):
        sfx.compare(houses, **options | {"target": "price"} | change)
    assert files_in(options["resume"]) == before


def test_a_resume_folder_takes_a_scaler_that_cannot_be_saved(houses, quick, tmp_path):
    class Halved(sfx.Scaler):
        def fit(self, x, weights=None):
            return sfx.fixed(scale=2).fit(x)

    options = quick | {"scalers": {"half": Halved()}, "splits": 1, "resume": tmp_path}
    first, second = (sfx.compare(houses, "price", **options).to_frame() for _ in range(2))
    assert first.equals(second)


def test_sweeps_side_by_side_give_what_they_give_in_turn(houses, quick, study, monkeypatch):
    threads, run = set(), Sweep.run

    def noted(sweep, progress):
        threads.add(threading.current_thread())
        return run(sweep, progress)

    monkeypatch.setattr(Sweep, "run", noted)
    options = quick | {"splits": 2}
    together = sfx.compare(houses, "price", **options)
    assert threading.current_thread() not in threads
    monkeypatch.setattr(driver, "_SMALL", 0)
    threads.clear()
    in_turn = sfx.compare(houses, "price", **options)
    assert threads == {threading.current_thread()}
    assert together.to_frame().equals(in_turn.to_frame())


def test_a_failure_ends_the_sweeps_that_are_under_way(houses, quick, monkeypatch):
    under_way, advance = threading.Event(), jobs.Training.advance

    def never_ending(training):
        if training._request.seeds[0] == 1:
            under_way.set()
            return advance(training)
        assert under_way.wait(60)
        raise OSError("the first sweep fails")

    monkeypatch.setattr(jobs.Training, "advance", never_ending)
    before = set(threading.enumerate())
    options = quick | {"splits": 2, "steps": 10**9, "optimizers": {"adam": optax.adam}}
    with pytest.raises(OSError, match="the first sweep fails"):
        sfx.compare(houses, "price", **options)
    assert set(threading.enumerate()) <= before


def test_the_callers_64_bit_mode_reaches_every_sweep(houses, quick):
    with jax.enable_x64():
        study = sfx.compare(houses, "price", **quick | {"splits": 1})
    (grid,) = next(iter(study.grids.values()))["sgd"]
    losses = grid.valid_loss[grid.status == "ok"] * len(study.splits[0].valid)
    assert (abs(losses.astype("float32") / losses - 1) > 1e-12).all()


def test_a_refused_study_leaves_its_folder_free(houses, quick, tmp_path):
    options = quick | {"splits": 1, "resume": tmp_path}
    with pytest.raises(ValueError, match="cannot scale"):
        scalers = {"box-cox": sfx.chain(sfx.center(), sfx.power("box-cox"))}
        sfx.compare(houses, "price", **options | {"scalers": scalers})
    assert sfx.compare(houses, "price", **options).results["sgd"]["standard"].verdict == "reference"
    with pytest.raises(ValueError, match="resume must name a folder"):
        sfx.compare(houses, "price", **options | {"resume": True})


def test_compiling_ahead_keeps_no_rows_alive(monkeypatch):
    held, start = [], running.start_compiling

    def watched(request, hardware):
        held.append(weakref.ref(request))
        start(request, hardware)

    monkeypatch.setattr(running, "start_compiling", watched)
    x = np.random.default_rng(0).normal(size=(60, 2))
    gc.disable()
    try:
        sfx.compare(x, x.sum(axis=1), model=sfx.linear(), splits=1, steps=5, learning_rates=[0.1])
        assert [request() for request in held] == [None, None]
    finally:
        gc.enable()
