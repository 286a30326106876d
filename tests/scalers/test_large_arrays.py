"""Arrays that are scaled in blocks get the answers, and the errors, of small ones."""

import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import scalefx as sfx


def sample(rows, width):
    return np.random.default_rng(0).lognormal(size=(rows, width))


@pytest.mark.parametrize("source", [np.asarray, np.asfortranarray, pl.DataFrame])
@pytest.mark.parametrize(
    ("scaler", "fault"),
    [
        (sfx.standard(), np.inf),
        (sfx.minmax(clip=True), np.inf),
        (sfx.squash(), -np.inf),
        (sfx.log1p(), np.inf),
        (sfx.quantile(), np.inf),
        (sfx.unit_norm(), -np.inf),
        (sfx.whiten(), np.inf),
        (sfx.impute(), np.inf),
        (sfx.log1p(), -2),
    ],
    ids=repr,
)
def test_an_error_names_every_column_at_fault(scaler, fault, source):
    x = sample(100_000, 12)
    stats = scaler.fit(source(x[:99]))
    x[0, 7] = x[60_000, 1] = x[-1, 11] = fault
    with pytest.raises(ValueError, match=r"columns \D*1\D+7\D+11\b"):
        sfx.apply(stats, source(x))


def test_a_range_beyond_float32():
    x = np.resize(np.float32([-3, 0, 3]) * np.float32(1e38), 900_000)
    stats = sfx.minmax().fit(x)
    z = sfx.apply(stats, x)
    assert_allclose(z, np.resize([0, 0.5, 1], len(x)))
    assert_allclose(sfx.invert(stats, z), x)


@pytest.mark.parametrize("shape", [(40_003, 1), (40_003, 7), (3000, 60), (40, 9000), (300, 500)])
@pytest.mark.parametrize("order", "CF")
def test_whiten_gives_the_leading_singular_vectors(shape, order):
    x = sample(*shape).copy(order)
    rank = min(shape[0] - 1, shape[1])
    left = np.linalg.svd((x - x.mean(0)) / x.std(0), full_matrices=False)[0][:, :rank]
    stats = sfx.whiten().fit(x)
    z = sfx.apply(stats, x)
    assert_allclose(abs(z[:, :rank]), abs(left) * len(x) ** 0.5, atol=1e-7)
    assert not z[:, rank:].any()
    assert_allclose(sfx.invert(stats, z), x, atol=1e-7)


@pytest.mark.parametrize(
    "scaler", [sfx.standard(), sfx.log1p(), sfx.unit_norm(), sfx.whiten()], ids=repr
)
def test_a_large_jax_array_gives_what_jit_gives(scaler, monkeypatch):
    monkeypatch.setattr("scalefx.scalers.running._LARGEST_REUSED", 0)
    x = sample(100_000, 4).astype(np.float32)
    stats = scaler.fit(x)
    x[5, 1], x[-1, 2] = np.nan, np.inf
    for placed in (jnp.asarray(x), jax.device_put(x, jax.devices()[0])):
        z, expected = sfx.apply(stats, placed), jax.jit(sfx.apply)(stats, placed)
        assert (z.dtype, z.sharding, z.committed) == (x.dtype, placed.sharding, placed.committed)
        assert_allclose(z, expected, 1e-5, 1e-5)
    if scaler != sfx.unit_norm():
        assert_allclose(sfx.invert(stats, z)[6:-1], x[6:-1], 1e-4, 1e-5)
    with pytest.raises(ValueError, match="expected 4 columns, got 1"):
        sfx.apply(stats, placed[:, :1])
    with pytest.raises(ValueError, match="on the host"):
        sfx.apply(scaler.fit(1.7e9 + sample(9, 4)), placed)


@pytest.mark.parametrize("scaler", [sfx.identity(), sfx.unit_norm()], ids=repr)
@pytest.mark.parametrize("order", "CF")
def test_a_scaler_that_learns_nothing_still_checks_every_value(scaler, order):
    def fit(rows, values):
        x = sample(100_000, 4).copy(order)
        x[rows, 2] = values
        return scaler.fit(x).layout

    assert fit(77, np.nan).blurred == fit(77, 1e30).blurred == ()
    assert fit(77, 1e39).blurred == (2,)
    # Near 1.7e9, float32 moves a value by up to 64.
    noise = np.random.default_rng(0).normal(size=100_000)
    assert fit(..., 1.7e9 + 6000 * noise).blurred == (2,)
    assert fit(..., 1.7e9 + 7000 * noise).blurred == ()
    assert fit(..., 1e-39 * noise).blurred == (2,)
    with pytest.raises(ValueError, match=r"inf.*column 2"):
        fit(77, -np.inf)
    with pytest.raises(ValueError, match=r"no observed values in column 2"):
        fit(..., np.nan)


@pytest.mark.parametrize("source", [np.asarray, pl.DataFrame])
def test_only_infinite_input_is_refused(source):
    x = sample(100_000, 4)
    stats = sfx.fixed(scale=0.5).fit(source(x))
    x[3, 0], x[4, 1], x[5:9, 2] = np.nan, 1e308, 8e307
    with np.errstate(over="ignore"):
        assert_allclose(sfx.apply(stats, source(x)), 2 * x)
        x[6, 3], x[7, 3] = np.inf, -np.inf
        with pytest.raises(ValueError, match=r"inf.*column \D*3"):
            sfx.apply(stats, source(x))
