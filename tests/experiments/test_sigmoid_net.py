import numpy as np
import pytest

from experiments import sigmoid_net

DATA = sigmoid_net.EXAMPLE["data"]


@pytest.mark.parametrize("scaler", ["raw", "standard"])
@pytest.mark.parametrize("name", DATA)
def test_losses_and_final_weights(name, scaler):
    expected = DATA[name]["expected"][scaler]
    (first, second), losses = sigmoid_net.one_run(name, scaler)
    np.testing.assert_allclose(
        losses[::200], expected["epoch_loss_at_0_200_400_600_800"], atol=2e-5
    )
    found = np.hstack([np.ravel(layer[part]) for layer in (first, second) for part in "wb"])
    np.testing.assert_allclose(found, np.hstack(list(expected["final"].values())), atol=2e-4)
    assert sigmoid_net.saturated_share(name, scaler) == (scaler == "raw")


@pytest.mark.parametrize("name", DATA)
def test_no_rate_trains_the_raw_network(name):
    grid = sigmoid_net.rate_sweep(name)
    assert (grid.status[0] == "stalled").all()
    assert grid.best("standard").loss < 1e-4
