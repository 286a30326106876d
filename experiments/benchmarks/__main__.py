"""Runs one benchmark module and prints its table as Markdown."""

import argparse
import importlib
import statistics

import jax
import numpy as np

from experiments.benchmarks.harness import HEADER, report

parser = argparse.ArgumentParser(prog="python -m experiments.benchmarks", description=__doc__)
parser.add_argument("module", help="a module of experiments/benchmarks, such as sweeps")
parser.add_argument("--only", default="", help="run the cases whose name contains this text")
parser.add_argument("--seed", type=int, default=0, help="draws the data and the random shapes")
parser.add_argument("--calls", type=int, default=1, help="time each side at least this often")
arguments = parser.parse_args()

module = importlib.import_module(f"experiments.benchmarks.{arguments.module}")
print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}, seed {arguments.seed}\n\n{HEADER}")
ratios = [
    report(case, arguments.calls)
    for case in module.cases(np.random.default_rng(arguments.seed))
    if arguments.only in case.name
]
print(f"\ngeometric mean {statistics.geometric_mean(ratios):.2f}x, lowest {min(ratios):.2f}x")
