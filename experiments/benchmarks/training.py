"""`train` against one hand-written `jit(scan)` that also returns each step's loss."""

import dataclasses
import functools

import jax
import numpy as np
import optax

import scalefx as sfx
from experiments.benchmarks.by_hand import mean_loss
from experiments.benchmarks.harness import Case, fresh_process
from experiments.benchmarks.workloads import LOSSES, NAMED, batch_order, draw_workload, forward


def with_scalefx(work):
    optimizer = getattr(optax, work.optimizer)(float(work.rates[-1]))
    options = {"optimizer": optimizer, "steps": work.steps, "batch_size": work.batch_size}
    return sfx.train(work.model, LOSSES[work.task], work.splits[0], **options).losses


@functools.partial(jax.jit, static_argnums=0)
def _scan(work, x, y, seed, order):
    optimizer = getattr(optax, work.optimizer)(float(work.rates[-1]))

    def step(carry, rows):
        params, state = carry
        inputs, targets = (x, y) if rows is None else (x[rows], y[rows])
        loss, grads = jax.value_and_grad(
            lambda params: mean_loss(work.task, forward(params, inputs), targets)
        )(params)
        updates, state = optimizer.update(grads, state, params)
        return (optax.apply_updates(params, updates), state), loss

    params = work.model.init(jax.random.key(seed), x)
    (params, _), losses = jax.lax.scan(step, (params, optimizer.init(params)), order, work.steps)
    return params, losses


@jax.default_matmul_precision("highest")
def by_hand(work):
    order = batch_order(work, 0).reshape(work.steps, -1) if work.batch_size else None
    return np.asarray(_scan(work, *work.splits[0], 0, order)[1])


def agree(ours, theirs):
    np.testing.assert_allclose(ours.mean(), theirs.mean(), rtol=0.1)


def cases(rng):
    drawn = [draw_workload(rng) for _ in range(4)]
    longer = {"tabular, 10x the steps": dataclasses.replace(NAMED["tabular"], steps=5000)}
    for name, work in (NAMED | longer | {str(work): work for work in drawn}).items():
        ours, peer = (functools.partial(job, work) for job in (with_scalefx, by_hand))
        yield Case(f"train: {name}", ours, {"jit(scan)": peer}, agree)
    for name in ("tiny", "tabular"):
        setup = (
            "from experiments.benchmarks.training import *\n"
            f"work = NAMED[{name!r}]\nwork.splits, jax.devices()"
        )
        ours, peer = (fresh_process(setup, f"{job}(work)") for job in ("with_scalefx", "by_hand"))
        yield Case(f"train, first call: {name}", ours, {"jit(scan)": peer}, cold=True)
