import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import scalefx as sfx

RNG = np.random.default_rng(0)
X = RNG.normal(size=(10, 3))
Y = X @ [1.0, -2.0, 0.5] + 3
ZEROS = [{"w": np.zeros((3, 1), np.float32), "b": np.zeros(1, np.float32)}]


def fit(data=(X, Y), model=None, loss=sfx.squared_error, **options):
    settings = {"optimizer": optax.sgd(0.05), "steps": 30} | options
    return sfx.train(model or sfx.linear(), loss, data, **settings)


@pytest.mark.parametrize("batch_size", [None, 4])
def test_matches_float64_descent_with_a_schedule_over_many_compiled_calls(batch_size):
    steps, weights, losses = 5000, np.zeros(4), []
    for step in range(steps):
        rows = np.arange(step * 4, step * 4 + 4) % 10 if batch_size else np.arange(10)
        design = np.column_stack([X[rows], np.ones(len(rows))])
        error = design @ weights - Y[rows]
        losses.append(np.mean(error**2))
        weights -= 5e-4 * (1 - step / steps) * 2 * design.T @ error / len(rows)
    optimizer = optax.sgd(optax.linear_schedule(5e-4, 0, steps))
    run = fit(optimizer=optimizer, steps=steps, batch_size=batch_size, shuffle=False, params=ZEROS)
    np.testing.assert_allclose(run.losses, losses, rtol=1e-3)
    np.testing.assert_allclose(run.params[0]["w"][:, 0], weights[:3], rtol=1e-4)


def test_the_seed_fixes_the_weights_and_the_order():
    first, again, other = (fit(batch_size=4, seed=seed, params=ZEROS) for seed in (1, 1, 2))
    assert (first.losses == again.losses).all() and (first.losses != other.losses).any()
    drawn = sfx.linear().init(jax.random.key(7), X)
    chex.assert_trees_all_close(fit(steps=0, seed=7).params, drawn, atol=1e-7)


def test_optimisers_that_search_along_a_line_work():
    assert fit(optimizer=optax.lbfgs(), steps=15).losses[-1] < 1e-6


def test_a_new_call_with_other_data_steps_and_seed_compiles_nothing(compilations):
    with compilations() as first:
        fit(optimizer=optax.adam(0.0123))
    with compilations() as second:
        fit((X + 1, Y), optimizer=optax.adam(0.0123), steps=7, seed=3)
    assert first and not second


def test_large_integers_do_not_wrap():
    x, y = np.full((10, 3), 2**40), np.full(10, 2**33)
    ones = [{"w": np.ones((3, 1), np.float32), "b": np.zeros(1, np.float32)}]
    assert fit((x, y), params=ones).losses[0] == pytest.approx((3 * 2**40 - 2**33) ** 2)


def test_state_is_kept_from_the_optimiser_and_each_step_has_its_own_key():
    def apply(w, state, x, key, training):
        draws = state["draws"].at[state["calls"]].set(jax.random.uniform(key))
        return x @ w, {"calls": state["calls"] + training, "draws": draws}

    start = {"calls": jnp.int32(0), "draws": jnp.zeros(30)}
    model = sfx.StatefulModel(lambda key, x: (jnp.zeros(3), start), apply)
    state = fit(model=model, optimizer=optax.adamw(0.1, weight_decay=1)).state
    assert state["calls"] == 30 and len(set(state["draws"].tolist())) == 30


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": optax.sgd}, r"optax.sgd\(0.01\)"),
        ({"data": (X, Y[:9])}, "10 rows in x"),
        ({"data": (X[:, :2], Y), "params": ZEROS}, r"params have shapes.*\(3, 1\).*\(2, 1\)"),
        ({"model": sfx.mlp([4]), "params": ZEROS}, "params have shapes"),
        ({"params": [{"w": np.zeros((3, 1), int), "b": np.zeros(1)}]}, r"params\[0\]\['w'\]"),
        ({"data": (X, X), "loss": optax.huber_loss}, "outputs= to the number of columns"),
        ({"data": (X, Y > 0), "loss": optax.softmax_cross_entropy}, "use cross_entropy"),
        ({"data": (X * [1, 1e39, 1], Y)}, "too large for float32 in column 1"),
        ({"data": (X, ["a"] * 10)}, "y in data must be numbers"),
        ({"data": X}, "pair"),
        ({"model": "mlp"}, "model must have init"),
        ({"batch_size": 0}, "batch_size"),
        ({"steps": 2.5}, "steps"),
        ({"seed": 2**32 + 1}, "seed"),
    ],
)
def test_bad_input_is_refused_before_compiling(options, message, compilations):
    with compilations() as seen, pytest.raises(ValueError, match=message):
        fit(**options)
    assert not seen


def test_a_model_with_nothing_to_learn_keeps_its_loss():
    learner = sfx.Model(lambda key, x: {}, lambda params, x: x[:, 0]), sfx.squared_error
    run = sfx.train(*learner, (X, Y), optimizer=optax.sgd(0.1), steps=2)
    grid = sfx.sweep(*learner, (X, Y), learning_rates=[0.1], steps=2)
    wanted = np.mean((X[:, 0] - Y.ravel()) ** 2)
    np.testing.assert_allclose([*run.losses, grid.train_loss[0, 0, 0]], wanted, rtol=1e-5)
