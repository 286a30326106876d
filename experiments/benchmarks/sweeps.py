"""`sweep` against hand-written JAX: warm on the named workloads, then from a fresh process."""

import dataclasses
from functools import partial

from experiments.benchmarks.by_hand import loop_over_scan, nested_vmap
from experiments.benchmarks.harness import Case, fresh_process
from experiments.benchmarks.workloads import NAMED, check_agreement, with_scalefx

PEERS = {"nested vmap": nested_vmap, "loop over scan": loop_over_scan}


def warm(name, work):
    peers = {peer: partial(function, work) for peer, function in PEERS.items()}
    return Case(name, partial(with_scalefx, work), peers, partial(check_agreement, work))


def cold(name):
    setup = (
        "import jax\nfrom experiments.benchmarks.sweeps import *\n"
        f"work = NAMED[{name!r}]\nwork.splits, jax.devices()"
    )
    peers = {peer: fresh_process(setup, f"PEERS[{peer!r}](work)") for peer in PEERS}
    return Case(f"first call: {name}", fresh_process(setup, "with_scalefx(work)"), peers, cold=True)


def cases(rng):
    for name, work in NAMED.items():
        yield warm(f"built-in: {name}", work)
    for name, work in NAMED.items():
        yield warm(f"own model: {name}", dataclasses.replace(work, own_model=True))
    tabular = NAMED["tabular"]
    yield warm("one rate, 32 seeds: tabular", dataclasses.replace(tabular, grid=(1, 1, 32)))
    yield warm("one scaler, one seed: tabular", dataclasses.replace(tabular, grid=(1, 16, 1)))
    for name in NAMED:
        yield cold(name)
