"""The quick formulas on a device give what the host gives."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scalefx as sfx

COLUMNWISE = [
    sfx.standard(),
    sfx.minmax(clip=True),
    sfx.squash(),
    sfx.quantile(),
    sfx.quantile("normal"),
    sfx.power(),
    sfx.power("box-cox"),
    sfx.log1p(),
]


def with_gaps(rows):
    rng = np.random.default_rng(rows)
    x = rng.lognormal(size=(rows, 3)).astype(np.float32)
    x[2:][rng.random((rows - 2, 3)) < 0.2] = np.nan
    return x


@pytest.mark.parametrize("rows", [2, 65, 1024, 20_003])
def test_traced_extremes_skip_nan_and_miss_no_row(rows):
    x = with_gaps(rows)
    x[0, 0], x[-1, 1], x[rows // 2, 2] = -5, 1e3, -7
    stats, low = jax.jit(sfx.minmax().fit)(x), np.nanmin(x.astype(float), 0)
    assert_array_equal(stats.center, low)
    assert_allclose(stats.scale, np.nanmax(x, 0) - low, 2e-7)


@pytest.mark.parametrize("scaler", COLUMNWISE, ids=repr)
def test_nan_is_kept_in_both_directions(scaler):
    x = with_gaps(5000)
    stats = scaler.fit(x)
    z = sfx.apply(stats, jnp.asarray(x))
    assert_allclose(z, sfx.apply(stats, x.astype(float)), 1e-3, 1e-3)
    assert_array_equal(np.isnan(sfx.invert(stats, z)), np.isnan(x))


def test_nan_in_the_rows_does_not_reach_the_gradient_of_the_stats():
    x = with_gaps(40)
    stats = sfx.standard().fit(x)

    def total(scale):
        return jnp.nansum(sfx.apply(dataclasses.replace(stats, scale=scale), x) ** 2)

    expected = -2 * (x == x).sum(0) / stats.scale
    assert_allclose(jax.grad(total)(jnp.asarray(stats.scale)), expected, 1e-5)
