import numpy as np
import pytest

from experiments import factory_parts


@pytest.mark.parametrize("scaler", ["raw", "center"])
def test_geometry_counts_and_weights(scaler):
    expected = dict(factory_parts.EXAMPLE["expected"][scaler])
    (layer,) = factory_parts.one_run(scaler).params
    assert np.append(layer["w"], layer["b"]).tolist() == expected.pop("final_w_and_b")
    expected["mistake_bound"] = round(expected["mistake_bound"])
    expected["done in 200"] = scaler == "center"
    assert factory_parts.figures(scaler) == pytest.approx(expected, rel=1e-7, abs=5e-8)


def test_centring_keeps_every_difference():
    (raw, _), (centered, _) = factory_parts.rows("raw"), factory_parts.rows("center")
    np.testing.assert_array_equal(raw - raw[:, None], centered - centered[:, None])
    np.testing.assert_allclose(factory_parts.centered_heights(), [-7, 7], rtol=1e-10)
