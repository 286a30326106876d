"""Importing scalefx, and the built-in comparison, each in a fresh process."""

from experiments.benchmarks.harness import Case, fresh_process


def cases(rng):
    ours = fresh_process("import optax", "__import__('scalefx')")
    peer = fresh_process("import optax", "__import__('sklearn.preprocessing')")
    yield Case("import, after jax and optax", ours, {"sklearn.preprocessing": peer}, cold=True)
    setup = (
        "from experiments.benchmarks import by_hand, workloads\nfrom scalefx.__main__ import main\n"
        "work = workloads.Workload(600, 2, None, (8,), 'binary', 'sgd', (4, 14, 3), 500)"
    )
    peers = {
        "nested vmap": fresh_process(setup, "by_hand.nested_vmap(work)"),
        "loop over scan": fresh_process(setup, "by_hand.loop_over_scan(work)"),
    }
    yield Case("python -m scalefx, after imports", fresh_process(setup, "main()"), peers, cold=True)
