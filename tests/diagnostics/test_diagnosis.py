import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import polars as pl
import pytest
from scipy.stats import kurtosis

import scalefx as sfx

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=(400, 3))
X = np.float32(np.add(NORMAL, [4, 0, 1]) * [10, 300, 0.1])
Y = np.float32(NORMAL.sum(axis=1))
TABLE = {
    "fine": NORMAL[:, 0],
    "constant": np.full(400, 2.5),
    "tail": np.exp(2 * NORMAL[:, 1]),
    "height": 1001.6 + 0.07 * NORMAL[:, 2],
    "time": 1_700_000_000 + RNG.integers(0, 60, 400),
    "rare": np.arange(400) < 3,
}


@pytest.mark.parametrize("form", [dict, pd.DataFrame, pl.DataFrame])
def test_each_column_gets_its_figures_and_problems(form):
    found = sfx.diagnose(form(TABLE))
    assert found.problems == {
        "fine": (),
        "constant": ("constant",),
        "tail": ("heavy-tailed",),
        "height": ("far from zero",),
        "time": ("far from zero", "too fine for float32"),
        "rare": (),
    }
    x = np.column_stack(list(TABLE.values()))
    np.testing.assert_allclose([found.mean, found.std], [x.mean(0), x.std(0)], rtol=1e-10)
    x = np.delete(x, 1, axis=1)
    np.testing.assert_allclose(np.delete(found.offset, 1), abs(x.mean(0)) / x.std(0), rtol=1e-10)
    np.testing.assert_allclose(np.delete(found.kurtosis, 1), kurtosis(x, fisher=False), rtol=1e-6)


def test_values_already_blurred_by_float32_are_too_fine():
    x = np.float32(1.7e9 + RNG.uniform(0, 1000, 50))
    assert "too fine for float32" in sfx.diagnose(x).problems[0]


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64, np.float16, jnp.bfloat16])
@pytest.mark.parametrize("form", [np.array, np.asfortranarray, jnp.asarray])
def test_images_of_any_type(dtype, form):
    images = np.random.default_rng(0).integers(0, 256, (30, 2, 2))
    given = form(images.astype(dtype))
    rows = np.c_[images.reshape(30, 4), np.ones(30)]
    assert sfx.diagnose(given).condition_number == pytest.approx(np.linalg.cond(rows) ** 2, 1e-9)
    np.testing.assert_array_equal(given, images)


def test_incomplete_rows_are_left_out_and_counted():
    x, y = pd.DataFrame(X.copy(), columns=list("abc")), pd.Series(np.where(Y > 0, "up", "down"))
    x.loc[:4, "b"], y[5] = np.nan, None
    found, clean = sfx.diagnose(x, y), sfx.diagnose(X[6:], Y[6:] > 0)
    assert (found.rows, found.incomplete_rows) == (394, 6)
    assert found.condition_number == pytest.approx(clean.condition_number, 1e-10)
    assert found.margin == pytest.approx(clean.margin, 1e-8)
    assert found.problems["b"] == ("missing values",) and "6 incomplete rows" in str(found)


@pytest.mark.parametrize("outputs", [1, 3])
def test_training_is_stable_just_below_the_rate_and_diverges_just_above(outputs):
    model, y = sfx.linear(outputs), np.outer(Y, np.arange(1, outputs + 1))
    found = sfx.diagnose(X, y)
    assert found.rate_is_exact
    grid = sfx.sweep(
        model,
        sfx.squared_error,
        (X, y),
        scalers={"raw": sfx.identity()},
        learning_rates=np.array([0.99, 1.01]) * found.max_stable_rate,
        steps=500,
    )
    below, above = grid.curves[0, :, 0]
    assert (np.diff(below) < 0).all() and (np.diff(above) > 0).all()
    assert above[-1] > 1e6 * above[0]


def test_the_estimate_agrees_with_the_exact_rate_on_least_squares():
    exact = sfx.diagnose(X, Y, model=sfx.linear(), loss=sfx.squared_error)
    estimate = sfx.diagnose(X, Y, model=sfx.linear(), loss=optax.l2_loss)  # half the loss
    assert exact.rate_is_exact and not estimate.rate_is_exact
    assert sfx.diagnose(X, Y, model=sfx.linear(), loss=optax.squared_error).rate_is_exact
    assert exact.max_stable_rate == sfx.diagnose(X).max_stable_rate
    assert estimate.max_stable_rate == pytest.approx(2 * exact.max_stable_rate, 1e-4)
    assert "estimate" in str(estimate) and "estimate" not in str(exact)


def test_the_gradient_is_that_of_the_first_step_of_train():
    settings = {"model": sfx.mlp([5]), "loss": sfx.binary_cross_entropy, "seed": 3}
    before, after = (
        sfx.train(data=(X, Y > 0), optimizer=optax.sgd(1.0), steps=steps, **settings).params[0]["w"]
        for steps in (0, 1)
    )
    expected = np.linalg.norm(np.subtract(after, before), axis=1)
    np.testing.assert_allclose(sfx.diagnose(X, Y > 0, **settings).gradient, expected, rtol=1e-3)


def test_the_gradient_of_a_users_model_with_square_transposed_weights():
    params = {"a": np.float32(RNG.normal(size=(3, 3))), "z": np.float32(RNG.normal(size=(3, 3)))}
    model = sfx.Model(lambda key, x: params, lambda p, x: (x @ p["z"].T @ p["a"]).sum(axis=1))
    found = sfx.diagnose(X, Y, model=model, loss=sfx.squared_error, params=params)
    through = params["a"].sum(axis=1)
    residuals = X.astype(float) @ params["z"].T @ through - Y
    expected = abs(2 * residuals @ X / len(X)) * np.linalg.norm(through)
    np.testing.assert_allclose(found.gradient, expected, rtol=1e-3)
    assert found.dead is found.saturated is None


def test_a_flax_module():
    params = {"params": {"kernel": np.zeros((3, 1), np.float32), "bias": np.zeros(1, np.float32)}}
    found = sfx.diagnose(X, Y, model=nn.Dense(1), loss=sfx.squared_error, params=params)
    np.testing.assert_allclose(found.gradient, abs(2 * Y @ X / len(X)), rtol=1e-4)
    assert found.max_stable_rate == pytest.approx(sfx.diagnose(X).max_stable_rate, 1e-4)


@pytest.mark.parametrize(
    ("activation", "saturated", "dead"), [(jax.nn.relu, 0, 0.5), (jnp.tanh, 0.75, 0)]
)
def test_stuck_units(activation, saturated, dead):
    first = {"w": np.ones((1, 4), np.float32), "b": np.float32([-200, -9, 0, 9])}
    params = [first, {"w": np.ones((4, 1), np.float32), "b": np.zeros(1, np.float32)}]
    model = sfx.mlp([4], activation=activation)
    found = sfx.diagnose(NORMAL[:, 0], Y, model=model, loss=sfx.squared_error, params=params)
    assert (found.saturated, found.dead) == (saturated, dead)
    assert f"{saturated:.0%} of units saturated, {dead:.0%} dead" in str(found)


PIXELS = 255 * RNG.random((400, 40)) * (RNG.random((400, 40)) < np.linspace(0.01, 0.9, 40))


@pytest.mark.parametrize(
    ("x", "scaler"),
    [
        (NORMAL, "identity"),
        (np.c_[NORMAL, np.arange(400) < 3], "identity"),
        (RNG.normal(size=(20, 500)), "identity"),
        (NORMAL + 50, "center"),
        (X, "standard"),
        (NORMAL * 1e-4, "standard"),
        (np.exp(2 * NORMAL), "squash"),
        (NORMAL[:, :1] + 0.01 * NORMAL, "whiten"),
        (PIXELS, "minmax"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_advised_scaler_leaves_nothing_to_advise(x, scaler):
    found = sfx.diagnose(x)
    assert found.scaler == getattr(sfx, scaler)()
    assert f"{scaler}(): " in str(found)
    assert sfx.diagnose(sfx.apply(found.scaler.fit(x), x)).advice.scaler == "identity"


def test_the_report_stays_short_and_shows_the_problems():
    table = {
        f"column {index} with a\nvery long name indeed": RNG.normal(size=400) for index in range(60)
    }
    report = str(sfx.diagnose(table | TABLE | {"twice": 2 * TABLE["time"]}, Y > 0))
    lines = report.splitlines()
    assert len(lines) < 32 and max(map(len, lines)) <= 100
    assert {"constant", "tail", "height", "time", "twice"} <= {line.split(" ")[0] for line in lines}
    assert "12 of 67 shown" in report and "66 of 68, bias included" in report


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": np.zeros((0, 2))}, "at least one row"),
        ({"x": 3.0}, "at least one row"),
        ({"x": {"a": [1, np.inf]}}, "infinity.*column 'a'"),
        ({"x": {"a": [1, 2], "b": [None, None]}}, "column 'b'.*missing"),
        ({"x": [[1, np.nan], [np.nan, 1]]}, "Every row.*impute"),
        ({"x": {"city": ["Oslo", "Rome"]}}, "'city' holds text.*one_hot"),
        ({"x": X, "y": Y[:9]}, "one target for each of 400 rows"),
        ({"x": X, "y": Y, "model": sfx.linear()}, "together"),
        ({"x": X, "model": sfx.linear(), "loss": sfx.squared_error}, "pass y"),
        ({"x": X, "y": Y, "model": sfx.linear(), "loss": sfx.binary_cross_entropy}, "labels"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        sfx.diagnose(**arguments)


def test_tracing_is_refused():
    with pytest.raises(ValueError, match="outside jit"):
        jax.jit(sfx.diagnose)(X)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(6, 9), (70, 20_000)])
def test_kurtosis_of_wide_data_in_either_layout(shape, order):
    x = np.random.default_rng(0).exponential(size=shape).astype(np.float32, order=order) + 50
    x[:, 3] = 1e30
    centred = np.delete(x, 3, axis=1).astype(np.float64)
    centred -= centred.mean(axis=0)
    expected = (centred**4).mean(axis=0) / (centred**2).mean(axis=0) ** 2
    np.testing.assert_allclose(sfx.diagnose(x).kurtosis, np.insert(expected, 3, np.nan), 1e-10)
