"""The default `compare` against a hand-written study on the same splits, warm and cold.

The California housing case reads the CSV file that the variable CALIFORNIA_HOUSING names.
"""

import functools
import os
import warnings

import numpy as np
import pandas as pd
import polars as pl

import scalefx as sfx
from experiments.benchmarks.harness import Case, fresh_process
from experiments.benchmarks.study_by_hand import by_hand

warnings.filterwarnings("ignore", "n_quantiles")  # scikit-learn's, on fewer than 1,000 rows


def generated(rows, columns, seed):
    """Skewed columns of mixed scales, a few gaps, one text column and a target in dollars."""
    rng = np.random.default_rng(seed)
    hidden, region = rng.standard_normal((rows, columns)), rng.integers(4, size=rows)
    signal = np.tanh(hidden @ rng.standard_normal(columns) / columns**0.5) + 0.2 * region
    numbers = np.exp(0.5 * hidden) * 10 ** rng.uniform(-1, 3, columns)
    numbers[rng.random(rows) < 0.01, 0] = np.nan
    table = pd.DataFrame(numbers).add_prefix("x")
    table["region"] = np.array(["north", "east", "south", "west"])[region]
    table["target"] = 1e5 * (3 + signal + 0.3 * rng.standard_normal(rows))
    return table


def california():
    table = pd.read_csv(os.environ["CALIFORNIA_HOUSING"])
    return table.rename(columns={"median_house_value": "target", "ocean_proximity": "region"})


def as_source(table, source):
    if source == "arrays":
        return table.drop(columns=["target", "region"]).to_numpy(), table["target"].to_numpy()
    return table if source == "pandas" else pl.from_pandas(table)


def draw_splits(rows, count):
    rng = np.random.default_rng(0)
    return [np.split(rng.permutation(rows), [rows * 3 // 5, rows * 4 // 5]) for _ in range(count)]


def with_scalefx(data, splits):
    target = None if isinstance(data, tuple) else "target"
    return sfx.compare(data, target, splits=splits, progress=False)


def with_peer(data, splits):
    if isinstance(data, tuple):
        return by_hand(data[0], None, data[1], splits)
    numbers = data[[name for name in data.columns if name not in ("target", "region")]]
    return by_hand(*(part.to_numpy() for part in (numbers, data["region"], data["target"])), splits)


def check_agreement(study, theirs):
    """Other weights and batches, so only close; and only where 13 fixed rates are enough."""
    for optimizer, losses in theirs.items():
        for scaler in ("standard", "robust", "quantile"):
            ours = study.results[optimizer][scaler].test_loss
            np.testing.assert_allclose(ours, losses[scaler], rtol=0.25)


def warm(name, table, source, count):
    arguments = as_source(table, source), draw_splits(len(table), count)
    ours, peer = (functools.partial(job, *arguments) for job in (with_scalefx, with_peer))
    return Case(f"{name}, splits={count}, {source}", ours, {"by hand": peer}, check_agreement)


def cold(name, table, source):
    setup = (
        f"import jax\nfrom experiments.benchmarks.studies import *\ntable = {table}\n"
        f"given = as_source(table, {source!r}), draw_splits(len(table), 10)\njax.devices()"
    )
    ours, peer = (fresh_process(setup, f"{job}(*given)") for job in ("with_scalefx", "with_peer"))
    return Case(f"first call: {name}, 10 splits, {source}", ours, {"by hand": peer}, cold=True)


def cases(rng):
    small = int(rng.integers(300, 1000)), int(rng.integers(3, 12)), int(rng.integers(2**31))
    large = int(rng.integers(50_000, 150_000)), int(rng.integers(15, 40)), int(rng.integers(2**31))
    names = [f"{rows:,} x {columns}" for rows, columns, _ in (small, large)]
    for source in ("arrays", "pandas", "polars"):
        yield warm(f"small: {names[0]}", generated(*small), source, 2)
        yield warm(f"large: {names[1]}", generated(*large), source, 1)
    yield cold(f"small: {names[0]}", f"generated{small}", "polars")
    if "CALIFORNIA_HOUSING" in os.environ:
        yield cold("California housing", "california()", "pandas")
