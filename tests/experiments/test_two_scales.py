import numpy as np
import pytest

from experiments import two_scales

EXPECTED = two_scales.EXAMPLE["expected"]


def test_first_gradients():
    gradient = two_scales.diagnosis("raw").gradient
    np.testing.assert_allclose(gradient, EXPECTED["first_weight_gradient_raw"], rtol=1e-5)


@pytest.mark.parametrize("scaler", ["raw", "standard"])
def test_every_loss(scaler):
    losses = two_scales.one_run(scaler).losses
    np.testing.assert_allclose(losses, EXPECTED[scaler]["losses"], rtol=1e-4)


def test_raw_data_crawls_at_every_rate_below_the_predicted_edge():
    grid = two_scales.rate_sweep()
    for scaler, status in zip(grid.scalers, grid.status[..., 0], strict=True):
        edge = two_scales.diagnosis(scaler).max_stable_rate
        np.testing.assert_array_equal(status == "diverged", grid.learning_rates > edge)
    assert grid.best("raw").loss > 300 * grid.best("standard").loss


def test_a_column_lands_on_mean_0_and_deviation_1():
    np.testing.assert_allclose(two_scales.standardized_column(), np.array([-3, -1, 1, 3]) / 5**0.5)


def test_columns_that_are_small_and_alike_gain_little():
    gains = {ratio: two_scales.control(ratio)["gain"] for ratio in (1, 10, 1000)}
    assert gains[1] == pytest.approx(1, abs=0.01)
    assert 10 < gains[10] < gains[1000]
