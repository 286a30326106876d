"""Scalers on JAX arrays beside the plain `jax.numpy` formula, eager and compiled."""

import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

import scalefx as sfx
from experiments.benchmarks.harness import Case
from experiments.benchmarks.scalers import PAIRS, SHAPES, agreement, draw


def robust_fit(x):
    low, median, high = jnp.quantile(x, jnp.array([0.25, 0.5, 0.75]), axis=0)
    return median, high - low


def whiten_fit(x):
    center, scale = x.mean(0), x.std(0)
    z = (x - center) / scale
    variances, axes = jnp.linalg.eigh(z.T @ z / len(z))
    return center, scale, axes / jnp.sqrt(variances)


def affine(p, x):
    return (x - p[0]) / p[1]


def restore(p, z):
    return z * p[1] + p[0]


def squash(p, x):
    z = affine(p, x)
    return z / jnp.sqrt(1 + (z / 3) ** 2)


def rank(knots, x):
    interpolate = jax.vmap(jnp.interp, (1, 1, None), 1)
    return interpolate(x, knots, jnp.linspace(0, 1, len(knots)))


# name: (fit, apply, invert)
PLAIN = {
    "standard": (lambda x: (x.mean(0), x.std(0)), affine, restore),
    "minmax": (lambda x: (x.min(0), x.max(0) - x.min(0)), affine, restore),
    "maxabs": (lambda x: abs(x).max(0), lambda p, x: x / p, lambda p, z: z * p),
    "robust": (robust_fit, affine, restore),
    "squash": (robust_fit, squash, None),
    "quantile": (lambda x: jnp.quantile(x, jnp.linspace(0, 1, min(len(x), 1000)), 0), rank, None),
    "whiten": (whiten_fit, lambda p, x: affine(p, x) @ p[2], None),
    "unit_norm": (lambda x: (), lambda p, x: x / jnp.linalg.norm(x, axis=1, keepdims=True), None),
}
SORTS = {"robust", "squash", "quantile"}


def scaler_cases(name: str, label: str, shape: tuple[int, int], seed: int) -> Iterator[Case]:
    scaler = sfx.squash() if name == "squash" else PAIRS[name][0]
    fit, apply, invert = PLAIN[name]
    x = functools.cache(lambda: jnp.asarray(draw(name, shape, "float32", seed)))
    stats = functools.cache(lambda: scaler.fit(x()))
    plain = functools.cache(lambda: fit(x()))
    title = f"JAX {label} {shape[0]:,} x {shape[1]:,}"
    yield Case(
        f"{name} fit and apply, eager, {title}",
        lambda: sfx.apply(scaler.fit(x()), x()),
        {"jax.numpy": lambda: apply(fit(x()), x())},
        agreement(name),
    )
    yield Case(
        f"{name} apply, eager, {title}",
        lambda: sfx.apply(stats(), x()),
        {"jax.numpy": lambda: apply(plain(), x())},
    )
    ours, theirs = jax.jit(sfx.apply), jax.jit(apply)
    placed = functools.cache(lambda: jax.device_put(stats()))
    yield Case(
        f"{name} apply, jit, {title}",
        lambda: ours(placed(), x()),
        {"jax.numpy": lambda: theirs(plain(), x())},
    )
    if invert:
        yield Case(
            f"{name} invert, eager, {title}",
            lambda: sfx.invert(stats(), x()),
            {"jax.numpy": lambda: invert(plain(), x())},
        )
        our_fit = jax.jit(lambda x: sfx.apply(scaler.fit(x), x))
        their_fit = jax.jit(lambda x: apply(fit(x), x))
        yield Case(
            f"{name} fit and apply, jit, {title}",
            lambda: our_fit(x()),
            {"jax.numpy": lambda: their_fit(x())},
            agreement(name),
        )


def stream_case(rows: int, width: int, seed: int) -> Case:
    """Running moments over 20 batches inside `lax.scan`, beside Chan's update written plainly."""
    scaler = sfx.standard()
    x = functools.cache(
        lambda: jnp.asarray(draw("standard", (20 * rows, width), "float32", seed)).reshape(
            20, rows, -1
        )
    )

    @jax.jit
    def ours(batches):
        def step(summary, batch):
            return sfx.merge(summary, scaler.summarize(batch)), None

        return scaler.finalize(
            jax.lax.scan(step, scaler.summarize(batches[0, :0]), batches)[0]
        ).scale

    @jax.jit
    def plain(batches):
        def step(state, batch):
            count, mean, squares = state
            gap, share = batch.mean(0) - mean, rows / (count + rows)
            squares += rows * batch.var(0) + gap**2 * count * share
            return (count + rows, mean + gap * share, squares), None

        (count, _, squares), _ = jax.lax.scan(step, (0.0, *jnp.zeros((2, width))), batches)
        return jnp.sqrt(squares / count)

    return Case(
        f"standard stream of 20, jit, JAX {20 * rows:,} x {width:,}",
        lambda: ours(x()),
        {"jax.numpy": lambda: plain(x())},
        agreement("standard"),
    )


def cases(rng: np.random.Generator) -> Iterator[Case]:
    for name in PLAIN:
        width = int(2 ** rng.uniform(1, 8))
        drawn = (int(2 ** rng.uniform(17, 20)) // width, width)
        for label, shape in {**SHAPES, "drawn": drawn}.items():
            # XLA's sort takes seconds at full size, and the plain whitening needs full rank.
            if (name in SORTS and label in ("tall", "wide")) or (name, label) == ("whiten", "wide"):
                continue
            yield from scaler_cases(name, label, shape, int(rng.integers(2**31)))
    for rows, width in [(15, 5), (int(rng.integers(5000, 25_000)), 32)]:
        yield stream_case(rows, width, int(rng.integers(2**31)))
