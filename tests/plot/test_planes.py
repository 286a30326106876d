"""The figures of two features."""

import types

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pytest

import scalefx as sfx
from scalefx import plot

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal([1, 2], [1, 8], (60, 2))
Y = X @ [2, 0.3] + 5 + np.random.default_rng(1).normal(size=60)
RAW = sfx.identity().fit(X)


def line(ax, label):
    return next(line for line in ax.lines if line.get_label() == label).get_xydata()


def run_of(weights, bias):
    return types.SimpleNamespace(params=[{"w": np.float32(weights), "b": np.float32(bias)}])


def test_the_path_is_gradient_descent_and_contours_are_level(legible):
    figure = plot.descent((X, Y), steps=20)
    legible(figure)
    for ax, z in zip(figure.axes, [X, (X - X.mean(axis=0)) / X.std(axis=0)], strict=True):
        *minimum, bias = np.linalg.lstsq(np.c_[z, np.ones(60)], Y)[0]
        path = line(ax, "path")
        errors = path @ z.T + bias - Y
        gradients = 2 * errors[:-1] @ z / 60
        rate = -path[1, 0] / gradients[0, 0]
        np.testing.assert_allclose(path[1:], path[:-1] - rate * gradients, rtol=1e-6)
        np.testing.assert_allclose(line(ax, "minimum")[0], minimum, rtol=1e-6)
        assert f"loss {np.mean(errors[-1] ** 2):.3g} at rate {rate:.2g}" in ax.get_title("left")
        level = np.mean((ax.lines[3].get_xydata() @ z.T + bias - Y) ** 2, axis=1)
        np.testing.assert_allclose(level, level[0], rtol=1e-6)


def test_the_boundary_is_where_the_logit_is_zero(legible):
    table, y = {"$x_1$": X[:, 0], "50%": X[:, 1]}, np.where(X @ [4, 1] > 7, 1, -1)
    stats = sfx.identity().fit(table)
    runs = {"a": (stats, run_of([[4], [1]], [-7])), "b": (stats, run_of([[np.nan], [1]], [0]))}
    figure = plt.figure(layout="constrained")
    assert plot.boundaries(sfx.linear(), (table, y), runs, fig=figure) is figure
    assert {"a accuracy 1.000", "b diverged", "$x_1$", "50%", "class -1"} <= set(legible(figure))
    points = figure.axes[0].collections[-1].get_paths()[0].vertices
    np.testing.assert_allclose(points @ [4, 1], 7, atol=1e-4)


def test_boundaries_of_several_classes_and_a_stateful_model(legible):
    def apply(params, state, x, key, training):
        return -abs(x[:, :1] - state) * (not training), state

    run = types.SimpleNamespace(params=(), state=jnp.array([0.0, 1.0, 2.0]))
    y = np.digitize(X[:, 0], [0.5, 1.5])
    figure = plot.boundaries(sfx.StatefulModel(None, apply), (X, y), {"a": (RAW, run)})
    assert {"a accuracy 1.000", "class 2"} <= set(legible(figure))


@pytest.mark.parametrize("x", [X * 1e6, X * 1e-9, X + 1.7e9])
def test_extreme_units_are_legible(x, legible):
    legible(plot.descent((x, Y)))
    trained = dict.fromkeys("ab", (RAW, run_of([[1], [1]], [0])))
    legible(plot.boundaries(sfx.linear(), (x, Y > 7), trained))


def test_twelve_panels_are_legible(names, legible):
    figure = plot.descent((X, Y), scalers=dict.fromkeys(names, sfx.standard()))
    assert sum("at rate" in text for text in legible(figure)) == 12


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((X[:, :1], Y), "exactly two columns"),
        ((X[:, [0, 0]], Y), "no single minimum"),
        ((X, X), "one target a row"),
        ((np.where(X > 9, np.nan, X), Y), "NaN"),
    ],
)
def test_descent_refuses_what_it_cannot_draw(data, message):
    with pytest.raises(ValueError, match=message):
        plot.descent(data)


def test_boundaries_refuses_what_it_cannot_draw():
    with pytest.raises(ValueError, match="empty"):
        plot.boundaries(sfx.linear(), (X, Y > 0), {})
    with pytest.raises(ValueError, match="outside the model's 2 classes"):
        plot.boundaries(sfx.linear(), (X, Y), {"a": (RAW, run_of([[1], [1]], [0]))})
