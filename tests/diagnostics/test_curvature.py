import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import scalefx as sfx
from scalefx.diagnostics.curvature import least_squares_stable_rate, top_curvature


def singular_value_rate(x):
    return len(x) / np.linalg.norm(np.c_[x.astype(float), np.ones(len(x))], 2) ** 2


@pytest.mark.parametrize("shape", [(1, 1), (50, 3), (3, 50), (7, 7), (40_000, 30), (320, 400)])
@pytest.mark.parametrize("offset", [0, 100])
def test_least_squares_rate_matches_the_singular_values(shape, offset):
    x = np.random.default_rng(0).normal(offset, 3, shape).astype(np.float32)
    assert least_squares_stable_rate(x) == pytest.approx(singular_value_rate(x), rel=1e-9, abs=0)


def test_least_squares_rate_takes_images_and_several_outputs():
    images = np.random.default_rng(0).integers(0, 256, (40, 3, 3), dtype=np.uint8)
    expected = 10 * singular_value_rate(images.reshape(40, 9))
    assert least_squares_stable_rate(images, 10) == pytest.approx(expected, rel=1e-12, abs=0)


def test_top_curvature_under_vmap_from_zero_to_beyond_float32():
    x = np.random.default_rng(0).normal(1, 1, (30, 3)).astype(np.float32)
    units = np.array([0, 1e-9, 1, 1e9, 1e17, 1e25], np.float32)

    def curvature(rows):
        params = [{"w": jnp.ones((3, 1)), "b": jnp.zeros(1)}]
        return top_curvature(lambda p: (sfx.linear().apply(p, rows) ** 2).mean(), params)

    found = jax.jit(jax.vmap(curvature))(units[:, None, None] * x)
    expected = [2 / singular_value_rate(unit * x) for unit in units[:-1]]
    np.testing.assert_allclose(found, [*expected, np.inf], rtol=1e-4)


def test_top_curvature_matches_the_whole_hessian_of_a_network():
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(40, 5)).astype(np.float32), rng.normal(size=40).astype(np.float32)
    model = sfx.mlp([8], activation=jnp.tanh)
    flat, unravel = ravel_pytree(jax.jit(model.init)(jax.random.key(0), x))

    def objective(w):
        return sfx.squared_error(model.apply(unravel(w), x), y).mean()

    expected = np.linalg.eigvalsh(jax.jit(jax.hessian(objective))(flat))[-1]
    assert jax.jit(top_curvature, static_argnums=0)(objective, flat) == pytest.approx(
        expected, rel=1e-4
    )


def test_top_curvature_is_the_largest_eigenvalue_not_the_largest_in_size():
    def saddle(w):
        return (jnp.array([-50.0, 1.0, 0.5]) * w**2).sum()

    found = jax.jit(top_curvature, static_argnums=0)(saddle, jnp.ones(3))
    assert found == pytest.approx(2, rel=1e-4)
