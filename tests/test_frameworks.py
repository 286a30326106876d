"""Flax's batch norm and dropout through `StatefulModel`. The manual's examples cover the rest."""

import jax
import numpy as np
import optax
from flax import linen as nn

import scalefx as sfx
from experiments import batch_norm

RNG = np.random.default_rng(0)
X = RNG.normal([3, -20], [1, 10], (40, 2)).astype(np.float32)
Y = (X[:, 0] + X[:, 1] / 10).astype(np.float32)


def test_batch_norm_and_dropout_match_a_hand_written_flax_loop():

    class Network(nn.Module):
        @nn.compact
        def __call__(self, x, training):
            x = nn.BatchNorm(use_running_average=not training, momentum=0.7)(nn.Dense(6)(x))
            return nn.Dense(1)(nn.Dropout(0.3, deterministic=not training)(nn.relu(x)))[:, 0]

    def apply(params, state, x, key, training):
        variables = {"params": params, **state}
        return Network().apply(variables, x, training, rngs={"dropout": key}, mutable="batch_stats")

    def spied(params, state, x, key, training):
        if training:
            jax.debug.callback(lambda data: keys.append(np.array(data)), jax.random.key_data(key))
        return apply(params, state, x, key, training)

    def init(key, x):
        state = Network().init(key, x, False)
        return state.pop("params"), state

    def objective(params, state, x, y, key):
        outputs, state = apply(params, state, x, key, True)
        return ((outputs - y) ** 2).mean(), state

    keys, options = [], {"steps": 9, "batch_size": 12, "shuffle": False}
    data, optimizer = (X[:30], Y[:30]), optax.sgd(0.02, momentum=0.5)
    model = sfx.StatefulModel(init, spied)
    run = sfx.train(model, sfx.squared_error, data, optimizer=optimizer, seed=4, **options)
    jax.effects_barrier()
    keys = list(dict.fromkeys(map(tuple, keys)))[:9]
    assert len(keys) == 9

    params, state = jax.jit(init)(jax.random.key(4), X[:12])
    moments, gradient = optimizer.init(params), jax.jit(jax.grad(objective, has_aux=True))
    for step, key in enumerate(keys):
        rows = np.arange(12 * step, 12 * step + 12) % 30
        grads, state = gradient(
            params, state, X[rows], Y[rows], jax.random.wrap_key_data(np.uint32(key))
        )
        updates, moments = optimizer.update(grads, moments)
        params = optax.apply_updates(params, updates)
    expected = jax.tree.leaves((params, state))
    for found, leaf in zip(jax.tree.leaves((run.params, run.state)), expected, strict=True):
        np.testing.assert_allclose(found, leaf, rtol=1e-3, atol=1e-5)

    grid = sfx.sweep(
        sfx.StatefulModel(init, apply),
        sfx.squared_error,
        data,
        valid=(X[30:], Y[30:]),
        scalers={"raw": sfx.identity()},
        learning_rates=[0.01, 0.02],
        optimizer=lambda rate: optax.sgd(rate, momentum=0.5),
        seeds=[4],
        **options,
    )
    outputs = Network().apply({"params": params, **state}, X[30:], False)
    np.testing.assert_allclose(grid.valid_loss[0, 1], np.mean((outputs - Y[30:]) ** 2), rtol=1e-3)


def test_batch_norm_on_the_inputs_undoes_their_scale_and_after_a_layer_does_not():
    def ratio(place):
        grid = batch_norm.sweep(place, optax.sgd, learning_rates=[0.01, 0.1], seeds=1)
        return grid.best("raw").loss / grid.best("standard").loss

    assert abs(ratio("on the inputs") - 1) < 0.02
    assert ratio("after the first layer") > 1.5
