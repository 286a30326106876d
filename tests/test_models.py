import copy
import pickle

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

import scalefx as sfx
from scalefx.training.keyed import Keyed


def test_mlp_matches_numpy_and_gives_the_activation_rows_by_units():
    x = np.random.default_rng(0).normal(size=(5, 2, 3)).astype(np.float32)
    model = sfx.mlp([4], outputs=2, activation=jax.nn.softmax)
    first, last = params = jax.jit(model.init)(jax.random.key(0), x)
    chex.assert_shape([first["w"], first["b"], last["w"], last["b"]], [(6, 4), (4,), (4, 2), (2,)])
    assert 0.2 < abs(first["w"]).max() <= 6**-0.5
    hidden = softmax(x.reshape(5, 6).astype(float) @ np.asarray(first["w"]) + first["b"], axis=1)
    expected = hidden @ np.asarray(last["w"]) + np.asarray(last["b"])
    with jax.default_matmul_precision("highest"):
        np.testing.assert_allclose(jax.jit(model.apply)(params, x), expected, atol=1e-6)


@pytest.mark.parametrize(("hidden", "outputs"), [([0], 1), ([8], 0), ([2.5], 1), (8, 1)])
def test_widths_must_be_a_list_of_positive_whole_numbers(hidden, outputs):
    with pytest.raises(ValueError, match="positive whole numbers"):
        sfx.mlp(hidden, outputs)


def squared(h):
    return h * h


@pytest.mark.parametrize(
    "model",
    [
        sfx.linear(2),
        sfx.mlp([4, 3]),
        *(sfx.mlp([4], 2, f) for f in (jax.nn.tanh, jax.nn.gelu, jax.nn.swish, jnp.sin, squared)),
    ],
)
def test_a_pickled_or_copied_model_is_equal_and_shares_compiled_code(model):
    for twin in (pickle.loads(pickle.dumps(model)), copy.copy(model), copy.deepcopy(model)):
        assert twin.activation is model.activation
        assert (twin, hash(twin), Keyed(twin)) == (model, hash(model), Keyed(model))
