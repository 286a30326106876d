import chex
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import scalefx as sfx

X = np.array([[1, 2], [2, 1], [4, 5], [5, 3], [0, 3], [6, 6]])
Y = np.array([0, 0, 1, 1, 0, 1])


def in_integers(x, y, max_passes):
    """Weights with the bias last, corrections, passes and convergence, in exact arithmetic."""
    signed = np.c_[x, np.ones(len(x), int)] * np.where(y > 0, 1, -1)[:, None]
    w, corrections = np.zeros(signed.shape[1], int), 0
    for passes in range(1, max_passes + 1):
        before = corrections
        for row in signed:
            if w @ row <= 0:
                w, corrections = w + row, corrections + 1
        if corrections == before:
            return w.tolist(), corrections, passes, True
    return w.tolist(), corrections, max_passes, False


def outcome(run):
    (layer,), *counts = jax.device_get(run)
    return (np.append(layer["w"], layer["b"]).tolist(), *(count.item() for count in counts))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(arrays(int, (6, 2), elements=st.integers(-9, 9)), arrays(bool, 6), st.integers(1, 60))
def test_matches_exact_arithmetic(x, y, max_passes):
    assert outcome(sfx.train_perceptron((x, y), max_passes)) == in_integers(x, y, max_passes)


@pytest.mark.parametrize("width", [40, 127, 200, 1023, 5000, 9000])
@pytest.mark.parametrize("x64", [False, True])
def test_short_and_long_rows(width, x64):
    rng = np.random.default_rng(width)
    x, y = rng.integers(0, 4, (150, width), dtype=np.uint8), rng.integers(0, 2, 150)
    data = x.astype(float) if x64 else x, y
    with jax.enable_x64(x64):
        eager, traced = sfx.train_perceptron(data, 4), jax.jit(sfx.train_perceptron)(data, 4)
    assert outcome(eager) == outcome(traced) == in_integers(x, y, 4)


@pytest.mark.parametrize(
    "data",
    [
        (X, 2 * Y - 1),
        (X.tolist(), Y.tolist()),
        (X.astype(np.float16), Y[:, None]),
        (jnp.asarray(X), jnp.asarray(Y)),
        (X.reshape(6, 2, 1), Y.astype(np.uint8)),
        (pd.DataFrame(X), pd.Series(Y == 1)),
        (pl.DataFrame(X), pl.Series(Y)),
    ],
)
def test_every_form_of_data_gives_the_same_run(data):
    assert outcome(sfx.train_perceptron(data)) == in_integers(X, Y, 1000)


def test_params_serve_the_linear_model():
    run = sfx.train_perceptron((X, Y))
    chex.assert_shape([run.params[0]["w"], run.params[0]["b"]], [(2, 1), (1,)])
    np.testing.assert_array_equal(sfx.linear().apply(run.params, X)[:, 0] > 0, Y)


def test_each_vmapped_run_stops_on_its_own():
    rng = np.random.default_rng(0)
    xs, y = rng.integers(-3, 4, (100, 12, 60)), rng.integers(0, 2, 12)
    budgets = rng.integers(1, 5, 100)

    @jax.jit
    @chex.assert_max_traces(1)
    def train_all(xs, budgets):
        return jax.vmap(lambda x, budget: sfx.train_perceptron((x, y), budget))(xs, budgets)

    train_all(xs + 1, budgets)
    runs = jax.device_get(train_all(xs, budgets))
    assert 0 < runs.converged.sum() < 100
    for index, (x, budget) in enumerate(zip(xs, budgets, strict=True)):
        assert outcome(jax.tree.map(lambda a, i=index: a[i], runs)) == in_integers(x, y, budget)


def test_large_integers_do_not_wrap():
    x, y = np.array([[2**40], [-(2**40)]]), np.array([1, 0])
    traced = jax.jit(lambda y: sfx.train_perceptron((x, y)))(y)
    assert outcome(sfx.train_perceptron((x, y))) == outcome(traced) == ([2**40, 1], 1, 2, True)


def test_a_bad_label_under_jit_gives_nan():
    run = jax.jit(sfx.train_perceptron)((X, Y + 1))
    assert np.isnan(run.params[0]["b"]).all() and not run.converged


@pytest.mark.parametrize(
    ("data", "max_passes", "message"),
    [
        ((X, Y + 1), 5, "labels 0 and 1.*got 1, 2"),
        ((X, np.arange(6) % 3 - 1), 5, "got -1, 0, 1"),
        ((X, list("aabbab")), 5, "y == label"),
        ((X, Y[:5]), 5, "one label for each row"),
        ((X[:0], Y[:0]), 5, "must have rows"),
        ((pd.DataFrame({"a": X[:, 0], "b": np.nan}), Y), 5, "column 'b'.*impute"),
        ((X * [1, 1e300], Y), 5, "beyond float32 in column 1"),
        (X, 5, "must be a pair"),
        ((X, Y), 0, "max_passes"),
        ((X, Y), 2.5, "max_passes"),
    ],
)
def test_bad_input(data, max_passes, message):
    with pytest.raises(ValueError, match=message):
        sfx.train_perceptron(data, max_passes)
