"""`sweep` against hand-written JAX, warm, on 20 shapes drawn at random."""

from experiments.benchmarks.sweeps import warm
from experiments.benchmarks.workloads import draw_workload


def cases(rng):
    for _ in range(20):
        work = draw_workload(rng)
        yield warm(str(work), work)
