"""The helpers that serve NumPy and JAX alike."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from scalefx.base.arrays import power_of_two, shortcut


@pytest.mark.parametrize(
    ("function", "dtype"),
    [(power_of_two, "float32"), (power_of_two, "float64"), (jax.jit(power_of_two), "float32")],
)
def test_power_of_two_is_the_next_one_up_within_the_normal_range(function, dtype):
    info = np.finfo(dtype)
    x = np.array([0, info.tiny, 0.3, -1, 1.99, 1000, -info.max], dtype)
    expected = [0, 2.0 * info.tiny, 0.5, 2, 2, 1024, 2.0 ** (info.maxexp - 3)]
    assert function(x).tolist() == expected
    assert function(x).dtype == dtype


def test_a_shortcut_differentiates_only_what_moves():
    function = shortcut(lambda a, b: jax.lax.stop_gradient(a / b), jnp.divide)
    slope = jax.jacfwd(lambda a: function(a, jnp.float32(2.0**-100)))(1.0)
    assert slope == 2.0**100
    assert jax.grad(function, 1)(1.0, 2.0) == -0.25
