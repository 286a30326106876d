"""`sweep` against itself: what dead runs save, and how time and memory grow with the job."""

import dataclasses
from functools import partial

import numpy as np
import optax

import scalefx as sfx
from experiments.benchmarks.harness import Case, fresh_process
from experiments.benchmarks.workloads import NAMED, with_scalefx


def dead_runs(name, work):
    """The top third of the rates are past the stability edge, by half a decade and more."""
    work = dataclasses.replace(work, task="regression", optimizer="sgd")
    living = work.grid[1] - work.grid[1] // 3
    rates = np.append(work.rates[:living], np.geomspace(3, 300, work.grid[1] - living))

    def agree(ours, theirs):
        assert np.isnan(ours[1][:, living:]).mean() > 0.9
        np.testing.assert_array_equal(ours[0][:, :living], theirs[0][:, :living])

    ours = partial(with_scalefx, work, learning_rates=rates)
    name = f"{work.grid[1] - living} of {work.grid[1]} rates blow up: {name}"
    return Case(name, ours, {"none do": partial(with_scalefx, work)}, agree)


def subnormals():
    """Strong weight decay takes most weights through the subnormal numbers, slowly."""
    work = dataclasses.replace(NAMED["tabular"], grid=(2, 16, 1), steps=2000)
    decayed = {decay: partial(optax.adamw, weight_decay=decay) for decay in (20.0, 1e-4)}
    rates = np.linspace(2e-3, 3e-3, 16)
    ours, peer = (
        partial(with_scalefx, work, optimizer=rule, learning_rates=rates)
        for rule in decayed.values()
    )
    return Case("weights decay to subnormals", ours, {"they do not": peer})


def many_runs(seeds):
    return with_scalefx(dataclasses.replace(NAMED["tiny"], grid=(4, 25, seeds), steps=100))


def images(rows):
    rng = np.random.default_rng(0)
    data = rng.integers(0, 256, (rows, 784), np.uint8), rng.integers(0, 10, rows)
    scalers = {"raw": sfx.identity(), "255": sfx.fixed(scale=255), "standard": sfx.standard()}
    options = {"learning_rates": np.logspace(-7, -4, 12), "seeds": 2, "batch_size": 128}
    model = sfx.mlp([128], 10)
    return sfx.sweep(model, sfx.cross_entropy, data, scalers=scalers, steps=100, **options)


def cases(rng):
    for name, rates in (("linear", 32), ("tabular", 16), ("tabular", 12)):
        work = dataclasses.replace(NAMED[name], grid=(4, rates, NAMED[name].grid[2]))
        yield dead_runs(name, work)
    yield subnormals()
    short = dataclasses.replace(NAMED["tabular"], grid=(2, 8, 1))
    for name, work in {
        "runs": dataclasses.replace(short, grid=(2, 8, 10)),
        "steps": dataclasses.replace(short, steps=5000),
        "rows": dataclasses.replace(short, rows=160_000),
    }.items():
        tenth = {"a tenth of them": partial(with_scalefx, short)}
        yield Case(f"ten times the {name}", partial(with_scalefx, work), tenth)
    fresh = partial(fresh_process, "from experiments.benchmarks.sweep_limits import *")
    tenth = {"10,000": fresh("many_runs(100)")}
    yield Case("first call: 100,000 tiny runs", fresh("many_runs(1000)"), tenth, cold=True)
    tenth = {"6,000": fresh("images(6_000)")}
    yield Case("first call: 60,000 uint8 images", fresh("images(60_000)"), tenth, cold=True)
