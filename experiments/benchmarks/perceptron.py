"""`train_perceptron` beside a plain Python loop, a `lax.scan` and scikit-learn."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
from sklearn.linear_model import Perceptron

import scalefx as sfx
from experiments.benchmarks.harness import Case

FORMS = {"NumPy": np.asarray, "JAX": jnp.asarray, "pandas": pd.DataFrame, "polars": pl.DataFrame}


def python_loop(rows, labels, max_passes):
    w, b = [0.0] * len(rows[0]), 0.0
    for _ in range(max_passes):
        clean = True
        for row, label in zip(rows, labels, strict=True):
            score = b
            for index, value in enumerate(row):
                score += w[index] * value
            if label * score <= 0:
                for index, value in enumerate(row):
                    w[index] += label * value
                b, clean = b + label, False
        if clean:
            break
    return w


@jax.jit
def scan_loop(x, y, max_passes):
    def visit(state, example):
        (w, b, mistakes), (row, label) = state, example
        wrong = label * (w @ row + b) <= 0
        return (w + wrong * label * row, b + wrong * label, mistakes + wrong), None

    def one_pass(state):
        w, b, _, passes = state
        return *jax.lax.scan(visit, (w, b, 0), (x, y))[0], passes + 1

    start = (jnp.zeros(x.shape[1]), 0.0, 1, 0)
    return jax.lax.while_loop(lambda s: (s[2] > 0) & (s[3] < max_passes), one_pass, start)[0]


def same_weights(run, weights):
    np.testing.assert_array_equal(np.ravel(run.params[0]["w"]), np.ravel(weights))


def beside_compiled_peers(name, x, y, passes):
    """`passes` is what the run takes, since scikit-learn cannot stop at a clean pass."""
    return Case(
        name,
        lambda: sfx.train_perceptron((x, y), passes),
        {
            "scikit-learn": lambda: (
                Perceptron(max_iter=passes, tol=None, shuffle=False).fit(x, y).coef_
            ),
            "lax.scan": lambda: scan_loop(
                x if isinstance(x, jax.Array) else np.asarray(x), y, passes
            ),
        },
        same_weights,
    )


def noisy_classes(rng, rows, columns):
    """Small whole numbers, so that every side's arithmetic is exact and their weights equal."""
    x = rng.integers(-3, 4, (rows, columns), dtype=np.int8).astype(np.float32)
    scores = x.sum(axis=1) + rng.normal(0, 0.5 * columns**0.5, rows)
    return x, np.where(scores > 0, 1, -1).astype(np.float32)


def cases(rng):
    parts = json.loads((Path(__file__).parents[1] / "data/factory_parts.json").read_text())
    x, y = np.array(parts["x"], np.float32), np.array(parts["y"], np.float32)
    yield Case(
        "raw factory parts, against plain Python",
        lambda: sfx.train_perceptron((x, y), 20_000),
        {"Python loop": lambda: python_loop(parts["x"], parts["y"], 20_000)},
        same_weights,
    )
    yield beside_compiled_peers("raw factory parts", x, y, parts["expected"]["raw"]["passes"])

    drawn = [(int(rng.integers(1_000, 50_000)), int(2 ** rng.uniform(1, 9))) for _ in range(3)]
    fixed = [(300, 5), (20_000, 50), (200_000, 50), (1_000, 5_000), (100, 50_000)]
    for shape in fixed + drawn:
        rows, labels = noisy_classes(rng, *shape)
        passes = int(sfx.train_perceptron((rows, labels), 20).passes)
        for form in FORMS if shape in fixed else ["NumPy"]:
            name = f"{shape[0]:,} x {shape[1]:,}, {passes} passes, {form}"
            yield beside_compiled_peers(name, FORMS[form](rows), labels, passes)
