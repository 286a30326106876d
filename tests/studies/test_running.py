import optax
import pytest

import scalefx as sfx
from scalefx.studies import running


@pytest.fixture(scope="module")
def resumed(houses, quick, tmp_path_factory):
    """A study that was interrupted in its second sweep and taken up again, and its files."""
    folder, started = tmp_path_factory.mktemp("resume"), []
    options = quick | {"splits": 2, "resume": folder}

    def interrupted(**arguments):
        if started:
            raise KeyboardInterrupt
        started.append(True)
        return sfx.sweep(**arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(running, "sweep", interrupted)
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
