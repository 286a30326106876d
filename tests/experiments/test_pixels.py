import numpy as np
import pytest

import scalefx as sfx
from experiments import pixels


@pytest.fixture(scope="module")
def digits():
    return pixels.digits()


def test_dividing_by_255_beats_raw_pixels_at_their_own_best_rate(digits):
    grid = pixels.rate_sweep(*digits, hidden=16, steps=150, rates=np.logspace(-5, 0, 6), seeds=1)
    raw, divided = grid.best("0-255"), grid.best("divided by 255")
    assert not raw.at_edge and raw.learning_rate <= divided.learning_rate / 100
    assert divided.loss < 0.7 * raw.loss and divided.accuracy > 0.85


def test_diagnose_does_not_advise_standardising_each_pixel(digits):
    (images, _), _ = digits
    found = sfx.diagnose(images)
    assert found.advice.scaler == "minmax"
    assert found.rank == np.linalg.matrix_rank(np.c_[images, np.ones(len(images))])


def test_house_gradients():
    found = [pixels.house_gradients(scaler) for scaler in pixels.HOUSE_SCALERS]
    np.testing.assert_allclose(found, [[4, 2500], [0.004, 2.5], [1, 0.5]], rtol=1e-6)
