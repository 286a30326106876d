"""Statuses, the constant predictor, `best` and the printed table."""

import math

import jax.numpy as jnp
import numpy as np
import optax
import pytest

import scalefx as sfx
from scalefx.sweeps.baseline import constant_losses
from scalefx.training.targets import task_of

NAN = math.nan


def grid_of(losses, rates, names=("only",)):
    losses = np.broadcast_to(np.array(losses, float), (len(names), *np.shape(losses)))
    return sfx.Grid(
        scalers=tuple(names),
        learning_rates=np.array(rates),
        seeds=np.arange(losses.shape[2]),
        checkpoints=np.array([0, 10]),
        stats={},
        status=np.select([np.isnan(losses), losses >= 1], ["diverged", "stalled"], "ok"),
        batch_size=None,
        device="cpu",
        train_loss=losses,
        train_baseline=1.0,
    )


def test_statuses_and_steps_on_a_parabola():
    # The loss is (w - 1)**2 from w = 3, and the constant predictor's is 1.
    model = sfx.Model(lambda key, x: jnp.float32(3), lambda w, x: w * x[:, 0])
    x, rates = np.array([-1.0, 1.0]), [1e-6, 0.001, 0.1, 1.01, 10]
    options = {"scalers": {"raw": sfx.identity()}, "steps": 200, "checkpoints": 200}
    grid = sfx.sweep(model, sfx.squared_error, (x, x), learning_rates=rates, **options)
    assert grid.status.ravel().tolist() == ["stalled", "stalled", "ok", "diverged", "diverged"]
    assert np.isfinite(grid.train_loss[0, 3, 0]) and np.isnan(grid.train_loss[0, 4, 0])
    assert (grid.baseline_loss, grid.best().learning_rate, grid.best().note) == (1, 0.1, "")
    needed = math.ceil(math.log(0.01 / 4) / math.log(0.8**2))
    assert grid.steps_to(0.01).ravel().tolist() == [math.inf, math.inf, needed, math.inf, math.inf]
    assert grid.valid_loss is None and grid.accuracy[0, 2, 0] == 1
    assert str(grid).startswith("Final training loss")


def test_best_is_chosen_on_validation_rows():
    x = np.array([-1.0, 1.0])
    start = [{"w": np.zeros((1, 1), np.float32), "b": np.zeros(1, np.float32)}]
    options = {"learning_rates": [0.01, 0.25, 0.5], "steps": 1, "params": start}
    grid = sfx.sweep(sfx.linear(), sfx.squared_error, (x, x), valid=(x, x / 2), **options)
    assert grid.train_loss[0].argmin() == 2 and grid.best("raw").learning_rate == 0.25
    assert grid.stable_rates.tolist() == [1, 1]
    assert str(grid).startswith("Final validation loss")
    misled = sfx.sweep(sfx.linear(), sfx.squared_error, (x, x), valid=(x, -x), **options).best()
    assert misled.status == "ok" and "no better than the constant predictor" in misled.note


def test_a_diverged_seed_counts_against_its_rate():
    grid = grid_of([[0.1, NAN, NAN], [0.2, 0.2, 0.2], [0.3, 0.3, 0.3]], [1, 0.1, 0.01])
    assert (grid.best("only").index, grid.best("only").at_edge) == (1, False)
    assert "2/3 diverged" in str(grid)


def test_the_edge_is_of_the_rates_not_of_their_order():
    grid = grid_of([[0.3], [0.1], [0.2]], [0.1, 1, 0.01])
    assert grid.best("only").at_edge and "at the edge" in str(grid)


@pytest.mark.parametrize("losses", [[[NAN], [NAN]], [[1.5], [NAN]]])
def test_it_says_when_nothing_trained(losses):
    grid = grid_of(losses, [0.1, 1])
    assert not grid.best("only").trained and "nothing trained" in str(grid)
    assert math.isnan(grid.best("only").learning_rate) == math.isnan(losses[0][0])


def test_the_table_keeps_within_100_columns():
    names = [f"{index}: " + "a long name " * index for index in range(12)]
    text = str(grid_of(np.logspace(-30, 30, 120).reshape(60, 2), np.logspace(-9, 0, 60), names))
    assert max(map(len, text.splitlines())) <= 100
    assert text.count(" *") == 12


Y = np.random.default_rng(0).lognormal(12, 1, 201)
CLASSES = np.digitize(Y, [1e5, 5e5]).astype(np.int32)
SHARES = np.bincount(CLASSES) / len(Y)


@pytest.mark.parametrize(
    ("loss", "outputs", "y", "expected"),
    [
        (sfx.squared_error, 1, Y, Y.var()),
        (sfx.binary_cross_entropy, 1, np.array([0.0, 0, 0, 1]), math.log(4) - 0.75 * math.log(3)),
        (sfx.cross_entropy, 3, CLASSES, -SHARES @ np.log(SHARES)),
        (optax.softmax_cross_entropy, 3, np.eye(3)[CLASSES], -SHARES @ np.log(SHARES)),
        (
            lambda z, y: (z[:, 0] - y) ** 2 * jnp.exp(-z[:, 1]) + z[:, 1],
            2,
            Y / 1000 + 1000,
            1 + np.log(np.var(Y / 1000)),
        ),
        (lambda z, y: abs(z - y), 1, Y, abs(Y - np.median(Y)).mean()),
        (
            lambda z, y: jnp.maximum(0.9 * (y - z), 0.1 * (z - y)),
            1,
            Y,
            min(np.maximum(0.9 * (Y - z), 0.1 * (z - Y)).mean() for z in Y),
        ),
    ],
)
def test_the_constant_predictor_is_the_best_constant(loss, outputs, y, expected):
    found = constant_losses(loss, task_of(loss, (outputs,), y), (outputs,), {"train": y})
    assert found["train"] == pytest.approx(expected, rel=1e-4)


def test_the_constant_is_fitted_on_training_rows():
    y = {"train": np.array([0.0, 2.0]), "valid": np.array([5.0, 5.0])}
    assert constant_losses(sfx.squared_error, "regression", (1,), y)["valid"] == 16
