"""Sweeps as a skilled JAX user writes them: nested vmap, and a loop over one jitted scan."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax

from experiments.benchmarks.workloads import CHECKPOINTS, batch_order, forward, scaled_by_hand


def mean_loss(task, outputs, y):
    if task == "classes":
        return optax.softmax_cross_entropy_with_integer_labels(outputs, y).mean()
    loss = optax.sigmoid_binary_cross_entropy if task == "binary" else optax.squared_error
    return loss(outputs[:, 0], y).mean()


def _run(work, x, x_valid, y, y_valid, rate, seed, order):
    optimizer = getattr(optax, work.optimizer)(rate)

    def objective(params, x, y):
        return mean_loss(work.task, forward(params, x), y)

    def step(carry, rows):
        params, state = carry
        batch = (x, y) if rows is None else (x[rows], y[rows])
        updates, state = optimizer.update(jax.grad(objective)(params, *batch), state, params)
        return (optax.apply_updates(params, updates), state), None

    def segment(carry, batches):
        carry, _ = jax.lax.scan(step, carry, batches, length=work.steps // CHECKPOINTS)
        return carry, objective(carry[0], x_valid, y_valid)

    first = work.model.init(jax.random.key(seed), x)
    (params, _), curve = jax.lax.scan(segment, (first, optimizer.init(first)), order, CHECKPOINTS)
    curve = jnp.append(objective(first, x_valid, y_valid), curve)
    outputs = forward(params, x_valid)
    guesses = outputs.argmax(axis=1) if work.task == "classes" else outputs[:, 0] > 0
    return curve, objective(params, x, y), (guesses == y_valid).mean()


@functools.cache
def _compiled(work):
    run = functools.partial(_run, work)
    seeds = jax.vmap(run, (None, None, None, None, None, 0, 0))
    rates = jax.vmap(seeds, (None, None, None, None, 0, None, None))
    return jax.jit(run), jax.jit(jax.vmap(rates, (0, 0, None, None, None, None, None)))


def _arguments(work):
    seeds = np.arange(work.grid[2], dtype=np.uint32)
    orders = [batch_order(work, seed) for seed in seeds]
    targets = [y for _, y in work.splits]
    return *scaled_by_hand(work), *targets, work.rates.astype(np.float32), seeds, orders


@jax.default_matmul_precision("highest")
def nested_vmap(work):
    *arguments, orders = _arguments(work)
    orders = np.stack(orders) if work.batch_size else None
    return jax.device_get(_compiled(work)[1](*arguments, orders))


@jax.default_matmul_precision("highest")
def loop_over_scan(work):
    xs, xs_valid, y, y_valid, rates, seeds, orders = _arguments(work)
    xs, xs_valid, y, y_valid, orders = jax.device_put(([*xs], [*xs_valid], y, y_valid, orders))
    run = _compiled(work)[0]
    results = [
        run(x, x_valid, y, y_valid, rate, seed, order)
        for x, x_valid in zip(xs, xs_valid, strict=True)
        for rate in rates
        for seed, order in zip(seeds, orders, strict=True)
    ]
    columns = zip(*jax.device_get(results), strict=True)
    return [np.reshape(column, (*work.grid, *column[0].shape)) for column in columns]
