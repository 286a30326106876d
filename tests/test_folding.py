import chex
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import scalefx as sfx

RNG = np.random.default_rng(0)
X = RNG.normal([40, 5e5, -3], [10, 2e5, 0.02], (50, 3)) + RNG.normal(size=(50, 1)) * [10, 1e5, 0]
MODEL = sfx.mlp([4], outputs=2, activation=jnp.tanh)
PREDICT = jax.jit(MODEL.apply)


def weights(inputs, unit=1.0):
    rng = np.random.default_rng(1)
    return [
        {"w": np.float32(rng.normal(size=shape) * size), "b": np.float32(rng.normal(size=shape[1]))}
        for shape, size in (((inputs, 4), unit), ((4, 2), 1))
    ]


def in_float64(params, z):
    hidden = np.tanh(z.reshape(len(z), -1).astype(float) @ params[0]["w"] + params[0]["b"])
    return hidden @ params[1]["w"] + params[1]["b"]


@pytest.mark.parametrize(
    "scaler",
    [
        sfx.standard(),
        sfx.minmax((-1, 1)),
        sfx.maxabs(),
        sfx.robust(),
        sfx.fixed([40, 5e5, 0], [10, -1e5, 1]),
        sfx.standard(axis=None),
        sfx.whiten(),
        sfx.whiten("zca"),
        sfx.chain(sfx.center(), sfx.whiten(), sfx.minmax()),
        sfx.per_column({1: sfx.minmax()}, default=sfx.standard()),
        sfx.per_column({(2, 1): sfx.whiten()}, default="drop"),
    ],
    ids=repr,
)
def test_predictions_agree(scaler):
    stats = scaler.fit(X)
    z = sfx.apply(stats, X)
    params = weights(z.shape[1])
    folded = sfx.fold(stats, params)
    np.testing.assert_allclose(PREDICT(folded, X), in_float64(params, z), atol=2e-4)
    chex.assert_trees_all_equal(params, weights(z.shape[1]))
    chex.assert_trees_all_equal(folded[1:], params[1:])


@pytest.mark.parametrize("scaler", [sfx.identity(), sfx.center()])
def test_scalers_that_keep_the_spread(scaler):
    stats, params = scaler.fit(X), weights(3, unit=np.array([[0.05], [2e-6], [1]]))
    expected = in_float64(params, sfx.apply(stats, X))
    np.testing.assert_allclose(PREDICT(sfx.fold(stats, params), X), expected, atol=1e-5)


@pytest.mark.parametrize("axis", [0, (0, 1, 2), None])
def test_images(axis):
    images = (RNG.integers(0, 80, (20, 2, 2, 3)) * [1, 2, 3]).astype(np.uint8)
    stats, params = sfx.standard(axis=axis).fit(images), weights(12)
    expected = in_float64(params, sfx.apply(stats, images))
    np.testing.assert_allclose(PREDICT(sfx.fold(stats, params), images), expected, atol=1e-4)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.floats(0, 9), st.floats(-45, 45), st.sampled_from([1e-6, 1, 1e3]))
@example(0, -42, 1e-6)
@example(4, 0, 1e-6)
@example(0, 39, 1e3)
def test_folding_is_accurate_or_refused(offset, unit, size):
    x = np.random.default_rng(0).normal([10**offset, 0, 1], size=(50, 3)) * 10**unit
    stats, (layer, _) = sfx.standard().fit(x), weights(3, size)
    layer["b"] *= size
    try:
        (folded,) = jax.device_get(sfx.fold(stats, [layer]))
    except ValueError as error:
        assert "float32 cannot hold" in str(error)
        assert offset > 3 or abs(unit) > 25
    else:
        error = (
            np.float32(x) @ folded["w"]
            + folded["b"]
            - (sfx.apply(stats, x) @ layer["w"] + layer["b"])
        )
        assert (abs(error) < 1e-3 * np.linalg.norm(layer["w"], axis=0)).all()


@pytest.mark.parametrize("scaler", [sfx.standard(), sfx.center(), sfx.whiten()])
def test_unix_seconds_are_refused_by_name(scaler):
    table = pd.DataFrame({"age": X[:, 0], "time": 1_700_000_000 + np.arange(50)})
    with pytest.raises(ValueError, match=r"float32 cannot hold.*column 'time'.*on the host"):
        sfx.fold(scaler.fit(table), weights(2))


def test_float64_holds_what_float32_cannot():
    x = np.add(X, [1e7, 0, 0])
    stats, params = sfx.standard().fit(x), jax.tree.map(np.float64, weights(3))
    with jax.enable_x64():
        found = PREDICT(sfx.fold(stats, params), x)
    np.testing.assert_allclose(found, in_float64(params, sfx.apply(stats, x)), atol=1e-8)


def test_under_jit_and_vmap_a_refusal_is_nan():
    near, far = (sfx.standard().fit(np.float32(np.add(X, [shift, 0, 0]))) for shift in (0, 1e6))
    both = jax.tree.map(lambda *leaves: np.stack(leaves), near, far)
    folded = jax.device_get(jax.jit(jax.vmap(sfx.fold, (0, None)))(both, weights(3)))
    first = jax.tree.map(lambda leaf: leaf[0], folded)
    chex.assert_trees_all_close(first, sfx.fold(near, weights(3)), rtol=1e-4)
    assert np.isnan(folded[0]["w"][1]).all()


@pytest.mark.parametrize(
    ("stats", "params", "message"),
    [
        (sfx.standard(), weights(3), "fitted stats"),
        (sfx.squash().fit(X), weights(3), "not affine"),
        (sfx.minmax(clip=True).fit(X), weights(3), "not affine"),
        (sfx.chain(sfx.impute(), sfx.standard()).fit(X), weights(3), "not affine"),
        (sfx.standard(axis=(0, 2)).fit(X.reshape(25, 3, 2)), weights(6), "channels last"),
        (sfx.standard().fit(X), weights(4), "3 columns but the first layer takes 4"),
        (sfx.standard().fit(X), {"params": {}}, "params must be those of"),
        (sfx.standard().fit(X), weights(3, np.nan), "diverged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input(stats, params, message):
    with pytest.raises(ValueError, match=message):
        sfx.fold(stats, params)
